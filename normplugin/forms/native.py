"""Norms as the runtimes' own operators."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from normplugin.forms.narrow import was_operator
from normplugin.forms.operands import with_own_parameters
from normplugin.forms.primitives import grouped
from normplugin.graph import ops
from normplugin.graph.kinds import norm_in, reduced_axes
from normplugin.graph.nodes import Node
from normplugin.graph.tensors import F32, Array, count, tiniest
from normplugin.graph.terms import Term


def standard(node: Node[Any]) -> ops.Standardize | None:
    """The node's op, if that is the usual formula with constant parameters."""
    return node.op if isinstance(node.op, ops.Standardize) and not node.op.outside else None


def layer_op(node: Node[Any]) -> Term | None:
    """as one op over the last axes"""
    return _over_last_axes(layer_call, node)


def layer_spelling(node: Node[Any]) -> Term | None:
    """in the spelling that runtimes fuse"""
    return _over_last_axes(_layer_in_words, node)


def _over_last_axes(
    write: Callable[[Term, ops.Standardize, tuple[int, ...]], Term], node: Node[Any]
) -> Term | None:
    norm, x, axes = standard(node), node.input, reduced_axes(node)
    if norm is None or norm.groups or not axes or axes != set(range(-len(axes), 0)):
        return None
    sizes = x.shape[-len(axes) :] if x.shape else None
    if sizes is None or count(sizes) is None:
        return None
    if not norm.affine.axes <= axes:
        return parameters_outside(partial(_over_last_axes, write), node)
    return write(Term(x), norm, tuple(map(int, sizes)))


def layer_call(x: Term, norm: ops.Standardize, sizes: tuple[int, ...]) -> Term:
    """The operator over the last axes, which have these ``sizes``."""
    scale, bias = _spread_over(norm, sizes, -len(sizes))
    op = ops.LayerOperator(len(sizes), norm.epsilon, norm.centred)
    if norm.centred and norm.bias is not None:
        return x.apply(op, scale, bias)
    return x.apply(op, scale).affine(None, norm.bias)


def _layer_in_words(x: Term, norm: ops.Standardize, sizes: tuple[int, ...]) -> Term:
    scale, bias = _spread_over(norm, sizes, -len(sizes))
    y = _in_words(x, tuple(range(-len(sizes), 0)), norm)
    return y.affine(scale, bias if norm.centred else norm.bias)


def _in_words(x: Term, axes: tuple[int, ...], norm: ops.Standardize) -> Term:
    centred = x - x.mean(axes) if norm.centred else x
    return centred / (centred.apply(ops.Elementwise("pow"), 2).mean(axes) + norm.epsilon).sqrt()


def statistics(node: Node[Any], view: Term, axes: tuple[int, ...]) -> Term:
    """A view of the node's input, standardized by one op or by what a runtime fuses into it."""
    if was_operator(node):
        return view.apply(ops.BareOperator(axes, node.op.epsilon))
    return _in_words(view, axes, node.op)


def instance_op(node: Node[Any]) -> Term | None:
    """as the instance norm operator"""
    norm, x = standard(node), node.input
    if norm and x.rank and not norm.affine.axes <= {1 - x.rank}:
        return parameters_outside(instance_op, node)
    if not (norm and x.rank and _channels_first(node)) or norm.groups not in (None, x.size(1)):
        return None
    # A single value has no variance, and the operator's rounding would be all that is left.
    if reduced_axes(node) != set(range(2 - x.rank, 0)) or count((x.shape or ())[2:]) == 1:
        return None
    return Term(x).apply(ops.InstanceOperator(norm.epsilon), *_per_channel(node))


def group_op(node: Node[Any]) -> Term | None:
    """as the group norm operator"""
    groups = group_count(node)
    if not groups or not _channels_first(node):
        return None
    return Term(node.input).apply(ops.GroupOperator(groups, node.op.epsilon), *_per_channel(node))


def bare_op(node: Node[Any]) -> Term | None:
    """as one op for the statistics, then Mul and Add"""
    norm, x = node.op, Term(node.input)
    if not (isinstance(norm, ops.Standardize) and norm.centred):
        return None
    in_rows = norm.axes == (2,) and node.input.size(1) == norm.groups  # Each is a group already.
    if (norm.groups and not in_rows) or norm.axes is None:
        view, axes = grouped(x, norm)
        y = view.apply(ops.BareOperator(axes, norm.epsilon, norm.outside)).reshape_like(x)
    else:
        y = x.apply(ops.BareOperator(norm.axes, norm.epsilon, norm.outside))
    return with_own_parameters(y, node)


def bare_op_on_tokens(node: Node[Any]) -> Term | None:
    """as one op for the statistics, on a list of positions

    A runtime may take any tensor of rank 4 for an image, and give it a convolution's layout.
    """
    norm, x, width = standard(node), Term(node.input), node.input.size(-1)
    if not (norm and norm.centred and width and (node.input.rank or 0) > 3) or norm.groups:
        return None
    if reduced_axes(node) != {-1} or not norm.affine.axes <= {-1}:
        return None
    y = statistics(node, x.reshape(1, -1, width), (2,))
    return y.affine(
        *(None if p is None else p.ravel() for p in (norm.scale, norm.bias))
    ).reshape_like(x)


def length_op(node: Node[Any]) -> Term | None:
    """as the length norm operator"""
    norm = node.op
    if not isinstance(norm, ops.LengthNorm):
        return None
    if norm.guard == "outside" and norm.epsilon > tiniest(F32):
        return None
    op = ops.LengthOperator(
        norm.axes or (), int(norm.p), norm.epsilon, floors=norm.guard != "inside"
    )
    return with_own_parameters(Term(node.input).apply(op), node)


def group_count(node: Node[Any]) -> int | None:
    """How many groups a group norm has. With one, all axes but the batch are reduced."""
    rank, norm = node.input.rank, norm_in(node.op)
    whole = rank is not None and reduced_axes(node) == set(range(1 - rank, 0))
    return (norm.groups or (1 if whole else None)) if isinstance(norm, ops.Standardize) else None


def parameters_outside(
    form: Callable[[Node[Any]], Term | None], node: Node[ops.Norm]
) -> Term | None:
    """A scale and bias that do not fit the operator follow it, as an Affine that may still fold."""
    bare = form(replace(node, op=node.op.bare))
    return bare and bare.apply(node.op.affine)


def _channels_first(node: Node[Any]) -> bool:
    norm, x = standard(node), node.input
    if not (norm and norm.centred and x.rank and x.rank > 2 and x.size(1)):
        return False
    return norm.channel_axis == 1 and norm.affine.axes <= {1 - x.rank}


def _per_channel(node: Node[ops.Norm]) -> list[Array]:
    rank, channels = node.input.rank or 0, node.input.size(1) or 0
    arrays = _spread_over(node.op, (channels, *[1] * (rank - 2)), 1 - rank)
    return [array.ravel() for array in arrays]


def _spread_over(norm: ops.Norm, shape: tuple[int, ...], first_axis: int) -> list[Array]:
    """Scale and bias in full, as operators want them."""
    arrays = (norm.affine.scale, norm.affine.shift)
    return [np.broadcast_to(a.reshape(a.shape[first_axis:]), shape) for a in arrays]
