"""The forms of a resize in a graph. All give the filter's result, within rounding.

No runtime's own operator serves. They lack Pillow's filters, or run them slowly, or lose them as
the model is imported elsewhere. What takes the time is memory: a 1080p frame is 25 MB in floats.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from normplugin.frames.bands import Band
from normplugin.frames.image import Image, Span, known_equal
from normplugin.graph.tensors import F32
from normplugin.pixels.emitting import U8, Tensor, Values, arange, concatenate, to_levels

# Two vector registers of floats, and as many strips as are worth their nodes.
_STRIP_WIDTH, _MOST_STRIPS = 32, 21
# The floats that fit the cache, and as many slabs as are worth their nodes.
_SLAB_SIZE, _MOST_SLABS = 200_000, 28
# Bytes are multiplied fastest in four rows, and floats in a vector register of columns.
_SHORT_BLOCK, _LONG_BLOCK = 4, 16


def resample(image: Image, down: Band, across: Band, usual_width: int) -> Image:
    """``usual_width`` is that of the result for a common frame, and only tunes the speed."""
    kind, is_cropped = down.filter, not down.is_whole
    if not kind.reach:
        return _nearest(image.decoded(), down, across)
    # Bytes are too coarse for the six weights of Lanczos. And OpenCV does not clip between its
    # passes, which matters if a filter can overshoot.
    suits_bytes = kind.reach <= (2 if kind.pillow else 1)
    in_bytes = suits_bytes and image.pixels.dtype == U8 and image.pixels.emitter.multiplies_bytes
    if not (kind.pillow or in_bytes) and kind.reach == 1:
        return _from_corners(image.decoded(), down, across)
    image = image.window(down.span, across.span) if is_cropped else image.decoded()
    # Going down first is far cheaper, as rows lie together in memory. But Pillow goes across
    # first, and the order shows where it clips an overshoot between its passes.
    if kind.pillow and kind.reach > 1 and image.levels:
        if in_bytes:
            return _down(_across(image, across.for_bytes(), True), down.for_bytes(), True)
        return _in_strips(image, down, across, usual_width)
    if kind.pillow and image.pixels.emitter.picks_values:
        return _in_slabs(image, down, across)
    if in_bytes:
        down, across = (replace(band, block=_SHORT_BLOCK) for band in (down, across))
    return _across(_down(image, down, in_bytes), across, in_bytes, image.levels)


def _nearest(image: Image, down: Band, across: Band) -> Image:
    x = image.pixels
    for axis, band in enumerate((down, across), image.rows_axis):
        x = x.take(band.nearest(), axis)
    return image.holding(x, (down.count, across.count))


def _down(image: Image, band: Band, in_bytes: bool, rounds: bool = False) -> Image:
    size, channels = (band.count, image.width), image.channels
    if image.storage == "planar":
        y = _rows(image.pixels, (0, channels), band, in_bytes, rounds)
        return image.holding(y, size)
    y = _rows(image.pixels.reshape(0, image.height, -1), (0,), band, in_bytes, rounds)
    return image.holding(y.reshape(0, *size, channels), size)


def _across(image: Image, band: Band, in_bytes: bool, rounds: bool = False) -> Image:
    """Columns become rows, as the image is turned like one matrix: other ways are far slower."""
    size = image.height, band.count
    if image.storage == "planar":
        x = image.pixels.reshape(0, -1, image.width).transpose(0, 2, 1)
    else:
        x = image.pixels.reshape(0, image.height, -1).transpose(0, 2, 1).reshape(0, image.width, -1)
    y = _rows(x, (0,), band, in_bytes, rounds).transpose(0, 2, 1)
    return image.holding(y.reshape(0, image.channels, *size), size, "planar")


def _rows(x: Tensor, leading: tuple[int, ...], band: Band, in_bytes: bool, rounds: bool) -> Tensor:
    """[*leading, the band's span, length] to [*leading, its count, length]."""
    axis, rows = len(leading), band.blocks * band.block
    blocks = x.take(band.taps, axis)
    if in_bytes:
        y = blocks.times_bytes(*band.byte_weights())
    else:
        y = band.weights @ blocks.astype(F32)
        y = to_levels(y) if rounds else y
    y = y.reshape(*leading, rows, -1)
    return y if known_equal([rows], [band.count]) else y.cut({axis: (0, band.count)})


def _in_strips(image: Image, down: Band, across: Band, usual_width: int) -> Image:
    """Takes upright strips through both passes, so that their floats stay in the cache."""
    strips = min(-(-usual_width // _STRIP_WIDTH), _MOST_STRIPS)
    across = across.in_blocks(strips)
    x = image.planar().pixels.reshape(0, -1, image.width)
    weights, parts = across.weights.transpose(0, 2, 1), []
    for at, span in enumerate(_spans(across)):
        y = x.cut({2: span}).astype(F32) @ weights.take(at, 0)
        y = to_levels(y).reshape(0, image.channels, image.height, -1)
        parts.append(down.weights @ y.take(down.taps, 2))
    return _trimmed(image, concatenate(parts, 4), down, across)


def _in_slabs(image: Image, down: Band, across: Band) -> Image:
    """Takes slabs of whole rows down and then across, so that their floats stay in the cache."""
    x, channels = image.pixels, image.channels
    limits = _MOST_SLABS, down.count, image.height * image.width * channels // _SLAB_SIZE + 1
    slabs = min(int(limit) for limit in limits if not isinstance(limit, Tensor))
    down, across = down.in_blocks(slabs), replace(across, block=_LONG_BLOCK)
    # Where a slab's values lie once it has gone down, as [blocks, channels * rows, taps].
    channel, row = np.arange(channels).reshape(-1, 1), arange(down.block) * image.width
    taps = across.taps.reshape(across.blocks, 1, -1)
    if image.storage == "planar":
        picks = taps + (row + channel * down.block * image.width).reshape(-1, 1)
    else:
        x = x.reshape(0, image.height, -1)
        picks = taps * channels + (row * channels + channel).reshape(-1, 1)
    lower, further, parts = down.weights, across.weights.transpose(0, 2, 1), []
    for at, span in enumerate(_spans(down)):
        y = lower.take(at, 0) @ x.cut({image.rows_axis: span}).astype(F32)
        parts.append(y.reshape(0, -1).take(picks, 1) @ further)
    y = concatenate(parts, 1).reshape(0, slabs, across.blocks, channels, down.block, across.block)
    return _trimmed(image, y.transpose(0, 3, 1, 4, 2, 5), down, across)


def _trimmed(image: Image, y: Tensor, down: Band, across: Band) -> Image:
    """``y`` holds the planes of all the blocks, which may reach past the result."""
    made = down.blocks * down.block, across.blocks * across.block
    planes = image.holding(y.reshape(0, image.channels, *made), made, "planar")
    y = planes.window((0, down.count), (0, across.count)).pixels
    return planes.holding(to_levels(y) if image.levels else y, (down.count, across.count))


def _spans(band: Band) -> list[Span]:
    """The source pixels that each block reads."""
    starts = band.starts.reshape(-1)
    stops = starts + band.length
    return [(_item(starts, at), _item(stops, at)) for at in range(band.blocks)]


def _item(vector: Values, at: int) -> Values:
    return vector.take([at], 0) if isinstance(vector, Tensor) else int(vector[at])


def _from_corners(image: Image, down: Band, across: Band) -> Image:
    """Mixes the four pixels around each point, and makes floats of no others."""
    (*rows, lower), (*columns, further) = down.neighbours(), across.neighbours()
    x, channels, is_planar = image.pixels, image.channels, image.storage == "planar"
    if not is_planar:
        # Picking single values is fast, and sorts each row's channels on the way.
        x = x.reshape(0, 1, image.height, -1)
        columns = [(each * channels + arange(channels)[:, None]).reshape(-1) for each in columns]
        further = (further + np.zeros((channels, 1))).reshape(-1)
    lines = []
    for picked in rows:
        left, right = (x.take(picked, 2).take(each, 3).astype(F32) for each in columns)
        lines.append(left * (1 - further) + right * further)
    lower = lower.reshape(-1, 1)
    y = lines[0] * (1 - lower) + lines[1] * lower
    y = to_levels(y) if image.levels else y
    y = y if is_planar else y.reshape(0, down.count, channels, -1).transpose(0, 2, 1, 3)
    return image.holding(y, (down.count, across.count), "planar")
