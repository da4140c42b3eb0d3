"""Group norms for runtimes that lack the operator, or run it slowly."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from normplugin.forms.narrow import over_root
from normplugin.forms.native import bare_op, group_count, standard, statistics
from normplugin.forms.operands import Operands, along_axis_1, with_own_parameters
from normplugin.graph import ops
from normplugin.graph.nodes import Node
from normplugin.graph.patch import Patch
from normplugin.graph.tensors import F32, I64, Array, count
from normplugin.graph.terms import Operand, Term, constant


def reshaped_instance(node: Node[Any]) -> Patch | None:
    """as the instance norm operator between two Reshapes"""
    given, groups = Operands.of(node), group_count(node)
    norm = given.operator.norm if given else None
    if not (given and groups and isinstance(norm, ops.Standardize) and norm.centred):
        return None
    if norm.outside or (norm.channel_axis != 1 and node.input.rank is None):
        return None
    x = given.x if norm.channel_axis == 1 else to_first(given.x)
    inside = given.operator.per == "group"
    y = _by_instance(x, groups, norm.epsilon, *[given.scale, given.bias] * inside)
    if x is not given.x and node.op is norm and norm.affine.axes <= {-1}:
        # Inside the Transposes, where a later pass would otherwise fold them.
        vectors = (None if p is None else p.ravel() for p in (norm.scale, norm.bias))
        return given.patch(to_last(along_axis_1(y, *vectors)), {})
    y = y if x is given.x else to_last(y)
    return given.patch(y if inside else given.with_parameters(y), {})


def _by_instance(
    x: Term, groups: int, epsilon: float, scale: Operand | None = None, bias: Operand | None = None
) -> Term:
    scale = np.ones(groups) if scale is None else scale
    bias = np.zeros(groups) if bias is None else bias
    return _rows(x, groups).apply(ops.InstanceOperator(epsilon), scale, bias).reshape_like(x)


def instance_then_depthwise(node: Node[Any]) -> Term | None:
    """as the instance norm operator and a depthwise Conv

    The Conv applies scale and bias in one pass, in the blocked layout, and fuses an activation.
    """
    if (parts := _parts(node)) is None:
        return None
    y = _by_instance(Term(node.input), parts.groups, node.op.epsilon)
    return _then_depthwise(y, node.op, parts)


def layer_then_depthwise(node: Node[Any]) -> Term | None:
    """as the layer norm operator and a depthwise Conv

    Each group is a row. The operator takes a scale as long as a row, so that length is static.
    """
    if (parts := _parts(node)) is None:
        return None
    x, groups = Term(node.input), node.op.groups or 1
    rows = _rows(x, groups)
    if groups == 1 or not (length := rows.value.size(2)):
        return None
    ones = constant([1], F32).apply(ops.Expand(), constant([length], I64))
    y = rows.apply(ops.LayerOperator(1, node.op.epsilon), ones)
    return _then_depthwise(y.reshape_like(x), node.op, parts)


def _rows(x: Term, groups: int) -> Term:
    """A row per group. The length is written where it is static, as -1 fails on an empty batch."""
    sample = count(x.value.shape[1:]) if x.value.shape else None
    return x.reshape(0, groups, sample // groups if sample else -1)


def _then_depthwise(standardized: Term, norm: ops.Norm, parts: _Parts) -> Term | None:
    if norm.scale is None or norm.bias is None:
        return None
    filters = parts.scale.reshape(-1, *[1] * (parts.rank - 1))
    return standardized.apply(ops.Depthwise(len(filters)), filters, parts.bias)


def reshaped_bare(node: Node[Any]) -> Term | None:
    """as one op for the statistics, between two Reshapes"""
    groups = group_count(node)
    if not (groups and standard(node)) or node.op.channel_axis != 1:
        return None
    return bare_op(replace(node, op=replace(node.op, groups=groups)))


def whole_sample(node: Node[Any]) -> Term | None:
    """as one op over each whole sample

    That is what one group covers, so the tensor needs no Reshape and can keep its layout.
    """
    parts = _parts(node)
    if parts is None or parts.groups != 1:
        return None
    axes = tuple(range(1, parts.rank))
    whole = replace(node, op=replace(node.op, groups=None, axes=axes))
    return with_own_parameters(statistics(node, Term(node.input), axes), whole)


def channels_last(node: Node[Any]) -> Term | None:
    """as one op on the channels-last view

    One group covers a whole sample, in any order. A runtime that keeps its tensors channels last
    drops both Transposes, where a Reshape would make it reorder the tensor and back.
    """
    parts = _parts(node)
    if parts is None or parts.groups != 1:
        return None
    y = statistics(node, to_last(Term(node.input)), tuple(range(1, parts.rank)))
    y = y.affine(*(None if p is None else p.ravel() for p in (node.op.scale, node.op.bias)))
    return to_first(y)


def moments(node: Node[Any]) -> Term | None:
    """as moments

    Each channel's mean and centred variance are taken on the tensor as it lies, and combined by
    group on the small result: var = mean(var_c + (mean_c - mean)^2). One Mul and one Add remain.
    """
    return _moments(node, recentred=False)


def recentred_moments(node: Node[Any]) -> Term | None:
    """as moments, applied to the centred tensor

    With dynamic shapes, a runtime may give the last step the layout that most of its inputs have.
    Subtracting the channel means there tips that vote to the layout of x.
    """
    return _moments(node, recentred=True)


def _moments(node: Node[Any], recentred: bool) -> Term | None:
    parts = _parts(node)
    if parts is None or count((node.input.shape or ())[2:]) == 1:
        return None
    x, space, channels = Term(node.input), range(2, parts.rank), len(parts.scale)
    channel_mean = x.mean(space)
    centred = x - channel_mean
    fused = x.apply(ops.Elementwise("squared_difference"), channel_mean)
    squares = fused if recentred else centred * centred
    means, variances = (
        moment.reshape(0, parts.groups, channels // parts.groups)
        for moment in (channel_mean, squares.mean(space))
    )
    mean = means.mean([2])
    offsets = means - mean
    variance = (variances + offsets * offsets).mean([2])
    gamma, beta = (p.reshape(parts.groups, -1) for p in (parts.scale, parts.bias))
    scale = over_root(gamma, variance, node.op.epsilon)
    shift = offsets * scale + beta if recentred else constant(beta, F32) - mean * scale
    column = (0, channels, *[1] * (parts.rank - 2))
    return (centred if recentred else x).affine(scale.reshape(*column), shift.reshape(*column))


class _Parts(NamedTuple):
    rank: int
    groups: int
    scale: Array
    bias: Array


def _parts(node: Node[Any]) -> _Parts | None:
    """An f32, channels-first group norm, with one scale and bias per channel."""
    norm, x, groups = standard(node), node.input, group_count(node)
    if not (norm and norm.centred and groups and x.rank and x.rank > 2):
        return None
    if x.dtype != F32 or norm.channel_axis != 1 or not norm.affine.axes <= {1 - x.rank}:
        return None
    scale, bias = norm.affine.scale.ravel(), norm.affine.shift.ravel()
    channels = x.size(1) or max(len(scale), len(bias))
    if channels % groups or (channels == 1 and x.size(1) is None):
        return None
    return _Parts(x.rank, groups, np.broadcast_to(scale, channels), np.broadcast_to(bias, channels))


def to_last(x: Term) -> Term:
    return x.apply(ops.Transpose((0, *range(2, x.value.rank or 0), 1)))


def to_first(x: Term) -> Term:
    last = (x.value.rank or 0) - 1
    return x.apply(ops.Transpose((0, last, *range(1, last))))
