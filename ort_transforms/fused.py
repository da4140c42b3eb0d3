"""ONNX's norm operators, as ``lower`` and ``fuse`` see them."""

from __future__ import annotations

from typing import Any

import onnx_ir as ir

from normplugin.forms import Choice, Operators, fixed, fusing, native
from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from ort_transforms import norms
from ort_transforms.calls import Call
from ort_transforms.forms import INSTANCE, RESHAPED_INSTANCE, is_f32_or_f16, takes_instance_norm
from ort_transforms.lift import opset_of
from ort_transforms.storage import roots

_KINDS = {
    "BatchNormalization": "batch",
    "InstanceNormalization": "instance",
    "LayerNormalization": "layer",
    "ReduceL1": "lp",
    "ReduceL2": "lp",
    "ImageScaler": "",
    "Scaler": "",
    "Normalizer": "",
    "SimplifiedLayerNormalization": "",
    "SkipLayerNormalization": "",
    "SkipSimplifiedLayerNormalization": "",
    "SkipGroupNorm": "",
    **{norms.MISFIT.format(name): "" for name in norms.SINCE},
}
# These spell no kind but their own.
_PLAIN_KINDS = {
    "GroupNormalization": "group",
    "RMSNormalization": "rms",
    "LpNormalization": "lp",
    "MeanVarianceNormalization": "mean_variance",
    "LRN": "local_response",
}
_NEEDED = {
    "layer": "LayerNormalization",
    "mean_variance": "LayerNormalization",
    "group": "GroupNormalization",
    "rms": "RMSNormalization",
}


def operators(opset: int) -> Operators:
    layer = [Choice(fusing.layer_op_anywhere)] * (opset >= 17)
    fixed_epsilon = [Choice(native.bare_op, requires=_has_fixed_epsilon)] * (opset >= 9)
    group = [Choice(fusing.group_op_anywhere, requires=takes_instance_norm)] * (opset >= 21)
    fused = {
        "affine": [Choice(fixed.batch_norm, requires=is_f32_or_f16)] * (opset >= 7),
        "layer": layer + fixed_epsilon,
        "mean_variance": layer + fixed_epsilon,
        "rms": layer * (opset >= 23),
        "instance": [
            Choice(fusing.instance_op_anywhere, requires=takes_instance_norm),
            *layer,
            *fixed_epsilon,
        ],
        "group": [*group, RESHAPED_INSTANCE, INSTANCE, *layer],
        "lp": [Choice(native.length_op, requires=_is_unguarded)],
    }
    missing = {
        kind: f"{name} needs opset {norms.SINCE[name]}, so add --opset {norms.SINCE[name]}"
        for kind, name in _NEEDED.items()
        if opset < norms.SINCE[name]
    }
    later, missing["global_response"] = [*missing], "ONNX has no operator for it"
    return Operators(
        _KINDS, [RESHAPED_INSTANCE, INSTANCE], fused, missing, later, trusts_training=opset >= 7
    )


def _has_fixed_epsilon(node: Node[Any]) -> bool:
    norm = node.op
    return is_f32_or_f16(node) and norm.outside and norms.is_fixed_epsilon(norm.epsilon)


def _is_unguarded(node: Node[ops.LengthNorm]) -> bool:
    norm = node.op
    unguarded = norms.is_unguarded(norm.epsilon, norm.guard != "inside")
    return unguarded and len(norm.axes or ()) == 1 and norm.p in (1, 2)


def kinds_in(model: ir.Model) -> set[str]:
    """By the names of the operators alone, which is far quicker than lifting the model."""
    found, opset = set[str](), opset_of(model)
    for node in (node for root in roots(model) for node in root.all_nodes()):
        if node.op_type in _KINDS.keys() | _PLAIN_KINDS.keys() | norms.CONTRIB.keys():
            call = Call(node, [Value() if value else None for value in node.inputs], opset)
            # What these two mean depends on more than their names.
            is_usual = node.op_type not in ("GroupNormalization", "MeanVarianceNormalization")
            is_usual &= opset >= norms.SINCE.get(node.op_type, 1) and norms.is_defined(call)
            found |= {_KINDS.get(node.op_type) or _PLAIN_KINDS.get(node.op_type, "")}
            found |= set() if is_usual else {""}
    return found
