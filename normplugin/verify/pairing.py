"""Feeds two models alike, though one of them may normalize for itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from normplugin.adapter.document import Document, Feeds, Runner
from normplugin.base.errors import NormpluginError
from normplugin.graph.tensors import (
    FLOAT_NAMES,
    Array,
    DType,
    dtype_name,
    dtype_named,
    is_float,
    precision,
)
from normplugin.inputs.geometry import geometry_of
from normplugin.inputs.normalization import format_of
from normplugin.pipeline.matching import Matched, match
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.record import Record

# Two models that both round may fall on either side of a half, in this share of the values.
_TIES = 0.01


class Side:
    """One of the two models. ``pending`` are the pipelines that we apply for it."""

    def __init__(self, document: Document[Any]) -> None:
        self.document, self.graphs = document, document.lift()
        self.inputs = self.graphs[0].inputs
        self.at_inputs = match(document.record.inputs, self.inputs)
        self.at_outputs = match(document.record.outputs, document.outputs(self.graphs[0]))
        self.pipelines = self.at_inputs.fitting
        self.pending = Record()
        # What to run in place of a Framing that the model lacks.
        self.fronts: dict[str, Callable[[Array], Array]] = {}

    def adapt(self, feeds: Feeds) -> dict[str, Array]:
        """A raw sample as this model takes it."""
        pending = self.pending.inputs.items()
        rest = {name: p.behind_framing if name in self.fronts else p for name, p in pending}
        framed = {name: front(feeds[name]) for name, front in self.fronts.items()}
        adapted = applied(rest, {**feeds, **framed})
        for name, x in adapted.items():
            own = self.inputs[name].dtype
            if is_float(x.dtype) and is_float(own) and (name in rest or name not in framed):
                adapted[name] = x.astype(own, copy=False)
        return adapted

    def finish(self, outputs: dict[str, Any]) -> dict[str, Any]:
        """This model's outputs as the caller gets them, but in f32 where they change their type."""
        finished = dict(outputs)
        for name, pipeline in (self.pending.outputs | self.at_outputs.baked).items():
            if (y := outputs.get(name)) is not None:
                y = pipeline.exactly(y) if name in self.pending.outputs else y
                is_same = pipeline.outer.dtype == pipeline.inner.dtype
                finished[name] = y.astype(dtype_named(pipeline.inner.dtype if is_same else "f32"))
        return finished

    def through(self, run: Runner) -> Runner:
        """From a raw sample to the caller's outputs."""
        return lambda feeds: self.finish(run(self.adapt(feeds)))

    def rounds_to(self, name: str) -> list[DType]:
        """The type to which baked steps narrow an output, if they do."""
        pipeline = self.at_outputs.baked.get(name)
        narrows = pipeline and pipeline.outer.dtype not in (pipeline.inner.dtype, "f32")
        return [dtype_named(pipeline.outer.dtype)] if pipeline and narrows else []


def without_rounding(got: Any, want: Any, roundings: Sequence[DType]) -> Any:
    """Takes from ``got`` as much of its difference as the rounding of one or both explains."""
    if not roundings or np.shape(got) != np.shape(want):
        return got
    step = np.abs(want) * precision(roundings[0]) if is_float(roundings[0]) else 1
    slack = step * (float(np.mean(got != want) <= _TIES) if roundings[1:] else 0.5)
    return (got - np.nan_to_num(got - want).clip(-slack, slack)).astype(got.dtype)


def pair_up(original: Side, rewritten: Side, taken: Record | None = None) -> Side:
    """Let the records say who normalizes for whom. Gives the side that takes the raw input."""
    taken = taken or Record()
    if original.inputs.keys() != rewritten.inputs.keys():
        names = [", ".join(map(repr, side.inputs)) for side in (original, rewritten)]
        raise NormpluginError(f"the models have different inputs, {names[0]} against {names[1]}")
    for side, other in ((original, rewritten), (rewritten, original)):
        side.pending = Record(
            _lacking(side.at_inputs, other.at_inputs), _lacking(side.at_outputs, other.at_outputs)
        )
    for name, x in original.inputs.items():
        adapted = name in original.pending.inputs | rewritten.pending.inputs | taken.inputs
        types = {dtype_name(x.dtype), dtype_name(rewritten.inputs[name].dtype)} - {None}
        if not adapted and len(types) > 1 and not types <= set(FLOAT_NAMES):
            raise NormpluginError(
                f"the models take different types at input {name!r}, and no record says how to "
                "convert; compare baked models with their original"
            )
    rewritten.pending.inputs.update(taken.inputs)
    rewritten.pending.outputs.update(taken.outputs)
    return rewritten if original.pending.inputs else original


def _lacking(own: Matched, other: Matched) -> dict[str, Pipeline]:
    """What is baked into the other model alone."""
    own.check_shared_with(other)
    for name in own.baked.keys() & other.baked.keys():
        both = own.baked[name], other.baked[name]
        if len({(format_of(each), geometry_of(each)) for each in both}) > 1:
            how = "to give different formats" if both[0].is_output else "to be fed differently"
            raise NormpluginError(
                f"the models are baked {how} at {both[0].port} {name!r}; "
                "compare baked models with their original"
            )
    return {name: each for name, each in other.baked.items() if name not in own.baked}


def applied(pipelines: Mapping[str, Pipeline], feeds: Feeds) -> dict[str, Array]:
    return {n: pipelines[n].apply(x, feeds) if n in pipelines else x for n, x in feeds.items()}
