"""Sees through the Casts that change nothing, which many exporters write between other nodes."""

from __future__ import annotations

from normplugin.graph import ops
from normplugin.graph.nodes import Node
from normplugin.graph.patch import Bypass, Naming
from normplugin.graph.tensors import is_float


def idle_cast(node: Node[ops.Cast]) -> Bypass | Naming | None:
    """A Cast to the type that a tensor has, or back to the one from which it was just widened."""
    x, y, dtype = node.input, node.output, node.op.dtype
    first = x.produced_by(ops.Cast)
    if first and is_float(dtype) and is_float(x.dtype) and first.op.dtype.itemsize > dtype.itemsize:
        x = first.input
    if x.dtype is None or x.dtype != dtype or y.fixed or y.sizes is not None:
        return None
    return Naming(node, ops.Identity(), [x]) if y.pinned else Bypass(y, x)
