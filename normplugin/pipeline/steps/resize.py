"""Resizes an image with a library's filter."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from normplugin.base.errors import check_choice
from normplugin.graph.tensors import Array
from normplugin.pipeline.steps.spatial import Spatial, ints, sizes_after
from normplugin.pixels.filters import FILTERS
from normplugin.pixels.formulas import to_levels
from normplugin.pixels.sizes import Size, SizeRule, Sizes


@dataclass(frozen=True)
class Resize(Spatial):
    """uint8 pixels are rounded as the filter's library rounds them. Floats are not rounded."""

    name = "resize"
    size: SizeRule
    filter: str

    def __post_init__(self) -> None:
        check_choice("filter", str(self.filter), FILTERS)

    def sizes(self, height: Size, width: Size) -> Sizes:
        return self.size(height, width)

    def apply(self, image: Array, levels: bool = False) -> Array:
        """With ``levels``, floats are rounded as if they were uint8."""
        kind, x = FILTERS[self.filter], image.astype(np.float64)
        height, width = sizes_after([self], *image.shape[-3:-1])
        down, across = map(ints, self.size.ratios(*image.shape[-3:-1]))
        for axis, size, ratio in ((-2, width, across), (-3, height, down)):
            weights = kind.matrix(x.shape[axis], size, *ratio)
            x = np.moveaxis(np.tensordot(weights, x, (1, axis)), 0, axis)
            if (levels or image.dtype == np.uint8) and (kind.pillow or axis == -3):
                x = to_levels(x)
        # As in a model, other whole numbers become floats. An overshoot would wrap them around.
        keeps_type = image.dtype == np.uint8 or image.dtype.kind == "f"
        return x.astype(image.dtype if keeps_type else np.float32)

    def __str__(self) -> str:
        return f"resize to {self.size} ({self.filter})"
