"""Which form ONNX Runtime runs best. docs/performance.md gives the reasons and the figures."""

from __future__ import annotations

from typing import Any

from normplugin.forms import Choice, Table, as_it_was, fixed, groups, native, only_when_tuned
from normplugin.forms.primitives import primitives
from normplugin.graph import ops
from normplugin.graph.nodes import Node
from normplugin.graph.tensors import F32


def _f32(node: Node[Any]) -> bool:
    return node.output.dtype == F32


def _between_convolutions(node: Node[Any]) -> bool:
    """There the layout is blocked, which BatchNormalization keeps and Add does not."""
    source = node.input.producer
    if not (_f32(node) and node.input.rank == 4 and source):
        return False
    return isinstance(source.op, ops.Activation | ops.Linear | ops.Clip | ops.Pool | ops.Affine)


def _spelled_out(node: Node[Any]) -> bool:
    return _f32(node) and (node.dirty or not node.op.operator)


def _not_group_normalization(node: Node[Any]) -> bool:
    return bool(node.op.operator != "GroupNormalization")


def table(opset: int) -> Table:
    last_resort = [Choice(as_it_was), Choice(primitives)]
    layer = [Choice(native.layer_op, _spelled_out), Choice(as_it_was), Choice(native.layer_op)]
    return {
        "affine": [
            *[Choice(fixed.batch_norm, _between_convolutions)] * (opset >= 7),
            Choice(as_it_was),
            Choice(fixed.mul_add),
        ],
        "flip": [Choice(as_it_was), Choice(fixed.gather)],
        "hard_swish": [Choice(fixed.hard_sigmoid_op, _f32), Choice(as_it_was)],
        "hard_sigmoid": [Choice(fixed.hard_sigmoid_op, _f32), Choice(as_it_was)],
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
            Choice(groups.moments, only_when_tuned),
            Choice(as_it_was, _not_group_normalization),
            Choice(groups.reshaped_instance),
            *last_resort,
        ],
        **dict.fromkeys(("lp", "mean_variance", "global_response"), last_resort),
    }
