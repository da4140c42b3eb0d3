"""Resizes by picking one pixel for each, in every form alike."""

from __future__ import annotations

from normplugin.frames.image import Image, Picture, all_of
from normplugin.frames.resampling.bands import Band


def resample(picture: Picture, down: Band, across: Band) -> Image:
    image = all_of(picture)
    x = image.pixels
    for axis, band in enumerate((down, across), image.rows_axis):
        x = x.take(band.nearest(), axis)
    return image.holding(x, (down.count, across.count))
