"""The frame kernel as an operation, which OpenVINO's CPU plugin calls with the caller's own buffer.

A start from the cache comes through here, so this module imports none of the rules.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import json
from contextvars import ContextVar
from typing import Any

import openvino as ov

from normplugin.base.errors import NormpluginError
from normplugin.native.tensors import TensorKernel

# While a caller has set this list, errors go into it, and the run carries on with zeros.
held_errors: ContextVar[list[str]] = ContextVar("held errors")


class NormpluginFrames(ov.Op):  # type: ignore[misc]
    """``plan`` is the JSON of the operator's attributes. A model that is read fills it in later."""

    def __init__(self, inputs: Any = None, plan: str = "") -> None:
        super().__init__(self)
        self._attributes = {"plan": plan}
        if inputs is not None:
            self.set_arguments(inputs)
            self.validate_and_infer_types()

    def visit_attributes(self, visitor: Any) -> bool:
        visitor.on_attributes(self._attributes)
        return True

    def validate_and_infer_types(self) -> None:
        self.set_output_type(0, *self._result(self.get_input_partial_shape(0)))

    def _result(self, given: Any) -> tuple[Any, Any]:
        kernel = _kernel(self._attributes["plan"])
        if given.is_static:
            shape = kernel.likely_shape_for(tuple(given.to_shape()))
        else:
            shape = [*list(given)[:-3], *(ov.Dimension(size or -1) for size in kernel.shape)]
        return ov.Type.u8 if kernel.gives_bytes else ov.Type.f32, ov.PartialShape(shape)

    def clone_with_new_inputs(self, inputs: Any) -> Any:
        """Each inference asks a clone on constant frames for the result's shape.

        An operation in Python is never freed, so a node of OpenVINO's own gives that answer.
        """
        if inputs[0].get_node().get_type_name() == "Constant":
            return ov.op.Parameter(*self._result(inputs[0].get_partial_shape()))
        return NormpluginFrames(inputs, self._attributes["plan"])

    def has_evaluate(self) -> bool:
        return True

    def evaluate(self, outputs: Any, inputs: Any) -> bool:
        kernel, frames = _kernel(self._attributes["plan"]), inputs[0].data
        try:
            outputs[0].shape = kernel.shape_for(frames.shape)
            kernel.run(frames, outputs[0].data)
        except NormpluginError as error:
            if (errors := held_errors.get(None)) is None:
                raise
            errors.append(str(error))
            outputs[0].data.fill(0)
        return True


def kernel_on(frames: Any, attributes: Any) -> NormpluginFrames:
    """OpenVINO would skip the operation for empty frames, so the input is made to refuse them."""
    parameter = frames.get_node()
    sizes = [
        ov.Dimension(max(size.get_min_length(), 1), size.get_max_length())
        for size in parameter.get_partial_shape()
    ]
    parameter.set_partial_shape(ov.PartialShape(sizes))
    parameter.validate_and_infer_types()
    return NormpluginFrames([frames], json.dumps(attributes))


def is_in(model: Any) -> bool:
    return any(node.get_type_name() == NormpluginFrames.__name__ for node in model.get_ops())


def teach(core: Any) -> None:
    """Let a Core read the operation, from our cache and from its own."""
    if "_reads_our_kernel" not in vars(core):
        core.add_extension(NormpluginFrames)
        core._reads_our_kernel = True


@functools.lru_cache(64)
def _kernel(plan: str) -> TensorKernel:
    _finish_before_exit()
    return TensorKernel(**json.loads(plan))


@functools.cache
def _finish_before_exit() -> None:
    """A request that reached the operation while Python shuts down would crash the process."""

    @atexit.register
    def wait() -> None:
        for each in gc.get_objects():
            if issubclass(type(each), ov.InferRequest | ov.AsyncInferQueue):
                with contextlib.suppress(RuntimeError):
                    each.wait() if isinstance(each, ov.InferRequest) else each.wait_all()
