"""Writes back what changed in a graph, and nothing else."""

from __future__ import annotations

from graphlib import TopologicalSorter
from typing import Any, Protocol

from normplugin.graph import ops
from normplugin.graph.nodes import Graph, Node, Value
from normplugin.graph.patch import fresh_nodes
from normplugin.graph.quantized import QuantizedWeights, spelled_out
from normplugin.graph.tensors import Declared


class Editor(Protocol):
    """An adapter's hands on its own copy of the model."""

    def readers(self, native: Any, shape_only: bool) -> Any:
        """Who reads this tensor now, or only its shape."""

    def retype(self, value: Value, order: tuple[int, ...] | None, sizes: Declared) -> None:
        """Give a model input, or a view of it, this value's type, order of axes and sizes."""

    def unname(self, native: Any) -> None:
        """Let nobody find this tensor by its old name."""

    def constant(self, value: Value) -> Any: ...

    def emit(self, node: Node[Any], inputs: list[Any]) -> Any:
        """Write one op, and return its output. A layer without weights has them as an input."""

    def redirect(self, old: Any, readers: Any, new: Any, rename: bool) -> None: ...

    def return_as(self, at: int, value: Value, order: tuple[int, ...] | None) -> None:
        """Make this value an output, with the name and the reordered sizes that the place had."""

    def finish(self) -> None:
        """Remove what is no longer read."""


def write_back(graph: Graph, editor: Editor) -> None:
    for layer in graph.each(ops.Linear):
        if layer.dirty and isinstance(layer.op.weights, QuantizedWeights):
            layer.op, layer.inputs = spelled_out(layer)
            graph.nodes |= fresh_nodes(graph, layer.inputs[1:])
    # A value that lies within one of the model's nodes is written once anything else needs it.
    needed = [value for node in graph.nodes if node.dirty for value in node.inputs]
    for value in (*needed, *(old.replacement for old in graph.retired)):
        if value and value.native is None and value.producer:
            value.producer.dirty = True
    dirty = [node for node in graph.nodes if node.dirty]
    stale = {node.output: True for node in dirty if node.output.native is not None}
    stale |= {
        value: renames for value, renames in graph.retired.items() if value.native is not None
    }
    moves, ages = [], {value: age for age, value in enumerate(graph.retired)}
    for old, renames in stale.items():
        new, shape_only = _successor(graph, old)
        if new is not None:
            readers = editor.readers(old.native, shape_only)
            outdated = old in ages and ages[old] < graph.altered.get(new, 0)
            moves.append((old, old.native, readers, new, renames and not (shape_only or outdated)))
    for value in graph.altered:
        if value.native is not None:
            editor.unname(value.native)
    for value, axes in graph.retyped.items():
        editor.retype(value, axes, graph.resized.get(value, {}))

    def current(node: Node[Any]) -> list[Value]:
        # A ShapeOf is no reader, so it was not told when its input went away.
        return node.inputs if node.reads else [_successor(graph, node.input)[0] or node.input]

    order = TopologicalSorter(
        {
            node: [v.producer for v in current(node) if v.producer and v.producer.dirty]
            for node in dirty
        }
    )
    for node in order.static_order():
        inputs = current(node)
        for value in inputs:
            if value.native is None:
                value.native = editor.constant(value)
        node.output.native = editor.emit(node, [value.native for value in inputs])
    # Of several names that arrive at one tensor, the last in the model's order stays.
    for _, native, readers, new, rename in moves:
        if new.native is None:
            new.native = editor.constant(new)
        editor.redirect(native, readers, new.native, rename and new.producer is not None)
    for at, axes in graph.returned.items():
        editor.return_as(at, _successor(graph, graph.outputs[at])[0] or graph.outputs[at], axes)
    editor.finish()


def _successor(graph: Graph, value: Value) -> tuple[Value | None, bool]:
    """What stands in for a value at the end, and whether it does so only for its shape."""
    shape_only, seen = False, set()
    while True:
        is_there = value.producer is None or value.producer in graph.nodes
        # A node that was inserted behind a value, and has gone again, leads back to that value.
        if value.replacement is not None and not (is_there and value in seen):
            seen.add(value)
            value = value.replacement
        elif is_there:
            return value, shape_only
        elif value.twin is not None:
            value, shape_only = value.twin, True
        else:
            return None, True
