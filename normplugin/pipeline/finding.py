"""Finds the normalization that a graph already holds, at an input or an output."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from normplugin.graph.ops import Affine
from normplugin.graph.patch import Refusal
from normplugin.graph.tensors import F32, Array, dtype_name, is_float, precision
from normplugin.pipeline.channels import channel_axis, image_axis
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.ranges import with_range
from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps import ConvertType, Denormalize, Normalize
from normplugin.pipeline.steps.clip import clipped_from
from normplugin.pipeline.walking import CROP, FRAMING, MAX_CHANNELS, Walk
from normplugin.rules import movement

# How many forks are followed in a row, and how many nodes back from an output.
_FORKS, _REACH = 3, 16
# Where one of these reads an input, the network has begun.
_NETWORK = (
    *(ops.Linear, ops.Product, ops.Activation, ops.HardSigmoid, ops.Clip, ops.Pool),
    *(ops.BatchNorm, ops.LocalNorm, ops.Norm, ops.NormOperator),
)


@dataclass(frozen=True)
class Found:
    """The ``pipeline`` is in the terms of the walk's start, and the walk ends where it does."""

    walk: Walk
    pipeline: Pipeline

    @property
    def behind(self) -> str:
        """What lies before it, as words that go on a sentence."""
        if not (passed := list(dict.fromkeys((*self.walk.obstacles, *self.walk.passed)))):
            return ""
        return " behind " + " and ".join(filter(None, (", ".join(passed[:-1]), passed[-1])))

    @property
    def numbers(self) -> str:
        return (self.pipeline.find(Normalize) or Normalize()).text


@dataclass(frozen=True)
class Unknown:
    """The input goes through ``node``, behind which nothing can be seen."""

    node: Node[Any]


def find_normalization(x: Value, declared_axis: int | None) -> Found | Refusal | Unknown | None:
    """A Refusal says why a scale or shift is no mean and std. None means that there is none."""
    if not _holds_samples(x):
        return None
    if found := find_parts(x, declared_axis):
        return None if _is_identity(found[-1].walk.affine) else found[-1]
    return _beyond(Walk.at(x), declared_axis, _FORKS)


def find_parts(x: Value, declared_axis: int | None) -> list[Found]:
    """The normalization as far as each of its nodes, the whole of it last."""
    return _parts(list(Walk.at(x).onward()), declared_axis) if _holds_samples(x) else []


def own_statistics(x: Value) -> Node[Any] | None:
    """The norm that an input goes into before any layer."""
    *_, last = Walk.at(x).onward()
    norms = (ops.Standardize, ops.LengthNorm)
    return next((node for node in last.end.readers if isinstance(node.op, norms)), None)


def _parts(walks: list[Walk], declared_axis: int | None) -> list[Found]:
    computed = (b for a, b in pairwise(walks) if b.affine is not a.affine and b.start is a.start)
    return list(filter(None, (_as_normalization(walk, declared_axis) for walk in computed)))


def _as_normalization(walk: Walk, declared_axis: int | None) -> Found | None:
    x, affine = walk.start, walk.affine
    if not affine.scale.all():
        return None
    declared = declared_axis if x.is_input else None
    axis, varying = channel_axis(x, declared, -1), {at + (x.rank or 0) for at in affine.axes}
    if {*FRAMING} & {*walk.passed}:
        axis = image_axis(x, declared, (3, 1) if x.rank == 4 else (3,)) if axis is None else axis
        count = max(affine.scale.size, affine.shift.size, (axis is not None and x.size(axis)) or 0)
        is_image = (axis is not None or varying) and count <= MAX_CHANNELS and (x.rank or 0) >= 3
        if not is_image and not (x.size(*varying) if varying else CROP not in walk.passed):
            return None  # These may be features of which the network scales a part.
        if varying and declared is None:
            axis = None
    if varying and axis not in (None, *varying):
        return None
    axis = varying.pop() if varying else axis
    inverse = affine.inverse()
    channels = (x.size(axis) if axis is not None else None) or inverse.shift.size
    mean, std = (np.broadcast_to(_as_typed(a), channels) for a in (inverse.shift, inverse.scale))
    steps = ConvertType(dtype_name(walk.end.dtype) or "f32"), Normalize(tuple(mean), tuple(std), 1)
    outer, inner = with_range(spec_of(x, axis), steps), spec_of(x, axis, steps[0].to)
    return Found(walk, Pipeline(outer, inner, steps, state="moved", origin="the model's graph"))


