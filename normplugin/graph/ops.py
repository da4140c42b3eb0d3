"""The operations that the core understands. Ops are immutable; constants in them are float64."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from normplugin.graph.tensors import Array, Shape, along, broadcasts_within, compact, varying_axes
from normplugin.graph.weights import Weights


class Op:
    @property
    def label(self) -> str:
        """The op's word in a spelling."""
        return str(getattr(self, "kind", type(self).__name__.lower()))


@dataclass(frozen=True)
class Opaque(Op):
    """Anything else. It is never touched. ``norm``: a norm's operator that we cannot read."""

    random: bool = False
    norm: bool = False


@dataclass(frozen=True, eq=False)
class Affine(Op):
    """``scale * x + shift``, with broadcasting. ``epsilon`` is kept for a BatchNorm's report."""

    scale: Array = field(default_factory=lambda: np.ones(()))
    shift: Array = field(default_factory=lambda: np.zeros(()))
    epsilon: float | None = None

    @property
    def scales(self) -> bool:
        return bool((self.scale != 1).any())

    @property
    def shifts(self) -> bool:
        return bool(self.shift.any())

    @property
    def axes(self) -> set[int]:
        return varying_axes(self.scale) | varying_axes(self.shift)

    def then(self, other: Affine) -> Affine:
        shift = self.shift * other.scale + other.shift if self.shifts else self.shift + other.shift
        return Affine(np.asarray(self.scale * other.scale), np.asarray(shift))

    def inverse(self) -> Affine:
        return Affine(np.asarray(1 / self.scale), np.asarray(-self.shift / self.scale))

    def compact(self) -> Affine:
        return Affine(compact(self.scale), compact(self.shift))

    def flipped(self, axis: int) -> Affine:
        scale, shift = (
            np.flip(a, axis) if a.ndim >= -axis else a for a in (self.scale, self.shift)
        )
        return Affine(scale, shift)

    def keeps(self, shape: Shape | None) -> bool:
        """Whether broadcasting is sure to leave this shape as it is."""
        return broadcasts_within(self.scale, shape) and broadcasts_within(self.shift, shape)


@dataclass(frozen=True, eq=False)
class Linear(Op):
    """Conv, ConvTranspose, Gemm or MatMul: ``gain * (weights applied to x) + bias``.

    Axes are negative. ``weights`` is None when they are quantized or arrive at run time.
    ``border`` is true if some outputs see fewer inputs than others, as with zero padding.
    """

    weights: Weights | None
    input_axis: int
    output_axis: int
    bias: Array | None = None
    bias_is_fixed: bool = True
    takes_bias: bool = False
    convolution: bool = False
    border: bool = False
    gain: float = 1
    weights_slot: int = 1

    def then(self, affine: Affine) -> Linear:
        """This layer followed by an Affine along its output channels."""
        assert self.weights
        weights = self.weights.scale_outputs(affine.scale)
        if self.bias is None and not affine.shifts:
            return replace(self, weights=weights)
        bias = along(np.zeros(weights.outputs), self.output_axis) + affine.shift
        if self.bias is not None:
            bias = bias + self.bias * affine.scale
        return replace(self, weights=weights, bias=bias)

    def after(self, affine: Affine) -> Linear:
        """This layer preceded by an Affine along its input channels."""
        assert self.weights
        layer = self
        if affine.shifts:
            response = self.gain * self.weights.response(affine.shift)
            layer = self.then(Affine(shift=along(response, self.output_axis)))
        return replace(layer, weights=self.weights.scale_inputs(affine.scale))


@dataclass(frozen=True)
class Depthwise(Op):
    """A new Conv with one weight per channel. Inputs are x, the weights and the bias."""

    channels: int


@dataclass(frozen=True)
class Product(Op):
    """A MatMul of two activations."""


@dataclass(frozen=True)
class BatchNorm(Op):
    """Inputs are x, scale, bias, mean and variance. It becomes an Affine where it is one."""

    epsilon: float
    spatial: bool = True
    training: bool = False


