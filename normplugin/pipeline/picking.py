"""Finds a tensor that is taken apart by channel, scaled or not, and joined again."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from normplugin.graph.ops import Affine
from normplugin.graph.tensors import along


@dataclass(frozen=True)
class Rejoined:
    """``result`` is ``affine`` of the tensor, after that was reversed along ``axis`` or not."""

    result: Value
    axis: int
    reverses: bool
    affine: Affine
    between: list[Value]


def rejoined(x: Value) -> Rejoined | None:
    """Each reader of x picks one channel, and one Concat joins all: in order, or in reverse."""
    picks = [_pick(node, at) for node in x.readers for at in range(len(node.outputs))]
    by_end = {pick.values[-1]: pick for pick in picks if pick}
    joins = {end.sole_reader for end in by_end}
    join = joins.pop() if len(joins) == 1 and len(by_end) == len(picks) > 1 else None
    if not (join and isinstance(join.op, ops.Concat) and {*join.inputs} == {*by_end}):
        return None
    if not x.rank or join.output.rank != x.rank:
        return None
    ordered, axis = [by_end[value] for value in join.inputs], join.op.axis % x.rank - x.rank
    indices = [pick.index for pick in ordered if pick.axis == axis]
    is_whole = len(indices) == len(ordered) == x.size(axis)
    if not is_whole or indices not in ([2, 1, 0], [*range(len(ordered))]):
        return None
    scale = along([pick.affine.scale.item() for pick in ordered], axis)
    shift = along([pick.affine.shift.item() for pick in ordered], axis)
    between = [value for pick in ordered for value in pick.values]
    return Rejoined(join.output, axis, indices == [2, 1, 0], Affine(scale, shift), between)


@dataclass(frozen=True)
class _Pick:
    """One entry of an axis, which counts from the end, on its way through ``values``."""

    axis: int
    index: int
    affine: Affine
    values: list[Value]


def _pick(node: Node[Any], output: int) -> _Pick | None:
    x, y = node.input, node.outputs[output]
    match node.op if x.rank else None:
        case ops.Gather(axis) if len(indices := node.inputs[1].ints() or ()) == 1:
            index = indices[0]
        case ops.Slice(((axis, cut),)) if len(picked := range(x.size(axis) or 0)[cut]) == 1:
            index = picked[0]
        case ops.Split(axis) if y.size(axis) == 1:
            index = output
        case _:
            return None
    values, affine, rank = [y], Affine(), x.rank or 1
    while (reader := values[-1].sole_reader) and isinstance(reader.op, Affine | ops.Reshape):
        if isinstance(reader.op, Affine):
            affine = affine.then(reader.op)
        elif reader.op.how == "flatten" or not _keeps_one_plane(reader, x, axis):
            return None
        values.append(reader.output)
    return (
        None
        if affine.axes
        else _Pick(axis % rank - rank, index % (x.size(axis) or 1), affine, values)
    )


def _keeps_one_plane(reshape: Node[Any], x: Value, axis: int) -> bool:
    """Whether it only drops the axis of a picked channel, or puts that back."""
    rank = x.rank or 1
    if reshape.op.how in ("squeeze", "unsqueeze"):
        return [each % rank for each in reshape.op.axes] == [axis % rank]
    plane = tuple(1 if at == axis % rank else size for at, size in enumerate(x.shape or ()))
    return bool(reshape.output.shape == plane)
