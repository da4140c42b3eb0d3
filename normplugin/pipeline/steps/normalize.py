"""A fixed mean and std, and their inverse."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from normplugin.base.numbers import normalization_numbers
from normplugin.graph import ops
from normplugin.graph.nodes import Value
from normplugin.graph.tensors import Array
from normplugin.graph.terms import Term
from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps.base import TensorStep, listed


@dataclass(frozen=True, eq=False)
class Numbers(TensorStep):
    """A mean and std of equal length. Steps that do the same are equal, however spelled."""

    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)
    rescale: float | None = None

    def __post_init__(self) -> None:
        mean, std, rescale = normalization_numbers(self.mean, self.std, self.rescale, None)
        vars(self).update(mean=mean, std=std, rescale=rescale)

    @property
    def channels(self) -> int:
        return len(self.mean)

    @property
    def plain(self) -> Array:
        """The mean and the std in the caller's units, as two rows."""
        return np.divide([self.mean, self.std], self.rescale or 1)

    def constants(self, spec: Spec) -> tuple[Array, Array]:
        return spec.per_channel(self.plain[0]), spec.per_channel(self.plain[1])

    @abstractmethod
    def affine(self, spec: Spec) -> ops.Affine: ...

    def is_idle(self, spec: Spec) -> bool:
        return not any(self.mean) and set(self.std) == {1} and self.rescale in (None, 1)

    def write(self, x: Term, spec: Spec, others: Mapping[str, Value]) -> Term:
        affine = self.affine(spec)
        return x.apply(affine) if affine.scales or affine.shifts else x

    @property
    def text(self) -> str:
        parts = [] if self.rescale in (None, 1) else [f"rescale 1/{1 / (self.rescale or 1):.6g}"]
        return ", ".join([*parts, f"mean [{listed(self.mean)}]", f"std [{listed(self.std)}]"])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)) or len({self.channels, other.channels} - {1}) > 1:
            return False
        return np.allclose(self.plain, other.plain, 1e-6, 0)

    def __hash__(self) -> int:
        return hash(self.name)


class Normalize(Numbers):
    """``(x * rescale - mean) / std``."""

    name = "normalize"

    def affine(self, spec: Spec) -> ops.Affine:
        mean, std = self.constants(spec)
        return ops.Affine(np.asarray(1 / std), np.asarray(-mean / std)).compact()

    def run(self, x: Array, spec: Spec, others: Mapping[str, Array]) -> Array:
        mean, std = self.constants(spec)
        return np.asarray((x - mean) / std)

    def inverse(self, spec: Spec) -> Denormalize:
        return Denormalize(self.mean, self.std, self.rescale)

    def __str__(self) -> str:
        return f"normalize with {self.text}"


class Denormalize(Numbers):
    """``(y * std + mean) / rescale``."""

    name = "denormalize"

    def affine(self, spec: Spec) -> ops.Affine:
        mean, std = self.constants(spec)
        return ops.Affine(std, mean)

    def run(self, x: Array, spec: Spec, others: Mapping[str, Array]) -> Array:
        mean, std = self.constants(spec)
        return np.asarray(x * std + mean)

    def inverse(self, spec: Spec) -> Normalize:
        return Normalize(self.mean, self.std, self.rescale)

    def source_of(self, y: Value, spec: Spec) -> Value | None:
        """Only where it was neither folded nor merged, in whichever order of the channels."""
        node, own = y.produced_by(ops.Affine), self.affine(spec)
        if node is None or not node.op.axes <= {spec.axis_from_end}:
            return None
        pairs = ((own.scale, node.op.scale), (own.shift, node.op.shift))
        is_own = all(np.allclose(np.sort(a, None), np.sort(b, None), 1e-6, 0) for a, b in pairs)
        return node.input if is_own else None

    def __str__(self) -> str:
        return f"de-normalize with {self.text}"
