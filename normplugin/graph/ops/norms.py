"""Norms, whose statistics are computed from the tensor itself."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from normplugin.graph.ops.base import Op
from normplugin.graph.ops.linear import Affine
from normplugin.graph.tensors import Array


@dataclass(frozen=True, eq=False)
class Norm(Op):
    """Statistics over ``axes``, and a constant scale and bias that broadcast against x."""

    axes: tuple[int, ...] | None
    epsilon: float
    scale: Array | None = field(default=None, kw_only=True)
    bias: Array | None = field(default=None, kw_only=True)

    @property
    def label(self) -> str:
        return "norm"

    @property
    def affine(self) -> Affine:
        """Its scale and bias, where one that it lacks is neutral."""
        scale = np.ones(()) if self.scale is None else self.scale
        return Affine(scale, np.zeros(()) if self.bias is None else self.bias)

    @property
    def bare(self) -> Self:
        return replace(self, scale=None, bias=None)

    def then(self, affine: Affine) -> Self:
        both = self.affine.then(affine)
        has_scale = self.scale is not None or affine.scale.ndim or affine.scales
        has_bias = self.bias is not None or affine.shift.ndim or affine.shifts
        return replace(
            self, scale=both.scale if has_scale else None, bias=both.shift if has_bias else None
        )


@dataclass(frozen=True, eq=False)
class Standardize(Norm):
    """``scale * (x - mean) / sqrt(variance + epsilon) + bias``; uncentred, the mean counts as 0.

    Given ``groups``, statistics also run within each group of ``channel_axis``. Where the rank is
    unknown, ``axes`` of None means every axis from 2. With ``outside``, epsilon follows the root.
    """

    centred: bool = True
    groups: int | None = None
    channel_axis: int = 1
    outside: bool = False


@dataclass(frozen=True, eq=False)
class LengthNorm(Norm):
    """``scale * x / |x| + bias``, with the L1 or L2 length.

    ``guard`` says where epsilon goes: "inside" the root, "outside" it, or as its "floor".
    An infinite ``p`` divides by the largest value, whatever its sign, unless that is zero.
    """

    p: float = 2
    guard: Literal["inside", "outside", "floor"] = "inside"


@dataclass(frozen=True, eq=False)
class ResponseNorm(Norm):
    """``scale * x * |x| / (mean of |x| over channels + epsilon) + bias + x``, with L2 lengths."""

    channel_axis: int


@dataclass(frozen=True)
class LocalNorm(Op):
    """``x / (bias + gain * sum of squares) ** power``, summed over a window of channels.

    The window runs from ``before`` channels earlier to ``after`` channels later.
    """

    before: int
    after: int
    gain: float
    power: float
    bias: float


@dataclass(frozen=True, eq=False)
class NormOperator(Op):
    """A model's operator around ``norm``. It becomes that Norm, unless it does more.

    ``roles`` names the inputs after x: "scale", "bias", and "skip" and "skip_bias", which are
    added to x first. Parameters hold one value ``per`` element, channel or group. ``results``
    names the further outputs: "mean", "inverse" of the spread, and "sum" with the skip. The
    output has the type of input ``typed_by``. ``fused_with`` names work that we cannot write.
    """

    norm: Norm
    roles: tuple[str, ...] = ()
    per: Literal["element", "channel", "group"] = "element"
    results: tuple[str, ...] = ()
    then_silu: bool = False
    typed_by: int = 0
    fused_with: str = ""

    @property
    def label(self) -> str:
        return "norm"
