"""Lifts an OpenVINO model and its bodies into the core's graphs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from normplugin.graph.lifting import constant_value, lift_node
from normplugin.graph.nodes import Graph, Origin, Value
from normplugin.graph.shapes import settle
from normplugin.graph.tensors import Array, Constant
from ov_normplugin.operators import Operation, translate
from ov_normplugin.types import to_numpy


def lift(model: Any) -> list[Graph]:
    return _scopes(model, {}, is_main=True)


def _scopes(model: Any, weights: dict[bytes, list[Value]], is_main: bool) -> list[Graph]:
    graph = Graph(model)
    graphs = [graph]
    values: dict[int, list[Value]] = {}
    for node in model.get_ordered_ops():
        kind = node.get_type_name()
        inputs = [
            values[source.get_node().get_instance_id()][source.get_index()]
            for source in node.input_values()
        ]
        outputs = values[node.get_instance_id()] = [_value(output) for output in node.outputs()]
        if kind == "Constant":
            outputs[0] = _constant(node, outputs[0])
            _tie(outputs[0], weights)
        elif kind == "Parameter":
            outputs[0].shape, outputs[0].is_input = settle(outputs[0].shape), is_main
        elif kind == "Result":
            inputs[0].pinned = True
            values[node.get_instance_id()] = inputs
        else:
            meaning = translate(Operation(node, kind, inputs))
            lift_node(graph, meaning, inputs, outputs, node.get_friendly_name(), node, Origin(kind))
            for body in bodies(node, kind):
                graphs += _scopes(body, weights, is_main=False)
    for parameter in model.get_parameters():
        graph.inputs[input_name(parameter)] = values[parameter.get_instance_id()][0]
    graph.outputs += [values[result.get_instance_id()][0] for result in model.get_results()]
    return graphs


def bodies(node: Any, kind: str) -> list[Any]:
    if kind == "If":
        return [node.get_then_body(), node.get_else_body()]
    return [node.get_function()] if kind in ("Loop", "TensorIterator") else []


def every_node(model: Any) -> Iterator[Any]:
    for node in model.get_ordered_ops():
        yield node
        for body in bodies(node, node.get_type_name()):
            yield from every_node(body)


def input_name(parameter: Any) -> str:
    """An importer adds the names of nodes that it bypassed, so the parameter's own comes first."""
    own, names = parameter.get_friendly_name(), parameter.output(0).get_names()
    return str(own if own in names or not names else min(names))


def _value(output: Any) -> Value:
    partial, shape = output.get_partial_shape(), None
    if partial.is_static:
        shape = tuple(partial.to_shape())
    elif partial.rank.is_static:
        shape = tuple(size.get_length() if size.is_static else None for size in partial)
    return Value(to_numpy(output.get_element_type()), shape, output)


def _constant(node: Any, value: Value) -> Value:
    dtype, shape = value.dtype, tuple(map(int, value.shape or ()))
    if dtype is None:
        value.fixed = True
        return value
    # The bits of bf16 come labelled as f16, hence the view.
    constant = Constant(shape, dtype, lambda: node.data.view(dtype).reshape(shape))
    return constant_value(constant, value.native)


def _tie(value: Value, seen: dict[bytes, list[Value]]) -> None:
    """OpenVINO saves equal constants once, though each has a node of its own."""

    def contents(weights: Value) -> Array:
        assert weights.constant
        return weights.constant.load().reshape(-1).view(np.uint8)

    if value.usages:
        own = contents(value)
        alike = seen.setdefault(own[len(own) // 2 :][:256].tobytes(), [])
        if equal := next((v for v in alike if np.array_equal(own, contents(v))), None):
            value.usages = equal.usages
        else:
            alike.append(value)
