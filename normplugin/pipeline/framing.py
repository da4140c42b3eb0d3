"""The op that turns frames into images of the size that a network takes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from normplugin.graph.ops import Sealed
from normplugin.graph.tensors import Array
from normplugin.pipeline.steps import Resize, Spatial, fixed_sizes, sizes_after
from normplugin.pixels import colours


@dataclass(frozen=True)
class Framing(Sealed):
    """Decodes, then resizes, crops and pads. No rule looks inside.

    ``source`` names the format that is fed, and is None for channels that are no colours.
    ``target`` is what it becomes: its own order, or "gray", or from gray "rgb" or "bgr". Red and
    blue are never swapped here, as that folds into the network.

    A pad's value is a pixel value, in the order of ``target``. With ``levels`` the pixels are the
    256 gray levels, whatever their type, and are rounded where the filter's library rounds them.
    ``frame`` is the one height and width that is fed, if there is only one.
    """

    steps: tuple[Spatial, ...]
    channels: int
    levels: bool
    source: str | None = None
    target: str | None = None
    yuv: str = colours.USUAL_MATRIX
    frame: tuple[int, int] | None = None
    # Whether there is a batch axis, and whether channels come first in the frames and the result.
    batched: bool = True
    takes_planes: bool = False
    gives_planes: bool = True
    # The result's type: "f32", or "u8" for a network that takes bytes.
    dtype: str = "f32"

    @property
    def format(self) -> colours.Format | None:
        return colours.FORMATS[self.source] if self.source else None

    @property
    def size(self) -> tuple[int | None, int | None]:
        """The result's height and width, each None if it depends on the frame."""
        return sizes_after(self.steps, *self.frame) if self.frame else fixed_sizes(self.steps)

    def apply(self, frames: Array) -> Array:
        """The op in NumPy and float64, as the reference for its forms."""
        x = np.moveaxis(frames, -3, -1) if self.takes_planes else frames
        if self.source and self.target:
            x = colours.convert(x, self.source, self.target, self.yuv, self.levels)
        x = x.astype(float)
        for step in self.steps:
            x = step.apply(x, self.levels) if isinstance(step, Resize) else step.apply(x)
        return np.moveaxis(x, -1, -3) if self.gives_planes else x
