"""The rule that makes a channel swap disappear into the layers after it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from normplugin.graph.patch import Refusal
from normplugin.graph.tensors import Array, along, compact, varying_axes
from normplugin.rules import carrying, movement
from normplugin.rules.folds import Fold, as_layer, without
from normplugin.rules.walking import Move, Plan, downstream, walk

_NO_LAYER = Refusal("no ungrouped layer alone reads the swapped channels")


class Shuffle(NamedTuple):
    """Along ``axis``, counted from the end, entry i now holds what ``order[i]`` used to."""

    axis: int
    order: Array


def fold_flip(node: Node[ops.Flip]) -> Fold | Refusal | None:
    """Swapping channels before a layer is swapping its weights."""
    plan = walk(
        node.output, Shuffle(node.op.axis, np.arange(node.op.size)[::-1]), downstream, _push
    )
    if isinstance(plan, Plan):
        return without(node, plan, "folded into the layer after it")
    return _NO_LAYER if node.dirty else None


def _push(node: Node[Any], op: ops.Op, value: Value, shuffle: Shuffle) -> Move[Shuffle] | Refusal:
    axis, order = shuffle
    if isinstance(op, ops.Concat):
        return _into_concat(node, value, shuffle)
    if value in node.inputs[1:] or value.rank is None:
        return _NO_LAYER
    match op:
        case ops.Linear(weights) if weights and weights.groups == 1 and axis == op.input_axis:
            return as_layer(replace(op, weights=weights.reorder_inputs(order)))
        case ops.Affine(scale, shift) if op.keeps(value.shape):
            arrays = (a.take(order, axis) if axis in varying_axes(a) else a for a in (scale, shift))
            return Move(ops.Affine(*arrays), [(node.output, shuffle)])  # type: ignore[arg-type]
        case ops.Cast() | ops.Quantize() | ops.Dequantize() | ops.FakeQuantize():
            arrays = (array for array in vars(op).values() if isinstance(array, np.ndarray))
            is_even = all(axis not in varying_axes(array) for array in arrays)
            return Move(onward=[(node.output, shuffle)]) if is_even else _NO_LAYER
    is_split = isinstance(op, ops.Split)
    if not isinstance(op, movement.PASSAGES_AND_POOLS) or (node.has_extra_outputs and not is_split):
        return _NO_LAYER
    onward = []
    for at, y in enumerate(node.outputs):
        if y.readers or y.pinned:
            if (moved := _beyond(node, at, shuffle)) is None:
                return _NO_LAYER
            onward.append((y, moved))
    return Move(onward=onward)


def _beyond(node: Node[Any], output: int, shuffle: Shuffle) -> Shuffle | None:
    """Number the channels, and see where the numbers end up. Each must arrive equally often."""
    size = len(shuffle.order)
    labels = carrying.forward(node, along(np.arange(size), shuffle.axis), output)
    if labels is None or len(axes := varying_axes(labels := compact(labels))) != 1:
        return None
    if (np.bincount(labels.ravel(), minlength=size) * size != labels.size).any():
        return None
    places = np.argsort(labels.ravel(), kind="stable").reshape(size, -1)
    order = np.empty(labels.size, np.int64)
    order[places] = places[shuffle.order]
    return Shuffle(axes.pop(), order)


def _into_concat(node: Node[ops.Concat], value: Value, shuffle: Shuffle) -> Move[Shuffle] | Refusal:
    places = carrying.spans(node.op.axis, node.inputs)
    if places is None or places[0] != shuffle.axis:
        return _NO_LAYER
    order = np.arange(places[1][-1].stop)
    for source, span in zip(node.inputs, places[1], strict=True):
        if source is value:
            order[span] = span.start + shuffle.order
    return Move(onward=[(node.output, Shuffle(shuffle.axis, order))])
