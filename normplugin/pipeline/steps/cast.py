"""Changes a tensor's type."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Value
from normplugin.graph.tensors import Array, dtype_named, is_float
from normplugin.graph.terms import Term
from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps.base import TensorStep
from normplugin.pipeline.steps.clip import clipped_from


@dataclass(frozen=True)
class ConvertType(TensorStep):
    """To whole numbers it clips and rounds. Floats stay wide until the pipeline's end."""

    name = "cast"
    to: str

    def gives(self, spec: Spec) -> Spec:
        return replace(spec, dtype=self.to)

    def is_idle(self, spec: Spec) -> bool:
        return self.to == spec.dtype

    @property
    def bounds(self) -> tuple[int, int] | None:
        if is_float(dtype := dtype_named(self.to)):
            return None
        return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)

    def run(self, x: Array, spec: Spec, others: Mapping[str, Array]) -> Array:
        """Rounding is left to the pipeline's end, so that a comparison can leave it out."""
        return x.clip(*self.bounds) if self.bounds else x

    def write(self, x: Term, spec: Spec, others: Mapping[str, Value]) -> Term:
        if self.bounds is None:
            return x
        rounded = x.apply(ops.Clip(*self.bounds)).apply(ops.Elementwise("round"))
        return rounded.cast(dtype_named(self.to))

    def inverse(self, spec: Spec) -> ConvertType | None:
        return None if self.bounds else ConvertType(spec.dtype)

    def source_of(self, y: Value, spec: Spec) -> Value | None:
        if self.bounds is None:
            return y
        cast = y.produced_by(ops.Cast)
        rounding = cast.input.produced_by(ops.Elementwise) if cast else None
        return clipped_from(rounding.input) if rounding else None

    def __str__(self) -> str:
        return "round into {}..{}".format(*self.bounds) if self.bounds else ""
