"""How an Affine commutes with ops that only move, pick or pool values.

Each function gives the Affine on the other side of a node, or None where there is none.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from normplugin.graph.ops import Affine
from normplugin.graph.tensors import Array, along, varying_axes
from normplugin.rules.carrying import PICKS, backward, forward, spans

VIEWS = (ops.Reshape, ops.Transpose, ops.Identity, ops.Flip)
PASSAGES = (*VIEWS, *PICKS, ops.Concat, ops.Blocks, ops.Expand, ops.Extend)
PASSAGES_AND_POOLS = (*PASSAGES, ops.Resample, ops.Pool, ops.Reduce)


def before(node: Node[Any], affine: Affine, output: int = 0) -> list[Affine] | None:
    """The Affine for each data input that has the effect of ``affine`` on one output alone."""
    if isinstance(node.op, ops.Concat):
        return _parts(node, affine)
    if not _commutes(node, affine):
        return None
    scale = backward(node, affine.scale, output, neutral=1)
    shift = backward(node, affine.shift, output, neutral=0)
    if scale is None or shift is None:
        return None
    moved = Affine(scale, shift).compact()
    widens = isinstance(node.op, ops.Expand) and not moved.keeps(node.input.shape)
    return None if widens else [moved]


def after(node: Node[Any], slot: int, affine: Affine, output: int = 0) -> Affine | None:
    """The Affine on one output that has the effect of ``affine`` on one input."""
    if isinstance(node.op, ops.Concat):
        return joined(node, [affine if at == slot else Affine() for at in range(len(node.inputs))])
    if slot or not _commutes(node, affine):
        return None
    scale, shift = (forward(node, array, output) for array in (affine.scale, affine.shift))
    return None if scale is None or shift is None else Affine(scale, shift).compact()


def joined(node: Node[ops.Concat], affines: Sequence[Affine]) -> Affine | None:
    """The Affine on a Concat's output that has the effect of one on each of its inputs."""
    places = spans(node.op.axis, node.inputs)
    if places is None or any(not affine.axes <= {places[0]} for affine in affines):
        return None
    axis, ranges = places
    scale, shift = np.ones(ranges[-1].stop), np.zeros(ranges[-1].stop)
    for span, affine in zip(ranges, affines, strict=True):
        scale[span], shift[span] = affine.scale.ravel(), affine.shift.ravel()
    return Affine(along(scale, axis), along(shift, axis)).compact()


def passes_by(node: Node[Any], value: Value, affine: Affine) -> bool:
    """Whether a reader picks only entries of ``value`` that ``affine`` leaves as they are."""
    if not isinstance(node.op, ops.Slice | ops.Gather) or value in node.inputs[1:]:
        return False
    seen = after(node, 0, affine)
    return seen is not None and not (seen.scales or seen.shifts)


def _parts(node: Node[ops.Concat], affine: Affine) -> list[Affine] | None:
    rank = node.output.rank
    if not affine.axes or (rank and node.op.axis % rank - rank not in affine.axes):
        return [affine] * len(node.inputs)
    if (places := spans(node.op.axis, node.inputs)) is None:
        return None
    axis, ranges = places

    def part(array: Array, span: slice) -> Array:
        return (
            array.take(range(span.start, span.stop), axis) if axis in varying_axes(array) else array
        )

    return [Affine(part(affine.scale, span), part(affine.shift, span)) for span in ranges]


def _commutes(node: Node[Any], affine: Affine) -> bool:
    if node.has_extra_outputs and not isinstance(node.op, ops.Split):
        return False
    match node.op:
        case ops.Extend(zeros=True) | ops.Pool("average_pool", border=True) | ops.Reduce("sum"):
            return not affine.shifts
        case ops.Gather() if not node.inputs[1].constant:
            return not affine.shifts  # An index out of range may give zero.
        case ops.Pool("max_pool") | ops.Reduce("max"):
            return bool((affine.scale >= 0).all())
        case ops.Reduce(kind):
            return kind == "mean"
    return isinstance(node.op, PASSAGES_AND_POOLS)
