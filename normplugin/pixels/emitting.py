"""Lets one formula run on NumPy arrays and on a graph's tensors alike.

A ``Tensor`` has NumPy's operators and a few of its methods, and each adds a node through the
adapter's ``Emitter``. What does not depend on the frame stays an int or an array, and so it
reaches the graph as a constant.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar, cast

import numpy as np

from normplugin.graph.tensors import F32, I64, Array, DType

NativeT = TypeVar("NativeT")
U8 = np.dtype(np.uint8)
# An int, an array or a Tensor.
Values: TypeAlias = Any
# A shape as a model declares it: each a size, the name of a dynamic one, or None.
Dimensions: TypeAlias = Sequence[int | str | None]
# Inputs, then attributes after a semicolon. Arithmetic broadcasts as NumPy's does.
Operation: TypeAlias = Literal[
    "add",
    "sub",
    "mul",
    "div",  # Whole numbers are never negative here, so either way of rounding serves.
    "min",
    "max",
    "matmul",
    "floor",
    "sin",
    "clip",  # x; low, high
    "cast",  # x; dtype
    "sum",  # x; axis. The axis is kept.
    "cumsum",  # x; axis
    "largest",  # x. The result has the shape [1].
    "bytes",  # x. The nearest uint8.
    "double",  # x. Repeats each row and column of [N, C, height, width].
    "byte_product",  # bytes w, their scale and zero, and bytes x. The bytes nearest to w @ x.
    "nv12",  # luma [N, height, width, 1], chroma [N, height / 2, width / 2, 2]. Interleaved RGB.
    "shape",  # x
    "range",  # a length, of shape [1]
    "concat",  # any number of tensors; axis
    "reshape",  # x, sizes. A 0 keeps that axis's size.
    "transpose",  # x; order
    "gather",  # x, indices; axis
    "slice",  # x, starts, stops, axes
    "pad",  # x, how much to add before each axis, and after, and the value
]


@dataclass
class Emitter(ABC):
    """Adds standard operators to a model. Its arguments and results are the runtime's own."""

    # Which of the optional operations the runtime has, and runs fast. Without the second it needs
    # "bytes" and "double".
    multiplies_bytes: ClassVar[bool] = False
    decodes_nv12: ClassVar[bool] = False
    # Whether "gather" is fast for single values too, and not only for rows.
    picks_values: ClassVar[bool] = False

    _made: dict[object, Tensor] = field(default_factory=dict, init=False)

    @abstractmethod
    def constant(self, array: Array) -> Any: ...

    @abstractmethod
    def emit(self, operation: Operation, inputs: list[Any], **attributes: Any) -> Any: ...

    def spell(self, build: Callable[[Tensor], Tensor], x: NativeT, dtype: DType | None) -> NativeT:
        assert dtype is not None
        return cast(NativeT, build(Tensor(self, x, dtype)).native)

    def tensor(self, values: Values, dtype: DType = I64) -> Tensor:
        if isinstance(values, Tensor):
            return values
        array = np.asarray(values, dtype)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._made:
            self._made[key] = Tensor(self, self.constant(array), array.dtype)
        return self._made[key]

    def apply(
        self, operation: Operation, inputs: Sequence[Tensor], result: DType, **attributes: Any
    ) -> Tensor:
        """Formulas repeat themselves freely, and an equal node is made only once."""
        if (key := (operation, *inputs, *attributes.items())) not in self._made:
            native = self.emit(operation, [x.native for x in inputs], **attributes)
            self._made[key] = Tensor(self, native, result)
        return self._made[key]

    def vector(self, sizes: Sequence[Values]) -> Tensor:
        if not any(isinstance(size, Tensor) for size in sizes):
            return self.tensor(sizes)
        parts = [size if isinstance(size, Tensor) else self.tensor([size]) for size in sizes]
        return self.apply("concat", parts, I64, axis=0)


