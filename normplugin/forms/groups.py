"""Group norms for runtimes that lack the operator, or run it slowly."""

from __future__ import annotations

import numpy as np

from normplugin.forms.native import group_count, is_standard
from normplugin.forms.primitives import parameters
from normplugin.graph import ops
from normplugin.graph.kinds import parameter_axes
from normplugin.graph.nodes import Node
from normplugin.graph.tensors import F32, Array
from normplugin.graph.terms import Term, constant


def reshaped_instance(node: Node[ops.Norm]) -> Term | None:
    """as Reshape, InstanceNormalization, Reshape"""
    norm, groups, x = node.op, group_count(node), Term(node.input)
    if not groups or not norm.centred or norm.then_silu or "skip" in norm.extras:
        return None
    given = {role: Term(value) for role, value in zip(norm.extras, node.inputs[1:], strict=True)}
    scale, bias = given.get("scale", norm.scale), given.get("bias", norm.bias)
    inner = given if norm.per == "group" else {}
    op = ops.Norm((2,), norm.epsilon, extras=("scale", "bias"), per="channel")
    last = norm.channel_axis
    first = x if last == 1 else x.apply(ops.Transpose((0, last, *range(1, last))))
    y = first.reshape(0, groups, -1)
    y = y.apply(op, inner.get("scale", np.ones(groups)), inner.get("bias", np.zeros(groups)))
    y = y.reshape_like(first)
    y = y if last == 1 else y.apply(ops.Transpose((0, *range(2, last + 1), 1)))
    return y if inner else parameters(y, norm, scale, bias)


def moments(node: Node[ops.Norm]) -> Term | None:
    """as moments

    Each channel's mean and centred variance are taken on the tensor as it lies, and combined by
    group on the small result: var = mean(var_c + (mean_c - mean)^2). One Mul and one Add remain.
    """
    norm, x, groups = node.op, Term(node.input), group_count(node)
    rank, channels = node.input.rank, node.input.size(1)
    if not (is_standard(node) and norm.centred and groups and rank and rank > 2 and channels):
        return None
    if node.input.dtype != F32 or norm.channel_axis != 1 or not parameter_axes(norm) <= {1 - rank}:
        return None

    def by_group(array: Array | None, default: float) -> Array:
        values = np.broadcast_to(default if array is None else array.ravel(), channels)
        return values.reshape(groups, -1)

    space, small = range(2, rank), (0, groups, channels // groups)
    channel_mean = x.mean(space)
    centred = x - channel_mean
    means = channel_mean.reshape(*small)
    variances = (centred * centred).mean(space).reshape(*small)
    mean = means.mean([2])
    offsets = means - mean
    variance = (variances + offsets * offsets).mean([2])
    scale = (variance + norm.epsilon).sqrt().dividing(by_group(norm.scale, 1))
    shift = constant(by_group(norm.bias, 0), F32) - mean * scale
    column = (0, channels, *[1] * (rank - 2))
    return x.affine(scale.reshape(*column), shift.reshape(*column))
