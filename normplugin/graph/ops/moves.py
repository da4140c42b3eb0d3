"""Ops that move, pick or repeat values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from normplugin.graph.ops.base import Op


@dataclass(frozen=True)
class Identity(Op):
    pass


@dataclass(frozen=True)
class Reshape(Op):
    """Any change of shape that keeps the elements' order.

    "target" takes the shape as an input, where 0 copies a size; in "exact" it does not.
    """

    how: Literal["target", "exact", "flatten", "squeeze", "unsqueeze", "drop_ones"] = "target"
    axes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Transpose(Op):
    order: tuple[int, ...]


@dataclass(frozen=True)
class Flip(Op):
    """Reverses the ``size`` entries of a negative axis: RGB to BGR."""

    axis: int
    size: int


@dataclass(frozen=True)
class Concat(Op):
    axis: int


@dataclass(frozen=True)
class Extend(Op):
    """Padding of ``axes``: with zeros, or with copies of the tensor's own values."""

    axes: tuple[int, ...]
    zeros: bool


@dataclass(frozen=True)
class Expand(Op):
    """Broadcasts against the shape in the second input."""


@dataclass(frozen=True)
class Gather(Op):
    """The indices are the second input."""

    axis: int


@dataclass(frozen=True)
class Slice(Op):
    cuts: tuple[tuple[int, slice], ...]

    @staticmethod
    def is_sure(cut: slice, size: int) -> bool:
        """Formats differ on a backward slice that starts before the first entry."""
        return (cut.step or 1) > 0 or (cut.start or 0) >= -size


@dataclass(frozen=True)
class DynamicSlice(Op):
    """A Slice of ``axes`` whose bounds are computed at run time."""

    axes: tuple[int, ...]


@dataclass(frozen=True)
class Tile(Op):
    """Lays copies side by side, as many along each axis as ``repeats`` says."""

    repeats: tuple[int, ...]


@dataclass(frozen=True)
class Split(Op):
    """Its outputs lie side by side along ``axis``, and their shapes tell how long each is.

    ``lengths`` are those that the operator lists, as a format may not infer the shapes from them.
    """

    axis: int
    lengths: tuple[int, ...] = ()


@dataclass(frozen=True)
class Blocks(Op):
    """Trades axis 1 for blocks of ``size`` pixels a side, or blocks for channels.

    With ``blocks_first``, the place within a block counts slower than the channel.
    """

    size: int
    to_space: bool
    blocks_first: bool


@dataclass(frozen=True)
class Resample(Op):
    """Resamples ``axes`` with weights that sum to one."""

    axes: tuple[int, ...]
