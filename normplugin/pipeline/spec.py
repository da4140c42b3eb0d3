"""What a tensor is."""

from __future__ import annotations

from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from normplugin.graph.tensors import Array, along, compact
from normplugin.pixels.colours import FORMATS, Format

# Each is a size, the name of a dynamic size, or None.
Sizes = tuple[int | str | None, ...]


@dataclass(frozen=True)
class Spec:
    """``axis`` holds the channels, and is None where no axis matters. ``color`` is their format.

    ``white`` is the top of a picture's range, 255 or 1, and None if that is unknown or the tensor
    is no picture. With ``levels`` a resize rounds and clips, as libraries do for bytes.
    """

    dtype: str
    shape: Sizes | None = field(default=None, compare=False)
    axis: int | None = None
    color: str | None = None
    white: int | None = field(default=None, compare=False)
    levels: bool = field(default=False, compare=False)

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def layout(self) -> str | None:
        if self.axis is None or self.rank is None or self.rank < 3:
            return None
        return "nhwc" if self.axis == self.rank - 1 else "nchw" if self.axis <= 1 else None

    @property
    def format(self) -> Format | None:
        return FORMATS[self.color] if self.color else None

    @property
    def is_yuv(self) -> bool:
        return bool(self.format and self.format.is_yuv)

    @property
    def channels(self) -> int | None:
        return None if self.axis is None else self.size(self.axis)

    @property
    def axis_from_end(self) -> int:
        return -1 if self.axis is None or not self.rank else self.axis - self.rank

    @property
    def image_axes(self) -> list[int]:
        """Those of the height and the width."""
        return [axis for axis in range(self.rank or 0) if axis != self.axis][-2:]

    @property
    def shape_text(self) -> str:
        sizes = ", ".join(str(self.size(axis) or "?") for axis in range(self.rank or 0))
        return "of unknown rank" if self.shape is None else f"[{sizes}]"

    def size(self, axis: int) -> int | None:
        size = self.shape[axis] if self.shape else None
        return size if isinstance(size, int) else None

    def per_channel(self, values: ArrayLike) -> Array:
        """One value, or one for each channel, shaped to broadcast against the tensor."""
        return compact(along(values, self.axis_from_end))

    def order_to(self, other: Spec) -> tuple[int, ...] | None:
        """The Transpose that takes the channels to where ``other`` has them, if they must move."""
        if self.axis is None or other.axis is None or self.axis == other.axis:
            return None
        axes = [axis for axis in range(self.rank or 0) if axis != self.axis]
        axes.insert(other.axis, self.axis)
        return tuple(axes)
