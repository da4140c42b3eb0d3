"""Names how a function's resizing, cropping and padding differ from a geometry."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from normplugin.graph.tensors import Array
from normplugin.inputs.geometry import Geometry
from normplugin.inputs.normalization import Normalization
from normplugin.pipeline.steps import Pad, Resize
from normplugin.pixels.filters import FILTERS
from normplugin.pixels.sizes import LARGEST, Exactly

# From a gray uint8 frame to [channels, height, width], in gray levels.
Levels = Callable[[Array], Array]
_Size = tuple[int, int]

# One is wide and large enough for every usual geometry to shrink it, and one is upright and odd.
_FRAMES = ((900, 1600), (701, 523))
# In gray levels. Two libraries' versions of one filter round differently.
_SAME = 1.5
# Two ramps tell each pixel's place. They run aslant, so that their rounding averages out.
_SLOPES = np.array([[218.0, 37.0], [37.0, 218.0]])


@dataclass(frozen=True)
class _Axis:
    """Pixels ``start`` to ``stop`` of a result show the frame from ``first`` to ``last``."""

    start: int
    stop: int
    first: float
    last: float

    @classmethod
    def measured(cls, places: Array, live: Array, size: int) -> _Axis:
        """``places`` says where along the frame's ``size`` pixels each pixel comes from."""
        at = np.flatnonzero(live)
        start, stop = int(at[0]), int(at[-1]) + 1
        inner = at[len(at) // 8 : len(at) - len(at) // 8]  # Filters bend a ramp at its ends.
        if len(inner) < 2:
            return cls(start, stop, 0, size)
        line = np.polyfit(inner + 0.5, places[inner], 1)
        return cls(start, stop, *np.polyval(line, [start, stop]))

    @property
    def step(self) -> float:
        """Pixels of the frame for each pixel of the result."""
        return (self.last - self.first) / (self.stop - self.start)

    def shift_from(self, other: _Axis) -> float:
        """In pixels of the coarser result."""
        shift = max(abs(self.first - other.first), abs(self.last - other.last))
        return shift / max(self.step, other.step)


@dataclass(frozen=True)
class _Placement:
    size: _Size
    rows: _Axis
    columns: _Axis
    # The mean of each channel's padding, if there is any.
    padding: Array | None

    @classmethod
    def measured(cls, function: Levels, frame: _Size) -> _Placement | None:
        black, white = (function(np.full(frame, level, np.uint8)) for level in (0, 255))
        live = white[0] - black[0] > 127
        if not live.any():
            return None
        places = (np.indices(frame) + 0.5) / np.reshape(frame, (2, 1, 1))
        ramps = np.tensordot(_SLOPES, places, 1).round().astype(np.uint8)
        places = np.tensordot(np.linalg.inv(_SLOPES), [function(ramp)[0] for ramp in ramps], 1)
        axes = []
        for axis, size in enumerate(frame):
            means = (places[axis] * live).sum(1 - axis) / np.maximum(live.sum(1 - axis), 1)
            axes.append(_Axis.measured(means * size, live.any(1 - axis), size))
        padding = None if live.all() else black[:, ~live].mean(1)
        return cls(live.shape, axes[0], axes[1], padding)

    @property
    def aspect(self) -> float:
        """How much wider than in the frame a shape comes out."""
        return self.rows.step / self.columns.step

    @property
    def picture(self) -> tuple[slice, slice]:
        return slice(self.rows.start, self.rows.stop), slice(self.columns.start, self.columns.stop)

    def as_resize_and_crop(self, image: Array, filter: str) -> Array:
        """The picture, supposing that the whole frame was resized and then cut."""
        axes = self.rows, self.columns
        sizes = (round(size / axis.step) for size, axis in zip(image.shape, axes, strict=True))
        size = Exactly(*(min(max(side, 1), LARGEST) for side in sizes))
        top, left = (max(round(axis.first / axis.step), 0) for axis in axes)
        rows, columns = (axis.stop - axis.start for axis in axes)
        resized = Resize(size, filter).apply(image[..., None])
        return resized[top : top + rows, left : left + columns, 0]


def misfits(function: Levels, geometry: Geometry, numbers: Normalization | None) -> list[str]:
    """One sentence for each kind of fault. The pad value is judged only given ``numbers``."""
    by_kind: dict[str, str] = {}
    for frame in [geometry.frame] if geometry.frame else _FRAMES:
        for kind, text in _on_frame(function, geometry, numbers, frame):
            by_kind.setdefault(kind, f"Wrong {kind}: {text}.")
    return list(by_kind.values())


def _on_frame(
    function: Levels, geometry: Geometry, numbers: Normalization | None, frame: _Size
) -> Iterator[tuple[str, str]]:
    name = f"a {frame[1]}x{frame[0]} frame"
    found = _Placement.measured(function, frame)
    wanted = _Placement.measured(partial(_twin, geometry), frame)
    assert wanted
    if found is None:
        yield "crop", f"the function keeps nothing of {name}"
        return
    if found.size != wanted.size:
        sizes = (f"{each.size[1]}x{each.size[0]}" for each in (found, wanted))
        yield "size", "{} becomes {}, but the model wants {}".format(name, *sizes)
    if min(found.rows.step, found.columns.step) <= 0:
        yield "orientation", "the function mirrors or turns the picture"
        return

    image = _texture(frame)
    result = function(image)[0]
    filters = [step.filter for step in geometry.steps if isinstance(step, Resize)]
    candidates = list(dict.fromkeys([*filters, *FILTERS]))
    used = None
    if (found.size, found.picture) == (wanted.size, wanted.picture):
        used = _filter_used(
            result[found.picture],
            lambda each: _twin(geometry, image, each)[0][found.picture],
            candidates,
        )
    if used is None:
        used = _filter_used(
            result[found.picture], partial(found.as_resize_and_crop, image), candidates
        )
        # Nearest filters, and those that we do not know, may shift the picture by half a pixel.
        slack = 0.25 if used and FILTERS[used].reach else 0.75
        slack += found.size != wanted.size  # Another size is rounded differently.
        yield from (faults := list(_misplaced(found, wanted, name, slack)))
        if used in (None, *filters) and not faults and found.size == wanted.size:
            meant = filters[0] if filters else "none"
            yield "filter", f"the function filters in an unknown way, but the model wants {meant}"
    if used and filters and used not in filters:
        yield "filter", f"the function resizes with {used}, but the model wants {filters[0]}"
    if numbers and found.padding is not None and wanted.padding is not None:
        yield from _wrong_padding(found.padding, geometry, numbers)


def _misplaced(
    found: _Placement, wanted: _Placement, name: str, slack: float
) -> Iterator[tuple[str, str]]:
    def aspect(each: _Placement) -> str:
        if abs(each.aspect - 1) < 0.02:
            return "keep their proportions"
        return f"come out {each.aspect:.2f} times as wide for their height"

    def kept(each: _Placement) -> str:
        spans = ((round(axis.first), round(axis.last)) for axis in (each.columns, each.rows))
        return "x {} to {} and y {} to {}".format(*(end for span in spans for end in span))

    def place(each: _Placement) -> str:
        rows, columns = each.picture
        return f"x {columns.start} to {columns.stop} and y {rows.start} to {rows.stop}"

    if abs(found.aspect / wanted.aspect - 1) > 0.02 and aspect(found) != aspect(wanted):
        yield "aspect", f"shapes in {name} {aspect(found)}, but should {aspect(wanted)}"
    if max(found.rows.shift_from(wanted.rows), found.columns.shift_from(wanted.columns)) > slack:
        yield "crop", f"the function keeps {kept(found)} of {name}, not {kept(wanted)}"
    is_padded = found.padding is not None or wanted.padding is not None
    if is_padded and found.size == wanted.size and found.picture != wanted.picture:
        yield "padding", f"{name} fills {place(found)} of the result, not {place(wanted)}"


def _wrong_padding(
    levels: Array, geometry: Geometry, numbers: Normalization
) -> Iterator[tuple[str, str]]:
    plain, values = numbers.in_input_units(), []
    for pad in (step for step in geometry.steps if isinstance(step, Pad)):
        values.append(
            np.multiply(pad.value, plain.std) + plain.mean if pad.normalized else pad.value
        )
    if all(np.abs(levels - value).max() > _SAME for value in values):
        found, wanted = (
            ", ".join(f"{level + 0.0:g}" for level in np.broadcast_to(each, len(levels)).round())
            for each in (levels, values[-1])
        )
        yield "pad value", f"the function pads with the pixel ({found}), not ({wanted})"


def _twin(geometry: Geometry, image: Array, filter: str | None = None) -> Array:
    """The geometry on a gray image, with black padding, and with another filter if one is given."""
    x = image[..., None]
    for step in geometry.steps:
        if isinstance(step, Pad):
            step = replace(step, value=(0,))
        elif isinstance(step, Resize):
            step = replace(step, filter=filter or step.filter)
        x = step.apply(x)
    return np.moveaxis(x, -1, 0).astype(np.float64)


def _texture(frame: _Size) -> Array:
    """Noise with detail at every usual scale, and too faint for any filter to clip."""
    random, (rows, columns) = np.random.default_rng(0), np.indices(frame)
    layers = [random.integers(0, 56, frame)[rows // cell, columns // cell] for cell in (1, 3, 7)]
    return np.asarray(44 + np.sum(layers, 0), np.uint8)


def _filter_used(result: Array, made_with: Callable[[str], Array], names: list[str]) -> str | None:
    for name in names:
        made = made_with(name)
        if made.shape == result.shape and np.quantile(np.abs(made - result), 0.999) <= _SAME:
            return name
    return None
