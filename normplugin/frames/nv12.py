"""NV12 frames: a plane of brightness, then one of colour pairs at half the height and width.

The colours are BT.601 at limited range, as in OpenCV's ``COLOR_YUV2RGB_NV12``.
"""

from __future__ import annotations

import numpy as np

from normplugin.graph.tensors import F32
from normplugin.pixels.emitting import U8, Tensor, Values

_GAIN = 1.164
# What U and V add to R, G and B.
_CHROMA = np.array([[0, -0.391, 2.018], [1.596, -0.813, 0]])


def planes(
    frames: Tensor, height: Values, rows: tuple[Values, Values], columns: tuple[Values, Values]
) -> tuple[Tensor, Tensor]:
    """The luma and the chroma pairs of a window with even bounds."""
    top, bottom = rows[0] // 2, rows[1] // 2
    chroma = frames.cut({1: (height + top, height + bottom), 2: columns})
    return frames.cut({1: rows, 2: columns}), chroma.reshape(0, 0, -1, 2)


def by_operator(luma: Tensor, chroma: Tensor) -> Tensor:
    """Interleaved RGB bytes."""
    # Arithmetic is slow along a last axis of one.
    clipped: Tensor = luma.reshape(0, 0, -1).maximum(16)
    return clipped.reshape(0, 0, 0, 1).then("nv12", chroma)


def by_arithmetic(luma: Tensor, chroma: Tensor, height: Values, width: Values) -> Tensor:
    """Planar RGB bytes. All that can be is done at half the size."""
    pairs = chroma.reshape(0, -1, 2).transpose(0, 2, 1).astype(F32)
    offsets = -128 * _CHROMA.sum(0) - 16 * _GAIN
    colour = (_CHROMA.T @ pairs + offsets[:, None]).reshape(0, 3, height // 2, width // 2)
    bright = luma.reshape(0, 1, height, width).astype(F32).clip(16, 255) * _GAIN
    return luma.emitter.apply("bytes", [colour.then("double") + bright], U8)
