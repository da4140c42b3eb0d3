"""Cuts a window out of an image."""

from __future__ import annotations

from dataclasses import dataclass

from normplugin.base.errors import check_choice
from normplugin.graph.tensors import Array
from normplugin.pipeline.steps.spatial import Spatial, ints, sizes_after
from normplugin.pixels.sizes import SPLITS, Size, SizeRule, Sizes, before, smaller


@dataclass(frozen=True)
class Crop(Spatial):
    """Never grows a side. ``split`` rounds the half of the margin that is cut above and left."""

    name = "crop"
    size: SizeRule
    split: str = "down"

    def __post_init__(self) -> None:
        check_choice("split", str(self.split), SPLITS)

    def sizes(self, height: Size, width: Size) -> Sizes:
        rows, columns = self.size(height, width)
        return smaller(rows, height), smaller(columns, width)

    def corner(self, height: Size, width: Size) -> Sizes:
        """Where the result starts in the image."""
        rows, columns = self.sizes(height, width)
        return before(height - rows, self.split), before(width - columns, self.split)

    def apply(self, image: Array) -> Array:
        rows, columns = sizes_after([self], *image.shape[-3:-1])
        top, left = ints(self.corner(*image.shape[-3:-1]))
        return image[..., top : top + rows, left : left + columns, :]

    def __str__(self) -> str:
        return f"crop the {'top left' if self.split == 'none' else 'centre'} to {self.size}"
