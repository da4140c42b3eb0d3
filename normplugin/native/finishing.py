"""What follows a ``Framing`` in the kernel."""

from __future__ import annotations

from dataclasses import dataclass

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

    def apply(self, pixels: Array) -> Array:
        """In float64, on channels that come last."""
        x = pixels[..., :: -1 if self.swap else 1] * np.array(self.scale, float) + self.shift
        return np.asarray(x.clip(self.low, self.high))
