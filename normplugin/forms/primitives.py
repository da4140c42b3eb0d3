"""Norms in the few ops that every target has: no reciprocal, L2 reduction or negation."""

from __future__ import annotations

from typing import Any

import numpy as np

from normplugin.forms.narrow import over_root, shrinking, times
from normplugin.forms.operands import Operands, along_axis_1, replacing
from normplugin.graph import ops
from normplugin.graph.nodes import Node
from normplugin.graph.patch import Patch
from normplugin.graph.tensors import F32, I64, DType, tiniest
from normplugin.graph.terms import Term, constant
from normplugin.recognise.fixed import batch_norm_coefficients


def working_type(dtype: DType | None) -> DType | None:
    """Squares of activations in the thousands overflow f16, so statistics are taken in f32."""
    return F32 if dtype is not None and dtype.itemsize < 4 else dtype


def primitives(node: Node[Any]) -> Patch | Term | None:
    """in primitive ops"""
    if (dtype := working_type(node.input.dtype)) is None:
        return None
    if isinstance(node.op, ops.LocalNorm):
        return _local(Term(node.input).cast(dtype), node.op).cast(node.output.dtype)
    if (given := Operands.of(node, dtype)) is None:
        return None
    x, mean, inverse = given.x, None, None
    match norm := given.operator.norm:
        case ops.ResponseNorm():
            # The residual joins the small factor, leaving one Mul and one Add on the large tensor.
            length = (x * x).apply(ops.Reduce("sum", norm.axes or ())).sqrt()
            share = length / (length.mean([norm.channel_axis]) + norm.epsilon)
            y = x.affine(share.affine(given.scale, 1), given.bias)
        case ops.LengthNorm():
            y = given.with_parameters(x / _length(x, norm))
        case ops.Standardize(axes=tuple(axes), groups=None):
            y, mean, inverse = _standardized(x, axes, norm)
            y = given.with_parameters(y)
        case ops.Standardize():
            y, per = _standardized(*grouped(x, norm), norm)[0], given.operator.per
            if per == "group" or (per == "channel" and not norm.groups):
                y = along_axis_1(y, given.scale, given.bias).reshape_like(x)
            else:
                y = given.with_parameters(y.reshape_like(x))
        case _:
            return None
    return given.patch(y, {"mean": mean, "inverse": inverse})


def grouped(x: Term, norm: ops.Standardize) -> tuple[Term, tuple[int, ...]]:
    """x reshaped so that each group lies along whole axes, and those axes."""
    if norm.channel_axis == 1 or not norm.groups:
        return x.reshape(0, norm.groups or 0, -1), (2,)
    channels = x.value.size(norm.channel_axis)
    if channels is None:
        return x.reshape(*[0] * norm.channel_axis, norm.groups, -1), (*(norm.axes or ()), -1)
    return x.reshape(0, -1, norm.groups, channels // norm.groups), (1, 3)


def _standardized(
    x: Term, axes: tuple[int, ...], norm: ops.Standardize
) -> tuple[Term, Term | None, Term]:
    """Two passes: the variance is taken of centred values, so a large mean does no harm."""
    mean = x.mean(axes) if norm.centred else None
    centred = x - mean if mean else x
    inverse = over_root(1, (centred * centred).mean(axes), norm.epsilon, norm.outside)
    return centred * inverse, mean, inverse


def _root(moment: Term, epsilon: float, outside: bool) -> Term:
    if not epsilon:
        return moment.sqrt()
    return moment.sqrt() + epsilon if outside else (moment + epsilon).sqrt()


def _length(x: Term, norm: ops.LengthNorm) -> Term:
    if norm.p == np.inf:
        peak = x.apply(ops.Reduce("max", norm.axes or ()))
        return peak - (peak.apply(ops.Elementwise("sign")).apply(ops.Elementwise("abs")) - 1)
    total = ops.Reduce("sum", norm.axes or ())
    # A floor that only guards against zero is added instead, which keeps the squares in f32.
    floors = norm.guard == "floor" and norm.epsilon > tiniest(F32)
    added = 0 if floors else norm.epsilon
    if norm.p == 1:
        length = x.apply(ops.Elementwise("abs")).apply(total).affine(None, added or None)
    else:
        length = _root((x * x).apply(total), added, norm.guard != "inside")
    return length.apply(ops.Clip(norm.epsilon)) if floors else length


def _local(x: Term, norm: ops.LocalNorm) -> Term:
    """The window's sum is that of shifted copies, in which zeros stand for missing channels."""
    if (rank := x.value.rank) is None:
        return _local(x.reshape(0, 0, -1), norm).reshape_like(x)
    amounts = np.zeros((2, rank), I64)
    amounts[:, 1] = norm.before, norm.after
    padded = x.apply(ops.Extend((1,), zeros=True), *(constant(a, I64) for a in amounts))
    squares, reach = padded * padded, norm.before + norm.after
    cuts = (slice(start, start - reach or None) for start in range(reach + 1))
    copies = [squares.apply(ops.Slice(((1, cut),))) for cut in cuts]
    for shifted in copies:
        shifted.value.shape = x.value.shape
    # The bias stands where other norms have epsilon.
    factor = shrinking(norm.bias)
    base = sum(copies[1:], copies[0]).affine(norm.gain * factor, norm.bias * factor)
    return times(x * base.apply(ops.Elementwise("pow"), -norm.power), factor**norm.power)


def length_by_squares(node: Node[ops.Reduce]) -> Term | None:
    """as a sum"""
    op, dtype = node.op, working_type(node.input.dtype)
    if dtype is None or dtype.kind != "f":
        return None
    x = Term(node.input).cast(dtype)
    parts = x.apply(ops.Elementwise("abs")) if op.kind == "l1" else x * x
    total = parts.apply(ops.Reduce("sum", op.axes, op.keep))
    return (total.sqrt() if op.kind == "l2" else total).cast(node.output.dtype)


def batch_norm_at_run_time(node: Node[ops.BatchNorm]) -> Term | Patch | None:
    """in primitive ops"""
    if node.input.dtype is None:
        return None
    x, gamma, beta, mean, variance = (
        Term(value).cast(working_type(node.input.dtype)) for value in node.inputs
    )
    per_channel = node.op.spatial or gamma.value.rank == 1
    affine = along_axis_1 if per_channel else Term.affine
    if not node.op.training:
        if fixed := batch_norm_coefficients(node):
            scale, shift = (constant(array, x.value.dtype) for array in (fixed.scale, fixed.shift))
        else:
            scale = gamma / (variance + node.op.epsilon).sqrt()
            shift = beta - scale * mean
        return replacing(node, [affine(x, scale, shift)])
    if x.value.rank is None:
        return None
    axes = (0, *range(2, x.value.rank)) if per_channel else (0,)
    centred = x - (batch_mean := x.mean(axes))
    batch_variance = (centred * centred).mean(axes)
    inverse = over_root(1, batch_variance, node.op.epsilon)
    results = [affine(centred * inverse, gamma, beta)]
    if (momentum := node.op.momentum) is not None:
        pairs = (mean, batch_mean), (variance, batch_variance)
        results += [old * momentum + new.reshape(-1) * (1 - momentum) for old, new in pairs]
    return replacing(node, results)
