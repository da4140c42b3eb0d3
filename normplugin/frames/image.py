"""Images on their way from the frame to the network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

from normplugin.pixels.formulas import Tensor, Values

Span: TypeAlias = tuple[Values, Values]


class Picture(Protocol):
    """An image, or frames that are decoded only where they are read."""

    @property
    def size(self) -> Span: ...

    def window(self, rows: Span, columns: Span) -> Image: ...


@dataclass(frozen=True)
class Image:
    """[N, C, height, width] if it ``is_planar``, or else [N, height, width, C].

    With ``levels`` the pixels are 8-bit gray levels, whatever their type, and are rounded.
    """

    pixels: Tensor
    height: Values
    width: Values
    channels: int
    levels: bool
    is_planar: bool

    @property
    def size(self) -> Span:
        return self.height, self.width

    @property
    def rows_axis(self) -> int:
        """The columns' axis follows it."""
        return 2 if self.is_planar else 1

    def holding(self, pixels: Tensor, size: Span) -> Image:
        return replace(self, pixels=pixels, height=size[0], width=size[1])

    def holding_planes(self, pixels: Tensor, size: Span) -> Image:
        return replace(self.holding(pixels, size), is_planar=True)

    def window(self, rows: Span, columns: Span) -> Image:
        size = rows[1] - rows[0], columns[1] - columns[0]
        if known_equal(size, self.size):
            return self
        axis = self.rows_axis
        return self.holding(self.pixels.cut({axis: rows, axis + 1: columns}), size)

    def planar(self) -> Image:
        if self.is_planar:
            return self
        return replace(self, pixels=self.pixels.transpose(0, 3, 1, 2), is_planar=True)

    def interleaved(self) -> Image:
        if not self.is_planar:
            return self
        return replace(self, pixels=self.pixels.transpose(0, 2, 3, 1), is_planar=False)


def all_of(picture: Picture) -> Image:
    return picture.window((0, picture.size[0]), (0, picture.size[1]))


def crop(picture: Picture, corner: Span, size: Span) -> Image:
    window = picture.window(*((a, a + length) for a, length in zip(corner, size, strict=True)))
    return window.holding(window.pixels, size)


def known_equal(ours: Sequence[Values], theirs: Sequence[Values]) -> bool:
    """Equal tensors are one object, and a tensor equals no number."""
    return tuple(ours) == tuple(theirs)
