"""Ops that only the forms of a ``Framing`` write. Each is one operator on every runtime."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from normplugin.graph.ops import Op


class PixelOperator(Op):
    pass


@dataclass(frozen=True)
class RunningSum(PixelOperator):
    axis: int


@dataclass(frozen=True)
class Border(PixelOperator):
    """Inputs are x, how much to add before each axis, how much after, and the value."""


@dataclass(frozen=True)
class ByteProduct(PixelOperator):
    """``(w - zero) @ x`` in 32 bits. Inputs are the bytes w, x and zero."""


@dataclass(frozen=True)
class Contraction(PixelOperator):
    """A product of matrices, by an operator that quantizers pass over. ``equation`` is einsum's."""

    equation: str


@dataclass(frozen=True)
class Interpolation(PixelOperator):
    """Resizes [N, C, height, width] as OpenCV does, to the shape that is the second input."""

    kernel: Literal["linear", "cubic"]


@dataclass(frozen=True)
class Repetition(PixelOperator):
    """Repeats each row and each column of [N, C, height, width]."""

    rows: int
    columns: int


@dataclass(frozen=True)
class FromNv12(PixelOperator):
    """Luma [N, height, width, 1] and chroma pairs become interleaved RGB, by BT.601."""


@dataclass(frozen=True)
class Guard(PixelOperator):
    """Gives its first input, and fails unless the second is 0. Both have the shape [1].

    It is written as a scatter out of bounds, under a ``name`` that the runtime's error shows.
    """

    name: str
