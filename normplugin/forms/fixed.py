"""Forms of fixed maps and of activations."""

from __future__ import annotations

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Node
from normplugin.graph.patch import Patch
from normplugin.graph.rounding import cancels, centred, loses_mean
from normplugin.graph.tensors import F32, I64, fits_type
from normplugin.graph.terms import Term, constant
from normplugin.rules import movement


def mul_add(node: Node[ops.Affine]) -> Term:
    """as Mul and Add"""
    return _arithmetic(Term(node.input), node.op)


def mul_add_in_f32(node: Node[ops.Affine]) -> Term:
    """as Mul and Add in f32"""
    return _arithmetic(Term(node.input).cast(F32), node.op).cast(node.output.dtype)


def _arithmetic(x: Term, affine: ops.Affine) -> Term:
    scale, shift = affine.scale, affine.shift
    if not affine.keeps(x.value.shape):
        return x.affine(scale if affine.scales or scale.ndim else None, shift)
    if not affine.scales and affine.shifts:
        return x + shift
    dtype = x.value.dtype
    if (
        dtype is not None
        and cancels(shift, dtype)
        and scale.all()
        and fits_type(shift / scale, dtype)
    ):
        offset, rest = centred(affine, dtype)
        return (x + offset).affine(scale, rest if loses_mean(affine, dtype) else None)
    return x.affine(scale, shift if affine.shifts else None)


def subtraction(node: Node[ops.Affine]) -> Term | None:
    """as Sub, which leaves the quantized MatMul before it in integers"""
    return None if node.op.scales else Term(node.input) - np.asarray(-node.op.shift)


def before_transpose(node: Node[ops.Affine]) -> Patch | None:
    """as Mul and Add, before the change of layout

    A runtime that keeps its tensors channels last then drops the Transpose altogether.
    """
    transpose = node.input.produced_by(ops.Transpose)
    if transpose is None or not node.input.sole_reader or not node.op.keeps(node.input.shape):
        return None
    moved = movement.before(transpose, node.op)
    if moved is None:
        return None
    y = _arithmetic(Term(transpose.input), moved[0]).apply(transpose.op).value
    return Patch(values={node.output: y}, twins={node.input: y})


def after_narrow_transpose(node: Node[ops.Affine]) -> Patch | None:
    """as Mul and Add, after the bytes change layout

    A quarter of the data moves, and the Cast fuses with the arithmetic.
    """
    transpose = node.input.produced_by(ops.Transpose)
    cast = transpose.input.produced_by(ops.Cast) if transpose else None
    if not (transpose and cast and node.input.sole_reader and transpose.input.sole_reader):
        return None
    x = Term(cast.input).apply(transpose.op).apply(cast.op)
    return Patch(values={node.output: _arithmetic(x, node.op).value}, twins={node.input: x.value})


def batch_norm(node: Node[ops.Affine]) -> Term | None:
    """as the batch norm operator"""
    x, affine = node.input, node.op.compact()
    channels = x.size(1)
    if not (x.rank and channels and affine.axes <= {1 - x.rank} and node.op.keeps(x.shape)):
        return None
    if affine.scales and cancels(affine.shift, x.dtype):
        return None
    scale, shift = (np.broadcast_to(a.ravel(), channels) for a in (affine.scale, affine.shift))
    return Term(x).apply(ops.BatchNorm(0), scale, shift, np.zeros(channels), np.ones(channels))


def gather(node: Node[ops.Flip]) -> Term:
    """as Gather"""
    rank = node.input.rank or 0
    indices = constant(np.arange(node.op.size)[::-1], I64)
    flipped = Term(node.input).apply(ops.Gather(node.op.axis + rank), indices)
    flipped.value.shape = node.input.shape
    return flipped


def hard_sigmoid_op(node: Node[ops.Activation]) -> Term:
    """with HardSigmoid"""
    x = Term(node.input)
    gate = x.apply(ops.HardSigmoid(1 / 6, 0.5))
    return x * gate if node.op.kind == "hard_swish" else gate


def activation_op(node: Node[ops.Activation]) -> Term:
    """as one op"""
    return Term(node.input).apply(node.op)
