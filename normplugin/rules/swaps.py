"""The rule that makes a channel swap disappear into the layers next to it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from normplugin.graph.patch import Refusal
from normplugin.graph.tensors import Array, along, compact, varying_axes
from normplugin.graph.weights import Weights
from normplugin.rules import carrying, movement
from normplugin.rules.folds import Fold, as_layer, without
from normplugin.rules.walking import Move, Route, downstream, upstream, walk

_NO_LAYER = Refusal("no ungrouped layer alone reads or gives the swapped channels")


class Shuffle(NamedTuple):
    """Along ``axis``, counted from the end, entry i now holds what ``order[i]`` used to."""

    axis: int
    order: Array


def fold_flip(node: Node[ops.Flip]) -> Fold | Refusal | None:
    """Swapping channels before or after a layer is swapping its weights."""
    shuffle = Shuffle(node.op.axis, np.arange(node.op.size)[::-1])
    if isinstance(plan := walk(node.output, shuffle, downstream, _push), Route):
        return without(node, plan, "folded into the layer after it")
    if node.input.sole_reader and isinstance(
        plan := walk(node.input, shuffle, upstream, _pull), Route
    ):
        return without(node, plan, "folded into the layer before it", renames=True)
    return _NO_LAYER if node.dirty else None


def _pull(node: Node[Any], op: ops.Op, value: Value, shuffle: Shuffle) -> Move[Shuffle] | Refusal:
    """``node`` computes ``value``, and is to shuffle it as well."""
    axis, order = shuffle
    if isinstance(op, ops.Linear):
        weights, is_whole = op.weights, op.bias_is_fixed and axis == op.output_axis
        if not (type(weights) is Weights and weights.groups == 1 and is_whole):
            return _NO_LAYER
        bias = None if op.bias is None else _shuffled(op.bias, shuffle)
        return as_layer(replace(op, weights=weights.reorder_outputs(order), bias=bias))
    if len(node.inputs) != 1 or node.has_extra_outputs or not node.input.sole_reader:
        return _NO_LAYER
    match op:
        case ops.Affine(scale, shift) if op.keeps(node.input.shape):
            shuffled = ops.Affine(_shuffled(scale, shuffle), _shuffled(shift, shuffle))
            return Move(shuffled, [(node.input, shuffle)])
        case ops.Elementwise() | ops.Clip() | ops.Cast():
            return Move(onward=[(node.input, shuffle)])
        case ops.Blocks(to_space=True) | ops.Transpose() | ops.Identity():
            labels = carrying.backward(node, along(np.arange(len(order)), axis), 0, neutral=0)
            if moved := _by_labels(labels, shuffle):
                return Move(onward=[(node.input, moved)])
    return _NO_LAYER


def _shuffled(array: Array, shuffle: Shuffle) -> Array:
    return array.take(shuffle.order, shuffle.axis) if shuffle.axis in varying_axes(array) else array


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
            shuffled = ops.Affine(_shuffled(scale, shuffle), _shuffled(shift, shuffle))
            return Move(shuffled, [(node.output, shuffle)])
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
            labels = carrying.forward(node, along(np.arange(len(order)), axis), at)
            if (moved := _by_labels(labels, shuffle)) is None:
                return _NO_LAYER
            onward.append((y, moved))
    return Move(onward=onward)


def _by_labels(labels: Array | None, shuffle: Shuffle) -> Shuffle | None:
    """``labels`` show where the channels' numbers end up. Each must arrive equally often."""
    size = len(shuffle.order)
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
