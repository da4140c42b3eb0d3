"""Where a scale and bias go, when they would cost passes of their own or be fused wrongly."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from normplugin.forms.tables import Choice, Table
from normplugin.graph import ops
from normplugin.graph.nodes import Node
from normplugin.graph.patch import Patch, Refusal
from normplugin.graph.tensors import Array, varying_axes
from normplugin.rules.folds import plan_forward


def in_place(_: Node[Any]) -> Patch:
    """with its own scale and bias"""
    return Patch()


def into_next_layer(node: Node[ops.Norm]) -> Patch | None:
    """with its scale and bias in the layer after it"""
    norm = node.op
    # A response norm scales only one of its terms.
    kept = norm.scale if isinstance(norm, ops.ResponseNorm) else None
    affine = norm.affine if kept is None else ops.Affine(shift=norm.affine.shift)
    if not (affine.scales or affine.shifts):
        return None
    plan = plan_forward(affine, node.input, node.output)
    if isinstance(plan, Refusal):
        return None
    return Patch({**plan.ops, node: replace(norm, scale=kept, bias=None)}, alters=plan.crossed)


def along_rows(node: Node[ops.Affine]) -> Patch | None:
    """with its constants repeated along the last axis

    They then no longer look like one value per channel, which a runtime would fuse.
    """
    rank, width = node.input.rank or 0, node.input.size(-1) or 1

    def repeated(array: Array) -> Array:
        return np.repeat(array, width, -1) if varying_axes(array) == {1 - rank} else array

    new = ops.Affine(repeated(node.op.scale), repeated(node.op.shift)) if rank > 2 else node.op
    grew = new.scale.size + new.shift.size > node.op.scale.size + node.op.shift.size
    return Patch({node: new}) if grew else None


# Layer and RMS norms keep their parameters, which cost next to nothing there. In the next layer
# they would spread its weights, and a later quantization would round those worse.
PLACES: Table = {"group parameters": [Choice(into_next_layer), Choice(in_place)]}
