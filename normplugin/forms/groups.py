"""Group norms for runtimes that lack the operator, or run it slowly."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from normplugin.forms.native import bare_op, group_count, is_standard
from normplugin.forms.primitives import parameters
from normplugin.graph import ops
from normplugin.graph.kinds import parameter_axes
from normplugin.graph.nodes import Node
from normplugin.graph.tensors import F32, I64, Array, count
from normplugin.graph.terms import Term, constant


def reshaped_instance(node: Node[ops.Norm]) -> Term | None:
    """as Reshape, InstanceNormalization, Reshape"""
    norm, groups, x = node.op, group_count(node), Term(node.input)
    if not groups or not norm.centred or norm.fused_with:
        return None
    if "skip" in norm.extras or node.has_extra_outputs:
        return None
    if norm.channel_axis != 1 and node.input.rank is None:
        return None
    given = {role: Term(value) for role, value in zip(norm.extras, node.inputs[1:], strict=True)}
    scale, bias = given.get("scale", norm.scale), given.get("bias", norm.bias)
    inner = given if norm.per == "group" else {}
    op = ops.Norm((2,), norm.epsilon, extras=("scale", "bias"), per="channel")
    first = x if norm.channel_axis == 1 else _to_first(x)
    y = _rows(first, groups)
    y = y.apply(op, inner.get("scale", np.ones(groups)), inner.get("bias", np.zeros(groups)))
    y = y.reshape_like(first)
    y = y if first is x else _to_last(y)
    y = y if inner else parameters(y, norm, scale, bias)
    return y * y.apply(ops.Elementwise("sigmoid")) if norm.then_silu else y


def instance_then_depthwise(node: Node[ops.Norm]) -> Term | None:
    """as InstanceNormalization and a depthwise Conv

    The Conv applies scale and bias in one pass, in the blocked layout, and fuses an activation.
    """
    return _then_depthwise(node, reshaped_instance(replace(node, op=node.op.bare)))


def layer_then_depthwise(node: Node[ops.Norm]) -> Term | None:
    """as LayerNormalization and a depthwise Conv

    With a group per row, LayerNormalization uses every thread, and InstanceNormalization one.
    It is fast only with a scale as long as a row, so that length must be static.
    """
    x, groups = Term(node.input), node.op.groups or 1
    rows = _rows(x, groups)
    if groups == 1 or not (length := rows.value.size(2)):
        return None
    ones = constant([1], F32).apply(ops.Expand(), constant([length], I64))
    y = rows.apply(ops.Norm((-1,), node.op.epsilon, extras=("scale",)), ones)
    return _then_depthwise(node, y.reshape_like(x))


def _rows(x: Term, groups: int) -> Term:
    """A row per group. The length is written where it is static, as -1 fails on an empty batch."""
    sample = count(x.value.shape[1:]) if x.value.shape else None
    return x.reshape(0, groups, sample // groups if sample else -1)


def _then_depthwise(node: Node[ops.Norm], standardized: Term | None) -> Term | None:
    parts = _parts(node)
    if not (parts and standardized) or node.op.scale is None or node.op.bias is None:
        return None
    filters = parts.scale.reshape(-1, *[1] * (parts.rank - 1))
    return standardized.apply(ops.Depthwise(len(filters)), filters, parts.bias)


def reshaped_mvn(node: Node[ops.Norm]) -> Term | None:
    """as Reshape, MVN, Reshape"""
    groups = group_count(node)
    if not groups or node.op.channel_axis != 1:
        return None
    return bare_op(replace(node, op=replace(node.op, groups=groups)))


def channels_last(node: Node[ops.Norm]) -> Term | None:
    """as MVN on the channels-last view

    One group covers a whole sample, in any order. A runtime that keeps its tensors channels last
    drops both Transposes, where a Reshape would make it reorder the tensor and back.
    """
    parts = _parts(node)
    if parts is None or parts.groups != 1:
        return None
    axes = tuple(range(1, parts.rank))
    y = _to_last(Term(node.input)).apply(ops.Norm(axes, node.op.epsilon))
    y = y.affine(*(None if p is None else p.ravel() for p in (node.op.scale, node.op.bias)))
    return _to_first(y)


def moments(node: Node[ops.Norm]) -> Term | None:
    """as moments

    Each channel's mean and centred variance are taken on the tensor as it lies, and combined by
    group on the small result: var = mean(var_c + (mean_c - mean)^2). One Mul and one Add remain.
    """
    return _moments(node, recentred=False)


def recentred_moments(node: Node[ops.Norm]) -> Term | None:
    """as moments, applied to the centred tensor

    With dynamic shapes, OpenVINO gives the last step the layout that most of its inputs have.
    Subtracting the channel means there tips that vote to the layout of x.
    """
    return _moments(node, recentred=True)


def _moments(node: Node[ops.Norm], recentred: bool) -> Term | None:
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
    scale = (variance + node.op.epsilon).sqrt().dividing(gamma)
    shift = offsets * scale + beta if recentred else constant(beta, F32) - mean * scale
    column = (0, channels, *[1] * (parts.rank - 2))
    return (centred if recentred else x).affine(scale.reshape(*column), shift.reshape(*column))


class _Parts(NamedTuple):
    rank: int
    groups: int
    scale: Array
    bias: Array


def _parts(node: Node[ops.Norm]) -> _Parts | None:
    """An f32, channels-first group norm, with one scale and bias per channel."""
    norm, x, groups = node.op, node.input, group_count(node)
    if not (is_standard(node) and norm.centred and groups and x.rank and x.rank > 2):
        return None
    if x.dtype != F32 or norm.channel_axis != 1 or not parameter_axes(norm) <= {1 - x.rank}:
        return None
    scale, bias = norm.affine.scale.ravel(), norm.affine.shift.ravel()
    channels = x.size(1) or max(len(scale), len(bias))
    if channels % groups or (channels == 1 and x.size(1) is None):
        return None
    return _Parts(x.rank, groups, np.broadcast_to(scale, channels), np.broadcast_to(bias, channels))


def _to_last(x: Term) -> Term:
    return x.apply(ops.Transpose((0, *range(2, x.value.rank or 0), 1)))


def _to_first(x: Term) -> Term:
    last = (x.value.rank or 0) - 1
    return x.apply(ops.Transpose((0, last, *range(1, last))))