def _beyond(start: Walk, declared_axis: int | None, forks: int) -> Refusal | Unknown | None:
    """What the nodes are at which a walk ends that found nothing."""
    walks = list(start.onward())
    if not walks[-1].affine.scale.all():
        return Refusal("it has a zero scale")
    if walks[-1].normalizes:
        framed = next((walk for walk in walks if {*FRAMING} & {*walk.passed}), None)
        if framed and framed.end.producer and not walks[-1].affine.axes:
            return Unknown(framed.end.producer)
        return Refusal("its constants run along another axis than the channels")
    verdicts: list[Refusal | Unknown | None] = []
    for node, branches in walks[-1].branches():
        for branch in branches if forks else ():
            if found := _parts([walks[-1], *branch.onward()], declared_axis):
                return Refusal(f"the raw input is also read elsewhere ({found[-1].numbers})")
            verdicts.append(_beyond(branch, declared_axis, forks - 1))
        if not (branches and forks):
            verdicts.append(_end_at(node, walks[-1].end))
    refusals = (each for each in verdicts if isinstance(each, Refusal))
    return next(refusals, None) or next(filter(None, verdicts), None)


def _end_at(node: Node[Any], x: Value) -> Refusal | Unknown | None:
    match node.op:
        case Affine() if len(node.op.compact().axes) > 1:
            return Refusal("its constants vary along more than one axis, as a mean image does")
        case Affine():
            return Refusal("its constants broadcast, or do not follow the channels")
        case ops.Opaque(recurrent=True):
            return None
        case ops.Gather() if node.input is not x:
            return None
        case ops.Elementwise("tanh" | "sigmoid" | "erf" | "prelu"):
            return None
    return None if isinstance(node.op, _NETWORK) else Unknown(node)


def find_denormalization(y: Value) -> Denormalize | None:
    """The scale and shift that a model ends in, before it only clips, rounds and rearranges."""
    total = Affine()
    for _ in range(_REACH):
        if (node := y.producer) is None or y.fixed:
            break
        is_rounding = node.op in (ops.Elementwise("round"), ops.Elementwise("floor"))
        if isinstance(node.op, Affine) and not _is_a_layers(node):
            total = node.op.then(total).compact()
        elif source := clipped_from(y):
            y = source
            continue
        elif not (is_rounding or isinstance(node.op, (ops.Cast, *movement.VIEWS))) or total.axes:
            break
        y = node.input
    if len(total.axes) > 1 or not total.scale.all() or _is_identity(total):
        return None
    return Denormalize(tuple(_as_typed(total.shift)), tuple(_as_typed(total.scale)))


def _is_a_layers(node: Node[Any]) -> bool:
    """A BatchNorm is the network's, and so is the bias that some exporters add behind a Conv."""
    layer = node.input.produced_by(ops.Linear)
    is_bias = layer and layer.op.bias is None and node.op.axes and not node.op.scales
    return bool(is_bias) or node.op.epsilon is not None


def spec_of(x: Value, axis: int | None = None, dtype: str | None = None) -> Spec:
    shape = None if x.rank is None else tuple(map(x.size, range(x.rank)))
    return Spec(dtype or dtype_name(x.dtype) or "f32", shape, axis)


def _holds_samples(x: Value) -> bool:
    """Arithmetic on masks, lengths and tokens is no normalization."""
    if x.dtype is None or x.dtype.kind not in "iu":
        return is_float(x.dtype)
    return x.dtype.itemsize <= 2 or (x.dtype.itemsize == 4 and x.rank == 4)


def _is_identity(affine: Affine) -> bool:
    """Extraction leaves a shift before a Pad and its opposite after it."""
    return np.allclose(affine.scale, 1, 0, 1e-6) and np.allclose(affine.shift, 0, 0, 1e-4)


def _as_typed(values: Array) -> Array:
    """255 for the inverse of float32(1/255): the short decimal, if it is a rounding away."""
    exact = values.ravel() + 0.0
    short = np.array([float(f"{value:.6g}") for value in exact])
    return np.where(np.abs(short - exact) <= precision(F32) * np.abs(exact), short, exact)
