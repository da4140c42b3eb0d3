"""Adds nodes and constants to an ONNX graph, and removes those that are no longer read."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from normplugin.graph.tensors import I64, Array, DType
from ort_transforms.storage import roots

_WIDE = 64


class Names:
    """New names that no scope of the model uses."""

    def __init__(self, model: ir.Model) -> None:
        self._taken: set[str | None] = set()
        for root in roots(model):
            for graph in (root, *root.subgraphs()):
                self._taken.update(graph.initializers, (value.name for value in graph.inputs))
                for node in graph:
                    self._taken.update([node.name], (value.name for value in node.outputs))
        self._numbers = itertools.count()

    def new(self, stem: str) -> str:
        names = (f"normplugin_{stem}_{number}" for number in self._numbers)
        return next(name for name in names if name not in self._taken)


class Builder:
    def __init__(self, model: ir.Model, graph: ir.Graph, names: Names) -> None:
        self._model, self._graph, self._names = model, graph, names
        functions = roots(model)[1:]
        self._in_function = any(graph is root or graph in root.subgraphs() for root in functions)
        self.maybe_unused: list[ir.Value | None] = []

    def add(self, operator: str, inputs: Sequence[ir.Value], **attributes: Any) -> ir.Value:
        name = self._names.new(operator)
        node = ir.node(operator, inputs, attributes, name=name)
        node.outputs[0].name = name
        self._graph.append(node)
        return node.outputs[0]

    def array(self, array: Array) -> ir.Value:
        return self.tensor(ir.Tensor(np.asarray(array, order="C")))

    def ints(self, *values: int) -> ir.Value:
        return self.array(np.array(values, I64))

    def tensor(self, tensor: ir.TensorProtocol) -> ir.Value:
        main = self._model.graph
        if self._in_function:
            return self.add("Constant", [], value=tensor)  # A function sees no initializers.
        tensor.name = self._names.new("constant")
        value = ir.Value(name=tensor.name, const_value=tensor)
        main.register_initializer(value)
        if self._model.ir_version < 4:
            value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())
            main.inputs.append(value)
        return value

    def isolate(self, x: ir.Value, y: ir.Value, dtype: DType) -> None:
        """Keep only what computes ``y``, of this type, from the input ``x``."""
        graph = self._graph
        self.maybe_unused += [value for node in graph for value in node.outputs]
        graph.outputs.clear()
        graph.outputs.append(y)
        y.dtype = ir.DataType.from_numpy(dtype)
        self.finish()
        for value in list(graph.inputs):
            if value is not x and not value.is_initializer():
                graph.inputs.remove(value)

    def finish(self) -> None:
        while self.maybe_unused:
            # In rounds, so that a tensor is asked once and not by each of its many readers.
            values, self.maybe_unused = dict.fromkeys(self.maybe_unused), []
            self._remove(value for value in values if value is not None)

    def _remove(self, values: Iterable[ir.Value]) -> None:
        for value in values:
            if value.graph is None or _is_read(value):
                continue
            graph, node = value.graph, value.producer()
            if node is None and value.is_initializer():
                if value.is_graph_input():
                    if self._model.ir_version >= 4:
                        continue
                    graph.inputs.remove(value)
                graph.initializers.pop(value.name or "")
            elif node and node.graph is not None and not any(map(_is_read, node.outputs)):
                self.maybe_unused += node.inputs
                node.graph.remove(node)
                # Detaching takes time in the square of the inputs, so a wide node keeps its own.
                if len(node.inputs) <= _WIDE:
                    node.resize_inputs(0)


def _is_read(value: ir.Value) -> bool:
    return any(user.graph is not None for user, _ in value.uses()) or value.is_graph_output()
