"""Fixed linear maps, and the layers that can absorb them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from normplugin.graph.ops.base import Op
from normplugin.graph.tensors import Array, Shape, along, broadcasts_within, compact, varying_axes
from normplugin.graph.weights import Weights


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

    Axes are negative. ``weights`` is None when they cannot be read, or arrive at run time.
    ``border`` is true if some outputs see fewer inputs than others, as with zero padding.
    ``input_step`` is the scale of a quantized x, if the format counts a bias in such steps.
    ``is_scaled`` is true if the format's runtime multiplies the model's own scale after the layer
    into the weights, which makes floats of quantized ones.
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
    input_step: float | None = None
    is_scaled: bool = False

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
class Product(Op):
    """A MatMul of two activations."""


@dataclass(frozen=True)
class BatchNorm(Op):
    """Inputs are x, scale, bias, mean and variance. It becomes an Affine where it is one.

    In ``training`` it uses each batch's own statistics. Given a ``momentum``, its further outputs
    are the running mean and variance.
    """

    epsilon: float
    spatial: bool = True
    training: bool = False
    momentum: float | None = None
