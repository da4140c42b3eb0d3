"""Writes every norm as its operator, whether or not that is fastest here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from normplugin.base.report import Entry, Report
from normplugin.forms import native
from normplugin.forms.choosing import family_of, write_as
from normplugin.forms.lowering import lower_unloadable
from normplugin.forms.tables import Operators
from normplugin.graph import ops
from normplugin.graph.kinds import kind_of, reduced_axes
from normplugin.graph.nodes import Graph, Node, Value
from normplugin.graph.tensors import Array, varying_axes
from normplugin.graph.terms import Term, constant
from normplugin.graph.wording import describe, why_not_written


def fuse(graph: Graph, operators: Operators, report: Report) -> None:
    # Families are settled first, while each node's neighbours still show what they mean.
    spelled = {node: family_of(node) or "" for node in graph.nodes if _is_spelled(node, operators)}
    for node, family in spelled.items():
        what, changes = describe(node), len(report.changes)
        refusal = write_as(graph, node, operators.fused.get(family, ()), report)
        reason = operators.missing.get(family)
        if refusal and isinstance(node.op, ops.Norm):
            reason = reason or why_not_written(node) or _why_not(node.op) or refusal.reason
        if reason and len(report.changes) == changes:
            report.refusals.append(Entry(node.name, what, reason))
        elif reason and (note := f"The {what} is not one operator: {reason}.") not in report.notes:
            report.notes.append(note)
    lower_unloadable(graph, operators, report)


def has_operator(node: Node[ops.Norm], operators: Operators) -> bool:
    """Whether ``fuse`` can write this norm, if need be at a newer opset."""
    kind = kind_of(node)
    if any(choice.requires(node) and choice.form(node) for choice in operators.fused.get(kind, ())):
        return True
    return kind in operators.later and not _why_not(node.op)


def _is_spelled(node: Node[Any], operators: Operators) -> bool:
    if not node.outputs or node.output.fixed:
        return False
    if node.origin.unloadable:
        return isinstance(node.op, ops.Norm | ops.Affine)
    if isinstance(node.op, ops.Affine):
        # A scale and then a shift, each per channel, is what is left of a batch norm.
        channels = {1 - (node.input.rank or 0)}
        per_channel = varying_axes(node.op.scale) == varying_axes(node.op.shift) == channels
        return per_channel and node.spelling == ("add", "mul") and not _ends_a_norm(node)
    if not isinstance(node.op, ops.Norm):
        return False
    listed = operators.kinds.get(node.origin.operator, kind := kind_of(node))
    if node.spelling == ("norm",):
        return not listed
    # What stands around a kind's own operator is no reason to write it again, unless it is groups.
    return not node.origin.operator or kind != listed or kind == "group"


def _ends_a_norm(node: Node[ops.Affine]) -> bool:
    """Its scale and bias may follow it at a distance, behind the Reshape that undoes its groups."""
    view = node.input.produced_by(ops.Reshape)
    return bool((view or node).input.produced_by(ops.Norm))


def _why_not(norm: ops.Norm) -> str | None:
    if isinstance(norm, ops.Standardize) and norm.outside:
        return "its epsilon is outside the root, and the operator's is inside"
    if isinstance(norm, ops.LengthNorm):
        return "the operator has no such epsilon, power or axes"
    return None


def layer_op_anywhere(node: Node[Any]) -> Term | None:
    """as the layer norm operator"""
    axes, rank = reduced_axes(node), node.input.rank
    if not native.standard(node) or node.op.groups or not axes:
        return None
    if axes == set(range(-len(axes), 0)):
        return native.layer_op(node) or _layer_op_of_any_size(node)
    if rank is None:
        return None
    return _transposed(layer_op_anywhere, node, sorted(range(rank), key=lambda a: a - rank in axes))


def _layer_op_of_any_size(node: Node[ops.Standardize]) -> Term | None:
    """The sizes come from the scale if it has them all, and otherwise from x at run time."""
    norm, x, count = node.op, Term(node.input), len(node.op.axes or ())
    if x.value.dtype is None:
        return None
    if (
        norm.scale is not None
        and varying_axes(norm.scale) == reduced_axes(node) == norm.affine.axes
    ):
        return native.layer_call(x, norm, norm.scale.shape[-count:])
    ones = constant([1], x.value.dtype).apply(ops.Expand(), x.apply(ops.ShapeOf(-count)))
    y = x.apply(ops.LayerOperator(count, norm.epsilon, norm.centred), ones)
    return y.affine(norm.scale, norm.bias)


def instance_op_anywhere(node: Node[Any]) -> Term | None:
    """as the instance norm operator"""
    return native.instance_op(node) or _channels_first(native.instance_op, node)


def group_op_anywhere(node: Node[Any]) -> Term | None:
    """as the group norm operator"""
    return (
        native.group_op(node)
        or _channels_first(native.group_op, node)
        or native.parameters_outside(native.group_op, node)
    )


def _channels_first(form: Callable[[Node[Any]], Term | None], node: Node[Any]) -> Term | None:
    rank = node.input.rank
    if not (native.standard(node) and rank and rank > 2):
        return None
    return _transposed(form, node, [0, rank - 1, *range(1, rank - 1)])


def _transposed(
    form: Callable[[Node[Any]], Term | None], node: Node[ops.Standardize], order: Sequence[int]
) -> Term | None:
    """Apply a form to x with its axes in ``order``, and put them back."""
    norm, x = node.op, Term(node.input).apply(ops.Transpose(tuple(order)))

    def moved(array: Array | None) -> Array | None:
        if array is None or not array.ndim:
            return array
        return np.array(array, ndmin=len(order)).transpose(order)

    there = replace(
        norm,
        axes=tuple(sorted(order.index(axis % len(order)) for axis in norm.axes or ())),
        channel_axis=order.index(norm.channel_axis) if norm.groups else 1,
        scale=moved(norm.scale),
        bias=moved(norm.bias),
    )
    y = form(Node(there, [x.value], [Value(x.value.dtype, x.value.shape)]))
    return y and y.apply(ops.Transpose(tuple(np.argsort(order).tolist())))
