"""Resizes by multiplying blocks of whole rows, which stay bytes wherever the filter allows.

Quantizers and f16 converters leave whole numbers alone. A product of bytes with scales would need
fewer nodes, but its scales are f32, and a converter makes an invalid model of it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from normplugin.frames.image import Image, Picture, known_equal
from normplugin.frames.resampling.bands import Band
from normplugin.graph.tensors import F32
from normplugin.pixels.formulas import (
    I32,
    U8,
    Tensor,
    Values,
    arange,
    between,
    concatenate,
    floats,
    item,
    to_levels,
)
from normplugin.pixels.operators import ByteProduct

# Bytes are multiplied fastest in four rows.
_SHORT_BLOCK = 4
# The sums that fit the cache, and as many slabs as are worth their nodes.
_SLAB_SIZE, _MOST_SLABS = 90_000, 16


def resample(picture: Picture, down: Band, across: Band) -> Image:
    kind, image = down.filter, picture.window(down.span, across.span)
    # OpenCV does not clip between its passes, which matters if a filter can overshoot.
    in_bytes = (kind.pillow or kind.reach == 1) and image.pixels.dtype == U8
    if in_bytes and kind.reach == 1:
        # Going down first is far cheaper, as rows lie together in memory. Without an overshoot
        # to clip, the order changes no more than the rounding of the weights does.
        down, across = (replace(band, block=_SHORT_BLOCK) for band in (down, across))
        image = _down(image, _in_slabs(down, across.usual_read, image), True, True)
        return _across(image, _in_slabs(across, down.usual_count, image), True, True)
    if in_bytes:
        down = _in_slabs(down.for_bytes(), across.usual_count, image)
        across = _in_slabs(across.for_bytes(), down.usual_read, image)
    if kind.pillow and image.levels:
        return _down(_across(image, across, in_bytes, True), down, in_bytes, True)
    down = _in_slabs(down, across.usual_read, image)
    return _across(_down(image, down, False, False), across, False, image.levels)


def _in_slabs(band: Band, other_side: int, image: Image) -> Band:
    """A product comes with several other passes, and so it should stay in the cache."""
    needed = band.usual_count * other_side * image.channels // _SLAB_SIZE
    return replace(band, slabs=max(min(needed, band.usual_count // band.block, _MOST_SLABS), 1))


def _down(image: Image, band: Band, in_bytes: bool, rounds: bool) -> Image:
    size, channels = (band.count, image.width), image.channels
    if image.is_planar:
        return image.holding(_rows(image.pixels, (0, channels), band, in_bytes, rounds), size)
    y = _rows(image.pixels.reshape(0, image.height, -1), (0,), band, in_bytes, rounds)
    return image.holding(y.reshape(0, *size, channels), size)


def _across(image: Image, band: Band, in_bytes: bool, rounds: bool) -> Image:
    """Columns become rows, as the image is turned like one matrix: other ways are far slower."""
    size = image.height, band.count
    if image.is_planar:
        x = image.pixels.reshape(0, -1, image.width).transpose(0, 2, 1)
    else:
        x = image.pixels.reshape(0, image.height, -1).transpose(0, 2, 1).reshape(0, image.width, -1)
    y = _rows(x, (0,), band, in_bytes, rounds).transpose(0, 2, 1)
    return image.holding_planes(y.reshape(0, image.channels, *size), size)


def _rows(
    x: Tensor, leading: tuple[Values, ...], band: Band, in_bytes: bool, rounds: bool
) -> Tensor:
    """[*leading, the band's span, length] to [*leading, its count, length]."""
    axis, rows = len(leading), band.blocks * band.block
    if in_bytes:
        y = _times_bytes(x, axis, band)
    else:
        batch = x.shape.take([0], 0)
        y = times_floats(x, axis, band, batch * leading[1] if axis == 2 else batch)
        y, leading = to_levels(y) if rounds else y, (batch, *leading[1:])
    y = y.reshape(*leading, rows, -1)
    return y if known_equal([rows], [band.count]) else y.cut({axis: (0, band.count)})


def times_floats(x: Tensor, axis: int, band: Band, planes: Tensor) -> Tensor:
    """So many ``planes`` of rows, at ``axis``, to [planes * blocks, block, length].

    From several slabs the same values come as [planes, blocks * block, length].
    Each plane gets a copy of the weights, as OpenVINO on ARM cannot broadcast a part of a batch.
    """
    # A quantizer would clip what the first pass has overshot.
    overshot = x.dtype != U8 and not band.filter.pillow and band.filter.reach > 1
    length, slabs = x.shape.cut({0: (axis + 1, axis + 2)}), []
    for part, taps in _by_slab(band, band.weights, band.taps):
        weights = copies(part, planes).reshape(-1, band.block, band.length)
        blocks = x.take(taps, axis).reshape(-1, band.length, length)
        slabs.append(blocks.weighted(weights, "brk,bkw->brw", hidden=overshot))
    if band.slabs == 1:
        return slabs[0]
    # ONNX Runtime's quantizer would round a Concat of f32, so it gets the type of weights.
    parts = [floats(slab.reshape(planes, -1, length)) for slab in slabs]
    return concatenate(parts, 1).astype(F32)


def _by_slab(band: Band, *by_block: Values) -> Iterator[list[Values]]:
    ends = band.blocks * np.arange(band.slabs + 1) // band.slabs
    for at in range(band.slabs):
        span = item(ends, at), item(ends, at + 1)
        yield [between(each, *span) if band.slabs > 1 else each for each in by_block]


def copies(weights: Values, count: Tensor) -> Tensor:
    """Along a new first axis. NNCF would round constants, but leaves what follows from a shape."""
    copied: Tensor = floats(arange(count).reshape(-1, 1, 1, 1) * 0) + weights
    return copied


def _times_bytes(x: Tensor, axis: int, band: Band) -> Tensor:
    (weights, zero, one), slabs = band.byte_weights(), []
    # A quantizer's own inference of shapes gives up unless it sees that the slabs agree.
    leading, length = (x.shape.cut({0: span}) for span in ((0, axis), (axis + 1, axis + 2)))
    for part, taps in _by_slab(band, weights, band.taps):
        operands = [x.sheet.tensor(each, U8) for each in (part, x.take(taps, axis), zero)]
        rows = 1 if isinstance(one, Tensor) else len(part) * band.block
        sums: Tensor = x.sheet.apply(ByteProduct(), operands, I32) + one // 2
        # OpenVINO rounds a division up if it can fuse it. Reshapes keep it apart, unless the
        # divisor is one stored number.
        ones = one if isinstance(one, Tensor) else np.full((rows, 1), one)
        levels = (sums.reshape(-1, rows, length) / ones).reshape(leading, -1, length)
        slabs.append((levels.clip(0, 255) if band.filter.reach > 1 else levels).astype(U8))
    return concatenate(slabs, axis)
