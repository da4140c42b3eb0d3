"""An image on its way through a front."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from normplugin.frames import nv12
from normplugin.pixels.emitting import Tensor, Values

Span: TypeAlias = tuple[Values, Values]
# [N, C, height, width], [N, height, width, C] and [N, height * 3 / 2, width, 1].
Storage: TypeAlias = Literal["planar", "interleaved", "nv12"]


@dataclass(frozen=True)
class Image:
    """With ``levels`` the pixels are 8-bit gray levels, whatever their type, and are rounded."""

    pixels: Tensor
    height: Values
    width: Values
    channels: int
    levels: bool
    storage: Storage

    @property
    def size(self) -> Span:
        return self.height, self.width

    @property
    def rows_axis(self) -> int:
        """The columns' axis follows it."""
        return 2 if self.storage == "planar" else 1

    def holding(self, pixels: Tensor, size: Span, storage: Storage | None = None) -> Image:
        storage = storage or self.storage
        return replace(self, pixels=pixels, height=size[0], width=size[1], storage=storage)

    def window(self, rows: Span, columns: Span) -> Image:
        """Of an NV12 frame, little more than the window is decoded."""
        if self.storage == "nv12":
            even = [(start // 2 * 2, (stop + 1) // 2 * 2) for start, stop in (rows, columns)]
            (top, _), (left, _) = even
            inner = (rows[0] - top, rows[1] - top), (columns[0] - left, columns[1] - left)
            return self._decoded(*even).window(*inner)
        size = rows[1] - rows[0], columns[1] - columns[0]
        if known_equal(size, self.size):
            return self
        axis = self.rows_axis
        return self.holding(self.pixels.cut({axis: rows, axis + 1: columns}), size)

    def decoded(self) -> Image:
        return self._decoded((0, self.height), (0, self.width)) if self.storage == "nv12" else self

    def planar(self) -> Image:
        if (image := self.decoded()).storage == "planar":
            return image
        return image.holding(image.pixels.transpose(0, 3, 1, 2), image.size, "planar")

    def interleaved(self) -> Image:
        if (image := self.decoded()).storage == "interleaved":
            return image
        return image.holding(image.pixels.transpose(0, 2, 3, 1), image.size, "interleaved")

    def _decoded(self, rows: Span, columns: Span) -> Image:
        size = rows[1] - rows[0], columns[1] - columns[0]
        luma, chroma = nv12.planes(self.pixels, self.height, rows, columns)
        if self.pixels.emitter.decodes_nv12:
            return self.holding(nv12.by_operator(luma, chroma), size, "interleaved")
        return self.holding(nv12.by_arithmetic(luma, chroma, *size), size, "planar")


def known_equal(ours: Sequence[Values], theirs: Sequence[Values]) -> bool:
    """Equal tensors are one object, and a tensor equals no number."""
    return tuple(ours) == tuple(theirs)
