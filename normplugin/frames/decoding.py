"""From the formats of ``pixels.colours`` to the channels that a network takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import TypeAlias

import numpy as np

from normplugin.frames.image import Image, Span
from normplugin.graph.tensors import F32, Array
from normplugin.pixels import colours, operators
from normplugin.pixels.formulas import (
    I32,
    U8,
    Tensor,
    concatenate,
    floor,
    rescaled,
    to_levels,
)

Decoder: TypeAlias = Callable[["Yuv", Span, Span], Image]
# A share of 1, where shares are whole numbers.
_ONE = 1 << 15


@dataclass(frozen=True)
class Yuv:
    """Frames of [N, rows, width, depth]. Little more than the window that is read is decoded."""

    frames: Tensor
    size: Span
    format: colours.Format
    matrix: str
    decoder: Decoder

    def window(self, rows: Span, columns: Span) -> Image:
        spans = zip((rows, columns), self.format.unit, self.size, strict=True)
        outer = [
            (a, b) if (a, b) == (0, side) else (a // n * n, (b + (n - 1)) // n * n)
            for (a, b), n, side in spans
        ]
        (top, _), (left, _) = outer
        inner = (rows[0] - top, rows[1] - top), (columns[0] - left, columns[1] - left)
        return self.decoder(self, *outer).window(*inner)

    def planes(self, rows: Span, columns: Span) -> tuple[Tensor, Tensor]:
        """A window's luma, and its chroma: two planes for I420, and otherwise pairs."""
        x, (height, width) = self.frames, self.size
        window = x.cut({1: rows, 2: columns})
        if not self.format.has_planes:
            both = window.reshape(0, -1, 2).transpose(0, 2, 1)
            return both.cut({1: (0, 1)}), both.cut({1: (1, 2)})
        top, bottom = rows[0] // 2, rows[1] // 2
        if self.format.name != "i420":
            return window, x.cut({1: (height + top, height + bottom), 2: columns})
        below = x.cut({1: (height, self.format.rows(height))}).reshape(0, 2, -1, width // 2)
        return window, below.cut({2: (top, bottom), 3: (columns[0] // 2, columns[1] // 2)})

    def apart(self, chroma: Tensor) -> Tensor:
        """As [N, 2, pixels], in the order of ``shares``."""
        if self.format.name == "i420":
            return chroma.reshape(0, 2, -1)
        return chroma.reshape(0, -1, 2).transpose(0, 2, 1)

    @property
    def shares(self) -> Array:
        """What each of the two colours adds to red, green and blue."""
        return colours.MATRICES[self.matrix].chroma[:: -1 if self.format.name == "nv21" else 1]


def in_floats(yuv: Yuv, rows: Span, columns: Span) -> Image:
    """All that can be is done before the colours are repeated."""
    height, width = rows[1] - rows[0], columns[1] - columns[0]
    (luma, chroma), matrix = yuv.planes(rows, columns), colours.MATRICES[yuv.matrix]
    # Centred, the colours stay small where floats are narrow. They are subtracted, as a
    # quantizer would take an Add. All that is constant goes with them, as they are the fewest.
    less = _mixed(yuv.apart(chroma) - 128, -yuv.shares.T) - (0.5 - matrix.black * matrix.gain)
    less = less.reshape(0, 3, height // yuv.format.unit[0], width // 2)
    bright = luma.reshape(0, 1, height, width)
    bright = bright.clip(matrix.black, 255) * matrix.gain if matrix.black else bright
    rgb = floor(bright - less.then(operators.Repetition(*yuv.format.unit)))
    return Image(rgb.clip(0, 255), height, width, 3, True, is_planar=True)


def in_whole_numbers(yuv: Yuv, rows: Span, columns: Span) -> Image:
    """Quantizers leave these alone. All that can be is done before the colours are repeated."""
    height, width, tall = rows[1] - rows[0], columns[1] - columns[0], yuv.format.unit[0]
    (luma, chroma), matrix = yuv.planes(rows, columns), colours.MATRICES[yuv.matrix]
    gain = round(matrix.gain * _ONE)
    bright = luma.reshape(0, 1, height, width).astype(I32).maximum(matrix.black) * gain
    both = yuv.apart(chroma).reshape(0, 2, -1, width // 2)
    pair, planes = [both.cut({1: (at, at + 1)}).astype(I32) for at in (0, 1)], []
    for shares in np.rint(yuv.shares.T * _ONE).astype(int).tolist():
        colour = reduce(add, (x * share for x, share in zip(pair, shares, strict=True) if share))
        colour += _ONE // 2 - matrix.black * gain - 128 * sum(shares)
        # A quantizer's own inference of shapes gives up unless it sees that the sizes agree.
        colour = colour.then(operators.Repetition(tall, 2)).reshape(bright.shape)
        planes.append(((bright + colour) / _ONE).clip(0, 255).astype(U8))
    rgb = concatenate(planes, 1).reshape(0, 3, height, width)
    return Image(rgb, height, width, 3, True, is_planar=True)


def by_operator(yuv: Yuv, rows: Span, columns: Span) -> Image:
    """The operator knows one matrix, and colours at half the height."""
    if yuv.matrix != colours.USUAL_MATRIX or not yuv.format.has_planes:
        return in_whole_numbers(yuv, rows, columns)
    luma, chroma = yuv.planes(rows, columns)
    if yuv.format.name == "i420":
        pairs = chroma.transpose(0, 2, 3, 1)
    else:
        pairs = chroma.reshape(0, 0, -1, 2)
        pairs = pairs.take([1, 0], 3) if yuv.format.name == "nv21" else pairs
    # Arithmetic is slow along a last axis of one.
    clipped = luma.reshape(0, 0, -1).maximum(colours.MATRICES[yuv.matrix].black)
    rgb = clipped.reshape(0, 0, 0, 1).then(operators.FromNv12(), pairs)
    return Image(rgb, rows[1] - rows[0], columns[1] - columns[0], 3, True, is_planar=False)


def to_gray(image: Image, order: str) -> Image:
    x = image.planar().pixels.reshape(0, image.channels, -1)
    shares = colours.to_gray(np.eye(image.channels, 3), order).T
    if x.dtype == U8 and not x.sheet.shielded:  # NNCF would round the weights of a product.
        planes = (x.cut({1: (at, at + 1)}).astype(I32) for at in range(3))
        parts = [p * round(share * _ONE) for p, share in zip(planes, shares[0], strict=False)]
        gray = rescaled(reduce(add, parts), _ONE).astype(U8)
    else:
        gray = _mixed(x.astype(F32), shares)
        gray = to_levels(gray).astype(x.dtype) if image.levels else gray
    return replace(image, pixels=gray.reshape(0, 1, *image.size), channels=1, is_planar=True)


def _mixed(x: Tensor, shares: Array) -> Tensor:
    """[N, C, pixels] to as many channels as ``shares`` has rows."""
    if x.sheet.shielded:
        return x.weighted(shares, "dc,ncp->ndp")
    # With constant weights on the left, what NNCF makes of the product does not compile.
    return (x.transpose(0, 2, 1) @ shares.T).transpose(0, 2, 1)


def with_channels(image: Image, channels: int) -> Image:
    """Drops alpha, or repeats gray. Both cost least once the image is small."""
    if image.channels == channels:
        return image
    x = image.planar().pixels
    x = concatenate([x] * channels, 1) if image.channels == 1 else x.cut({1: (0, channels)})
    return replace(image, pixels=x, channels=channels, is_planar=True)
