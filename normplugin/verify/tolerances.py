"""Chooses how far two models may differ, from the types that they hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from normplugin.graph import ops
from normplugin.graph.nodes import Node
from normplugin.graph.quantized import QuantizedWeights
from normplugin.graph.quantizers import is_levels
from normplugin.graph.tensors import SMALL, Constant, dtype_name, dtype_named, is_float, precision
from normplugin.verify.judge import Limits
from normplugin.verify.pairing import Side

# From the narrowest type to the widest.
TOLERANCES = {"bf16": 8e-2, "f16": 1e-2, "f32": 1e-4, "f64": 1e-9}
# However noisy the original is, a larger difference is never called a match.
_CEILING = 1e-2
_QUANTIZED = "quantized"
# A smaller change of an input would not get past a model's first quantizer.
_PART_OF_A_LEVEL = 2**-10


@dataclass(frozen=True)
class Terms:
    """``converted``: the second model is a narrower copy, made for usual values only.

    ``on_levels``: the original quantizes the values between its layers.
    """

    limits: Limits
    rounding: float
    converted: bool = False
    note: str = ""
    advice: str = ""
    on_levels: bool = False


def choose(original: Side, other: Side, given: float | None, is_ours: bool) -> Terms:
    """Our own rewrites are held to the original's type, whatever types they hold themselves.

    A user's model gets the tolerance of a narrower type only if most of its weights have it.
    """
    own = _narrowest(
        {*_floats(original), original.document.widest_float, other.document.widest_float}
    )
    stored = own if is_ours else _main_type(other) or own
    name = _narrowest({own, stored})
    quantized = stored == _QUANTIZED and _main_type(original) != _QUANTIZED
    tolerance, rounding = TOLERANCES[name], precision(dtype_named(name))
    converted, on_levels = quantized or name != own, _computes_on_levels(original)
    rounding = max(rounding, _PART_OF_A_LEVEL * on_levels)
    if given is not None:
        return Terms(
            Limits(given, given, tolerance, margin=2), rounding, converted, on_levels=on_levels
        )
    limits = Limits(tolerance, max(_CEILING, 4 * tolerance), tolerance)
    note = advice = ""
    if name != own:
        note = f"The {name} tolerance of {tolerance:g} applied, as the second model is in {name}."
    elif quantized:
        advice = "The second model is quantized; judge it with --tolerance, on real samples."
    elif not is_ours and (narrow := _narrowest({own, *_floats(other)})) != own:
        note = (
            f"The {own} tolerance of {tolerance:g} applied, though a part of the second model is "
            f"in {narrow}; --tolerance sets another."
        )
    return Terms(limits, rounding, converted, note, advice, on_levels)


def _computes_on_levels(side: Side) -> bool:
    """Then the last bit of a sum can move a value to the next level, and all that follows it."""
    running = [node for node in _nodes(side) if node.outputs and not node.output.fixed]
    layers = (node.op.weights for node in running if isinstance(node.op, ops.Linear))
    has_layers = any(isinstance(weights, QuantizedWeights) for weights in layers)
    rounds = any(isinstance(n.op, ops.FakeQuantize) or is_levels(n.output.dtype) for n in running)
    return rounds and (has_layers or _main_type(side) == _QUANTIZED)


def _narrowest(names: set[str]) -> str:
    return next(name for name in TOLERANCES if name in names)


def _floats(side: Side) -> set[str]:
    used = set()
    for node in _nodes(side):
        used |= {value.dtype for value in node.outputs}
        used |= {v.constant.stored for v in node.inputs if v.constant and v.constant.size <= SMALL}
        if isinstance(node.op, ops.Linear) and node.op.weights:
            used.add(node.op.weights.source.stored)
    return {str(dtype_name(dtype)) for dtype in used if is_float(dtype)} or {"f32"}


def _main_type(side: Side) -> str | None:
    """The type in which most weights are stored."""
    weights: set[Constant] = set()
    for node in _nodes(side):
        weights |= {value.constant for value in node.inputs if value.constant}
        if isinstance(node.op, ops.Linear) and node.op.weights:
            weights.add(node.op.weights.source)
    sizes: Counter[str] = Counter()
    for constant in weights:
        if is_float(constant.stored):
            sizes[str(dtype_name(constant.stored))] += constant.size
        elif constant.stored.itemsize == 1 and constant.stored.kind != "b":
            sizes[_QUANTIZED] += constant.size
    return max(sorted(sizes), key=sizes.__getitem__, default=None)


def _nodes(side: Side) -> Iterator[Node[Any]]:
    return (node for graph in side.graphs for node in graph.nodes)
