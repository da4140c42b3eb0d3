"""Values, nodes and graphs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

from normplugin.graph.ops import Op, ShapeOf
from normplugin.graph.tensors import SMALL, Array, Constant, Declared, DType, Shape, Usage

OpT = TypeVar("OpT", bound=Op, covariant=True)
OtherT = TypeVar("OtherT", bound=Op)


@dataclass(eq=False, repr=False, slots=True)
class Value:
    """A tensor. ``native`` is the adapter's handle on it, or None if we made it."""

    dtype: DType | None = None
    shape: Shape | None = None
    native: Any = None
    constant: Constant | None = None
    # For a shape tensor: its entries as ints, names of sizes, or None where unknown.
    sizes: Array | None = None
    producer: Node[Any] | None = None
    # Reading only the shape does not count, because no rewrite changes a shape.
    readers: Counter[Node[Any]] = field(default_factory=Counter)
    # Read from outside the graph's nodes, as a model output is.
    pinned: bool = False
    is_input: bool = False
    # Computed from constants alone, whether or not we know the result.
    fixed: bool = False
    # For a fixed value: one entry for each stored tensor of weights that it comes from.
    usages: frozenset[Usage] = frozenset()
    # A weight that is also listed as an input, so that the caller may give another.
    replaceable: bool = False
    # A constant that comes from a static size, and so changes if the model is reshaped.
    measured: bool = False
    replacement: Value | None = None
    # Stands in for those who read the shape, once this value is gone.
    twin: Value | None = None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def sole_reader(self) -> Node[Any] | None:
        if self.pinned or len(self.readers) != 1:
            return None
        ((reader, times),) = self.readers.items()
        return reader if times == 1 else None

    def size(self, axis: int) -> int | None:
        """The length of an axis, if it is static."""
        if self.shape is None or not -len(self.shape) <= axis < len(self.shape):
            return None
        size = self.shape[axis]
        return size if isinstance(size, int) else None

    def axes(self, listed: Iterable[int]) -> tuple[int, ...]:
        """In order, and counted from the front if the rank is known."""
        return tuple(sorted(axis % self.rank if self.rank else axis for axis in listed))

    def produced_by(self, kind: type[OtherT]) -> Node[OtherT] | None:
        return self.producer if self.producer and isinstance(self.producer.op, kind) else None

    def ints(self) -> tuple[int, ...] | None:
        if self.constant is None or self.constant.size > SMALL:
            return None
        return tuple(map(int, self.constant.load().ravel()))

    def number(self) -> float | None:
        if self.constant is None or self.constant.size != 1:
            return None
        return float(self.constant.float64().item())


@dataclass(frozen=True)
class Origin:
    """How the model has a norm: by which ``operator``, or in which type it takes the squares.

    An ``unloadable`` operator is clear in what it means, but its own runtime rejects it.
    """

    operator: str = ""
    squared_in: DType | None = None
    unloadable: bool = False


@dataclass(eq=False, repr=False, slots=True)
class Node(Generic[OpT]):
    """One op. Until it is ``dirty`` it stands for the model's own nodes, listed in ``spelling``."""

    op: OpT
    inputs: list[Value]
    outputs: list[Value]
    name: str = ""
    native: Any = None
    dirty: bool = False
    spelling: tuple[str, ...] = ()
    origin: Origin = Origin()

    @property
    def input(self) -> Value:
        return self.inputs[0]

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def reads(self) -> Sequence[Value]:
        return () if isinstance(self.op, ShapeOf) else self.inputs

    @property
    def has_extra_outputs(self) -> bool:
        return any(value.readers or value.pinned for value in self.outputs[1:])


@dataclass(eq=False, repr=False)
class Graph:
    """One scope of a model: its main graph, or the body of an If, a loop or a function."""

    native: Any = None
    inputs: dict[str, Value] = field(default_factory=dict)
    outputs: list[Value] = field(default_factory=list)
    nodes: dict[Node[Any], None] = field(default_factory=dict)
    # Values of the model that a patch replaced or removed, and whether their name moves on.
    retired: dict[Value, bool] = field(default_factory=dict)
    # Values that a fold gave other contents, each with how many had been retired by then.
    altered: dict[Value, int] = field(default_factory=dict)
    # Inputs that now have another type, and the order in which their old axes now stand.
    retyped: dict[Value, tuple[int, ...] | None] = field(default_factory=dict)
    # Of those, the ones with other sizes.
    resized: dict[Value, Declared] = field(default_factory=dict)
    # The places of outputs that are now other values, and likewise the order of their axes.
    returned: dict[int, tuple[int, ...] | None] = field(default_factory=dict)
    changed: bool = False

    def attach(self, node: Node[Any]) -> None:
        self.nodes[node] = None
        for value in node.reads:
            value.readers[node] += 1

    def each(self, kind: type[OtherT]) -> Iterator[Node[OtherT]]:
        """The nodes of one kind, skipping those that go away in the meantime."""
        for node in [node for node in self.nodes if isinstance(node.op, kind)]:
            if node in self.nodes and isinstance(node.op, kind):
                yield cast("Node[OtherT]", node)
