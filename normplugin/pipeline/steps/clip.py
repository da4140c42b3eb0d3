"""Keeps values within bounds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from normplugin.base.errors import NormpluginError
from normplugin.base.numbers import finite_numbers
from normplugin.graph import ops
from normplugin.graph.nodes import Value
from normplugin.graph.tensors import Array
from normplugin.graph.terms import Term
from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps.base import TensorStep, Written, first_after, listed


@dataclass(frozen=True)
class Clamp(TensorStep):
    """Each bound is one number, or one per channel."""

    name = "clip"
    low: tuple[float, ...]
    high: tuple[float, ...]

    def __post_init__(self) -> None:
        low, high = finite_numbers("a clip", self.low), finite_numbers("a clip", self.high)
        if len(low) != len(high) or not all(np.less_equal(low, high)) or low == high:
            raise NormpluginError(
                f"cannot clip from {listed(low)} to {listed(high)}; give the lower bound first, "
                "and as many lower bounds as upper ones"
            )
        count = 1 if len(set(low)) == len(set(high)) == 1 else len(low)
        vars(self).update(low=low[:count], high=high[:count])

    @property
    def channels(self) -> int:
        return len(self.low)

    def run(self, x: Array, spec: Spec, others: Mapping[str, Array]) -> Array:
        return x.clip(spec.per_channel(self.low), spec.per_channel(self.high))

    def write(self, x: Term, spec: Spec, others: Mapping[str, Value]) -> Term:
        if self.channels == 1:
            return x.apply(ops.Clip(*self.low, *self.high))
        raised = x.apply(ops.Elementwise("max"), spec.per_channel(self.low))
        return raised.apply(ops.Elementwise("min"), spec.per_channel(self.high))

    def result_after(self, x: Value) -> Written | None:
        node = first_after(x, lambda node: bool(node.outputs and clipped_from(node.output)))
        return Written(node.output) if node else None

    def source_of(self, y: Value, spec: Spec) -> Value | None:
        return clipped_from(y)

    def __str__(self) -> str:
        if self.channels == 1:
            return f"clip to {listed(self.low)}..{listed(self.high)}"
        return f"clip from [{listed(self.low)}] to [{listed(self.high)}]"


def clipped_from(y: Value) -> Value | None:
    """What y is a clip of. An importer may spell that as a maximum and a minimum."""
    if clip := y.produced_by(ops.Clip):
        return clip.input if np.isfinite(clip.op.high - clip.op.low) else None
    for kind in ("min", "max"):
        node = y.produced_by(ops.Elementwise)
        varying = [x for x in node.inputs if not x.fixed] if node and node.op.kind == kind else []
        if len(varying) != 1:
            return None
        (y,) = varying
    return y
