"""Lets one formula run on NumPy arrays and on a graph's tensors alike.

A ``Tensor`` is a ``Term`` with NumPy's operators and a few of its methods. What does not depend on
the frame stays an int or an array, and so it reaches the graph as a constant.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, cast

import numpy as np

from normplugin.graph import ops
from normplugin.graph.tensors import F32, I64, DType
from normplugin.graph.terms import Term, constant
from normplugin.pixels import operators

U8, I32, F64 = np.dtype(np.uint8), np.dtype(np.int32), np.dtype(np.float64)
# An int, an array or a Tensor.
Values: TypeAlias = Any


@dataclass
class Sheet:
    """The nodes of one form. Formulas repeat themselves freely, and equal nodes are made once.

    Quantizers and f16 converters take all f32 arithmetic for the network's own. A ``shielded``
    sheet works out weights in f64, and gives floats only to operators that they pass over.
    """

    shielded: bool = False
    _made: dict[object, Tensor] = field(default_factory=dict, init=False)

    def tensor(self, values: Values, dtype: DType = I64) -> Tensor:
        if isinstance(values, Tensor):
            return values
        array = np.asarray(values, dtype)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._made:
            self._made[key] = Tensor(self, constant(array, dtype), dtype)
        return self._made[key]

    def apply(self, op: ops.Op, inputs: Sequence[Tensor], dtype: DType) -> Tensor:
        if (key := (op, *inputs)) not in self._made:
            term = inputs[0].term.apply(op, *(x.term for x in inputs[1:]))
            # No rule will look at these nodes, so their shapes are left to the runtime.
            term.value.dtype, term.value.shape = dtype, None
            self._made[key] = Tensor(self, term, dtype)
        return self._made[key]

    def vector(self, sizes: Sequence[Values]) -> Tensor:
        if not any(isinstance(size, Tensor) for size in sizes):
            return self.tensor(sizes)
        parts = [size if isinstance(size, Tensor) else self.tensor([size]) for size in sizes]
        return concatenate(parts, 0)


def _operator(kind: str, neutral: int | None = None, mirrored: bool = False) -> Any:
    def method(self: Tensor, other: Values) -> Tensor:
        if isinstance(other, int | float) and other == neutral:
            return self
        if kind in ("add", "mul") and self.is_shielded and not isinstance(other, Tensor):
            return cast(Tensor, self - -other if kind == "add" else self / (1 / other))
        pair = [self, self.sheet.tensor(other, self.dtype)]
        return self.sheet.apply(ops.Elementwise(kind), pair[:: -1 if mirrored else 1], self.dtype)

    return method


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value that the model computes. A size is a Tensor of shape [1].

    For whole numbers ``//`` rounds down, and ``/`` as the runtime likes.
    """

    sheet: Sheet
    term: Term
    dtype: DType

    # An array to the left of an operator then leaves the work to the Tensor.
    __array_ufunc__ = None
    __add__ = __radd__ = _operator("add", 0)
    __mul__ = __rmul__ = _operator("mul", 1)
    __sub__, __rsub__ = _operator("sub", 0), _operator("sub", mirrored=True)
    __truediv__ = _operator("div", 1)
    __floordiv__, __rfloordiv__ = _operator("floor_div", 1), _operator("floor_div", mirrored=True)
    minimum, maximum = _operator("min"), _operator("max")

    @property
    def is_shielded(self) -> bool:
        return self.sheet.shielded and self.dtype == F32

    def then(self, op: ops.Op, *others: Tensor) -> Tensor:
        return self.sheet.apply(op, [self, *others], self.dtype)

    def __abs__(self) -> Tensor:
        """A runtime may drop an Abs of sizes, taking all that comes from a size for positive."""
        return cast(Tensor, self.maximum(0 - self))

    def __matmul__(self, other: Values) -> Tensor:
        return self.then(ops.Product(), self.sheet.tensor(other, self.dtype))

    def weighted(self, weights: Values, equation: str, hidden: bool = False) -> Tensor:
        """``weights @ self`` in f32. To be ``hidden`` from quantizers, it is einsum's ``equation``.

        That is slower, as the operands are copied.
        """
        op = operators.Contraction(equation) if hidden or self.sheet.shielded else ops.Product()
        return self.sheet.tensor(weights, F32).astype(F32).then(op, self.astype(F32))

    def astype(self, dtype: DType) -> Tensor:
        if dtype == self.dtype:
            return self
        # One f16 converter narrows constants, but not the type that a Cast names.
        like = [self.sheet.tensor(0, F32)] if self.sheet.shielded and dtype == F32 else []
        return self.sheet.apply(ops.Cast(dtype), [self, *like], dtype)

    def clip(self, low: float, high: float) -> Tensor:
        return self.then(ops.Clip(low, high))

    def sum(self, axis: int, keepdims: Literal[True]) -> Tensor:
        return self.then(ops.Reduce("sum", (axis,)))

    def cumsum(self, axis: int) -> Tensor:
        return self.then(operators.RunningSum(axis))

    def max(self) -> Tensor:
        return self.reshape(-1).then(ops.Reduce("max", (0,)))

    def pad(self, before: Sequence[Values], after: Sequence[Values], value: float) -> Tensor:
        amounts = map(self.sheet.vector, (before, after))
        return self.then(operators.Border(), *amounts, self.sheet.tensor(value, self.dtype))

    @property
    def shape(self) -> Tensor:
        return self.sheet.apply(ops.ShapeOf(), [self], I64)

    def size(self, axis: int) -> Tensor:
        """The running sum of one number changes nothing, but shape inference cannot follow it.

        A runtime that tries to bound all our arithmetic takes ten seconds to load the model.
        """
        return self.shape.take([axis], 0).cumsum(0)

    def reshape(self, *sizes: Values) -> Tensor:
        return self.then(ops.Reshape(), self.sheet.vector(sizes))

    def transpose(self, *order: int) -> Tensor:
        return self.then(ops.Transpose(order))

    def take(self, indices: Values, axis: int) -> Tensor:
        return self.then(ops.Gather(axis), self.sheet.tensor(indices))

    def cut(self, spans: dict[int, tuple[Values, Values]]) -> Tensor:
        """``spans`` holds a start and a stop by axis."""
        bounds = map(self.sheet.vector, zip(*spans.values(), strict=True))
        return self.then(ops.DynamicSlice(tuple(spans)), *bounds)


