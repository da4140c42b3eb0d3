"""Which form ONNX Runtime runs best. normplugin/forms/README.md says why."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from normplugin.base.requirements import is_before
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
from normplugin.forms.conditions import (
    ends_integer_matmul,
    follows_convolution,
    is_f32,
    of_single_values,
)
from normplugin.forms.narrow import fuses_safely, was_operator
from normplugin.forms.parameters import PLACES, in_place, into_next_layer
from normplugin.forms.primitives import primitives
from normplugin.forms.response import by_rows
from normplugin.frames import forms as frames
from normplugin.graph.kinds import KINDS
from normplugin.graph.nodes import Node
from normplugin.graph.tensors import dtype_name
from ort_transforms.kernels import forms as kernel_forms


def table(opset: int, target: Target) -> Table:
    own = kernel_forms.table(target.session) if target.kernels else {}
    framing = frames.table(target, frames.byte_products)
    usual = joined(_on_the_cpu(opset) if target.cpu else {}, _anywhere(opset))
    return joined(own, framing, usual if target.session else _for_a_file(usual))


def _for_a_file(table: Table) -> Table:
    """Another runtime may read it and compute in f16, so a spelled-out norm gets no operator."""

    def safe(choice: Choice) -> list[Choice]:
        if choice.form not in _OPERATORS:
            return [choice]
        kept = replace(choice, requires=lambda node: was_operator(node) and choice.requires(node))
        spelled = replace(choice, form=native.layer_spelling, requires=fuses_safely)
        return [kept, spelled] if choice.form is native.layer_op else [kept]

    return {family: [c for old in listed for c in safe(old)] for family, listed in table.items()}


def _anywhere(opset: int) -> Table:
    """A node stays as it was. One that a fold changed gets the form that exporters write."""
    usual = {
        "affine": [Choice(fixed.subtraction, ends_integer_matmul), Choice(fixed.mul_add)],
        "flip": [Choice(fixed.gather)],
        "layer": [Choice(native.layer_op)] * (opset >= 17),
        "rms": [Choice(native.layer_op)] * (opset >= 23),
        "instance": [INSTANCE],
        "group": [INSTANCE, RESHAPED_INSTANCE],
    }
    stays = {family: [Choice(as_it_was)] for family in (*usual, *KINDS)}
    return joined(stays, usual, {kind: [Choice(primitives)] for kind in KINDS})


def _on_the_cpu(opset: int) -> Table:
    return {
        **PLACES,
        "affine": [Choice(fixed.batch_norm, _blocked, requires=is_f32_or_f16)] * (opset >= 7),
        "hard_swish": [
            Choice(fixed.hard_sigmoid_op, _with_clip, is_f32_or_f16),
            Choice(as_it_was),
        ],
        "hard_sigmoid": [Choice(fixed.hard_sigmoid_op, is_f32, is_f32_or_f16), Choice(as_it_was)],
        "layer": [Choice(native.layer_op, _spelled_out)] * (opset >= 17),
        "rms": [Choice(native.layer_op, _spelled_out)] * (opset >= 23),
        "instance": [Choice(native.instance_op, _spelled_out, takes_instance_norm)],
        "group": [
            Choice(primitives, of_single_values),
            # LayerNormalization gives each row a thread, where InstanceNormalization uses one.
            *[Choice(groups.layer_then_depthwise, _blocked, _takes_layer_norm)] * (opset >= 17),
            Choice(groups.instance_then_depthwise, _blocked, takes_instance_norm),
            Choice(groups.moments, only_when_tuned),
            Choice(native.instance_op, _is_group_normalization, takes_instance_norm),
            Choice(groups.reshaped_instance, _is_group_normalization, takes_instance_norm),
        ],
        "global_response parameters": [Choice(into_next_layer), Choice(in_place)],
        "global_response": [Choice(by_rows, is_f32, requires=is_f32)],
    }


def _blocked(node: Node[Any]) -> bool:
    """The layout of 2-D convolutions, which BatchNormalization and Conv keep and Add does not."""
    return is_f32(node) and node.input.rank == 4 and follows_convolution(node)


def _with_clip(node: Node[Any]) -> bool:
    """The runtime itself turns HardSwish into the spelling that it fuses."""
    return is_f32(node) and node.spelling != ("hard_swish",)


def _spelled_out(node: Node[Any]) -> bool:
    return is_f32(node) and (node.dirty or not node.origin.operator)


def _is_group_normalization(node: Node[Any]) -> bool:
    """The runtime has no kernel for it, and runs its long definition."""
    return node.origin.operator.startswith("GroupNormalization")


def is_f32_or_f16(node: Node[Any]) -> bool:
    """The CPU provider has many operators for these types alone."""
    return dtype_name(node.input.dtype) in ("f32", "f16")


def _has_variance(node: Node[Any]) -> bool:
    return not of_single_values(node)


def _takes_layer_norm(node: Node[Any]) -> bool:
    return _has_variance(node) and _layer_norm_is_accurate()


@cache
def _layer_norm_is_accurate() -> bool:
    """Older versions take the variance from the mean of squares, which a large mean ruins."""
    if not find_spec("onnxruntime"):
        return True
    return not is_before(import_module("onnxruntime").__version__, "1.27")


def takes_instance_norm(node: Node[Any]) -> bool:
    return is_f32_or_f16(node) and _has_variance(node)


_OPERATORS = {
    native.layer_op,
    native.instance_op,
    groups.reshaped_instance,
    groups.layer_then_depthwise,
    groups.instance_then_depthwise,
}
INSTANCE = Choice(native.instance_op, requires=takes_instance_norm)
RESHAPED_INSTANCE = Choice(groups.reshaped_instance, requires=takes_instance_norm)
