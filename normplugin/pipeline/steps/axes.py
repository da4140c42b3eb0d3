"""Moves a tensor's channels to another axis."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Value
from normplugin.graph.tensors import Array
from normplugin.graph.terms import Term
from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps.base import TensorStep


@dataclass(frozen=True)
class ConvertLayout(TensorStep):
    name = "transpose"
    order: tuple[int, ...]

    def gives(self, spec: Spec) -> Spec:
        assert spec.shape and spec.axis is not None
        shape = tuple(spec.shape[axis] for axis in self.order)
        return replace(spec, shape=shape, axis=self.order.index(spec.axis))

    def is_idle(self, spec: Spec) -> bool:
        return not self.order

    def run(self, x: Array, spec: Spec, others: Mapping[str, Array]) -> Array:
        return x.transpose(self.order)

    def write(self, x: Term, spec: Spec, others: Mapping[str, Value]) -> Term:
        return x.apply(ops.Transpose(self.order))

    def inverse(self, spec: Spec) -> ConvertLayout:
        return ConvertLayout(tuple(np.argsort(self.order).tolist()))

    def source_of(self, y: Value, spec: Spec) -> Value | None:
        node = y.produced_by(ops.Transpose)
        return node.input if node and node.op.order == self.order else None

    def __str__(self) -> str:
        return ""