def _operator(operation: Operation, neutral: int | None = None, mirrored: bool = False) -> Any:
    def method(self: Tensor, other: Values) -> Tensor:
        if isinstance(other, int | float) and other == neutral:
            return self
        pair = [self, self.emitter.tensor(other, self.dtype)]
        return self.emitter.apply(operation, pair[:: -1 if mirrored else 1], self.dtype)

    return method


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value that the model computes. A size is a Tensor of shape [1]."""

    emitter: Emitter
    native: Any
    dtype: DType

    # An array to the left of an operator then leaves the work to the Tensor.
    __array_ufunc__ = None
    __add__ = __radd__ = _operator("add", 0)
    __mul__ = __rmul__ = _operator("mul", 1)
    __sub__, __rsub__ = _operator("sub", 0), _operator("sub", mirrored=True)
    __truediv__ = __floordiv__ = _operator("div", 1)
    __rtruediv__ = __rfloordiv__ = _operator("div", mirrored=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", mirrored=True)
    minimum, maximum = _operator("min"), _operator("max")

    def then(self, operation: Operation, *others: Tensor, **attributes: Any) -> Tensor:
        return self.emitter.apply(operation, [self, *others], self.dtype, **attributes)

    def __abs__(self) -> Tensor:
        """A runtime may drop an Abs of sizes, taking all that comes from a size for positive."""
        return cast(Tensor, self.maximum(0 - self))

    def astype(self, dtype: DType) -> Tensor:
        same = dtype == self.dtype
        return self if same else self.emitter.apply("cast", [self], dtype, dtype=dtype)

    def clip(self, low: float, high: float) -> Tensor:
        return self.then("clip", low=low, high=high)

    def sum(self, axis: int, keepdims: Literal[True]) -> Tensor:
        return self.then("sum", axis=axis)

    def cumsum(self, axis: int) -> Tensor:
        return self.then("cumsum", axis=axis)

    def max(self) -> Tensor:
        return self.then("largest")

    def pad(self, before: Tensor, after: Tensor, value: float) -> Tensor:
        return self.then("pad", before, after, self.emitter.tensor(value, self.dtype))

    def times_bytes(self, weights: Values, zero: Values, one: Values) -> Tensor:
        """The gray levels nearest to ``(weights - zero) / one @ self``."""
        tensor = self.emitter.tensor
        parts = tensor(weights, U8).astype(U8), tensor(1 / floats(one), F32)
        return self.emitter.apply("byte_product", [*parts, tensor(zero, U8).astype(U8), self], U8)

    def size(self, axis: int) -> Tensor:
        """The running sum of one number changes nothing, but shape inference cannot follow it.

        A runtime that tries to bound all our arithmetic takes ten seconds to load the model.
        """
        return self.emitter.apply("shape", [self], I64).take([axis], 0).cumsum(0)

    def reshape(self, *sizes: Values) -> Tensor:
        return self.then("reshape", self.emitter.vector(sizes))

    def transpose(self, *order: int) -> Tensor:
        return self.then("transpose", order=order)

    def take(self, indices: Values, axis: int) -> Tensor:
        return self.then("gather", self.emitter.tensor(indices), axis=axis)

    def cut(self, spans: dict[int, tuple[Values, Values]]) -> Tensor:
        """``spans`` holds a start and a stop by axis."""
        starts, stops = zip(*spans.values(), strict=True)
        return self.then("slice", *map(self.emitter.vector, (starts, stops, list(spans))))


def arange(count: Values) -> Values:
    return count.then("range") if isinstance(count, Tensor) else np.arange(count)


def floats(whole: Values) -> Values:
    """Constants are worked out in float64, and are rounded once as they enter the graph."""
    return whole.astype(F32) if isinstance(whole, Tensor) else np.asarray(whole, np.float64)


def whole(x: Values) -> Values:
    """Rounded toward zero. Runtimes have more operators for 32 bits than for 64."""
    return x.astype(np.dtype(np.int32) if isinstance(x, Tensor) else I64)


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    return parts[0].then("concat", *parts[1:], axis=axis) if len(parts) > 1 else parts[0]


def minimum(a: Values, b: Values) -> Values:
    a, b = (b, a) if isinstance(b, Tensor) else (a, b)
    return a.minimum(b) if isinstance(a, Tensor) else np.minimum(a, b)


def maximum(a: Values, b: Values) -> Values:
    a, b = (b, a) if isinstance(b, Tensor) else (a, b)
    return a.maximum(b) if isinstance(a, Tensor) else np.maximum(a, b)


def floor(x: Values) -> Values:
    return x.then("floor") if isinstance(x, Tensor) else np.floor(x)


def sin(x: Values) -> Values:
    return x.then("sin") if isinstance(x, Tensor) else np.sin(x)


def to_levels(x: Values) -> Values:
    """The nearest of the 256 gray levels, with halves going up as in Pillow and OpenCV."""
    return floor(x + 0.5).clip(0, 255)
