"""What every step has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from normplugin.graph.nodes import Node, Value
from normplugin.graph.ops import Affine
from normplugin.graph.tensors import Array
from normplugin.graph.terms import Term
from normplugin.pipeline.spec import Spec

# No step is written in more nodes, together with those before it.
_REACH = 128


@dataclass(frozen=True)
class Step(ABC):
    """Stored models hold a step's ``name`` and fields, so none may change."""

    name: ClassVar[str]
    # Every step by its name, which a class joins by having one.
    kinds: ClassVar[dict[str, type[Step]]] = {}

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            cls.kinds[cls.name] = cls

    @property
    def channels(self) -> int:
        """How many it has values for. One value serves any number of them."""
        return 1

    def gives(self, spec: Spec) -> Spec:
        return spec

    def is_idle(self, spec: Spec) -> bool:
        """Whether it would change nothing, and so is left out."""
        return False

    def as_json(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        lists = {key: list(value) for key, value in values.items() if isinstance(value, tuple)}
        return {"step": self.name, **values, **lists}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        return cls(**{k: tuple(v) if isinstance(v, list) else v for k, v in entry.items()})

    @abstractmethod
    def __str__(self) -> str:
        """What a report calls it, or nothing if the tensor's description tells it."""


class FrameStep(Step):
    """Works on whole frames. All of these run as one op, ``Framing``."""


class Written(NamedTuple):
    """Where a graph has a step's result: ``value`` is ``affine`` of it."""

    value: Value
    affine: Affine = Affine()


class TensorStep(Step):
    """``spec`` describes the tensor that it is given, and ``others`` are the model's inputs."""

    @abstractmethod
    def run(self, x: Array, spec: Spec, others: Mapping[str, Array]) -> Array:
        """The step in NumPy and float64."""

    @abstractmethod
    def write(self, x: Term, spec: Spec, others: Mapping[str, Value]) -> Term:
        """The step in a graph."""

    def inverse(self, spec: Spec) -> TensorStep | None:
        """A step without an inverse must be found in a graph to be taken out."""
        return None

    def result_after(self, x: Value) -> Written | None:
        """Finds the written step, searching on from an input."""
        return None

    def source_of(self, y: Value, spec: Spec) -> Value | None:
        """What the written step reads, if ``y`` is its result."""
        return None


def first_after(x: Value, wanted: Callable[[Node[Any]], bool]) -> Node[Any] | None:
    queue, seen = deque(x.readers), set(x.readers)
    while queue and len(seen) <= _REACH:
        if wanted(node := queue.popleft()):
            return node
        later = [reader for y in node.outputs for reader in y.readers if reader not in seen]
        seen.update(later)
        queue += later
    return None


def listed(values: ArrayLike) -> str:
    flat = np.ravel(values)
    return ", ".join(f"{value:.7g}" for value in flat[:8]) + ", ..." * (len(flat) > 8)
