"""Walks from an input through all that only moves, resizes, clips, casts, scales or shifts it.

Sizes on the way are often computed at run time. So the numbers are not carried over shapes, but
kept per channel of the input, whose axes are followed by name.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from normplugin.graph.ops import Affine
from normplugin.graph.tensors import Array, along, is_float, varying_axes
from normplugin.pipeline.channels import Axes, follow, own_axes
from normplugin.pipeline.picking import Rejoined, rejoined

MAX_CHANNELS = 4
_MAX_NODES = 64
_COLOUR, _ROUNDING = "a colour conversion", "rounding"
CROP, _PADDING, _RESIZING = FRAMING = ("a crop", "padding", "resizing")


class Arithmetic(NamedTuple):
    """Without its casts and numbers, ``result`` is ``source``, reversed along ``flip`` if given."""

    source: Value
    result: Value
    flip: int | None = None


@dataclass(frozen=True)
class Padding:
    """A Pad that fills with ``value``, and the walk up to it.

    ``own_fill`` is the constant that holds the value, if nothing else reads it.
    """

    node: Node[Any]
    value: float
    own_fill: Value | None
    walk: Walk


@dataclass(frozen=True)
class Walk:
    """From ``start`` to ``end``. ``affine`` is all the arithmetic, as it would act on the start.

    What was ``passed`` commutes with a mean and std per channel, but for the ``paddings``.
    ``obstacles`` do not, or lie before a ``start`` that is not the model's input.
    """

    start: Value
    end: Value
    axes: Axes
    flipped: frozenset[int | None] = frozenset()
    affine: Affine = Affine()  # noqa: RUF009 (it is frozen)
    values: tuple[Value, ...] = ()
    arithmetic: tuple[Arithmetic, ...] = ()
    paddings: tuple[Padding, ...] = ()
    passed: tuple[str, ...] = ()
    obstacles: tuple[str, ...] = ()
    # Whether integers are resized, which rounds them.
    rounds: bool = False

    @classmethod
    def at(cls, start: Value, *obstacles: str) -> Walk:
        return cls(start, start, own_axes(start), obstacles=obstacles)

    @property
    def normalizes(self) -> bool:
        return self.affine.scales or self.affine.shifts

    def placed(self, array: Array) -> Array | None:
        """Numbers that broadcast against the start, as they broadcast against the end."""
        if not (varying := varying_axes(array)):
            return array.reshape(())
        if self.axes == own_axes(self.start) and not self.flipped:
            return array
        (axis,) = varying
        if axis not in self.axes:
            return None
        order = -1 if axis in self.flipped else 1
        return along(array.ravel()[::order], self.axes.index(axis) - len(self.axes))

    def onward(self) -> Iterator[Walk]:
        """This walk, and each longer one for as long as there is one way on."""
        walk: Walk | None = self
        for _ in range(_MAX_NODES):
            if walk is None:
                return
            yield walk
            walk = walk._extended()

    def branches(self) -> Iterator[tuple[Node[Any], list[Walk]]]:
        """Each node that reads the end, and the walks that lead through it."""
        for node in self.end.readers:
            if isinstance(node.op, ops.Split):
                yield node, [self._cut(y, [node.op.axis]) for y in node.outputs]
            else:
                yield node, list(filter(None, [self._through(node)]))

    def _extended(self) -> Walk | None:
        if self.end.pinned or not self.end.readers:
            return None
        if self.axes and (join := rejoined(self.end)) and (longer := self._rejoined(join)):
            return longer
        return self._through(*self.end.readers) if len(self.end.readers) == 1 else None

    def _through(self, node: Node[Any]) -> Walk | None:
        if not node.outputs or node.has_extra_outputs:
            return None
        if affine := _affine_of(node, self.end):
            return self._computed(affine, Arithmetic(self.end, node.output))
        if fresh_start := _new_image(node, self.end):
            return None if self.normalizes else Walk.at(node.output, *self.obstacles, fresh_start)
        if obstacle := self._obstacle(node):
            joined = [node.op.axis] if isinstance(node.op, ops.Concat) else []
            axes = _without(follow(node, self.axes), joined)
            is_part = obstacle == _ROUNDING and self.obstacles  # As of a conversion to gray.
            obstacles = self.obstacles if is_part else (*self.obstacles, obstacle)
            return self._to(node.output, axes=axes, obstacles=obstacles)
        is_data = node.input is self.end and self.end.readers[node] == 1
        return self._moved(node) if is_data else None

    def _obstacle(self, node: Node[Any]) -> str:
        """What a node is, if a normalization shows through it, but cannot be moved before it."""
        match node.op:
            # After a scale and shift, a bound on one side is the network's Relu.
            case ops.Clip(low, high) if np.isfinite(high - low) or not self.normalizes:
                return "clipping"
            case ops.Elementwise("min" | "max") if any(x.constant for x in node.inputs):
                return "clipping"
            case ops.Elementwise("round" | "floor") if not self.normalizes:
                return _ROUNDING
            case ops.Cast(dtype) if dtype.kind in "iu" and not self.normalizes:
                return _ROUNDING
            case ops.Quantize() | ops.Dequantize() | ops.FakeQuantize() if not self.normalizes:
                return _ROUNDING
            case ops.Concat() if len(node.inputs) > 1 and not self.normalizes:
                return "a join with other values"
            case ops.Expand() | ops.Tile() | ops.Gather() | ops.Pool():
                is_plain = self._moved(node) or self.normalizes or node.input is not self.end
                return "" if is_plain else "resampling"
        return ""

    def _moved(self, node: Node[Any]) -> Walk | None:
        x, y = node.input, node.output
        match node.op:
            case ops.Cast(dtype) if is_float(dtype) and (dtype == x.dtype or not self.normalizes):
                return self._to(y, arithmetic=(*self.arithmetic, Arithmetic(x, y)))
            case ops.Identity() | ops.Transpose() | ops.Reshape():
                return self._to(y, axes=follow(node, self.axes))
            case ops.Split() | ops.Concat() if len(node.inputs) == len(node.outputs) == 1:
                return self._to(y)
            case ops.Gather(axis) if x.size(axis) == 1 and node.inputs[1].number() in (0, -1):
                return self._to(y, axes=follow(node, self.axes))
            case ops.Flip(axis) if self.axes:
                return self._to(y, flipped=self.flipped ^ {self.axes[axis]})
            case ops.Gather(axis) if self.axes and _counts_down(node.inputs[1]):
                return self._past("a channel swap", y, flipped=self.flipped ^ {self.axes[axis]})
            case ops.Resample():
                return self._past(_RESIZING, y, rounds=self.rounds or not is_float(y.dtype))
            case ops.Slice(cuts) if all((cut.step or 1) > 0 for _, cut in cuts):
                return self._cut(y, [axis for axis, _ in cuts if y.size(axis) != x.size(axis)])
            case ops.DynamicSlice() | ops.Opaque(framing="crop"):
                return self._past(CROP, y)
            case ops.Extend(zeros=False):
                return self._past(_PADDING, y)
            case ops.Extend() | ops.Opaque(framing="pad"):
                return self._padded(node)
        return None

    def _cut(self, y: Value, axes: list[int]) -> Walk:
        return self._past(CROP, y, axes=_without(self.axes, axes))

    def _padded(self, node: Node[Any]) -> Walk | None:
        fill = next((v for v in node.inputs[1:] if v.dtype == self.end.dtype), None)
        source = cast.input if fill and (cast := fill.produced_by(ops.Cast)) else fill
        if (value := source.number() if source else 0) is None:
            obstacles = (*self.obstacles, "padding with a computed value")
            return self._to(node.output, obstacles=obstacles)
        own = fill if fill and fill.constant and fill.sole_reader is node else None
        paddings = (*self.paddings, Padding(node, value, own, self))
        return self._past(_PADDING, node.output, paddings=paddings)

    def _computed(self, affine: Affine, done: Arithmetic, *between: Value) -> Walk | None:
        if (
            done.result.rank not in (None, len(self.axes) or self.end.rank)
            or len((affine := affine.compact()).axes) > 1
        ):
            return None
        for place in affine.axes:
            axis = self.axes[place] if -place <= len(self.axes) else None
            count = max(affine.scale.size, affine.shift.size)
            if axis is None or self.affine.axes - {axis}:
                return None
            if {self.start.size(axis), self.end.size(place)} - {None, count}:
                return None
            order = -1 if axis in self.flipped else 1
            scale, shift = (along(a.ravel()[::order], axis) for a in (affine.scale, affine.shift))
            affine = Affine(scale, shift)
        sizes = ((self.end.size(at), done.result.size(at)) for at in range(len(self.axes)))
        if any(before == 1 and after not in (1, None) for before, after in sizes):
            return None
        total, arithmetic = self.affine.then(affine).compact(), (*self.arithmetic, done)
        return self._to(*between, done.result, affine=total, arithmetic=arithmetic)

    def _rejoined(self, join: Rejoined) -> Walk | None:
        flip = join.axis if join.reverses else None
        walk = replace(self, flipped=self.flipped ^ {self.axes[flip]}) if flip else self
        done = Arithmetic(self.end, join.result, flip)
        longer = walk._computed(join.affine, done, *join.between)
        is_idle = not (join.affine.scales or join.affine.shifts)
        return longer and replace(longer, affine=self.affine) if is_idle else longer

    def _past(self, what: str, end: Value, **changes: Any) -> Walk:
        return self._to(end, passed=(*self.passed, what), **changes)

    def _to(self, *values: Value, **changes: Any) -> Walk:
        return replace(self, end=values[-1], values=(*self.values, *values), **changes)


def _without(axes: Axes, changed: list[int]) -> Axes:
    rank = len(axes)
    return tuple(None if {at, at - rank} & {*changed} else name for at, name in enumerate(axes))


def _affine_of(node: Node[Any], x: Value) -> Affine | None:
    """Behind other nodes, a Cast and a Mul look like dequantizing, and are no Affine yet."""
    if isinstance(node.op, Affine):
        return node.op
    other = next((value.constant for value in node.inputs if value is not x), None)
    if not isinstance(node.op, ops.Elementwise) or not is_float(x.dtype) or not other:
        return None
    c = other.float64() if other.size <= MAX_CHANNELS else np.array(np.nan)
    match node.op.kind if np.isfinite(c).all() else None:
        case "add":
            return Affine(shift=c)
        case "mul":
            return Affine(c)
        case "sub" if node.input is x:
            return Affine(shift=np.array(-c))
        case "div" if node.input is x and c.all():
            return Affine(np.array(1 / c))
    return None


def _new_image(node: Node[Any], x: Value) -> str:
    """What a node is, if it gives an image whose channels are not those of x."""
    y = node.output
    match node.op:
        case ops.Opaque(framing="colour"):
            return _COLOUR
        case ops.Linear(weights) if weights and weights.source.size == 3 and node.input is x:
            luma = weights.source.float64()
            return _COLOUR if luma.min() > 0 and abs(luma.sum() - 1) < 0.01 else ""
        case ops.Concat() if x.readers[node] == len(node.inputs) == 3:
            return _COLOUR
        case ops.Expand() | ops.Tile() if (1, 3) in zip(x.shape or (), y.shape or (), strict=False):
            return _COLOUR
        case ops.Slice(cuts) if any((x.size(a), y.size(a)) == (4, 3) for a, _ in cuts if a):
            return "the removal of a fourth channel"
        case ops.Opaque(framing="") if x.dtype == y.dtype == np.uint8 and 3 in (y.shape or ()):
            has_weights = any(v.constant and v.constant.size > 8 for v in node.inputs)
            return "" if has_weights else "decoding" if x.rank == 1 else "other work on the pixels"
    return ""


def _counts_down(indices: Value) -> bool:
    """PrePostProcessor reverses an axis of unknown size by Range(size - 1, -1, -1)."""
    steps = indices.produced_by(ops.Range)
    return steps is not None and [value.number() for value in steps.inputs[1:]] == [-1, -1]
