"""What each ONNX norm operator means in the core's terms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from normplugin.graph import ops
from normplugin.graph.lifting import Meaning
from normplugin.graph.nodes import Origin, Value
from normplugin.graph.tensors import F32, along, is_float, tiniest
from ort_transforms.calls import Call

_EPSILON = float(np.float32(1e-5))
_PARAMETERS = ("scale", "bias")
# MeanVarianceNormalization adds this to the deviation.
_FIXED_EPSILON = 1e-9
# The opset from which each operator has its present meaning.
SINCE = {"LayerNormalization": 17, "GroupNormalization": 21, "RMSNormalization": 23}
MISFIT = "{} of another opset"
# ONNX Runtime knows these at opsets where the specification does not: up to the one given.
_TOLERATED = {
    "LayerNormalization": 16,
    "SimplifiedLayerNormalization": math.inf,
    "MeanVarianceNormalization": 8,
    "ImageScaler": 9,
}


def _invalid(why: str) -> ops.Opaque:
    return ops.Opaque(norm=f"{why}; export the model again", invalid=True)


_NO_AXIS = _invalid("its input lacks its axis")
_UNFIT = _invalid("its scale or bias does not fit its input")


def origin_of(call: Call, op: ops.Op) -> Origin:
    """An operator that does not fit the model's opset is read as it was meant."""
    name = call.node.op_type
    if name not in STANDARD or isinstance(op, ops.Opaque):
        return Origin(name)
    fits, loads = call.opset >= SINCE.get(name, 1), is_defined(call)
    if name == "GroupNormalization" and isinstance(op, ops.NormOperator):
        is_either = isinstance(op.norm, ops.Standardize) and op.norm.groups == call.x.size(1)
        fits = loads = loads and (is_either or fits == (op.per == "channel"))
    return Origin(name if fits else MISFIT.format(name), unloadable=not loads)


def is_defined(call: Call) -> bool:
    """Whether the opset has the operator, with these attributes and this many inputs."""
    node = call.node
    if not call.is_standard or call.opset <= _TOLERATED.get(node.op_type, 0):
        return call.is_standard
    if node.op_type == "ImageScaler" or not onnx.defs.has(node.op_type, call.opset):
        return False
    schema = onnx.defs.get_schema(node.op_type, call.opset)
    return len(call.given) >= schema.min_input and set(node.attributes) <= set(schema.attributes)


def is_fixed_epsilon(epsilon: float) -> bool:
    return bool(np.isclose(epsilon, _FIXED_EPSILON, rtol=1e-6, atol=0))


def is_unguarded(epsilon: float, floors: bool) -> bool:
    """LpNormalization has no epsilon: it only keeps a vector of zeros as it is."""
    return epsilon <= (tiniest(F32) if floors else 0)


def _image_scaler(call: Call) -> Meaning | None:
    bias = call.get("bias", [0.0])
    if len(bias) != 1 and call.x.size(-3) not in (None, len(bias)):
        return _UNFIT
    return ops.Affine(np.array(float(call.get("scale", 1))), along(bias, -3))


def _fit_channels(call: Call) -> bool:
    lengths = {value.size(0) for value in call.given[1:] if value.rank == 1}
    return len({call.x.size(1), *lengths} - {None}) <= 1


def _batch_norm(call: Call) -> Meaning | None:
    if call.opset < 7:
        training = not call.get("is_test")
    else:
        # Until opset 14, asking for the statistics selected training, even if none is read.
        asked = any(value.name for value in call.node.outputs[1:])
        training = call.get("training_mode", call.opset < 14 and asked)
    epsilon, spatial = call.get("epsilon", _EPSILON), bool(call.get("spatial", 1))
    momentum = call.get("momentum", 0.9) if call.opset >= 14 else None
    op = ops.BatchNorm(epsilon, spatial, bool(training), momentum)
    if len(call.given) != 5:
        return _invalid("it lacks some of its five inputs")
    return _UNFIT if spatial and not _fit_channels(call) else (op, call.given)


def _operator(
    call: Call, norm: ops.Norm, roles: tuple[str, ...] = _PARAMETERS, **fields: Any
) -> Meaning:
    given = tuple(role for role, value in zip(roles, call.inputs[1:], strict=False) if value)
    return ops.NormOperator(norm, given, **fields), call.given[: len(given) + 1]


def _spatial(call: Call, groups: int | None = None) -> ops.Standardize:
    axes = tuple(range(2, call.x.rank)) if call.x.rank else None
    return ops.Standardize(axes, call.get("epsilon", _EPSILON), groups=groups)


def _fit(parameters: list[Value], x: Value) -> bool:
    """Whether they broadcast against x, as far as the shapes tell."""
    sizes = ((p.size(at), x.size(at)) for p in parameters for at in range(-(p.rank or 0), 0))
    return all(own in (None, 1) or its in (None, own) for own, its in sizes)


def _instance_norm(call: Call) -> Meaning | None:
    return _operator(call, _spatial(call), per="channel") if _fit_channels(call) else _UNFIT


