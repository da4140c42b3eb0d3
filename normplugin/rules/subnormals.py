"""The rule that rids a layer of subnormal numbers, which Intel processors compute slowly."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Node
from normplugin.graph.patch import Patch, Refusal
from normplugin.graph.tensors import negligible
from normplugin.rules.folds import Fold


def flush(node: Node[ops.Linear]) -> Fold | Refusal | None:
    """Weight decay leaves them in dead channels. They are below 1.2e-38, so no sum notices them."""
    layer, weights, dtype = node.op, node.op.weights, node.output.dtype
    is_computed = any(value.fixed and not value.constant for value in node.inputs)
    if weights is None or dtype is None or is_computed:
        return None
    if layer.bias is not None:
        bias = np.where(np.abs(layer.bias) < negligible(dtype), 0, layer.bias)
        layer = replace(layer, bias=bias) if (bias != layer.bias).any() else layer
    if not weights.flushed and weights.has_subnormals():
        layer = replace(layer, weights=(weights := replace(weights, flushed=True)))
    if layer is node.op:
        return None
    if obstacle := weights.obstacle():
        return Refusal(f"it has subnormal weights, but {obstacle}")
    return Fold(Patch({node: layer}), "subnormal weights set to zero")
