"""Quantized weights. A factor goes into their scales, so that no weight is rounded again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from normplugin.graph.quantizers import dequantizer, is_levels, rounding_to_levels
from normplugin.graph.tensors import (
    Array,
    Constant,
    DType,
    compact,
    count,
    is_float,
    largest,
    precision,
    tiniest,
    varying_axes,
)
from normplugin.graph.terms import Term, constant
from normplugin.graph.weights import Weights

UNREAD_WEIGHTS = (
    "the layer's weights or bias are not constant, or are quantized in blocks or below 8 bits"
)
_VIEWS = (ops.Reshape, ops.Transpose, ops.Identity, ops.Cast)
_I32: DType = np.dtype(np.int32)
# A kernel that quantizes its input does so in groups of this many values.
_ROUNDED_GROUP = 32


@dataclass(frozen=True, eq=False)
class Grid:
    """A layer's ``operand`` is ``views`` of ``(levels - zero) * scale``.

    The levels are ``stored``, or a ``quantizer`` makes them of stored floats.
    """

    operand: Value
    views: Sequence[Node[Any]]
    stored: Value
    quantizer: ops.Quantize | ops.FakeQuantize | None
    dequantizer: ops.Dequantize
    # The lowest and the highest level, and a type that is as wide.
    low: int
    high: int
    dtype: DType

    def viewed(self, array: Array) -> Array:
        """What broadcasts against the stored tensor, in the shape that the layer reads."""
        array = np.broadcast_to(array, _sizes(self.stored))
        for view in self.views:
            is_transpose = isinstance(view.op, ops.Transpose)
            array = array.transpose(view.op.order) if is_transpose else array
            array = array.reshape(_sizes(view.output))
        return array

    @cached_property
    def scale(self) -> Array:
        return compact(self.viewed(self.dequantizer.scale))

    @cached_property
    def zero(self) -> Array:
        return compact(self.viewed(self.dequantizer.zero))

    def contents(self) -> Array:
        assert self.stored.constant
        return np.asarray(self.stored.constant.load(), self.stored.dtype)

    def levels(self) -> Array:
        x = self.contents()
        return self.viewed(self.quantizer.levels(x) if self.quantizer else x.astype(np.float64))

    def as_constant(self) -> Constant:
        shape = _sizes(self.operand)
        return Constant(shape, self.dtype, lambda: (self.levels() - self.zero) * self.scale)


def grid_of(operand: Value) -> Grid | None:
    """None unless the operand is constant, and quantized to 16 bits or fewer."""
    views: list[Node[Any]] = []
    y = operand
    while y.fixed and count(y.shape) and (view := y.producer) and isinstance(view.op, _VIEWS):
        if not is_float(view.input.dtype) or _narrows(view):
            return None
        views.insert(0, view)
        y = view.input
    if not (y.fixed and count(y.shape)) or y.dtype is None:
        return None
    quantizer: ops.Quantize | ops.FakeQuantize | None = None
    if fake := y.produced_by(ops.FakeQuantize):
        scale = np.asarray((fake.op.new_high - fake.op.new_low) / fake.op.steps)
        if not scale.all():
            return None
        last = ops.Dequantize(scale, np.asarray(-fake.op.new_low / scale), y.dtype)
    elif (found := dequantizer(y)) and is_levels(found[1].dtype):
        last, stored = found
        assert stored.dtype is not None
        low, high, dtype = np.iinfo(stored.dtype).min, np.iinfo(stored.dtype).max, stored.dtype
        if fake := rounding_to_levels(stored):
            last = replace(last, zero=np.asarray(last.zero - low))
        elif rounding := stored.produced_by(ops.Quantize):
            quantizer, stored = rounding.op, rounding.input
    else:
        return None
    if fake:
        quantizer, stored, low, high = fake.op, fake.input, 0, fake.op.steps
        dtype = np.min_scalar_type(high)
    if not stored.constant or stored.measured or stored.shape != y.shape:
        return None
    return Grid(operand, views, stored, quantizer, last, low, high, dtype)


def _narrows(view: Node[Any]) -> bool:
    before, after = view.input.dtype, view.output.dtype
    return before is None or after is None or after.itemsize < before.itemsize


def _sizes(value: Value) -> tuple[int, ...]:
    return tuple(map(int, value.shape or ()))


@dataclass(frozen=True, eq=False)
class QuantizedWeights(Weights):
    """``source`` is what the levels stand for. Scales keep their sign, and levels change theirs."""

    grid: Grid = field(kw_only=True)

    def obstacle(self) -> str | None:
        grid, dtype = self.grid, self.grid.operand.dtype
        assert dtype is not None
        if not self.changed:
            return None
        arrays = grid.scale, grid.zero, *self._input_bounds()
        own = {axis for array in arrays for axis in varying_axes(array)}
        axes = own | varying_axes(self._factor)
        is_uniform = self._factor.size == 1 and self.input_order is None
        if not (own <= self.output_axes or (is_uniform and len(own) == 1)):
            return UNREAD_WEIGHTS
        if not (axes <= self.output_axes or is_uniform):
            return "the layer's quantized weights have no scale for each of these channels"
        if axes and not grid.dequantizer.per_axis:
            return "a scale for each channel of the layer's quantized weights needs opset 13"
        sizes = np.abs(self.scale)
        peak = sizes.max() * (grid.high - grid.low)
        is_coarse = grid.quantizer and precision(dtype) * (grid.high - grid.low) > 0.5
        if sizes.min() < tiniest(dtype) or peak > largest(dtype) or is_coarse:
            return "the type of the layer's quantized weights cannot hold their new scales"
        if (self._factor <= 0).any() and self._levels() is None:
            return "a scale that is not positive would take a quantized weight out of its range"
        return super().obstacle()

    def survive_rounding(self) -> bool:
        return True

    def has_subnormals(self) -> bool:
        return False

    @cached_property
    def scale(self) -> Array:
        """A channel that is multiplied by zero keeps its scale, and loses its levels."""
        return np.asarray(self.grid.scale * np.where(self._factor, np.abs(self._factor), 1))

    def written(self) -> Value:
        """The new weights, quantized in the way that the model's own were."""
        grid, dtype, zero = self.grid, self.grid.operand.dtype, self._zero
        assert dtype is not None
        if not self.changed:
            return grid.operand
        last, stored = ops.Dequantize(self.scale, zero, dtype), Term(grid.stored)
        if isinstance(grid.quantizer, ops.Quantize):
            # On the levels themselves, so that no weight comes near a tie.
            floats = constant((self._valid_levels() - zero) * self.scale, dtype)
            return floats.apply(ops.Quantize(self.scale, zero, grid.dtype)).apply(last).value
        if grid.quantizer is None:
            if self._moves_levels or grid.views:
                stored = constant(self._valid_levels(), grid.dtype)
            return stored.apply(last).value
        low, high = self._input_bounds()
        if self._moves_levels or grid.views:
            on_levels = low + self._valid_levels() * (high - low) / grid.high
            own = self._reordered(grid.viewed(grid.contents()))
            stored = constant(np.where(self._factor > 0, own, on_levels), dtype)
        new_bounds = -zero * self.scale, (grid.high - zero) * self.scale
        return stored.apply(ops.FakeQuantize(low, high, *new_bounds, grid.high)).value

    @cached_property
    def _factor(self) -> Array:
        return self._spread(self.output_scale, False) * self._spread(self.input_scale, True)

    @cached_property
    def output_axes(self) -> set[int]:
        """Those along which a scale can run. A grouped ConvTranspose may have none."""
        axes = varying_axes(self._spread(np.arange(self.outputs), False))
        return set() if self.inputs_first and len(axes) > 1 else axes

    def _spread(self, values: Array, by_input: bool) -> Array:
        """One value for each channel, shaped to broadcast against the layer's operand."""
        if values.size == 1:
            return values.reshape(())
        in_rows = by_input == self.inputs_first
        values = values.reshape(self.groups, *((-1, 1) if in_rows else (1, -1)), 1)
        return compact(np.broadcast_to(values, self.blocks).reshape(self.source.shape))

    def _input_bounds(self) -> list[Array]:
        op = self.grid.quantizer
        bounds = (op.low, op.high) if isinstance(op, ops.FakeQuantize) else ()
        return [compact(self.grid.viewed(bound)) for bound in bounds]

    @property
    def _moves_levels(self) -> bool:
        return bool((self._factor <= 0).any()) or self.input_order is not None

    @cached_property
    def _zero(self) -> Array:
        """Kernels want one zero point. Where they differ already, a range can be mirrored whole."""
        grid = self.grid
        differ = np.ptp(grid.zero) > 1e-3
        mirrored = np.where(self._factor < 0, grid.low + grid.high - grid.zero, grid.zero)
        return mirrored if differ else grid.zero

    def _levels(self) -> Array | None:
        grid = self.grid
        exact = self._zero + np.sign(self._factor) * (self._reordered(grid.levels()) - grid.zero)
        levels: Array = np.rint(exact)
        fit = grid.low <= levels.min() and levels.max() <= grid.high
        return levels if fit and np.abs(levels - exact).max() < 1e-3 else None

    def _valid_levels(self) -> Array:
        levels = self._levels()
        assert levels is not None
        return levels

    def _reordered(self, array: Array) -> Array:
        if self.input_order is None:
            return array
        axis = 1 if self.inputs_first else 2
        return array.reshape(self.blocks).take(self.input_order, axis).reshape(array.shape)


