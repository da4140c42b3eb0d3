"""Writes a front into an ONNX graph, as standard operators of the model's own opset."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir as ir

from normplugin.graph.tensors import F32, I64, Array, DType
from normplugin.pixels.emitting import U8, Emitter, Operation
from ort_transforms.builder import Builder

# The first with Range, CumSum and pads that are computed.
OPSET = 11


def isolate(builder: Builder, graph: ir.Graph, x: ir.Value, y: ir.Value, dtype: DType) -> None:
    builder.maybe_unused += [value for node in graph for value in node.outputs]
    graph.outputs.clear()
    graph.outputs.append(y)
    y.dtype = ir.DataType.from_numpy(dtype)
    builder.finish()
    for value in list(graph.inputs):
        if value is not x and not value.is_initializer():
            graph.inputs.remove(value)


class OnnxEmitter(Emitter):
    multiplies_bytes = True

    def __init__(self, builder: Builder, opset: int) -> None:
        super().__init__()
        self._builder, self._opset = builder, opset

    def constant(self, array: Array) -> ir.Value:
        return self._builder.array(array)

    def emit(self, operation: Operation, inputs: list[ir.Value], **attributes: Any) -> ir.Value:
        add, array, x = self._builder.add, self._builder.array, inputs[0]
        match operation:
            case "matmul":
                return add("MatMul", inputs)
            case "min" | "max" if self._opset < 12:  # They took no integers yet.
                first_wins = add("Less" if operation == "min" else "Greater", inputs)
                return add("Where", [first_wins, *inputs])
            case "div" if x is self.tensor(1).native:
                # The runtime would turn (1 / a) * b into b / a, even for whole numbers.
                return add("Div", [self.tensor(2).native, add("Add", [inputs[1]] * 2)])
            case "clip":
                bounds = (array(np.array(attributes[end], F32)) for end in ("low", "high"))
                return add("Clip", [x, *bounds])
            case "cast":
                return add("Cast", inputs, to=int(ir.DataType.from_numpy(attributes["dtype"])))
            case "sum" if self._opset >= 13:
                return add("ReduceSum", [x, self._builder.ints(attributes["axis"])])
            case "sum":
                return add("ReduceSum", inputs, axes=[attributes["axis"]])
            case "range":
                zero, one = (array(np.array(number, I64)) for number in (0, 1))
                return add("Range", [zero, add("Gather", [x, zero]), one])
            case "cumsum":
                return add("CumSum", [x, array(np.array(attributes["axis"], I64))])
            case "largest":
                return add("ReduceMax", [add("Reshape", [x, self._builder.ints(-1)])])
            case "bytes":
                return add("QuantizeLinear", [x, *self._plain_bytes()])
            case "byte_product":
                return add("QLinearMatMul", [*inputs, *self._plain_bytes() * 2])
            case "double":
                scales, no_region = array(np.array([1, 1, 2, 2], F32)), array(np.zeros(0, F32))
                style = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
                return add("Resize", [x, no_region, scales], **style)
            case "transpose":
                return add("Transpose", inputs, perm=list(attributes["order"]))
            case "pad":
                return add("Pad", [x, add("Concat", inputs[1:3], axis=0), inputs[3]])
        return add(operation.title(), inputs, **attributes)

    def _plain_bytes(self) -> list[ir.Value]:
        """The scale and zero point of bytes that stand for themselves."""
        return [self.tensor(1, F32).native, self.tensor(0, U8).native]
