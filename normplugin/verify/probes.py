"""Inputs on which to run a model, generated at sizes that it accepts."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from normplugin.adapter.document import Feeds, Runner
from normplugin.base.errors import NormpluginError, check_choice, first_line
from normplugin.graph import ops
from normplugin.graph.nodes import Value
from normplugin.graph.tensors import Array, count, is_float
from normplugin.graph.wording import shape_text
from normplugin.inputs.requests import default_port
from normplugin.pipeline.channels import first_convolution
from normplugin.pipeline.finding import Found, find_normalization
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.steps import Clamp
from normplugin.verify import values
from normplugin.verify.isolation import NotLoaded
from normplugin.verify.pairing import Side
from normplugin.verify.sizing import Axes, Sizing, guesses, within
from normplugin.verify.values import Kind
from normplugin.verify.worker import Crashed, RunFailed, Stopped, TimedOut

Shapes = Mapping[str | None, Sequence[int]]

# For an input that takes any frame, in turn: wide, large, upright and small.
_FRAMES = ((270, 480), (720, 1280), (334, 100), (46, 62))
_MAX_ELEMENTS = 1 << 27
# Each guess that crashes the runtime or fills the memory costs a new process.
_COSTLY_GUESSES = 3
# A bound beyond this one stands for none.
_WIDEST_CLIP = 1e4


class CannotRun(NormpluginError):
    pass


@dataclass(frozen=True)
class Probes:
    """``pipelines`` says which inputs take raw values, and ``any_frame`` which vary in size.

    ``own`` holds the normalizations that the graph has without a record.
    """

    inputs: Mapping[str, Value]
    pipelines: Mapping[str, Pipeline]
    sizing: Sizing
    any_frame: Collection[str]
    own: Mapping[str, Pipeline]

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return self.sizing.shapes

    @property
    def elements(self) -> int:
        return max(map(math.prod, self.shapes.values()), default=0)

    def generate(self, kind: Kind = Kind.USUAL, seed: int = 0) -> dict[str, Array]:
        rng = np.random.default_rng(seed)
        frame = _FRAMES[seed % len(_FRAMES)]
        return {
            name: self._values(name, self.shape_for(name, frame), kind, rng) for name in self.inputs
        }

    def shape_for(self, name: str, frame: tuple[int, int]) -> tuple[int, ...]:
        shape = self.shapes[name]
        return with_frame(self.pipelines[name], shape, frame) if name in self.any_frame else shape

    def samples(self, kinds: Sequence[Kind]) -> Iterator[Feeds]:
        """What verification feeds when the user gives nothing."""
        return (self.generate(kind, seed) for seed, kind in enumerate(kinds))

    def resized(self, run: Runner) -> Probes:
        """With a second size for each guessed axis, as far as ``run`` accepts one."""

        def accepts(sizing: Sizing) -> bool:
            probes = replace(self, sizing=sizing)
            try:
                return probes.elements <= _MAX_ELEMENTS and run(probes.generate()) is not None
            except TimedOut:
                raise
            except (RunFailed, Stopped):
                return False

        return replace(self, sizing=self.sizing.changed(accepts))

    def unchanged_in(self, other: Probes) -> dict[str, list[int]]:
        """By input, the guessed axes that have the same size in both."""
        found = {
            name: [
                axis
                for axis, label in enumerate(labels)
                if isinstance(label, str) and self.shapes[name][axis] == other.shapes[name][axis]
            ]
            for name, labels in self.sizing.labels.items()
        }
        return {name: axes for name, axes in found.items() if axes}

    def _values(
        self, name: str, shape: tuple[int, ...], kind: Kind, rng: np.random.Generator
    ) -> Array:
        x, pipeline = self.inputs[name], self.pipelines.get(name)
        assert x.dtype is not None
        if pipeline and pipeline.frames and pipeline.outer.levels:
            made = values.pixels(kind, shape, np.dtype(np.uint8), rng)
        elif (
            is_float(x.dtype)
            and not pipeline
            and values.is_control(math.prod(shape), self.elements)
        ):
            made = values.controls(kind, shape, rng)
        elif is_float(x.dtype):
            made, pipeline = values.floats(kind, shape, rng), pipeline or self.own.get(name)
            made = _as_fed(pipeline, made) if pipeline and kind is not Kind.RAW else made
        elif pipeline and x.dtype.itemsize == 2:
            made = _as_fed(pipeline, values.floats(kind, shape, rng)).round()
            made = made.clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        elif x.dtype.itemsize == 1 and x.dtype.kind in "iu":
            made = values.pixels(kind, shape, x.dtype, rng)
        else:
            # A long input that stands alone is no mask, and may well hold bytes.
            is_data = len(self.inputs) == 1 and math.prod(shape) > values.FEW
            guess = 256 if is_data and kind is Kind.PICTURE and x.dtype.kind != "b" else None
            made = values.integers(kind, shape, _table_rows(x) or guess, rng)
        return np.asarray(made).astype(x.dtype)


def find_probes(
    side: Side, pipelines: Mapping[str, Pipeline], given: Shapes, run: Runner
) -> Probes:
    """Choose sizes for the dynamic axes of ``side`` that ``run`` accepts."""
    inputs = side.inputs
    named = {name or default_port(inputs, pipelines): tuple(shape) for name, shape in given.items()}
    for name, shape in named.items():
        check_choice("input", name, inputs)
        _check_fits(name, inputs[name], shape, side.document.size_bounds(name))
    if unfed := [name for name, x in inputs.items() if x.dtype is None or x.dtype.kind in "OSU"]:
        raise CannotRun(f"no values can be generated for input {unfed[0]!r}; give --arrays")
    any_frame, own = taking_any_frame(side, pipelines, given), _own_normalizations(side, pipelines)
    axes = {
        name: _axes(side, name, pipelines.get(name), named.get(name), name in any_frame)
        for name in inputs
    }
    failures: list[Exception] = []
    tried, most = [], _MAX_ELEMENTS
    for sizing in guesses(axes):
        probes = Probes(inputs, pipelines, sizing, any_frame, own)
        if probes.shapes in tried or probes.elements > most:
            continue
        tried.append(probes.shapes)
        try:
            run(probes.generate())
            return probes
        except NotLoaded as error:
            raise CannotRun(first_line(error)) from error
        except TimedOut:
            raise
        except Exception as error:
            failures.append(error)
            most = probes.elements // 2 if isinstance(error, Stopped) else most
        if sum(isinstance(each, Crashed | Stopped) for each in failures) >= _COSTLY_GUESSES:
            break
    if stopped := [each for each in failures if isinstance(each, Stopped)]:
        raise stopped[0]
    problem = first_line(failures[0]) if failures else f"they exceed {_MAX_ELEMENTS} elements"
    guessed = any(name not in named and count(x.shape) is None for name, x in inputs.items())
    raise CannotRun(f"the generated samples may not suit it ({problem}); {remedy(guessed)}")


def taking_any_frame(
    side: Side, pipelines: Mapping[str, Pipeline], given: Shapes
) -> dict[str, Pipeline]:
    """Those for which neither baking nor the user has fixed a size."""
    named = {name or default_port(side.inputs, pipelines) for name in given}
    return {n: p for n, p in pipelines.items() if p.frames and not p.frames.size and n not in named}


def _own_normalizations(side: Side, pipelines: Mapping[str, Pipeline]) -> dict[str, Pipeline]:
    """A model that subtracts a mean of 1000 gives one label to all values around zero."""
    names = [
        name
        for name, x in side.inputs.items()
        if is_float(x.dtype) and name not in pipelines
        if not all(isinstance(node.op, ops.Linear) for node in x.readers)
    ]
    inputs = side.document.graphs()[0].inputs if names else {}
    found = {
        n: find_normalization(inputs[n], side.document.declared_channel_axis(n)) for n in names
    }
    return {name: each.pipeline for name, each in found.items() if isinstance(each, Found)}


def remedy(guessed: bool) -> str:
    return "give real samples with --images or --arrays" + ", or sizes with --shape" * guessed


def fits(x: Value, shape: tuple[int, ...]) -> bool:
    sizes = enumerate(shape)
    return x.rank in (None, len(shape)) and all(x.size(at) in (None, size) for at, size in sizes)


def _check_fits(name: str, x: Value, shape: tuple[int, ...], bounds: Mapping[int, range]) -> None:
    if not fits(x, shape):
        raise NormpluginError(f"input {name!r} is {shape_text(x)}; give a --shape that fits it")
    if within(shape, bounds) != shape:
        raise NormpluginError(
            f"input {name!r} bounds its sizes, and the nearest shape that it takes is "
            f"{list(within(shape, bounds))}; give a --shape that fits it"
        )


def _axes(
    side: Side, name: str, pipeline: Pipeline | None, given: tuple[int, ...] | None, any_frame: bool
) -> Axes:
    x = side.inputs[name]
    convolution = first_convolution(x)
    unknown = (pipeline and pipeline.outer.rank) or (1 - convolution.axis if convolution else 2)
    rank = len(given) if given else unknown if x.rank is None else x.rank
    known: list[int | None] = [None] * rank
    if convolution and convolution.count and not given:
        known[convolution.axis] = convolution.count
    if pipeline and pipeline.outer.axis is not None and pipeline.depth and not given:
        known[pipeline.outer.axis] = pipeline.depth
    sizes = [known[axis] if (size := x.size(axis)) is None else size for axis in range(rank)]
    if pipeline and any_frame:  # Each sample has a frame of its own, so those axes need no guess.
        framed = with_frame(pipeline, (-1,) * rank, _FRAMES[0])
        sizes = [size if own < 0 else own for size, own in zip(sizes, framed, strict=True)]
    return Axes(
        tuple(sizes), side.document.size_names(name), side.document.size_bounds(name), given
    )


def with_frame(pipeline: Pipeline, shape: Sequence[int], frame: tuple[int, int]) -> tuple[int, ...]:
    """A shape that is fed, with the same batch, for frames of another size."""
    sizes = zip(pipeline.fed_shape(frame), shape, strict=True)
    return tuple(new if isinstance(new, int) else old for new, old in sizes)


def _as_fed(pipeline: Pipeline, values: Array) -> Array:
    """Values of a normalized tensor's size, in the caller's units. Some reach past a clip."""
    zero, one = pipeline.in_outer_units([0]), pipeline.in_outer_units([1])
    if (clip := pipeline.find(Clamp)) and not pipeline.changes_values:
        low, high = np.clip([clip.low, clip.high], -_WIDEST_CLIP, _WIDEST_CLIP)
        zero, one = (low + high) / 2, high
    zero, one = (pipeline.outer.per_channel(each) for each in (zero, one))
    return np.asarray(values * (one - zero) + zero)


def _table_rows(x: Value) -> int | None:
    """If an integer input looks up a table and nothing else, the table's length."""
    rows = []
    for node in x.readers:
        if isinstance(node.op, ops.Cast | ops.Reshape) and node.input is x:
            rows.append(_table_rows(node.output))
        elif isinstance(node.op, ops.Gather) and node.input is not x:
            rows.append(node.input.size(node.op.axis))
    return min(filter(None, rows), default=None)