def bias_steps(layer: ops.Linear) -> Array | None:
    """For each output, the unit in which an integer kernel adds up, if the layer can have one."""
    weights = layer.weights
    if not (layer.input_step and isinstance(weights, QuantizedWeights)):
        return None
    if weights.scale.size > 1 and not varying_axes(weights.scale) <= weights.output_axes:
        return None
    return np.asarray(layer.gain * layer.input_step * weights.scale.ravel())


def bias_levels(layer: ops.Linear) -> Array | None:
    """The bias counted in those units. No bias counts as zero."""
    steps, bias = bias_steps(layer), np.zeros(1) if layer.bias is None else layer.bias
    if steps is None or not steps.all() or not varying_axes(bias) <= {layer.output_axis}:
        return None
    assert layer.weights
    return np.broadcast_to(bias.ravel() / steps, layer.weights.outputs)


def has_whole_bias(layer: ops.Linear) -> bool:
    levels = bias_levels(layer)
    return levels is not None and np.allclose(levels, np.rint(levels), rtol=1e-6, atol=0)


def bias_overflows(layer: ops.Linear) -> bool:
    """Half the range is left for the sum of the products."""
    levels = bias_levels(layer)
    return levels is not None and bool(np.abs(levels).max() > np.iinfo(_I32).max / 2)


def would_round_input(node: Node[ops.Linear]) -> bool:
    """Whether a runtime's kernel for these weights may quantize a float input as it runs."""
    weights, x = node.op.weights, node.input
    if not isinstance(weights, QuantizedWeights) or weights.grid.quantizer:
        return False
    is_rounded = dequantizer(x) or x.produced_by(ops.FakeQuantize)
    return weights.grid.dtype.itemsize == 1 and weights.inputs >= _ROUNDED_GROUP and not is_rounded


def spelled_out(node: Node[ops.Linear]) -> tuple[ops.Linear, list[Value]]:
    """The layer with its weights as a second input, and a bias of whole levels as a third."""
    layer, weights, dtype = node.op, node.op.weights, node.output.dtype
    assert isinstance(weights, QuantizedWeights) and dtype is not None
    inputs, steps, levels = [node.input, weights.written()], bias_steps(layer), bias_levels(layer)
    if layer.bias is None or steps is None or levels is None or not has_whole_bias(layer):
        return replace(layer, weights=None), inputs
    bias = constant(np.rint(levels), _I32).apply(ops.Dequantize(steps, np.zeros(()), dtype))
    return replace(layer, weights=None, bias=None), [*inputs, bias.value]