def _layer_norm(call: Call) -> Meaning | None:
    axis, rank = call.get("axis", -1), call.x.rank
    if rank is not None and not -rank <= axis < rank:
        return _NO_AXIS
    if axis >= 0 and rank is None:
        return None  # The scale may broadcast, so that its rank does not tell.
    axes = call.x.axes(range(axis, rank if rank and axis >= 0 else 0))
    centred = call.node.op_type == "LayerNormalization"
    norm = ops.Standardize(axes, call.get("epsilon", _EPSILON), centred)
    if not _fit(call.given[1:], call.x):
        return _UNFIT
    if centred:
        return _operator(call, norm, results=("mean", "inverse"))
    return _operator(call, norm, results=("inverse",), typed_by=1)


def _group_norm(call: Call) -> Meaning | None:
    """Opset 21 moved the parameters from groups to channels, and files mix the two up."""
    groups, channels = call.get("num_groups"), call.x.size(1)
    sizes = {value.size(0) for value in call.given[1:]} - {None}
    size = sizes.pop() if len(sizes) == 1 else None
    fits = size in (None, groups, channels) or (not channels and groups and size % groups == 0)
    if not groups or sizes or not fits or (channels or 0) % groups:
        return _UNFIT
    is_open = size is None or (size == groups and not channels)
    per_group = call.opset < 21 if is_open else size == groups != channels
    return _operator(call, _spatial(call, groups), per="group" if per_group else "channel")


def _lp_norm(call: Call) -> Meaning | None:
    axis, rank, p = call.get("axis", -1), call.x.rank, call.get("p", 2)
    if rank is not None and not -rank <= axis < rank:
        return _NO_AXIS
    if p not in (1, 2):
        return _invalid("its p is neither 1 nor 2")
    # A vector of zeros stays one.
    floor = tiniest(F32) if is_float(call.x.dtype) else 0
    return ops.LengthNorm(call.x.axes([axis]), floor, p, "floor")


def _mean_variance_norm(call: Call) -> Meaning | None:
    axes = call.get("axes", (0, 2, 3)) or range(call.x.rank or 0)
    if call.opset < 9 and "axes" not in call.node.attributes:  # The experimental operator.
        if not call.get("normalize_variance", 1):
            return ops.Opaque(norm="it only subtracts the mean")
        axes = (0, 1, 2, 3) if call.get("across_channels") else (0, 2, 3)
    epsilon = call.get("epsilon", _FIXED_EPSILON)
    return ops.Standardize(call.x.axes(axes), epsilon, outside=True) if axes else None


def _local_norm(call: Call) -> Meaning | None:
    size = call.get("size", 0)
    if size < 1:
        return None
    gain, power, bias = call.get("alpha", 1e-4) / size, call.get("beta", 0.75), call.get("bias", 1)
    return ops.LocalNorm((size - 1) // 2, size // 2, gain, power, bias)


def _skip_norm(call: Call) -> Meaning | None:
    centred = "Simplified" not in call.node.op_type
    norm = ops.Standardize(call.x.axes([-1]), call.get("epsilon", 1e-12), centred)
    roles = ("skip", "scale", *["bias"] * centred, "skip_bias")
    return _operator(call, norm, roles, results=("mean", "inverse", "sum"))


def _contrib_group_norm(call: Call) -> Meaning | None:
    axes, channel = ((1, 2), 3) if call.get("channels_last", 1) else ((2, 3), 1)
    epsilon, groups = call.get("epsilon", _EPSILON), call.get("groups")
    norm = ops.Standardize(axes, epsilon, groups=groups, channel_axis=channel)
    fields = {"per": "channel", "results": ("sum",), "then_silu": bool(call.get("activation"))}
    # A skip of two axes holds one value for each sample and channel, which does not broadcast.
    if (skip := call.input(3)) and (skip.rank != 4 or channel != 3):
        fields["fused_with"] = "a skip connection of another shape"
    return _operator(call, norm, (*_PARAMETERS, "skip", "skip_bias"), **fields)


def _embedding_norm(call: Call) -> Meaning | None:
    norm = ops.Standardize((-1,), call.get("epsilon", 1e-12))
    return ops.NormOperator(norm, typed_by=len(call.given), fused_with="embeddings"), call.given


STANDARD: dict[str, Callable[[Call], Meaning | None]] = {
    **dict.fromkeys(
        ["LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"], _layer_norm
    ),
    "ImageScaler": _image_scaler,
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": _instance_norm,
    "GroupNormalization": _group_norm,
    "LpNormalization": _lp_norm,
    "MeanVarianceNormalization": _mean_variance_norm,
    "LRN": _local_norm,
}
CONTRIB: dict[str, Callable[[Call], Meaning | None]] = {
    **dict.fromkeys(["LayerNormalization", "SimplifiedLayerNormalization"], _layer_norm),
    "SkipLayerNormalization": _skip_norm,
    "SkipSimplifiedLayerNormalization": _skip_norm,
    "GroupNorm": _contrib_group_norm,
    "SkipGroupNorm": _contrib_group_norm,
    "EmbedLayerNormalization": _embedding_norm,
}