def arange(count: Values) -> Values:
    if not isinstance(count, Tensor):
        return np.arange(count)
    return count.sheet.tensor(0).then(ops.Range(), count.take(0, 0), count.sheet.tensor(1))


def item(vector: Values, at: int) -> Values:
    return vector.take([at], 0) if isinstance(vector, Tensor) else int(vector[at])


def between(x: Values, start: Values, stop: Values) -> Values:
    return x.cut({0: (start, stop)}) if isinstance(x, Tensor) else x[start:stop]


def floats(whole: Values) -> Values:
    """Constants are worked out in float64, and are rounded once as they enter the graph."""
    if not isinstance(whole, Tensor):
        return np.asarray(whole, F64)
    return whole.astype(F64 if whole.sheet.shielded else F32)


def whole(x: Values) -> Values:
    """Rounded toward zero. Runtimes have more operators for 32 bits than for 64."""
    return x.astype(I32 if isinstance(x, Tensor) else I64)


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    return parts[0].then(ops.Concat(axis), *parts[1:]) if len(parts) > 1 else parts[0]


def minimum(a: Values, b: Values) -> Values:
    a, b = (b, a) if isinstance(b, Tensor) else (a, b)
    return a.minimum(b) if isinstance(a, Tensor) else np.minimum(a, b)


def maximum(a: Values, b: Values) -> Values:
    a, b = (b, a) if isinstance(b, Tensor) else (a, b)
    return a.maximum(b) if isinstance(a, Tensor) else np.maximum(a, b)


def floor(x: Values) -> Values:
    return x.then(ops.Elementwise("floor")) if isinstance(x, Tensor) else np.floor(x)


def sin(x: Values) -> Values:
    return x.then(ops.Elementwise("sin")) if isinstance(x, Tensor) else np.sin(x)


def increments(sums: Values) -> Values:
    """Undoes a running sum along the last of three axes."""
    if not isinstance(sums, Tensor):
        return np.diff(sums, prepend=0)
    return sums - sums.pad((0, 0, 1), (0, 0, 0), 0).cut({2: (0, -1)})


def rescaled(x: Values, one: Values) -> Values:
    """The whole number nearest to ``x / one``."""
    return (x + one // 2) // one


def to_levels(x: Values) -> Values:
    """The nearest of the 256 gray levels, with halves going up as in Pillow and OpenCV."""
    # A quantizer would take an Add after a MatMul for a bias, and fail to correct it. OpenVINO's
    # Round goes wrong behind a product in bf16.
    return floor(x - -0.5).clip(0, 255)
