"""Norms as the runtimes' own operators."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from normplugin.forms.primitives import grouped
from normplugin.graph import ops
from normplugin.graph.kinds import is_plain, parameter_axes, reduced_axes
from normplugin.graph.nodes import Node
from normplugin.graph.tensors import Array, count
from normplugin.graph.terms import Term

_PARAMETERS = ("scale", "bias")


def is_standard(node: Node[ops.Norm]) -> bool:
    """The usual formula, with constant parameters."""
    return is_plain(node) and not node.op.lp and node.op.guard == "inside"


def layer_op(node: Node[ops.Norm]) -> Term | None:
    """as one op over the last axes"""
    norm, x, axes = node.op, node.input, reduced_axes(node)
    if not is_standard(node) or norm.groups or not axes or axes != set(range(-len(axes), 0)):
        return None
    sizes = x.shape[-len(axes) :] if x.shape else None
    if sizes is None or count(sizes) is None:
        return None
    if not parameter_axes(norm) <= axes:
        return _parameters_outside(layer_op, node)
    scale, bias = _spread_over(norm, tuple(map(int, sizes)), -len(axes))
    fuses_bias = norm.centred and norm.bias is not None
    op = ops.Norm(
        tuple(sorted(axes)), norm.epsilon, norm.centred, extras=_PARAMETERS[: 1 + fuses_bias]
    )
    y = Term(x).apply(op, *(scale, bias)[: 1 + fuses_bias])
    return y if fuses_bias else y.affine(None, norm.bias)


def instance_op(node: Node[ops.Norm]) -> Term | None:
    """as InstanceNormalization"""
    norm, x = node.op, node.input
    if is_standard(node) and x.rank and not parameter_axes(norm) <= {1 - x.rank}:
        return _parameters_outside(instance_op, node)
    if norm.groups not in (None, x.size(1)) or not _channels_first(node) or not x.rank:
        return None
    # A single value has no variance, and the operator's rounding would be all that is left.
    if reduced_axes(node) != set(range(2 - x.rank, 0)) or count((x.shape or ())[2:]) == 1:
        return None
    op = ops.Norm(norm.axes, norm.epsilon, extras=_PARAMETERS, per="channel")
    return Term(x).apply(op, *_per_channel(node))


def group_op(node: Node[ops.Norm]) -> Term | None:
    """as GroupNormalization"""
    norm, groups = node.op, group_count(node)
    if not groups or not _channels_first(node):
        return None
    op = ops.Norm(None, norm.epsilon, groups=groups, extras=_PARAMETERS, per="channel")
    return Term(node.input).apply(op, *_per_channel(node))


def bare_op(node: Node[ops.Norm]) -> Term | None:
    """as MVN, Multiply and Add"""
    norm = node.op
    if not is_standard(node) or not norm.centred:
        return None
    x = Term(node.input)
    if norm.groups or norm.axes is None:
        view, axes = grouped(x, node)
        y = view.apply(ops.Norm(axes, norm.epsilon)).reshape_like(x)
    else:
        y = x.apply(ops.Norm(norm.axes, norm.epsilon))
    return y.affine(norm.scale, norm.bias)


def group_count(node: Node[ops.Norm]) -> int | None:
    """How many groups a group norm has. With one, all axes but the batch are reduced."""
    rank = node.input.rank
    whole = rank is not None and reduced_axes(node) == set(range(1 - rank, 0))
    return node.op.groups or (1 if whole else None)


def _parameters_outside(
    form: Callable[[Node[ops.Norm]], Term | None], node: Node[ops.Norm]
) -> Term | None:
    """A scale or bias that does not fit the operator follows it."""
    bare = form(replace(node, op=node.op.bare))
    return bare and bare.affine(node.op.scale, node.op.bias)


def _channels_first(node: Node[ops.Norm]) -> bool:
    norm, x = node.op, node.input
    if not (is_standard(node) and norm.centred and x.rank and x.rank > 2 and x.size(1)):
        return False
    return norm.channel_axis == 1 and parameter_axes(norm) <= {1 - x.rank}


def _per_channel(node: Node[ops.Norm]) -> list[Array]:
    rank, channels = node.input.rank or 0, node.input.size(1) or 0
    arrays = _spread_over(node.op, (channels, *[1] * (rank - 2)), 1 - rank)
    return [array.ravel() for array in arrays]


def _spread_over(norm: ops.Norm, shape: tuple[int, ...], first_axis: int) -> list[Array]:
    """Scale and bias in full, as operators want them."""
    arrays = (norm.affine.scale, norm.affine.shift)
    return [np.broadcast_to(a.reshape(a.shape[first_axis:]), shape) for a in arrays]
