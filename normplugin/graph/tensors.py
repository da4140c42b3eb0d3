"""Number types, shapes and lazy constants."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
# A size that is only known at run time has a name. Equal names mean equal sizes.
Dim: TypeAlias = int | str
Shape: TypeAlias = tuple[Dim, ...]
# Sizes by axis, as a model declares them: a number, the name of a dynamic size, or None.
Declared: TypeAlias = dict[int, int | str | None]

F32: DType = np.dtype(np.float32)
I64: DType = np.dtype(np.int64)
FLOAT_NAMES = ("f16", "bf16", "f32", "f64")
_LONG = {"u8": "uint8", "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
_SHORT = {long: short for short, long in _LONG.items()}

# Constants up to this many elements are read and computed freely. Larger ones are weights.
SMALL = 1 << 16


def dtype_named(name: str) -> DType:
    """By our short name, or by NumPy's."""
    if name == "bf16":
        import ml_dtypes  # Slow to import, and most models do without.

        bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(_LONG.get(name, name))


@cache
def dtype_name(dtype: DType | None) -> str | None:
    return None if dtype is None else _SHORT.get(dtype.name, dtype.name)


def is_float(dtype: DType | None) -> bool:
    return dtype_name(dtype) in FLOAT_NAMES


def precision(dtype: DType) -> float:
    """The gap between 1 and the next number."""
    return float(_limits(dtype).eps)


def largest(dtype: DType) -> float:
    return float(_limits(dtype).max)


def tiniest(dtype: DType) -> float:
    """The smallest number that still has full precision."""
    return float(_limits(dtype).tiny)


def negligible(dtype: DType) -> float:
    """Weights below this are subnormal. Those of f16 matter, and are normal numbers in f32."""
    return 0 if dtype == np.float16 else tiniest(dtype)


def _limits(dtype: DType) -> np.finfo[Any]:
    if dtype_name(dtype) == "bf16":
        import ml_dtypes

        return ml_dtypes.finfo(dtype)
    return np.finfo(dtype)


def fits_type(values: Array, dtype: DType) -> bool:
    """Whether rounding to ``dtype`` neither overflows nor flushes all the values towards zero."""
    peak = float(np.abs(values).max(initial=0))
    return peak == 0 or tiniest(dtype) / 4 <= peak <= largest(dtype)


def count(shape: Shape | None) -> int | None:
    """The number of elements, if it is known."""
    sizes = [size for size in shape or () if isinstance(size, int)]
    return math.prod(sizes) if shape is not None and len(sizes) == len(shape) else None


def varying_axes(array: Array) -> set[int]:
    """The axes longer than one, counted from the end as broadcasting does."""
    return {axis - array.ndim for axis, size in enumerate(array.shape) if size != 1}


def along(values: ArrayLike, axis: int) -> Array:
    """A vector shaped to broadcast along a negative axis."""
    return np.reshape(values, (-1,) + (1,) * (-axis - 1))


def compact(array: Array) -> Array:
    """The smallest array that broadcasts to the same values."""
    for axis in range(array.ndim):
        if array.shape[axis] > 1 and (array == (first := array.take([0], axis))).all():
            array = first
    while array.ndim and array.shape[0] == 1:
        array = array[0, ...]
    return array


def broadcasts_within(array: Array, shape: Shape | None) -> bool:
    """Whether combining ``array`` with a tensor is sure to keep the tensor's shape."""
    if shape is None or array.ndim > len(shape):
        return array.ndim == 0
    return all(array.shape[axis] == shape[axis] for axis in varying_axes(array))


@dataclass(eq=False)
class Usage:
    """How many nodes that run read one stored tensor, or what is computed from it."""

    readers: int = 0


@dataclass(frozen=True, eq=False)
class Constant:
    """A tensor that is read only when needed.

    ``stored`` is the type in the file, which is narrower than the value's for compressed weights.
    """

    shape: tuple[int, ...]
    stored: DType
    load: Callable[[], Array]

    @classmethod
    def of(cls, array: Array, stored: DType | None = None) -> Constant:
        return cls(array.shape, array.dtype if stored is None else stored, lambda: array)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def float64(self) -> Array:
        return np.asarray(self.load()).astype(np.float64)
