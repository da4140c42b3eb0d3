"""Resampling filters. A filter names its library, as libraries mean different things by a name.

Pillow widens a filter when it shrinks an image, drops the taps that fall outside, and rounds after
each of its two passes. OpenCV keeps the width, repeats the edge, and rounds once.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from normplugin.graph.tensors import Array
from normplugin.pixels.formulas import Values, sin


@dataclass(frozen=True)
class Filter:
    """``reach`` is the kernel's radius in pixels, and 0 picks one pixel. ``a`` shapes a cubic."""

    kernel: str
    reach: int
    pillow: bool
    a: float = 0

    def weigh(self, distance: Values) -> Values:
        """The kernel, up to a factor."""
        if self.kernel == "linear":
            return 1 - distance.clip(0, 1)
        if self.kernel == "lanczos":
            # The square of a small angle would underflow in f16.
            angle = distance.clip(1e-4, 3) * np.pi
            return (sin(angle) / angle) * (sin(angle / 3) / angle)
        near, far = distance.clip(0, 1), distance.clip(1, 2)
        inner = ((self.a + 2) * near - (self.a + 3)) * near * near + 1
        return inner + (far - 1) * (far - 2) * (far - 2) * self.a

    def nearest(self, source: Values, target: Values, rows: Values) -> Values:
        return (2 * rows + int(self.pillow)) * source // (2 * target)

    def matrix(self, extent: int, count: int, source: int, target: int) -> Array:
        """The weights of ``extent`` pixels in ``count``, if every ``source`` become ``target``."""
        rows = np.arange(count)
        weights = np.zeros((count, extent))
        if not self.reach:
            weights[rows, self.nearest(source, target, rows).clip(0, extent - 1)] = 1
            return weights
        width = max(source / target, 1) if self.pillow else 1
        centres = (rows[:, None] + 0.5) * source / target - 0.5
        radius = int(np.ceil(self.reach * width))
        taps = np.floor(centres).astype(int) + np.arange(1 - radius, radius + 1)
        inside = np.clip(taps, 0, extent - 1)
        values = self.weigh(np.abs(taps - centres) / width) * ((taps == inside) | (not self.pillow))
        np.add.at(weights, (rows[:, None], inside), values / values.sum(1, keepdims=True))
        return weights


FILTERS = {
    "pillow-nearest": Filter("nearest", 0, pillow=True),
    "pillow-bilinear": Filter("linear", 1, pillow=True),
    "pillow-bicubic": Filter("cubic", 2, pillow=True, a=-0.5),
    "pillow-lanczos": Filter("lanczos", 3, pillow=True),
    "opencv-nearest": Filter("nearest", 0, pillow=False),
    "opencv-bilinear": Filter("linear", 1, pillow=False),
    "opencv-bicubic": Filter("cubic", 2, pillow=False, a=-0.75),
}
