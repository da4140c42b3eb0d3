"""Lets a bad frame raise on one thread, where the blocking call of OpenVINO drops every error."""

from __future__ import annotations

import contextlib
from typing import Any

import openvino as ov


class WaitingRequest(ov.InferRequest):  # type: ignore[misc]
    def infer(
        self, inputs: Any = None, share_inputs: bool = False, *args: Any, **kwargs: Any
    ) -> Any:
        """The outputs are always copies, and their strings decoded."""
        self.start_async(inputs, share_inputs=share_inputs)
        self.wait()
        return self.results


class WaitingModel(ov.CompiledModel):  # type: ignore[misc]
    def create_infer_request(self) -> WaitingRequest:
        return WaitingRequest(super().create_infer_request())


def keep_errors(compiled: Any) -> None:
    with contextlib.suppress(RuntimeError):  # AUTO does not tell.
        if compiled.get_property("INFERENCE_NUM_THREADS") == 1:
            compiled.__class__ = WaitingModel
