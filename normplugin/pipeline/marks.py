"""Finds a written ``Framing`` again in a graph."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import Any

from normplugin.graph import ops
from normplugin.graph.nodes import Graph, Node, Value
from normplugin.graph.patch import Naming, apply
from normplugin.pipeline.framing import Framing

# A front ends in the minimum with this number. No rule moves anything across that, so the front
# stays whole, and is found again however its tensors have been renamed.
END_MARK = 2.0**127


class KernelCall(ops.Opaque):
    """Our own operator in a file, which is a whole front."""


def find_end(x: Value, op: Framing) -> Value | None:
    """The result of the front at an input of a graph that was lifted, but not recognised."""
    queue, seen = deque(x.readers), set(x.readers)
    while queue:
        node = queue.popleft()
        if isinstance(node.op, KernelCall):
            return node.output
        if _is_end(node):
            cast_back = node.output.sole_reader if op.dtype == "u8" else None
            return (cast_back or node).output
        later = [reader for y in node.outputs for reader in y.readers if reader not in seen]
        seen.update(later)
        queue += later
    return None


def seal(graph: Graph, framings: Mapping[str, Framing]) -> None:
    """Hide the insides of any front from the rules and the reports.

    The fronts of the inputs in ``framings`` become those ops again.
    """
    for name, op in framings.items():
        if (end := find_end(x := graph.inputs[name], op)) and end.producer:
            apply(graph, Naming(end.producer, op, [x]))
    ends = filter(_is_end, graph.each(ops.Elementwise))
    pending, seen = [value for node in ends for value in node.inputs], set()
    while pending:
        node = pending.pop().producer
        if node in graph.nodes and node and node not in seen:
            seen.add(node)
            pending += node.inputs
            if node.reads and not node.output.fixed:
                apply(graph, Naming(node, ops.Opaque(), node.inputs))


def _is_end(node: Node[Any]) -> bool:
    return node.op == ops.Elementwise("min") and END_MARK in map(Value.number, node.inputs)
