"""What the graph shows about a node, for the adapters' tables to choose by."""

from __future__ import annotations

from typing import Any

from normplugin.graph import ops
from normplugin.graph.kinds import norm_in
from normplugin.graph.nodes import Node, Value
from normplugin.graph.quantized import has_whole_bias
from normplugin.graph.tensors import F32, count

_REACH = 6


def is_f32(node: Node[Any]) -> bool:
    return node.output.dtype == F32


def is_static(node: Node[Any]) -> bool:
    return count(node.input.shape) is not None


def of_single_values(node: Node[Any]) -> bool:
    """Such groups have no variance, so an operator's rounding would be all that is left."""
    norm = norm_in(node.op)
    groups = norm.groups if isinstance(norm, ops.Standardize) else None
    return bool(groups) and count((node.input.shape or ())[1:]) == groups


def follows_convolution(node: Node[Any]) -> bool:
    """Then the tensor lies in the layout that the runtime's convolutions like."""
    return _comes_from_layer(node.input, convolution=True)


def follows_matrix(node: Node[Any]) -> bool:
    return _comes_from_layer(node.input, convolution=False)


def ends_integer_matmul(node: Node[Any]) -> bool:
    """A runtime would make a Gemm in floats of that MatMul and an Add."""
    layer = node.input.produced_by(ops.Linear)
    if layer is None or not node.dirty or layer.op.takes_bias or layer.op.bias is not None:
        return False
    return has_whole_bias(layer.op)


def _comes_from_layer(value: Value, convolution: bool, reach: int = _REACH) -> bool:
    source = value.producer
    if source is None or not reach or isinstance(source.op, ops.Reshape | ops.Transpose):
        return False
    if isinstance(source.op, ops.Linear):
        return source.op.convolution == convolution
    alike = [v for v in source.inputs[:2] if v.rank in (value.rank, None) and not v.fixed]
    return any(_comes_from_layer(v, convolution, reach - 1) for v in alike)
