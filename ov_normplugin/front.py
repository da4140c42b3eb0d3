"""Writes a front into an OpenVINO model."""

from __future__ import annotations

from typing import Any

import numpy as np
from openvino import opset13 as opset

from normplugin.graph.tensors import I64, Array
from normplugin.pixels.emitting import Emitter, Operation
from ov_normplugin.types import from_numpy

_FUNCTIONS = {
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "min": "minimum",
    "max": "maximum",
}


class OpenVinoEmitter(Emitter):
    decodes_nv12 = True
    picks_values = True

    def constant(self, array: Array) -> Any:
        return opset.constant(array).output(0)

    def emit(self, operation: Operation, inputs: list[Any], **attributes: Any) -> Any:
        return _node(operation, inputs, attributes).output(0)


def _node(operation: Operation, inputs: list[Any], attributes: dict[str, Any]) -> Any:
    x = inputs[0]
    match operation:
        case "matmul":
            return opset.matmul(*inputs, False, False)
        case "clip":
            return opset.clamp(x, attributes["low"], attributes["high"])
        case "cast":
            return opset.convert(x, from_numpy(attributes["dtype"]))
        case "sum":
            return opset.reduce_sum(x, _ints([attributes["axis"]]), True)
        case "cumsum":
            return opset.cum_sum(x, _ints(attributes["axis"]))
        case "shape":
            return opset.shape_of(x)
        case "range":
            return opset.range(_ints(0), opset.squeeze(x, _ints([0])), _ints(1), "i64")
        case "concat":
            return opset.concat(inputs, attributes["axis"])
        case "reshape":
            return opset.reshape(*inputs, special_zero=True)
        case "transpose":
            return opset.transpose(x, _ints(attributes["order"]))
        case "gather":
            return opset.gather(*inputs, _ints(attributes["axis"]))
        case "slice":
            steps = _ints([1] * inputs[3].get_shape()[0])
            return opset.slice(*inputs[:3], steps, inputs[3])
        case "pad":
            return opset.pad(*inputs[:3], "constant", inputs[3])
        case "nv12":
            return opset.nv12_to_rgb(*inputs)
    return getattr(opset, _FUNCTIONS.get(operation, operation))(*inputs)


def _ints(values: Any) -> Any:
    return opset.constant(np.array(values, I64))
