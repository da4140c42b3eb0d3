"""Which form OpenVINO runs best. normplugin/forms/README.md says why."""

from __future__ import annotations

from typing import Any

from normplugin.forms import (
    Choice,
    Table,
    Target,
    as_it_was,
    fixed,
    groups,
    joined,
    native,
    only_when_tuned,
)
from normplugin.forms.conditions import follows_convolution, follows_matrix, is_static
from normplugin.forms.narrow import fuses_safely, was_operator
from normplugin.forms.parameters import PLACES, along_rows
from normplugin.forms.primitives import primitives
from normplugin.frames import forms as frames
from normplugin.graph import ops
from normplugin.graph.kinds import KINDS
from normplugin.graph.nodes import Node


def table(target: Target) -> Table:
    framing = frames.table(target, frames.float_strips)
    return joined(framing, _on_the_cpu() if target.cpu else {}, _anywhere())


def _anywhere() -> Table:
    """A node stays as it was. One that a fold changed gets the form that importers write."""
    stays = Choice(as_it_was)
    plain = [Choice(native.bare_op, requires=was_operator), Choice(primitives)]
    return {
        # Its only choice, so that tuning cannot drop it. Any device may hand a node to the CPU.
        "affine parameters": [Choice(along_rows, requires=_misfused)],
        "affine": [stays, Choice(fixed.mul_add)],
        "flip": [stays, Choice(fixed.gather)],
        **{kind: [stays, *plain] for kind in KINDS},
        "group": [stays, Choice(groups.reshaped_bare, requires=was_operator), *plain],
    }


def _on_the_cpu() -> Table:
    return {
        **PLACES,
        "affine": [
            Choice(fixed.before_transpose, lambda n: _after_new_transpose(n) and is_static(n)),
            Choice(fixed.after_narrow_transpose, _after_new_transpose),
        ],
        "hard_swish": [Choice(fixed.activation_op, _with_hard_sigmoid), Choice(as_it_was)],
        "layer": [Choice(native.bare_op_on_tokens, _on_a_transposed_map, fuses_safely)],
        "group": [
            Choice(groups.whole_sample, _feature_map, fuses_safely),
            Choice(groups.channels_last, _static_convolutions, fuses_safely),
            Choice(groups.moments, lambda node: _feature_map(node) and is_static(node)),
            Choice(groups.recentred_moments, _feature_map),
            Choice(native.group_op, only_when_tuned, was_operator),
            # It is no slower than the operator, whose compilation can crash amid elementwise ops.
            Choice(groups.reshaped_bare, _is_group_normalization, was_operator),
        ],
    }


def _is_group_normalization(node: Node[Any]) -> bool:
    return node.origin.operator == "GroupNormalization"


def _with_hard_sigmoid(node: Node[Any]) -> bool:
    """The one spelling of hard-swish that the CPU plugin does not fuse."""
    return "hardsigmoid" in node.spelling


def _after_new_transpose(node: Node[Any]) -> bool:
    transpose = node.input.produced_by(ops.Transpose)
    return bool(transpose and transpose.dirty and transpose.op.order[1:2] != (2,))


def _static_convolutions(node: Node[Any]) -> bool:
    """With dynamic shapes, a Transpose is never dropped."""
    return is_static(node) and follows_convolution(node)


def _feature_map(node: Node[Any]) -> bool:
    """Below rank 4, MVN and ReduceMean take only the plain layout."""
    return (node.input.rank or 0) >= 4 and follows_convolution(node)


def _on_a_transposed_map(node: Node[Any]) -> bool:
    """At rank 4 the norm would be channels last once more, and the Transpose would stay."""
    transpose = node.input.produced_by(ops.Transpose)
    return bool(transpose and transpose.op.order == (0, 2, 3, 1) and follows_convolution(transpose))


def _misfused(node: Node[Any]) -> bool:
    """Here the CPU plugin takes axis 1 for the MatMul's outputs, and gives wrong results."""
    return (node.input.rank or 0) >= 4 and not is_static(node) and follows_matrix(node)
