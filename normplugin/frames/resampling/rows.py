"""Resizes by multiplying blocks of whole rows, which stay bytes wherever the filter allows.

Quantizers and f16 converters leave whole numbers alone. A product of bytes with scales would need
fewer nodes, but its scales are f32, and a converter makes an invalid model of it.
"""

from __future__ import annotations

from dataclasses import replace

from normplugin.frames.image import Image, Picture, known_equal
from normplugin.frames.resampling.bands import Band
from normplugin.pixels.emitting import I32, U8, Tensor, to_levels
from normplugin.pixels.operators import ByteProduct

# Bytes are multiplied fastest in four rows.
_SHORT_BLOCK = 4


def resample(picture: Picture, down: Band, across: Band, _: int) -> Image:
    kind, image = down.filter, picture.window(down.span, across.span)
    # Bytes are too coarse for the six weights of Lanczos. And OpenCV does not clip between its
    # passes, which matters if a filter can overshoot.
    in_bytes = kind.reach <= (2 if kind.pillow else 1) and image.pixels.dtype == U8
    # Going down first is far cheaper, as rows lie together in memory. But Pillow goes across
    # first, and the order shows where it clips an overshoot between its passes.
    if kind.pillow and image.levels and not (in_bytes and kind.reach == 1):
        if in_bytes:
            down, across = down.for_bytes(), across.for_bytes()
        return _down(_across(image, across, in_bytes, True), down, in_bytes, True)
    if in_bytes:
        down, across = (replace(band, block=_SHORT_BLOCK) for band in (down, across))
    return _across(_down(image, down, in_bytes, False), across, in_bytes, image.levels)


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


def _rows(x: Tensor, leading: tuple[int, ...], band: Band, in_bytes: bool, rounds: bool) -> Tensor:
    """[*leading, the band's span, length] to [*leading, its count, length]."""
    axis, rows = len(leading), band.blocks * band.block
    blocks = x.take(band.taps, axis)
    if in_bytes:
        y = _times_bytes(blocks, band)
    else:
        y = blocks.weighted(band.weights, "brk,{0}bkw->{0}brw".format("nc"[:axis]))
        y = to_levels(y) if rounds else y
    y = y.reshape(*leading, rows, -1)
    return y if known_equal([rows], [band.count]) else y.cut({axis: (0, band.count)})


def _times_bytes(blocks: Tensor, band: Band) -> Tensor:
    *parts, one = band.byte_weights()
    weights, zero = (blocks.sheet.tensor(part, U8).astype(U8) for part in parts)
    sums = blocks.sheet.apply(ByteProduct(), [weights, blocks, zero], I32)
    levels: Tensor = (sums + one // 2) // one
    return (levels.clip(0, 255) if band.filter.reach > 1 else levels).astype(U8)
