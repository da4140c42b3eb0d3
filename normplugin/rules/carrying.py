"""Carries an array that broadcasts against a tensor over a node that moves the tensor's values.

The result broadcasts against the tensor on the other side, and meets the same values there.
It is None where no array does.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from normplugin.graph.shapes import same_shape
from normplugin.graph.tensors import SMALL, Array, Shape, compact, count, varying_axes

PICKS = (ops.Slice, ops.DynamicSlice, ops.Split, ops.Gather, ops.Tile)
_MAX_ELEMENTS = 1 << 22


def forward(node: Node[Any], array: Array, output: int = 0) -> Array | None:
    """From the first input to an output."""
    rank, axes = node.input.rank, varying_axes(array)
    if not axes or rank is None or isinstance(node.op, ops.Identity):
        return array if not axes or isinstance(node.op, ops.Identity) else None
    array = _with_rank(array, rank)
    match node.op:
        case ops.Transpose(order):
            return array.transpose(order)
        case ops.Flip(axis):
            return np.flip(array, axis)
        case ops.Reshape():
            return _reshaped(array, node.input.shape, node.output.shape)
        case ops.Blocks(to_space=to_space):
            return _regrouped(array, node.op, shrinks=to_space)
        case op if isinstance(op, PICKS):
            return _picked(node, array, output)
        case _ if axes & _mixed_axes(node.op, rank):
            return None
        case ops.Reduce(_, reduced, False):
            return array.squeeze(reduced)
    return array


def backward(node: Node[Any], array: Array, output: int, neutral: float) -> Array | None:
    """From an output to the first input. Entries that only others pick get ``neutral``."""
    rank, axes = node.input.rank, varying_axes(array)
    if isinstance(node.op, PICKS):
        return _scattered(node, array, output, neutral)
    if not axes or rank is None or isinstance(node.op, ops.Identity):
        return array if not axes or isinstance(node.op, ops.Identity) else None
    match node.op:
        case ops.Transpose(order):
            return _with_rank(array, rank).transpose(np.argsort(order))
        case ops.Flip(axis):
            return np.flip(_with_rank(array, rank), axis)
        case ops.Reshape():
            return _reshaped(array, node.output.shape, node.input.shape)
        case ops.Blocks(to_space=to_space):
            return _regrouped(_with_rank(array, rank), node.op, shrinks=not to_space)
        case ops.Reduce(_, reduced, False):
            return np.expand_dims(_with_rank(array, rank - len(reduced)), reduced)
    return None if axes & _mixed_axes(node.op, rank) else array


def spans(axis: int, parts: Sequence[Value]) -> tuple[int, list[slice]] | None:
    """Where tensors lie when they are put side by side, and the axis counted from the end."""
    rank, ranges = parts[0].rank, [slice(0)]
    for value in parts:
        size = value.size(axis)
        if not size:
            return None
        ranges.append(slice(ranges[-1].stop, ranges[-1].stop + size))
    return (axis % rank - rank, ranges[1:]) if rank else None


def _mixed_axes(op: ops.Op, rank: int) -> set[int]:
    """The axes along which an op combines or adds values, counted from the end."""
    match op:
        case ops.Reduce(_, axes) | ops.Extend(axes) | ops.Resample(axes):
            return {axis % rank - rank for axis in axes}
        case ops.Pool(_, pooled):
            return set(range(-pooled, 0))
    return set()


def _picks(node: Node[Any], output: int, rank: int) -> dict[int, Array | None]:
    """For each axis that is cut, counted from the end, the indices that stay if they are known."""
    x, picks = node.input, dict[int, Array | None]()
    match node.op:
        case ops.Slice(cuts):
            for axis, cut in cuts:
                size = x.size(axis) or 0
                is_sure = 0 < size <= SMALL and ops.Slice.is_sure(cut, size)
                picks[axis] = np.arange(size)[cut] if is_sure else None
        case ops.DynamicSlice(axes):
            picks = dict.fromkeys(axes)
        case ops.Tile(repeats):
            for axis, times in enumerate(repeats):
                size = x.size(axis) or 0
                if times != 1:
                    picks[axis] = (
                        np.arange(size * times) % size if 0 < size * times <= SMALL else None
                    )
        case ops.Split(axis):
            places = spans(axis, node.outputs)
            picks[axis] = np.arange(places[1][-1].stop)[places[1][output]] if places else None
        case ops.Gather(axis):
            listed, size = node.inputs[1].constant, x.size(axis) or 0
            indices = listed.load().astype(np.int64) if listed and listed.size <= SMALL else None
            fit = indices is not None and ((-size <= indices) & (indices < size)).all()
            picks[axis] = indices if fit else None
    return {axis % rank - rank: indices for axis, indices in picks.items()}


def _picked(node: Node[Any], array: Array, output: int) -> Array | None:
    new_rank = node.inputs[1].rank if isinstance(node.op, ops.Gather) else 1
    for axis, indices in _picks(node, output, array.ndim).items():
        if array.shape[axis] == 1 and new_rank is not None:
            indices = np.zeros((1,) * new_rank, np.int64)
        if indices is None or not indices.size:
            return None
        array = np.asarray(array.take(indices, axis))
    return array


def _scattered(node: Node[Any], array: Array, output: int, neutral: float) -> Array | None:
    x = node.input
    is_shared = isinstance(node.op, ops.Split) or not x.sole_reader
    if (array == neutral).all() or (array.size == 1 and not is_shared):
        return np.asarray(array.flat[0])
    new_rank = node.inputs[1].rank if isinstance(node.op, ops.Gather) else 1
    if x.rank is None or new_rank is None:
        return None
    wanted = array = _with_rank(array, x.rank + new_rank - 1)
    for axis, indices in _picks(node, output, x.rank).items():
        at = axis + x.rank
        head, middle, tail = np.split(array.shape, [at, at + new_rank])
        if (middle == 1).all() and (not is_shared or indices is None):
            if isinstance(node.op, ops.Split):
                return None
            array = array.reshape(*head, 1, *tail)
            continue
        if indices is None or array.size * (size := x.size(axis) or 0) > _MAX_ELEMENTS or not size:
            return None
        full = np.full((*head, size, *tail), float(neutral))
        place: list[Any] = [*[slice(None)] * at, indices]
        full[tuple(place)] = array
        array = full
    # An entry that is picked twice must be asked for the same thing both times.
    again = _picked(node, array, output)
    return compact(array) if again is not None and (again == wanted).all() else None


def _regrouped(array: Array, op: ops.Blocks, shrinks: bool) -> Array | None:
    """Axis 1 ``shrinks`` as its blocks go to space, which needs one value for a whole block."""
    if max(array.shape[2:], default=1) > 1:
        return None
    block, (batch, channels, *space) = op.size ** (array.ndim - 2), array.shape
    if channels == 1:
        return array
    at = 1 if op.blocks_first else 2
    if not shrinks:
        return np.expand_dims(array, at).repeat(block, at).reshape(batch, -1, *space)
    if channels % block:
        return None
    blocks = array.reshape(batch, *((block, -1) if op.blocks_first else (-1, block)), *space)
    first = blocks.take([0], at)
    return first.squeeze(at) if (blocks == first).all() else None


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
