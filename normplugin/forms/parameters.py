"""Where a norm's scale and bias go, when they would cost passes of their own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from normplugin.forms import Choice, Table, only_when_tuned
from normplugin.graph import ops
from normplugin.graph.kinds import is_plain
from normplugin.graph.nodes import Node
from normplugin.graph.patch import Patch
from normplugin.rules.folds import fold_forward


def in_the_norm(_: Node[ops.Norm]) -> Patch:
    """with its own scale and bias"""
    return Patch(as_is=True)


def into_next_layer(node: Node[ops.Norm]) -> Patch | None:
    """with its scale and bias in the layer after it"""
    norm = node.op
    # Global response normalization scales only one of its terms.
    kept = norm.scale if norm.response else None
    scale = np.ones(()) if norm.scale is None or norm.response else norm.scale
    affine = ops.Affine(scale, np.zeros(()) if norm.bias is None else norm.bias)
    if not is_plain(node) or not (affine.scales or affine.shifts):
        return None
    detached = Node(affine, [node.input], [node.output])
    folded = fold_forward(detached)
    if not isinstance(folded, Patch) or detached in folded.ops:
        return None
    return Patch({**folded.ops, node: replace(norm, scale=kept, bias=None)}, alters=folded.alters)


# Layer and RMS norm operators apply their own parameters at next to no cost.
PLACES: Table = {
    "group parameters": [Choice(into_next_layer), Choice(in_the_norm)],
    "layer parameters": [Choice(into_next_layer, only_when_tuned), Choice(in_the_norm)],
    "rms parameters": [Choice(into_next_layer, only_when_tuned), Choice(in_the_norm)],
}
