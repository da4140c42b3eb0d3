"""What reports and errors call nodes, shapes and steps."""

from __future__ import annotations

from typing import Any

from normplugin.graph import ops
from normplugin.graph.kinds import kind_of
from normplugin.graph.nodes import Node, Value
from normplugin.inputs.record import Step
from normplugin.normalization import Normalization

UNKNOWN_TYPE = "the type of its input is unknown"


def describe(node: Node[Any]) -> str:
    match node.op:
        case ops.Norm():
            return f"{kind_of(node).replace('_', ' ')} norm"
        case ops.Activation(kind):
            return kind.replace("_", "-")
        case ops.Flip():
            return "channel swap"
    return "BatchNorm" if "batchnorm" in node.spelling else "scale or shift"


def why_not_fixed(node: Node[ops.BatchNorm]) -> str:
    if node.op.training or node.has_extra_outputs:
        return "it is in training mode, and uses the statistics of each batch"
    if not all(value.constant for value in node.inputs[1:]):
        return "its parameters can change at run time"
    if node.input.rank is None:
        return "the rank of its input is unknown"
    if node.input.dtype is None:
        return UNKNOWN_TYPE
    return "its statistics do not give a finite scale"


def shape_text(x: Value) -> str:
    if x.shape is None:
        return "[unknown rank]"
    return f"[{', '.join(str(size) if isinstance(size, int) else '?' for size in x.shape)}]"


def numbers(normalization: Normalization) -> str:
    def listed(values: tuple[float, ...]) -> str:
        return ", ".join(f"{value:.7g}" for value in values[:8]) + ", ..." * (len(values) > 8)

    rescale, color = normalization.rescale, normalization.color
    parts = [] if rescale in (None, 1) else [f"rescale 1/{1 / (rescale or 1):.6g}"]
    parts += [f"mean [{listed(normalization.mean)}]", f"std [{listed(normalization.std)}]"]
    return ", ".join(parts) + (f" in {color} order" if color else "")


def summary(step: Step) -> str:
    fed = filter(None, (step.fed_dtype, step.fed.layout, step.fed_color))
    swap = ", channels swapped" * step.swap
    return f"fed {' '.join(fed)}{swap}, {numbers(step.normalization)}"
