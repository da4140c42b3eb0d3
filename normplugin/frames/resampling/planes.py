"""Resizes whole planes of floats, in the few operators that nearly every runtime has."""

from __future__ import annotations

from normplugin.frames.image import Image, Picture, all_of, crop, known_equal
from normplugin.frames.resampling.bands import Band
from normplugin.pixels.formulas import Tensor, to_levels
from normplugin.pixels.operators import Interpolation


def resample(picture: Picture, down: Band, across: Band) -> Image:
    kind = down.filter
    # The operator has OpenCV's filters, but several runtimes lack its cubic.
    is_exact = not kind.pillow and known_equal((down.source, across.source), picture.size)
    if is_exact and (kind.reach == 1 or any(isinstance(side, Tensor) for side in picture.size)):
        return _by_operator(all_of(picture).planar(), down, across)
    image = picture.window(down.span, across.span).planar()
    y = _times_matrix(image.pixels, across)
    y = to_levels(y) if image.levels and kind.pillow else y
    # Some runtimes take constant weights only on the right.
    y = _times_matrix(y.transpose(0, 1, 3, 2), down).transpose(0, 1, 3, 2)
    return image.holding(to_levels(y) if image.levels else y, (down.count, across.count))


def _times_matrix(x: Tensor, band: Band) -> Tensor:
    product: Tensor = x @ band.matrix.transpose(1, 0)
    return product


def _by_operator(image: Image, down: Band, across: Band) -> Image:
    x, size = image.pixels, (down.target, across.target)
    shape = x.sheet.vector([x.shape.cut({0: (0, 2)}), *size])
    y = x.then(Interpolation("linear" if down.filter.reach == 1 else "cubic"), shape)
    image = crop(image.holding(y, size), (down.first, across.first), (down.count, across.count))
    return image.holding(to_levels(image.pixels), image.size) if image.levels else image
