"""What follows a ``Framing`` in the kernel."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from normplugin.graph.tensors import Array


@dataclass(frozen=True)
class Finish:
    """An optional swap of red and blue, then ``x * scale + shift``, held between two bounds.

    Each tuple has one value, or one for each channel in the order after the swap.
    """

    swap: bool = False
    scale: tuple[float, ...] = (1,)
    shift: tuple[float, ...] = (0,)
    low: tuple[float, ...] = (-np.inf,)
    high: tuple[float, ...] = (np.inf,)

    def swapped(self) -> Finish:
        """This finish and then a swap. The next two also add to its end."""
        numbers = self.scale, self.shift, self.low, self.high
        return Finish(not self.swap, *(each[::-1] for each in numbers))

    def scaled(self, scale: Array, shift: Array) -> Finish:
        """No scale is 0."""
        a, b = scale * self.low + shift, scale * self.high + shift
        numbers = scale * self.scale, scale * self.shift + shift, np.minimum(a, b), np.maximum(a, b)
        return Finish(self.swap, *map(tuple, numbers))

    def clipped(self, low: Array, high: Array) -> Finish:
        bounds = np.clip(self.low, low, high), np.clip(self.high, low, high)
        return replace(self, low=tuple(bounds[0]), high=tuple(bounds[1]))

    def apply(self, pixels: Array) -> Array:
        """In float64, on channels that come last."""
        x = pixels[..., :: -1 if self.swap else 1] * np.array(self.scale, float) + self.shift
        return np.asarray(x.clip(self.low, self.high))
