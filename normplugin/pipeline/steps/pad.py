"""Lays an image on a larger one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from normplugin.base.errors import NormpluginError, check_choice
from normplugin.graph.tensors import Array
from normplugin.pipeline.steps.spatial import Spatial, ints, sizes_after
from normplugin.pixels.sizes import SPLITS, Size, SizeRule, Sizes, before, larger


@dataclass(frozen=True)
class Pad(Spatial):
    """Never shrinks a side. ``split`` rounds the half of the margin that is added above and left.

    ``value`` is one number, or one per channel in the model's order. It is a pixel value, or with
    ``normalized`` a value of the normalized image; such a step comes after all others.
    """

    name = "pad"
    size: SizeRule
    split: str = "none"
    value: tuple[float, ...] = (0,)
    normalized: bool = False

    def __post_init__(self) -> None:
        check_choice("split", str(self.split), SPLITS)
        if not (len(self.value) and np.isfinite(self.value).all()):
            raise NormpluginError(f"the pad value must be finite numbers, not {self.value!r}")
        vars(self).update(value=tuple(map(float, self.value)))

    @property
    def channels(self) -> int:
        return len(self.value)

    def sizes(self, height: Size, width: Size) -> Sizes:
        rows, columns = self.size(height, width)
        return larger(rows, height), larger(columns, width)

    def corner(self, height: Size, width: Size) -> Sizes:
        """Where the image starts in the result."""
        rows, columns = self.sizes(height, width)
        return before(rows - height, self.split), before(columns - width, self.split)

    def apply(self, image: Array) -> Array:
        *batch, height, width, channels = image.shape
        top, left = ints(self.corner(height, width))
        shape = (*batch, *sizes_after([self], height, width), channels)
        fits = image.dtype.kind == "f" or all(value in range(256) for value in self.value)
        padded = np.full(shape, self.value, image.dtype if fits else np.float32)
        padded[..., top : top + height, left : left + width, :] = image
        return padded

    def __str__(self) -> str:
        where = "below and right" if self.split == "none" else "all round"
        value = ", ".join(f"{number:g}" for number in self.value)
        return f"pad {where} to {self.size} with {value}" + " after normalizing" * self.normalized
