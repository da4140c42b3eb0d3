"""Reads quantizers, whether a model has operators for them or spells them out."""

from __future__ import annotations

from typing import Any

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from normplugin.graph.tensors import Array, DType, broadcasts_within, compact, count, is_float


def is_levels(dtype: DType | None) -> bool:
    return dtype is not None and dtype.kind in "iu" and dtype.itemsize <= 2


def dequantizer(y: Value) -> tuple[ops.Dequantize, Value] | None:
    """The op that gives y, and the levels that it reads. Its spelling is Cast, maybe Sub, Mul."""
    if node := y.produced_by(ops.Dequantize):
        return node.op, node.input
    product = _arithmetic(y, "mul")
    if product is None or y.dtype is None or not is_float(y.dtype):
        return None
    x, factor = product.inputs[::-1] if product.input.constant else product.inputs
    zero: Array | None = np.zeros(())
    if difference := _arithmetic(x, "sub"):
        x, zero = difference.input, zero_point(difference.inputs[1])
    cast = x.produced_by(ops.Cast)
    if not (cast and is_levels(cast.input.dtype) and factor.constant) or zero is None:
        return None
    scale, limits = factor.constant.float64(), np.iinfo(cast.input.dtype)
    is_level = ((zero == np.rint(zero)) & (limits.min <= zero) & (zero <= limits.max)).all()
    fits = all(broadcasts_within(compact(array), x.shape) for array in (scale, zero))
    if not (is_level and fits and y.rank == x.rank and np.isfinite(scale).all()):
        return None
    return ops.Dequantize(compact(scale), compact(zero), y.dtype), cast.input


def zero_point(value: Value) -> Array | None:
    """A constant that may be stored as levels, which lifting leaves unevaluated."""
    shape = value.shape
    while not value.constant and (node := value.producer):
        if not isinstance(node.op, ops.Cast | ops.Reshape):
            return None
        value = node.input
    if value.constant is None or shape is None or count(shape) != value.constant.size:
        return None
    return value.constant.float64().reshape(tuple(map(int, shape)))


def rounding_to_levels(levels: Value) -> Node[ops.FakeQuantize] | None:
    """The FakeQuantize that, with the Cast after it, is how importers spell a Quantize."""
    cast = levels.produced_by(ops.Cast)
    node = cast.input.produced_by(ops.FakeQuantize) if cast else None
    if node is None or levels.dtype is None or not is_levels(levels.dtype):
        return None
    op, limits = node.op, np.iinfo(levels.dtype)
    spans = (op.new_low == limits.min).all() and (op.new_high == limits.max).all()
    return node if spans and op.steps == limits.max - limits.min else None


def _arithmetic(value: Value, kind: str) -> Node[Any] | None:
    node = value.produced_by(ops.Elementwise)
    return node if node and node.op.kind == kind else None
