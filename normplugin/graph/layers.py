"""Describes a model's layers, the same way for every format."""

from __future__ import annotations

import math
from collections.abc import Sequence

from normplugin.graph import ops
from normplugin.graph.derived import derived
from normplugin.graph.lifting import constant_value
from normplugin.graph.nodes import Value
from normplugin.graph.quantized import QuantizedWeights, grid_of
from normplugin.graph.shapes import entries
from normplugin.graph.tensors import SMALL, Array, Constant, count, is_float
from normplugin.graph.weights import Weights

UNREAD = "its axes or formula are not known"


def _weights(
    operand: Value, blocks: tuple[int, int, int, int], inputs_first: bool
) -> Weights | None:
    if grid := grid_of(operand):
        usages = grid.stored.usages
        return QuantizedWeights(grid.as_constant(), blocks, inputs_first, usages, grid=grid)
    constant = None if operand.measured else operand.constant or derived(operand)
    if constant is None or not is_float(constant.stored):
        return None
    return Weights(constant, blocks, inputs_first, operand.usages)


def convolution(
    filters: Value, rank: int, groups: int, transposed: bool, padded: bool
) -> ops.Linear:
    """``rank`` is the data's. Filters are [outputs, inputs, ...], or the reverse if transposed."""
    weights = None
    if (size := count(filters.shape)) and filters.shape:
        width, *kernel = map(int, filters.shape[1 - rank :])
        height, rest = divmod(size, max(groups, 1) * width * math.prod(kernel))
        blocks = groups, height, width, math.prod(kernel)
        weights = None if rest else _weights(filters, blocks, transposed)
    border = transposed or padded
    return ops.Linear(weights, 1 - rank, 1 - rank, convolution=True, border=border)


def matrix_weights(matrix: Value, inputs_first: bool) -> Weights | None:
    height, width = matrix.size(0), matrix.size(1)
    if not (matrix.rank == 2 and height and width):
        return None
    return _weights(matrix, (1, height, width, 1), inputs_first)


def matrix_product(
    left: Value, right: Value, transpose_left: bool = False, transpose_right: bool = False
) -> tuple[ops.Op, list[Value]]:
    """A MatMul is a layer if one side is a fixed matrix. A fixed Product transposes nothing."""
    if left.fixed and right.fixed:
        return ops.Opaque() if transpose_left or transpose_right else ops.Product(), [left, right]
    if right.fixed and right.rank == 2:
        weights = matrix_weights(right, inputs_first=not transpose_right)
        layer = ops.Linear(weights, -2 if transpose_left and left.rank != 1 else -1, -1)
        return layer, [left] if weights and right.constant else [left, right]
    if left.fixed and left.rank == 2 and (right.rank or 0) > 1:
        weights = matrix_weights(left, inputs_first=transpose_left)
        layer = ops.Linear(weights, -1 if transpose_right else -2, -2, weights_slot=0)
        return layer, [right] if weights and left.constant else [right, left]
    if right.rank == 2 and right.producer is None:
        return ops.Linear(None, -1, -1), [left, right]
    return ops.Product(), [left, right]


def gather_by_coordinates(x: Value, indices: Value) -> tuple[ops.Op, list[Value]] | None:
    """With one coordinate each, it picks along axis 0. So PyTorch writes x[:, [2, 1, 0]]."""
    if indices.constant is None or indices.size(-1) != 1 or indices.constant.size > SMALL:
        return None
    return ops.Gather(0), [x, constant_value(Constant.of(indices.constant.load()[..., 0]))]


def resized_axes(
    x: Value, axes: Sequence[int], factors: Array | None = None, sizes: Value | None = None
) -> tuple[int, ...]:
    """Those of ``axes`` that may change, by their scale ``factors`` or their new ``sizes``."""
    if sizes and x.shape and (wanted := entries(sizes)) and len(wanted) == len(axes):
        return tuple(axis for axis, size in zip(axes, wanted, strict=True) if size != x.shape[axis])
    if factors is not None and len(factors) == len(axes):
        return tuple(axis for axis, factor in zip(axes, factors, strict=True) if factor != 1)
    return tuple(axes)
