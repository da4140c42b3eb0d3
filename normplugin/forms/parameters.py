"""Where a norm's scale and bias go, when they would cost passes of their own."""

from __future__ import annotations

from dataclasses import replace

from normplugin.forms import Choice, Table, only_when_tuned
from normplugin.graph import ops
from normplugin.graph.kinds import is_plain
from normplugin.graph.nodes import Node
from normplugin.graph.patch import Patch, Refusal
from normplugin.rules.folds import plan_forward


def in_the_norm(_: Node[ops.Norm]) -> Patch:
    """with its own scale and bias"""
    return Patch(as_is=True)


def into_next_layer(node: Node[ops.Norm]) -> Patch | None:
    """with its scale and bias in the layer after it"""
    norm = node.op
    # Global response normalization scales only one of its terms.
    kept = norm.scale if norm.response else None
    affine = ops.Affine(shift=norm.affine.shift) if norm.response else norm.affine
    if not is_plain(node) or not (affine.scales or affine.shifts):
        return None
    edits = plan_forward(affine, node.input, node.output)
    if isinstance(edits, Refusal):
        return None
    return Patch({**edits, node: replace(norm, scale=kept, bias=None)}, alters=edits.crossed)


# Layer and RMS norm operators apply their own parameters at next to no cost.
PLACES: Table = {
    "group parameters": [Choice(into_next_layer), Choice(in_the_norm)],
    "layer parameters": [Choice(into_next_layer, only_when_tuned), Choice(in_the_norm)],
    "rms parameters": [Choice(into_next_layer, only_when_tuned), Choice(in_the_norm)],
}
