"""Checks a model's resizing apart from its network.

A resize is defined only to a gray level, and one level moves a network's outputs by far more than
the tolerance. So the front is run alone and held against its NumPy twin, and the model without a
front is fed what this one really gave.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from normplugin.adapter.document import Mode, Runner
from normplugin.graph.tensors import Array, dtype_named
from normplugin.pipeline import marks, removing
from normplugin.pipeline.pipeline import Pipeline
from normplugin.verify.isolation import Models
from normplugin.verify.pairing import Side
from normplugin.verify.worker import RunFailed

# In gray levels: for all but one value in a thousand, and for all.
_NEARLY_ALL, _ALL = 2, 4
# For values that are not gray levels, as a share of the largest.
_UNROUNDED = 1e-4


class CheckedFront:
    """Stands in for ``Framing.apply``, and keeps count of how the two differ."""

    def __init__(self, name: str, pipeline: Pipeline, run: Runner) -> None:
        assert pipeline.framing
        self.name, self._pipeline, self._op, self._run = name, pipeline, pipeline.framing, run
        self._last: tuple[Array, Array] | None = None
        self._frames: dict[str, int] = {}
        self._worst = 0.0
        self.fault = ""

    def __call__(self, fed: Array) -> Array:
        try:
            return self.check(fed)
        except RunFailed:
            return self._op.apply(fed)  # The whole model will fail too, and be blamed.

    def check(self, fed: Array) -> Array:
        if not (self._last and self._last[0] is fed):
            self._last = fed, self._checked(fed)
        return self._last[1]

    def _checked(self, fed: Array) -> Array:
        (found,) = self._run({self.name: fed}).values()
        expected = self._op.apply(fed)
        height, width = self._pipeline.frame_of(fed.shape)
        self._frames[frame := f"{width}x{height}"] = height * width
        if problem := self._problem(expected, found):
            self.fault = f"on a frame of {frame}, the resizing of {self.name!r} {problem}"
            return expected
        return np.asarray(found)

    def _problem(self, expected: Array, found: Array) -> str:
        if found.shape != expected.shape:
            return f"gives {list(found.shape)}, not {list(expected.shape)}"
        gaps = np.abs(found - expected)
        if not self._op.levels:
            is_close = gaps.max() <= _UNROUNDED * np.abs(expected).max()
            return "" if is_close else f"is off by {gaps.max():.3g}"
        self._worst = max(self._worst, gaps.max())
        is_close = gaps.max() <= _ALL and np.mean(gaps > _NEARLY_ALL) <= 1e-3
        return "" if is_close else f"is off by up to {gaps.max():.0f} gray levels"

    @property
    def notes(self) -> list[str]:
        if not self._frames:
            return []
        smallest, *_, largest = sorted([*self._frames] * 2, key=self._frames.__getitem__)
        sizes = ", ".join(self._frames) if len(self._frames) <= 4 else f"{smallest} to {largest}"
        worst = round(self._worst)
        how = f"to within {worst} of 255 levels" if worst else "exactly"
        how = how if self._op.levels else "to within rounding"
        return [f"The steps of {self.name!r} were followed {how}, on frames of {sizes}."]


def check_fronts(models: Models, framed: Side, bare: Side, mode: Mode) -> list[CheckedFront]:
    """Feed ``bare`` through each front that only ``framed`` has."""
    found = {
        name: _alone(models, framed, name, each, mode) for name, each in bare.pending.inputs.items()
    }
    checks = {name: check for name, check in found.items() if check}
    bare.fronts |= checks
    return list(checks.values())


def differ_in_form(original: Side, other: Side) -> bool:
    """Our own rewrites keep a front as it is, unless the native kernel takes its place."""
    has_front = any(pipeline.frames for pipeline in original.pipelines.values())
    return has_front and any(other.document.lift()[0].each(marks.KernelCall))


def share_fronts(models: Models, original: Side, other: Side) -> list[CheckedFront]:
    """Where both have a front, check each, and feed both networks from the original's."""
    checks = []
    for name in (name for name in original.pipelines if name in other.pipelines):
        ours = _alone(models, original, name, original.pipelines[name], "plain")
        theirs = ours and _alone(models, other, name, other.pipelines[name], "optimized")
        if ours and theirs:
            other.document = bare = type(other.document)(models.file_of(other.document))
            removing.remove_framing((graphs := bare.lift())[0], name, other.pipelines[name])
            bare.write(graphs)
            other.fronts[name] = partial(_in_place_of, theirs, ours)
            checks += [ours, theirs]
    return checks


def _in_place_of(theirs: CheckedFront, ours: CheckedFront, fed: Array) -> Array:
    theirs.check(fed)  # It is cut out of its model, so nothing else would show that it fails.
    return ours(fed)


def _alone(
    models: Models, side: Side, name: str, pipeline: Pipeline, mode: Mode
) -> CheckedFront | None:
    if not (op := pipeline.framing):
        return None
    alone = type(side.document)(models.file_of(side.document))
    x = alone.lift()[0].inputs[name]
    if (end := marks.find_end(x, op)) is None:
        return None
    alone.isolate(x, end, dtype_named(op.dtype) if end.dtype is None else end.dtype)
    return CheckedFront(name, pipeline, models.runner(alone, models.file_of(alone), mode))
