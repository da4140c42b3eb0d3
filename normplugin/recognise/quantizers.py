"""Names the quantizers that a model spells out, so that no fold takes their scales away."""

from __future__ import annotations

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from normplugin.graph.patch import Naming
from normplugin.graph.quantized import QuantizedWeights
from normplugin.graph.quantizers import dequantizer, is_levels, rounding_to_levels

_MOVES = (ops.Transpose, ops.Reshape, ops.Gather, ops.Slice, ops.Extend, ops.Identity)
_REACH = 8


def quantize(node: Node[ops.Cast]) -> Naming | None:
    """A FakeQuantize onto the levels of an integer type, and the Cast to that."""
    fake = None if node.output.fixed else rounding_to_levels(node.output)
    if fake is None:
        return None
    scale = np.asarray((fake.op.high - fake.op.low) / fake.op.steps)
    zero = np.asarray(fake.op.new_low - fake.op.low / scale)
    if np.abs(zero - np.rint(zero)).max() > 1e-2:
        return None
    return Naming(node, ops.Quantize(scale, np.asarray(np.rint(zero)), node.op.dtype), [fake.input])


def dequantize(node: Node[ops.Elementwise]) -> Naming | None:
    """At an input the same nodes may be a normalization, so there it takes another sign."""
    found = None if node.output.fixed else dequantizer(node.output)
    if found is None:
        return None
    op, levels = found
    is_told = levels.dtype == np.int8 or _subtracts_a_level(node) or _feeds_integers(node.output)
    if _is_fed(levels) and not (is_told and op.scale.size == op.zero.size == 1):
        return None
    return Naming(node, op, [levels])


def _is_fed(value: Value) -> bool:
    """Whether it holds an input's own integers, which may have been moved or resized."""
    while (node := value.producer) and node.inputs and is_levels(node.input.dtype):
        value = node.input
    return not (node and isinstance(node.op, ops.Quantize))


def _subtracts_a_level(node: Node[ops.Elementwise]) -> bool:
    """A zero point that is stored as an integer is no constant to us."""
    before = (x.produced_by(ops.Elementwise) for x in node.inputs)
    return any(sub and not sub.inputs[1].constant for sub in before)


def _feeds_integers(value: Value) -> bool:
    """Whether a layer with quantized weights reads it, and is itself followed by a quantizer."""
    layer = None
    for _ in range(_REACH):
        if (node := value.sole_reader) is None:
            break
        if isinstance(node.op, ops.FakeQuantize | ops.Quantize):
            return bool(layer and isinstance(layer.weights, QuantizedWeights))
        if layer is None and isinstance(node.op, ops.Linear):
            layer = node.op
        elif layer is None and not isinstance(node.op, _MOVES):
            break
        value = node.output
    return False
