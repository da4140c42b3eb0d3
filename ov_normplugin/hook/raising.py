"""Lets a bad frame raise on one thread, where the blocking call of OpenVINO drops every error."""

from __future__ import annotations

import contextlib
from typing import Any

import openvino as ov

from ov_normplugin.kernel import held_errors


class RaisingRequest(ov.InferRequest):  # type: ignore[misc]
    def infer(self, *args: Any, **kwargs: Any) -> Any:
        errors: list[str] = []
        token = held_errors.set(errors)
        try:
            results = super().infer(*args, **kwargs)
        finally:
            held_errors.reset(token)
        if errors:
            raise RuntimeError(errors[0])
        return results


class RaisingModel(ov.CompiledModel):  # type: ignore[misc]
    def create_infer_request(self) -> RaisingRequest:
        return RaisingRequest(super().create_infer_request())


def keep_errors(compiled: Any) -> None:
    with contextlib.suppress(RuntimeError):  # AUTO does not tell.
        if compiled.get_property("INFERENCE_NUM_THREADS") == 1:
            compiled.__class__ = RaisingModel
