"""Lifts an ONNX model's scopes into the core's graphs."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial

import numpy as np
import onnx_ir as ir

from normplugin.base.errors import NormpluginError
from normplugin.graph import ops
from normplugin.graph.lifting import constant_value, lift_node
from normplugin.graph.nodes import Graph, Value
from normplugin.graph.shapes import either, settle
from normplugin.graph.tensors import F32, I64, SMALL, Array, Constant
from ort_transforms import storage
from ort_transforms.calls import Call
from ort_transforms.facts import Facts
from ort_transforms.norms import origin_of
from ort_transforms.operators import translate


class Lifter:
    def __init__(
        self,
        model: ir.Model,
        facts: tuple[Facts, Facts],
        read: Callable[[ir.TensorProtocol], Array],
        overridden: Collection[str],
    ) -> None:
        self._model, self._read = model, read
        self._main_facts, self._inner_facts = facts
        self._opset, self._overridden = opset_of(model), overridden
        self.graphs: list[Graph] = []
        self._scope(model.graph, None)
        self._inner_facts = {}
        for function in model.functions.values():
            self._scope(function.graph, None)

    def _scope(self, native: ir.Graph, outer: Callable[[ir.Value], Value] | None) -> Graph:
        graph, values = Graph(native), dict[ir.Value, Value]()
        self.graphs.append(graph)

        def get(source: ir.Value) -> Value:
            if source not in values:
                if source.producer() and outer is None:
                    raise NormpluginError("the graph has a cycle; export the model again")
                # What an inner graph reads must stay as it is, and the inner one cannot reach past.
                seen = outer(source) if outer else self._value(source)
                values[source] = Value(
                    seen.dtype, seen.shape, source, seen.constant, fixed=seen.fixed
                )
                values[source].replaceable, values[source].usages = seen.replaceable, seen.usages
            return values[source]

        def pin(source: ir.Value) -> Value:
            value = get(source)
            value.pinned = True
            return value

        for source in native.initializers.values():
            # From IR 4 on, an initializer that is listed as an input is only a default.
            overridable = source.is_graph_input() and self._model.ir_version >= 4
            if source.const_value is not None and not overridable:
                values[source] = self._constant(source.const_value, source)
        for source in native.inputs:
            if source not in values:
                values[source] = value = self._value(source)
                value.shape = settle(value.shape)
                value.is_input = native is self._model.graph
                value.replaceable = source.is_initializer()
                if not value.replaceable:
                    graph.inputs[source.name or ""] = value
        for node in native:
            call = Call(node, [get(v) if v is not None else None for v in node.inputs], self._opset)
            if (tensor := _constant_tensor(call)) is not None:
                values[node.outputs[0]] = self._constant(tensor, node.outputs[0])
                continue
            bodies = [self._scope(body, pin).outputs for body in storage.bodies(node)]
            meaning = ops.Opaque(random=True) if bodies else translate(call)
            outputs = [self._value(source) for source in node.outputs]
            if node.op_type == "If" and call.is_standard:
                for output, *results in zip(outputs, *bodies, strict=False):
                    output.shape = settle(either(*(v.shape for v in results)), output.shape)
            name = node.name or node.outputs[0].name or ""
            origin = origin_of(call, meaning[0] if isinstance(meaning, tuple) else meaning)
            lift_node(graph, meaning, call.given, outputs, name, node, origin)
            values.update(zip(node.outputs, outputs, strict=True))
        graph.outputs = [pin(source) for source in native.outputs]
        return graph

    def _value(self, source: ir.Value) -> Value:
        facts = self._main_facts if source.graph is self._model.graph else self._inner_facts
        dtype, shape = facts.get(source.name or "", (None, None))
        return Value(dtype, shape, source)  # type: ignore[arg-type]

    def _constant(self, tensor: ir.TensorProtocol, source: ir.Value) -> Value:
        shape, kind = tuple(tensor.shape.numpy()), tensor.dtype
        if kind in (ir.DataType.STRING, ir.DataType.UNDEFINED) or kind.bitwidth < 8:
            return Value(None, shape, source, fixed=True)
        if source.name in self._overridden:
            return Value(kind.numpy(), shape, source)
        return constant_value(Constant(shape, kind.numpy(), partial(self._read, tensor)), source)


def opset_of(model: ir.Model) -> int:
    return model.opset_imports.get("", model.opset_imports.get("ai.onnx", 1))


def _constant_tensor(call: Call) -> ir.TensorProtocol | None:
    node = call.node
    if node.op_type not in ("Constant", "ConstantOfShape") or not call.is_standard:
        return None
    if node.op_type == "ConstantOfShape":
        shape, fill = call.ints(0), call.get("value")
        if shape is None or min(shape, default=0) < 0 or np.prod(shape, dtype=float) > SMALL:
            return None
        return ir.Tensor(np.full(shape, np.float32(0) if fill is None else fill.numpy().ravel()[0]))
    for name, dtype in (("float", F32), ("floats", F32), ("int", I64), ("ints", I64)):
        if (listed := call.get(f"value_{name}")) is not None:
            return ir.Tensor(np.array(listed, dtype))
    tensor: ir.TensorProtocol | None = call.get("value")
    return tensor
