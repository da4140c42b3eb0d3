"""Norms in operators that every runtime has: no Reciprocal, ReduceL2 or Neg."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Node
from normplugin.graph.patch import Patch
from normplugin.graph.tensors import F32, DType
from normplugin.graph.terms import Operand, Term, constant
from normplugin.recognise.fixed import batch_norm_coefficients


def working_type(dtype: DType | None) -> DType | None:
    """Squares of activations in the thousands overflow f16, so statistics are taken in f32."""
    return F32 if dtype is not None and dtype.itemsize < 4 else dtype


def primitives(node: Node[ops.Norm]) -> Patch | None:
    """in primitive ops"""
    norm, dtype = node.op, working_type(node.input.dtype)
    if norm.fused_with or dtype is None:
        return None
    given = {
        role: Term(v).cast(dtype) for role, v in zip(norm.extras, node.inputs[1:], strict=True)
    }
    source = Term(node.input).cast(dtype)
    for role in ("skip", "skip_bias"):
        source = source + given[role] if role in given else source
    scale, bias = given.get("scale", norm.scale), given.get("bias", norm.bias)
    mean = inverse = None
    if norm.response:
        y = _response(source, norm, scale, bias)
    elif norm.lp:
        y = (source / _length(source, norm, norm.epsilon)).affine(scale, bias)
    elif norm.groups or norm.axes is None:
        view, axes = grouped(source, node)
        y, *_ = _standardized(view, axes, norm)
        if norm.per == "group" or (norm.per == "channel" and not norm.groups):
            y, scale, bias = _along_axis_1(y, scale, bias), None, None
        y = parameters(y.reshape_like(source), norm, scale, bias)
    else:
        y, mean, inverse = _standardized(source, norm.axes, norm)
        y = parameters(y, norm, scale, bias)
    if norm.then_silu:
        y = y * y.apply(ops.Elementwise("sigmoid"))
    results = [y, mean if norm.centred or "skip" in given else inverse, inverse, source]
    used = [
        (old, new)
        for old, new in zip(node.outputs, results, strict=False)
        if old.readers or old.pinned
    ]
    if any(new is None for _, new in used):
        return None
    return Patch(
        values={old: new.cast(old.dtype).value for old, new in used or [(node.output, y)] if new}
    )


def grouped(x: Term, node: Node[ops.Norm]) -> tuple[Term, tuple[int, ...]]:
    """x reshaped so that each group lies along whole axes, and those axes."""
    norm = node.op
    if norm.channel_axis == 1 or not norm.groups:
        return x.reshape(0, norm.groups or 0, -1), (2,)
    channels = node.input.size(norm.channel_axis)
    if channels is None:
        return x.reshape(*[0] * norm.channel_axis, norm.groups, -1), (*(norm.axes or ()), -1)
    return x.reshape(0, -1, norm.groups, channels // norm.groups), (1, 3)


def parameters(y: Term, norm: ops.Norm, scale: Operand | None, bias: Operand | None) -> Term:
    if norm.per == "element" or norm.channel_axis != 1:
        return y.affine(scale, bias)
    return _along_axis_1(y, scale, bias)


def _along_axis_1(y: Term, scale: Operand | None, shift: Operand | None) -> Term:
    if scale is None and shift is None:
        return y
    if y.value.rank is None:
        return _along_axis_1(y.reshape(0, 0, -1), scale, shift).reshape_like(y)
    shape = (-1, *[1] * (y.value.rank - 2))
    return y.affine(
        *(None if p is None else p.reshape(*shape) for p in map(_vector, (scale, shift)))
    )


def _vector(parameter: Operand | None) -> Term | np.ndarray[tuple[int, ...], DType] | None:
    return parameter if parameter is None or isinstance(parameter, Term) else np.asarray(parameter)


def _standardized(x: Term, axes: tuple[int, ...], norm: ops.Norm) -> tuple[Term, Term | None, Term]:
    """Two passes: the variance is taken of centred values, so a large mean does no harm."""
    mean = x.mean(axes) if norm.centred else None
    centred = x - mean if mean else x
    inverse = _guarded((centred * centred).mean(axes), Term.sqrt, norm, norm.epsilon).dividing(1)
    return centred * inverse, mean, inverse


def _length(x: Term, norm: ops.Norm, epsilon: float) -> Term:
    total = ops.Reduce("sum", norm.axes or ())
    if norm.lp == 1:
        return _guarded(x.apply(ops.Elementwise("abs")).apply(total), lambda t: t, norm, epsilon)
    return _guarded((x * x).apply(total), Term.sqrt, norm, epsilon)


def _guarded(moment: Term, root: Callable[[Term], Term], norm: ops.Norm, epsilon: float) -> Term:
    if not epsilon:
        return root(moment)
    if norm.guard == "floor":
        return root(moment).apply(ops.Clip(epsilon))
    return root(moment + epsilon) if norm.guard == "inside" else root(moment) + epsilon


def _response(x: Term, norm: ops.Norm, scale: Operand | None, bias: Operand | None) -> Term:
    """The residual joins the small factor, leaving one Mul and one Add on the large tensor."""
    length = _length(x, norm, 0)
    share = length / (length.mean([norm.channel_axis]) + norm.epsilon)
    return x.affine(share.affine(scale, 1), bias)


def batch_norm_at_run_time(node: Node[ops.BatchNorm]) -> Term | None:
    """as Mul and Add"""
    if node.op.training or node.has_extra_outputs or node.input.dtype is None:
        return None
    x, gamma, beta, mean, variance = (
        Term(value).cast(working_type(node.input.dtype)) for value in node.inputs
    )
    if fixed := batch_norm_coefficients(node):
        scale, shift = (constant(array, x.value.dtype) for array in (fixed.scale, fixed.shift))
    else:
        scale = gamma / (variance + node.op.epsilon).sqrt()
        shift = beta - scale * mean
    per_channel = node.op.spatial or gamma.value.rank == 1
    y = _along_axis_1(x, scale, shift) if per_channel else x.affine(scale, shift)
    return y.cast(node.output.dtype)