@dataclass(frozen=True, eq=False)
class Norm(Op):
    """``scale * (x - mean) / spread + bias``, with statistics computed from x.

    Statistics run over ``axes`` (None: every axis from 2, where the rank is unknown) and, given
    ``groups``, also within each group of ``channel_axis``. The spread is the root of the mean
    square, or with ``lp`` the Lp norm. ``guard`` says where epsilon goes: "inside" the root,
    "outside" it, or as its "floor". ``response`` selects ConvNeXt V2's formula instead.

    Parameters that are not constants follow x as inputs, named by ``extras`` and laid out
    ``per`` element, channel or group. Further outputs are the mean, 1/spread and the skip sum.
    """

    axes: tuple[int, ...] | None
    epsilon: float
    centred: bool = True
    scale: Array | None = None
    bias: Array | None = None
    groups: int | None = None
    channel_axis: int = 1
    lp: int | None = None
    guard: Literal["inside", "outside", "floor"] = "inside"
    response: bool = False
    extras: tuple[str, ...] = ()
    per: Literal["element", "channel", "group"] = "element"
    then_silu: bool = False
    operator: str = ""
    fused_with: str = ""

    @property
    def affine(self) -> Affine:
        """Its constant scale and bias, where one that it lacks is neutral."""
        scale = np.ones(()) if self.scale is None else self.scale
        return Affine(scale, np.zeros(()) if self.bias is None else self.bias)

    @property
    def bare(self) -> Norm:
        return replace(self, scale=None, bias=None)

    def then(self, affine: Affine) -> Norm:
        both = self.affine.then(affine)
        has_scale = self.scale is not None or affine.scale.ndim or affine.scales
        has_bias = self.bias is not None or affine.shift.ndim or affine.shifts
        return replace(
            self, scale=both.scale if has_scale else None, bias=both.shift if has_bias else None
        )


@dataclass(frozen=True)
class Activation(Op):
    """A function that runtimes fuse, so that its constants are not ours to fold."""

    kind: Literal["gelu", "silu", "hard_swish", "hard_sigmoid"]


@dataclass(frozen=True)
class Elementwise(Op):
    """add, sub, mul, div, pow, min, max, sqrt, abs, erf, tanh, sigmoid and a few more."""

    kind: str


@dataclass(frozen=True)
class Clip(Op):
    low: float = -np.inf
    high: float = np.inf


@dataclass(frozen=True)
class HardSigmoid(Op):
    """``clip(alpha * x + beta, 0, 1)``."""

    alpha: float
    beta: float


@dataclass(frozen=True)
class Reduce(Op):
    """mean, sum, max, l1, l2 or sum_square."""

    kind: str
    axes: tuple[int, ...]
    keep: bool = True


@dataclass(frozen=True)
class Pool(Op):
    """Max or average pooling over the last ``rank`` axes. ``border``: zeros enter the average."""

    kind: Literal["max_pool", "average_pool"]
    rank: int
    border: bool = False


@dataclass(frozen=True)
class Pad(Op):
    """Padding of ``axes``: with zeros, or with copies of the tensor's own values."""

    axes: tuple[int, ...]
    zeros: bool


@dataclass(frozen=True)
class Reshape(Op):
    """Any change of shape that keeps the elements' order.

    "target" takes the shape as an input, where 0 copies a size; in "exact" it does not.
    """

    how: Literal["target", "exact", "flatten", "squeeze", "unsqueeze"] = "target"
    axes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Transpose(Op):
    order: tuple[int, ...]


@dataclass(frozen=True)
class Concat(Op):
    axis: int


@dataclass(frozen=True)
class Cast(Op):
    dtype: np.dtype[np.generic]


@dataclass(frozen=True)
class Identity(Op):
    pass


@dataclass(frozen=True)
class Gather(Op):
    """The indices are the second input."""

    axis: int


@dataclass(frozen=True)
class Slice(Op):
    cuts: tuple[tuple[int, slice], ...]


@dataclass(frozen=True)
class Flip(Op):
    """Reverses the ``size`` entries of a negative axis: RGB to BGR."""

    axis: int
    size: int


@dataclass(frozen=True)
class Expand(Op):
    """Broadcasts against the shape in the second input."""


@dataclass(frozen=True)
class Range(Op):
    """Inputs are start, stop and step."""


@dataclass(frozen=True)
class ShapeOf(Op):
    start: int = 0
    end: int | None = None
