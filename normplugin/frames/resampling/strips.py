"""Resizes in floats, a part at a time: a whole 1080p frame would be 25 MB of them."""

from __future__ import annotations

import numpy as np

from normplugin.frames.image import Image, Picture, Span, all_of
from normplugin.frames.resampling import rows
from normplugin.frames.resampling.bands import Band
from normplugin.graph.tensors import F32
from normplugin.pixels.formulas import I32, U8, arange, concatenate, item, rescaled, to_levels

# Two vector registers of floats, and as many strips as are worth their nodes.
_STRIP_WIDTH, _MOST_STRIPS = 32, 21
# What the weights of a line add up to, as in OpenCV.
_ONE = 2048


def resample(picture: Picture, down: Band, across: Band) -> Image:
    if down.filter.pillow:
        return _in_strips(picture.window(down.span, across.span), down, across)
    if down.filter.reach == 1 and (image := all_of(picture)).pixels.dtype == U8:
        return _from_corners(image, down, across)
    return rows.resample(picture, down, across)


def _in_strips(image: Image, down: Band, across: Band) -> Image:
    """Takes upright strips across and then down, as Pillow does, while they are in the cache."""
    across = across.in_blocks(min(-(-across.usual_count // _STRIP_WIDTH), _MOST_STRIPS))
    x = image.planar().pixels.reshape(0, -1, image.width)
    batch = image.pixels.shape.take([0], 0)
    weights, parts = rows.copies(across.weights, batch.minimum(1)).take(0, 0).transpose(0, 2, 1), []
    for at, span in enumerate(_spans(across)):
        y = x.cut({2: span}).astype(F32) @ weights.take(at, 0)
        y = (to_levels(y) if image.levels else y).reshape(0, image.channels, image.height, -1)
        parts.append(rows.times_floats(y, 2, down, batch * image.channels))
    # The blocks may reach past the result.
    made = down.blocks * down.block, across.blocks * across.block
    y = concatenate(parts, 2).reshape(batch, image.channels, *made)
    planes = image.holding_planes(y, made)
    y = planes.window((0, down.count), (0, across.count)).pixels
    return planes.holding(to_levels(y) if image.levels else y, (down.count, across.count))


def _spans(band: Band) -> list[Span]:
    """The source pixels that each block reads."""
    starts = band.starts.reshape(-1)
    stops = starts + band.length
    return [(item(starts, at), item(stops, at)) for at in range(band.blocks)]


def _from_corners(image: Image, down: Band, across: Band) -> Image:
    """Mixes the four pixels around each point, in whole numbers, which NNCF leaves alone."""
    (*pair, lower), (*columns, further) = down.neighbours(_ONE), across.neighbours(_ONE)
    x, channels = image.pixels, image.channels
    if not image.is_planar:
        # Picking single values is fast, and sorts each row's channels on the way.
        x = x.reshape(0, 1, image.height, -1)
        columns = [(each * channels + arange(channels)[:, None]).reshape(-1) for each in columns]
        further = (further + np.zeros((channels, 1), I32)).reshape(-1)
    lines = []
    for picked in pair:
        left, right = (x.take(picked, 2).take(each, 3).astype(I32) for each in columns)
        lines.append(left * (_ONE - further) + right * further)
    lower = lower.reshape(-1, 1)
    y = rescaled(lines[0] * (_ONE - lower) + lines[1] * lower, _ONE**2).astype(U8)
    y = y if image.is_planar else y.reshape(0, down.count, channels, -1).transpose(0, 2, 1, 3)
    return image.holding_planes(y, (down.count, across.count))
