"""Which form OpenVINO runs best. docs/performance.md gives the reasons and the figures."""

from __future__ import annotations

from typing import Any

from normplugin.forms import Choice, Table, as_it_was, fixed, groups, native, only_when_tuned
from normplugin.forms.primitives import primitives
from normplugin.graph.nodes import Node
from normplugin.graph.tensors import count


def _with_hard_sigmoid(node: Node[Any]) -> bool:
    """The one spelling of hard-swish that the CPU plugin does not fuse."""
    return "hardsigmoid" in node.spelling


def _static(node: Node[Any]) -> bool:
    return count(node.input.shape) is not None


_PLAIN = [Choice(as_it_was), Choice(native.bare_op), Choice(primitives)]

TABLE: Table = {
    "affine": [Choice(as_it_was), Choice(fixed.mul_add)],
    "flip": [Choice(as_it_was), Choice(fixed.gather)],
    "hard_swish": [Choice(fixed.activation_op, _with_hard_sigmoid), Choice(as_it_was)],
    "group as instance": [Choice(native.bare_op)],
    "group": [Choice(groups.moments, _static), Choice(native.group_op, only_when_tuned), *_PLAIN],
    **dict.fromkeys(("layer", "instance", "rms", "lp", "mean_variance", "global_response"), _PLAIN),
}
