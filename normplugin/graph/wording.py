"""What reports and errors call nodes and shapes."""

from __future__ import annotations

from typing import Any

from normplugin.graph import ops
from normplugin.graph.kinds import kind_of
from normplugin.graph.nodes import Node, Value

UNKNOWN_TYPE = "the type of its input is unknown"
UNKNOWN_RANK = "the rank of its input is unknown"
REPLACEABLE = "are also listed as inputs; if nobody feeds them, use --freeze-weights"


def describe(node: Node[Any]) -> str:
    match node.op:
        case ops.Norm() | ops.NormOperator() | ops.LocalNorm():
            return f"{kind_of(node).replace('_', ' ')} norm"
        case ops.Activation(kind):
            return kind.replace("_", "-")
        case ops.Linear():
            return "layer"
        case ops.Quantize() | ops.FakeQuantize():
            return "quantizer"
        case ops.Flip():
            return "channel swap"
        case ops.Sealed():
            return node.op.label
        case ops.Reshape():
            return "pair of Reshapes"
        case ops.Reduce(kind):
            return f"{kind.replace('_', ' ')} reduction"
    return "BatchNorm" if "batchnorm" in node.spelling else "scale or shift"


def why_not_fixed(node: Node[ops.BatchNorm]) -> str:
    if node.op.training or node.has_extra_outputs:
        return "it is in training mode, and uses the statistics of each batch"
    if any(value.replaceable for value in node.inputs[1:]):
        return f"its parameters {REPLACEABLE}"
    if not all(value.constant for value in node.inputs[1:]):
        return "its parameters can change at run time"
    if node.input.rank is None:
        return UNKNOWN_RANK
    if node.input.dtype is None:
        return UNKNOWN_TYPE
    return "its statistics do not give a finite scale"


def why_not_written(node: Node[Any]) -> str | None:
    """Why no form fits a norm, as far as the node itself shows."""
    if isinstance(node.op, ops.NormOperator) and node.op.fused_with:
        return f"it is fused with {node.op.fused_with}; export the model without that fusion"
    if node.input.dtype is None:
        return UNKNOWN_TYPE
    if node.input.dtype.kind in "iu":
        return "it works on integers"
    if node.has_extra_outputs:
        return "the model also reads its statistics, which are meant for training"
    if isinstance(node.op, ops.BatchNorm):
        return why_not_fixed(node)
    return UNKNOWN_RANK if node.input.rank is None else None


def shape_text(x: Value) -> str:
    if x.shape is None:
        return "[unknown rank]"
    return f"[{', '.join(str(size) if isinstance(size, int) else '?' for size in x.shape)}]"
