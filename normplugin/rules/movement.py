"""How an Affine commutes with ops that only move or pool values.

Each function gives the Affine on the other side of a node, or None where there is none.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Node
from normplugin.graph.ops import Affine
from normplugin.graph.shapes import same_shape
from normplugin.graph.tensors import Array, Shape, along, compact, count, varying_axes

VIEWS = (ops.Reshape, ops.Transpose, ops.Identity, ops.Flip)
PASSAGES = (*VIEWS, ops.Pad, ops.Pool, ops.Reduce, ops.Concat)
_MAX_ELEMENTS = 1 << 22


def before(node: Node[Any], affine: Affine) -> list[Affine] | None:
    """The Affine for each data input that has the effect of ``affine`` on the output."""
    if not isinstance(node.op, ops.Concat):
        moved = _across(node, affine, forward=False)
        return None if moved is None else [moved]
    spans = _spans(node)
    if not affine.axes or (spans and spans[0] not in affine.axes):
        return [affine] * len(node.inputs)
    if spans is None:
        return None
    axis, ranges = spans

    def part(array: Array, span: range) -> Array:
        return array.take(span, axis) if axis in varying_axes(array) else array

    return [Affine(part(affine.scale, span), part(affine.shift, span)) for span in ranges]


def after(node: Node[Any], slot: int, affine: Affine) -> Affine | None:
    """The Affine on the output that has the effect of ``affine`` on one input."""
    if not isinstance(node.op, ops.Concat):
        return None if slot else _across(node, affine, forward=True)
    spans = _spans(node)
    if spans is None or not affine.axes <= {spans[0]}:
        return None
    axis, ranges = spans
    scale, shift = np.ones(ranges[-1].stop), np.zeros(ranges[-1].stop)
    scale[ranges[slot]], shift[ranges[slot]] = affine.scale.ravel(), affine.shift.ravel()
    return Affine(along(scale, axis), along(shift, axis)).compact()


def _spans(node: Node[ops.Concat]) -> tuple[int, list[range]] | None:
    rank, ranges = node.output.rank, [range(0)]
    for value in node.inputs:
        size = value.size(node.op.axis)
        if not size or not rank:
            return None
        ranges.append(range(ranges[-1].stop, ranges[-1].stop + size))
    return (node.op.axis % rank - rank, ranges[1:]) if rank else None


def _across(node: Node[Any], affine: Affine, forward: bool) -> Affine | None:
    if node.has_extra_outputs or not _commutes(node.op, affine):
        return None
    if not affine.axes or isinstance(node.op, ops.Identity):
        return affine
    scale, shift = (_carried(node, array, forward) for array in (affine.scale, affine.shift))
    return None if scale is None or shift is None else Affine(scale, shift).compact()


def _carried(node: Node[Any], array: Array, forward: bool) -> Array | None:
    rank, axes = node.input.rank, varying_axes(array)
    if not axes or rank is None:
        return None if axes else array
    match node.op:
        case ops.Transpose(order):
            return _with_rank(array, rank).transpose(order if forward else np.argsort(order))
        case ops.Flip(axis):
            return np.flip(_with_rank(array, rank), axis)
        case ops.Reshape():
            shapes = (node.input.shape, node.output.shape)
            return _reshaped(array, *(shapes if forward else shapes[::-1]))
        case ops.Reduce(_, reduced, False) if not forward:
            return np.expand_dims(_with_rank(array, rank - len(reduced)), reduced)
        case ops.Reduce(_, touched) | ops.Pad(touched) if axes & {a % rank - rank for a in touched}:
            return None
        case ops.Reduce(_, reduced, False):
            return _with_rank(array, rank).squeeze(reduced)
        case ops.Pool(_, pooled) if max(axes) >= -pooled:
            return None
    return array


def _commutes(op: ops.Op, affine: Affine) -> bool:
    match op:
        case ops.Pad(zeros=True) | ops.Pool("average_pool", border=True) | ops.Reduce("sum"):
            return not affine.shifts
        case ops.Pool("max_pool") | ops.Reduce("max"):
            return bool((affine.scale >= 0).all())
        case ops.Reduce(kind):
            return kind == "mean"
    return isinstance(op, PASSAGES)


def _with_rank(array: Array, rank: int) -> Array:
    return array.reshape((1,) * (rank - array.ndim) + array.shape)


def _reshaped(array: Array, source: Shape | None, target: Shape | None) -> Array | None:
    """Carry constants over a Reshape, by a run of static axes that both shapes have in common."""
    if array.size == 1 or same_shape(source, target):
        return array
    if source is None or target is None:
        return None
    array = _with_rank(array, len(source))
    first, last = (pick(varying_axes(array)) + len(source) for pick in (min, max))
    # From the back: the same number of elements repeats, whatever comes before.
    for start in range(first, -1, -1):
        total = count(source[start:])
        for other in range(len(target) - 1, -1, -1):
            if total and total <= _MAX_ELEMENTS and count(target[other:]) == total:
                block = np.broadcast_to(array.reshape(array.shape[start:]), _ints(source[start:]))
                return compact(block.reshape(_ints(target[other:])))
    # From the front: the leading sizes are equal, whatever comes after.
    start = 0
    while start < min(first, len(target)) and source[start] == target[start]:
        start += 1
    for stop in range(last + 1, len(source) + 1):
        total = count(source[start:stop])
        for other in range(start + 1, len(target) + 1):
            if total and total <= _MAX_ELEMENTS and count(target[start:other]) == total:
                part = array.reshape(array.shape[start:stop])
                block = np.broadcast_to(part, _ints(source[start:stop]))
                return compact(
                    block.reshape(_ints(target[start:other]) + (1,) * (len(target) - other))
                )
    return None


def _ints(shape: Shape) -> tuple[int, ...]:
    return tuple(map(int, shape))
