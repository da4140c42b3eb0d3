"""Ops between numbers and their whole levels. Their arrays broadcast against x."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from normplugin.graph.ops.base import Op
from normplugin.graph.tensors import Array, DType


@dataclass(frozen=True, eq=False)
class Quantize(Op):
    """``round(x / scale) + zero``, clipped to the integer type ``dtype``."""

    scale: Array
    zero: Array
    dtype: DType

    def levels(self, x: Array) -> Array:
        """Divides in the type of x, as runtimes do, since that decides the ties."""
        limits = np.iinfo(self.dtype)
        rounded = np.rint(x / self.scale.astype(x.dtype)).astype(np.float64)
        return np.asarray((rounded + self.zero).clip(limits.min, limits.max))

    def as_fake(self) -> FakeQuantize:
        """The same levels, as floats."""
        limits = np.iinfo(self.dtype)
        levels = np.array(float(limits.min)), np.array(float(limits.max))
        low, high = (np.asarray((level - self.zero) * self.scale) for level in levels)
        return FakeQuantize(low, high, *levels, limits.max - limits.min)


@dataclass(frozen=True, eq=False)
class Dequantize(Op):
    """``(x - zero) * scale``, in the float type ``dtype``.

    Without ``per_axis``, the model's format has only one scale for a whole tensor.
    """

    scale: Array
    zero: Array
    dtype: DType
    per_axis: bool = True


@dataclass(frozen=True, eq=False)
class FakeQuantize(Op):
    """Rounds to ``steps`` even steps from ``low`` to ``high``, and maps these to other bounds."""

    low: Array
    high: Array
    new_low: Array
    new_high: Array
    steps: int

    def levels(self, x: Array) -> Array:
        share = (x - self.low) / (self.high - self.low)
        return np.asarray(np.rint(share.clip(0, 1) * self.steps))
