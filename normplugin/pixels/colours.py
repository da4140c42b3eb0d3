"""The formats in which cameras and decoders give frames, as [..., rows, width, depth].

NV12, NV21 and I420 have a plane of brightness, and below it the colours at half the height and
width. YUYV has two bytes a pixel: its brightness, and U or V in turn. Colours are repeated, not
interpolated, as in OpenCV's ``cvtColor``.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from normplugin.base.errors import NormpluginError
from normplugin.graph.tensors import Array
from normplugin.pixels.formulas import U8, to_levels

# The shares of red, green and blue in gray, for Pillow and OpenCV alike.
GRAY = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True)
class Matrix:
    """``rgb = max(y - black, 0) * gain + (u - 128) * from_u + (v - 128) * from_v``."""

    black: int
    gain: float
    from_u: tuple[float, float, float]
    from_v: tuple[float, float, float]

    @classmethod
    def of(cls, red: float, blue: float, full: bool) -> Matrix:
        """From a standard's shares of red and blue in the brightness."""
        green, span = 1 - red - blue, 1 if full else 255 / 224
        u, v = 2 * (1 - blue) * span, 2 * (1 - red) * span
        black, gain = (0, 1.0) if full else (16, 255 / 219)
        return cls(black, gain, (0, -u * blue / green, u), (v, -v * red / green, 0))

    @property
    def chroma(self) -> Array:
        return np.array([self.from_u, self.from_v])


MATRICES = {
    # OpenCV's own numbers, which it has rounded to three places.
    "bt601": Matrix(16, 1.164, (0, -0.391, 2.018), (1.596, -0.813, 0)),
    "bt709": Matrix.of(0.2126, 0.0722, full=False),
    "bt601-full": Matrix.of(0.299, 0.114, full=True),
    "bt709-full": Matrix.of(0.2126, 0.0722, full=True),
}
USUAL_MATRIX = "bt601"


@dataclass(frozen=True)
class Format:
    """``order`` is that of the channels once they are decoded, and without any alpha.

    In a YUV format, ``unit`` is the height and width of the pixels that share a colour.
    """

    name: str
    depth: int
    order: str
    unit: tuple[int, int] = (1, 1)

    @property
    def is_yuv(self) -> bool:
        return self.unit != (1, 1)

    @property
    def has_planes(self) -> bool:
        return self.unit == (2, 2)

    def rows(self, height: Any) -> Any:
        return height * 3 // 2 if self.has_planes else height

    def check_size(self, height: int, width: int) -> None:
        if height % self.unit[0] or width % self.unit[1]:
            raise NormpluginError(
                f"{self.name.upper()} frames have an even width{' and height' * self.has_planes}, "
                f"not {width}x{height}; drop the last row or column, or feed rgb or bgr"
            )

    def height(self, rows: int, width: int) -> int:
        """The height of the picture that so many rows hold."""
        if self.has_planes and (rows % 3 or width % 2):
            raise NormpluginError(
                f"{rows} rows of {width} bytes are no {self.name.upper()} frame, whose width and "
                "height are even; give 3/2 times the height as rows, such as 1620 rows of 1920 "
                "for 1920x1080"
            )
        height = rows // 3 * 2 if self.has_planes else rows
        self.check_size(height, width)
        return height

    def decode(self, frames: Array, yuv: str = USUAL_MATRIX) -> Array:
        """[..., height, width, channels] in ``order``."""
        if not self.is_yuv:
            return frames[..., :3]
        *batch, rows, width, _ = frames.shape
        height, matrix = self.height(rows, width), MATRICES[yuv]
        below = frames[..., height:, :, :] if self.has_planes else frames[..., 1]
        if self.name == "i420":
            pairs = np.moveaxis(below.reshape(*batch, 2, height // 2, width // 2), -3, -1)
        else:
            pairs = below.reshape(*batch, -1, width // 2, 2)[
                ..., :: -1 if self.name == "nv21" else 1
            ]
        colour = ((pairs - 128.0) @ matrix.chroma).repeat(self.unit[0], -3).repeat(2, -2)
        luma = np.maximum(frames[..., :height, :, :1] - float(matrix.black), 0) * matrix.gain
        return np.asarray(to_levels(luma + colour), U8)

    def encode(self, rgb: Array, yuv: str = USUAL_MATRIX) -> Array:
        """The frame nearest to a picture of [height, width, 3] bytes."""
        height, width, _ = rgb.shape
        if self.order == "gray":
            return np.asarray(to_levels(to_gray(rgb, "rgb")), U8)
        if not self.is_yuv:
            opaque = np.full((height, width, self.depth - 3), 255, U8)
            return np.dstack([rgb[..., :: -1 if self.order == "bgr" else 1], opaque])
        matrix = MATRICES[yuv]
        inverse = np.linalg.inv(np.vstack([np.full(3, matrix.gain), matrix.chroma]))
        values = rgb @ inverse + (matrix.black, 128, 128)
        pairs = values[..., 1:].reshape(-1, self.unit[0], width // 2, 2, 2).mean((1, 3))
        pairs = np.moveaxis(pairs, -1, 0) if self.name == "i420" else pairs
        colour = pairs[..., :: -1 if self.name == "nv21" else 1].reshape(-1, width, 1)
        joined = np.concatenate([values[..., :1], colour], 0 if self.has_planes else 2)
        return np.asarray(to_levels(joined), U8)


FORMATS = {
    each.name: each
    for each in (
        Format("rgb", 3, "rgb"),
        Format("bgr", 3, "bgr"),
        Format("gray", 1, "gray"),
        Format("rgba", 4, "rgb"),
        Format("bgra", 4, "bgr"),
        Format("nv12", 1, "rgb", (2, 2)),
        Format("nv21", 1, "rgb", (2, 2)),
        Format("i420", 1, "rgb", (2, 2)),
        Format("yuyv", 2, "rgb", (1, 2)),
    )
}


def to_gray(pixels: Array, order: str) -> Array:
    return np.asarray(pixels @ GRAY[:: -1 if order == "bgr" else 1, None])


def convert(frames: Array, source: str, target: str, yuv: str, levels: bool) -> Array:
    """From a format to its own order, to gray, or from gray to three channels.

    With ``levels``, gray is rounded to the 256 levels.
    """
    pixels, order = FORMATS[source].decode(frames, yuv), FORMATS[source].order
    if order == target:
        return pixels
    if order == "gray":
        return pixels.repeat(3, -1)
    return np.asarray(to_levels(to_gray(pixels, order))) if levels else to_gray(pixels, order)
