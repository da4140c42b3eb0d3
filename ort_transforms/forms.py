"""Which form ONNX Runtime runs best. docs/performance.md gives the reasons and the figures."""

from __future__ import annotations

from typing import Any

from normplugin.forms import Choice, Table, as_it_was, fixed, groups, native, only_when_tuned
from normplugin.forms.conditions import (
    follows_convolution,
    is_f32,
    is_group_normalization,
    of_single_values,
)
from normplugin.forms.parameters import PLACES, in_place, into_next_layer
from normplugin.forms.primitives import primitives
from normplugin.forms.response import by_rows
from normplugin.graph.nodes import Node


def _blocked(node: Node[Any]) -> bool:
    """The layout of 2-D convolutions, which BatchNormalization and Conv keep and Add does not."""
    return is_f32(node) and node.input.rank == 4 and follows_convolution(node)


def _with_clip(node: Node[Any]) -> bool:
    """The runtime itself turns HardSwish into the spelling that it fuses."""
    return is_f32(node) and node.spelling != ("hard_swish",)


def _spelled_out(node: Node[Any]) -> bool:
    return is_f32(node) and (node.dirty or not node.op.operator)


def table(opset: int) -> Table:
    last_resort = [Choice(as_it_was), Choice(primitives)]
    layer = [Choice(native.layer_op, _spelled_out), Choice(as_it_was), Choice(native.layer_op)]
    return {
        **PLACES,
        "affine": [
            *[Choice(fixed.batch_norm, _blocked)] * (opset >= 7),
            Choice(as_it_was),
            Choice(fixed.mul_add),
        ],
        "flip": [Choice(as_it_was), Choice(fixed.gather)],
        "hard_swish": [Choice(fixed.hard_sigmoid_op, _with_clip), Choice(as_it_was)],
        "hard_sigmoid": [Choice(fixed.hard_sigmoid_op, is_f32), Choice(as_it_was)],
        "layer": layer * (opset >= 17) + last_resort,
        "rms": layer * (opset >= 23) + last_resort,
        "instance": [
            Choice(native.instance_op, _spelled_out),
            Choice(as_it_was),
            Choice(native.instance_op),
            Choice(primitives),
        ],
        "group as instance": [Choice(groups.reshaped_instance)],
        "group": [
            Choice(primitives, of_single_values),
            *[Choice(groups.layer_then_depthwise, _blocked)] * (opset >= 17),
            Choice(groups.instance_then_depthwise, _blocked),
            Choice(groups.moments, only_when_tuned),
            Choice(as_it_was, lambda node: not is_group_normalization(node)),
            Choice(native.instance_op),
            Choice(groups.reshaped_instance),
            *last_resort,
        ],
        "global_response parameters": [Choice(into_next_layer), Choice(in_place)],
        "global_response": [Choice(by_rows, is_f32), *last_resort],
        **dict.fromkeys(("lp", "mean_variance"), last_resort),
    }
