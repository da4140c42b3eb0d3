"""Which kind of norm a Norm is, and which parameters it can take on without becoming another."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from normplugin.graph import ops
from normplugin.graph.nodes import Node
from normplugin.graph.tensors import varying_axes

KINDS = ("batch", "instance", "group", "layer", "rms", "lp", "mean_variance", "global_response")


def kind_of(node: Node[ops.Norm]) -> str:
    norm, rank = node.op, node.input.rank
    if norm.response:
        return "global_response"
    if norm.lp:
        return "lp"
    if norm.guard != "inside":
        return "mean_variance"
    if not norm.centred:
        return "rms"
    if norm.groups or _is_view_of_groups(node):
        return "group"
    if norm.axes is None or norm.per == "channel":
        return "instance"
    axes = reduced_axes(node)
    scaled = set() if norm.scale is None else varying_axes(norm.scale)
    if "scale" in norm.extras or norm.fused_with:
        return "layer"
    all_but_batch = rank is not None and rank > 2 and axes == set(range(1 - rank, 0))
    if rank and all_but_batch and (scaled <= {1 - rank} or scaled == {-1}):
        return "group"
    if scaled <= axes if scaled else axes == {-1}:
        return "layer"
    if rank is None:
        spatial = bool(scaled) and axes == set(range(min(scaled) + 1, 0))
        return "instance" if spatial or axes in ({2, 3}, {2, 3, 4}) else "layer"
    if rank > 2 and axes in (set(range(2 - rank, 0)), set(range(1 - rank, -1))):
        return "instance"
    return "layer" if axes == {-1} else "mean_variance"


def _is_view_of_groups(node: Node[ops.Norm]) -> bool:
    """Optimizers merge a group norm's Reshapes with their neighbours, so its two ends differ."""
    x, after = node.input, node.output.sole_reader
    if not (x.produced_by(ops.Reshape) and after and isinstance(after.op, ops.Reshape)):
        return False
    groups, channels = x.size(1), after.output.size(1)
    if x.rank != 3 or reduced_axes(node) != {-1} or not parameter_axes(node.op) <= {-2}:
        return False
    same_batch = x.size(0) == after.output.size(0) and (after.output.rank or 0) > 2
    return bool(same_batch and groups and channels and channels > groups and channels % groups == 0)


def reduced_axes(node: Node[ops.Norm]) -> set[int]:
    """Counted from the end, as far as the rank is known."""
    rank = node.input.rank
    return {axis - rank if rank and axis >= 0 else axis for axis in node.op.axes or ()}


def parameter_axes(norm: ops.Norm) -> set[int]:
    return norm.affine.axes


def is_plain(node: Node[Any]) -> bool:
    """A Norm with constant parameters, one result, and nothing fused into it."""
    op = node.op
    if not isinstance(op, ops.Norm) or node.input.dtype != node.output.dtype:
        return False
    return not (op.extras or op.then_silu or op.fused_with or node.has_extra_outputs)


def can_absorb(node: Node[ops.Norm], affine: ops.Affine) -> bool:
    """Whether the Affine after a Norm fits its scale and bias."""
    norm, x = node.op, node.input
    if not is_plain(node) or (norm.response and (affine.scales or affine.scale.size > 1)):
        return False
    for array in (affine.scale, affine.shift):
        widens = any(x.size(axis) == 1 for axis in varying_axes(array))
        if widens or (x.rank is not None and array.ndim > x.rank):
            return False
    own, new = parameter_axes(norm), affine.axes
    if new <= own:
        return True
    if norm.groups:
        return x.rank is not None and new == {norm.channel_axis - x.rank}
    if own:
        return own | new <= reduced_axes(node) and kind_of(node) != "group"
    if x.rank is None:
        return norm.axes is not None and (len(new) == 1 or new <= reduced_axes(node))
    reduced, samples = reduced_axes(node), set(range(1 - x.rank, 0))
    if kind_of(replace(node, op=norm.then(affine))) in ("instance", "group"):
        return new in ({1 - x.rank}, {-1}) and samples - new <= reduced
    return new <= reduced
