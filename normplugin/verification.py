"""Runs a rewritten model beside its original, and compares the outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from normplugin.document import Document, Feeds, Runner, first_line
from normplugin.errors import NormpluginError
from normplugin.graph import ops
from normplugin.graph.nodes import Graph
from normplugin.graph.tensors import FLOATS, SMALL, Array, dtype_name, is_float, precision
from normplugin.inputs.record import Step
from normplugin.probes import SPREADS, CannotRun, Probes, Shapes, find_probes
from normplugin.report import printable

# Of the largest difference over the largest output, by the narrowest type that a model uses.
TOLERANCES = {"bf16": 8e-2, "f16": 1e-2, "f32": 1e-4, "f64": 1e-9}
# An original that is this many tolerances from itself, on inputs a rounding apart, tells nothing.
_CHAOTIC = 10


@dataclass
class Verdict:
    """The worst difference of each output, and the most that was allowed it."""

    differences: dict[str, tuple[float, float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return all(found <= allowed for found, allowed in self.differences.values())

    def record(self, name: str, found: float, allowed: float) -> None:
        before = self.differences.get(name, (0.0, np.inf))
        self.differences[name] = max(before, (found, allowed), key=lambda p: (p[0] / p[1], -p[1]))

    def __str__(self) -> str:
        rows = sorted(self.differences.items(), key=lambda row: -row[1][0] / row[1][1])
        lines = [
            f"  {name}: {found:.1e} (allowed {allowed:.1e})" for name, (found, allowed) in rows
        ]
        title = "Outputs match" if self.ok else "Outputs differ"
        head = [f"{title}. Worst difference over the largest value:"] if rows else []
        return "\n".join(map(printable, [*head, *lines, *dict.fromkeys(self.notes)]))


def difference(expected: Any, actual: Any) -> float:
    """Infinite for another shape or type, or for a NaN or infinity that is not in both."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return difference(np.array(list(expected.values())), np.array(list(actual.values())))
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        return max(map(difference, expected, actual), default=0.0)
    expected, actual = np.asarray(expected), np.asarray(actual)
    if expected.shape != actual.shape or expected.dtype != actual.dtype:
        return np.inf
    if not is_float(expected.dtype):
        return float(np.mean(expected != actual)) if expected.size else 0.0
    expected, actual = expected.astype(np.float64), actual.astype(np.float64)
    finite = np.isfinite(expected)
    if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
        return np.inf
    if not np.isfinite(actual[finite]).all():
        return np.inf
    gap = np.abs(expected[finite] - actual[finite]).max(initial=0)
    return float(gap / np.abs(expected[finite]).max(initial=1e-30))


class Side:
    """One of the two models. ``pending`` are the steps that we apply for it."""

    def __init__(self, document: Document[Any]) -> None:
        self.document, self.graphs, self.steps = document, document.lift(), document.steps
        self.inputs = self.graphs[0].inputs
        for name, step in self.steps.items():
            step.check(name, self.inputs.get(name))
        self.pending: dict[str, Step] = {}

    def runner(self, optimized: bool = True, document: Document[Any] | None = None) -> Runner:
        run = (document or self.document).runner(optimized)
        return lambda feeds: run(self.adapt(feeds))

    def adapt(self, feeds: Feeds) -> dict[str, Array]:
        return {n: self.pending[n].apply(x) if n in self.pending else x for n, x in feeds.items()}


def pair_up(original: Side, rewritten: Side, taken: Mapping[str, Step] | None = None) -> Side:
    """Let the records say who normalizes for whom. Gives the side that takes the raw input."""
    if original.inputs.keys() != rewritten.inputs.keys():
        names = [", ".join(map(repr, side.inputs)) for side in (original, rewritten)]
        raise NormpluginError(f"the models have different inputs, {names[0]} against {names[1]}")
    for side, other in ((original, rewritten), (rewritten, original)):
        own = {name for name, step in side.steps.items() if step.state == "baked"}
        baked = {name: step for name, step in other.steps.items() if step.state == "baked"}
        side.pending = {name: step for name, step in baked.items() if name not in own}
    rewritten.pending |= taken or {}
    return rewritten if original.pending else original


def verify(
    original_document: Document[Any],
    rewritten_document: Document[Any],
    shapes: Shapes,
    samples: Sequence[Path] = (),
    taken: Mapping[str, Step] | None = None,
) -> Verdict:
    """``taken`` are extracted steps. Raises ``CannotRun`` if the original does not run."""
    original, rewritten = Side(original_document), Side(rewritten_document)
    raw = pair_up(original, rewritten, taken)
    try:
        reference = original.runner(optimized=False)
    except Exception as error:
        raise CannotRun(first_line(error)) from error
    probes = find_probes(raw.inputs, {**raw.steps, **(taken or {})}, shapes, reference)
    comparison = _Comparison(original, rewritten, reference)
    for feeds in probes.from_files(samples) if samples else _generated(probes):
        comparison.add(feeds, must_run=bool(samples))
    if not comparison.verdict.differences:
        raise CannotRun("its outputs are not finite, or not repeatable, on these inputs")
    return comparison.verdict


def _generated(probes: Probes) -> Iterable[Feeds]:
    return (probes.generate(spread, seed) for seed, spread in enumerate(SPREADS))


class _Comparison:
    def __init__(self, original: Side, rewritten: Side, reference: Runner) -> None:
        self.verdict, self._original, self._reference = Verdict(), original, reference
        self._candidate: Callable[[], Runner] = cache(rewritten.runner)
        graphs = [*original.graphs, *rewritten.graphs]
        self._tolerance = TOLERANCES[_narrowest(graphs)]
        self._random = any(node.op == ops.Opaque(True) for g in graphs for node in g.nodes)
        target, source = type(rewritten.document), original.document

        @cache
        def baseline() -> Runner:
            same = isinstance(source, target)
            return original.runner(document=source if same else target(source.source))

        self._baseline = baseline

    def add(self, feeds: Feeds, must_run: bool) -> None:
        try:
            expected = self._reference(feeds)
        except Exception as error:
            if must_run:
                raise CannotRun(first_line(error)) from error
            return
        try:
            actual = self._candidate()(feeds)
        except Exception as error:
            self.verdict.record("the rewritten model", np.inf, self._tolerance)
            self.verdict.notes.append(f"It does not run: {first_line(error)}")
            return
        if len(actual) != len(expected):
            self.verdict.record("the number of outputs", np.inf, self._tolerance)
            return
        again = self._reference(feeds) if self._random else expected
        by_name = actual.keys() == expected.keys()
        second_opinions = cache(lambda: self._second_opinions(feeds))
        for at, (name, want) in enumerate(expected.items()):
            got = actual[name] if by_name else list(actual.values())[at]
            if difference(want, again[name]):
                self.verdict.notes.append(
                    f"Output {name!r} is random, so only its shape was compared."
                )
                self.verdict.record(
                    name, 0 if np.shape(want) == np.shape(got) else np.inf, self._tolerance
                )
            elif (found := difference(want, got)) > self._tolerance:
                self._judge(name, want, got, found, [outputs[at] for outputs in second_opinions()])
            elif not _all_nan(want):
                self.verdict.record(name, found, self._tolerance)

    def _judge(self, name: str, want: Any, got: Any, found: float, opinions: list[Any]) -> None:
        """A difference is not ours if the original shows it too."""
        on_target = opinions[1:]
        noise = max(difference(want, other) for other in opinions)
        if on_target and difference(on_target[0], got) <= self._tolerance:
            self.verdict.notes.append(
                f"The runtime's own optimizations move {name!r} by {found:.1e}, also in the "
                "original, so that was compared instead."
            )
            self.verdict.record(name, difference(on_target[0], got), self._tolerance)
        elif noise > _CHAOTIC * self._tolerance and found <= 4 * noise:
            self.verdict.notes.append(
                f"Rounding alone upsets {name!r} on one input, which was skipped."
            )
        else:
            allowed = min(max(self._tolerance, 4 * noise), _CHAOTIC * self._tolerance)
            self.verdict.record(name, found, allowed)

    def _second_opinions(self, feeds: Feeds) -> list[list[Any]]:
        """The original on inputs a rounding away, and as the target runtime runs it."""
        rng, nudged = np.random.default_rng(0), self._original.adapt(feeds)
        for name, x in nudged.items():
            if is_float(x.dtype):
                nudged[name] = (x * (1 + precision(x.dtype) * rng.integers(-2, 3, x.shape))).astype(
                    x.dtype
                )
        opinions = [self._original.document.runner(optimized=False)(nudged)]
        try:
            opinions.append(self._baseline()(feeds))
        except Exception:
            self.verdict.notes.append("The target runtime cannot run the original.")
        return [list(outputs.values()) for outputs in opinions]


def _all_nan(output: Any) -> bool:
    is_array = isinstance(output, np.ndarray) and output.size and is_float(output.dtype)
    return bool(is_array and np.isnan(output).all())


def _narrowest(graphs: list[Graph]) -> str:
    used = set()
    for node in (node for graph in graphs for node in graph.nodes):
        used |= {value.dtype for value in node.outputs}
        used |= {v.constant.stored for v in node.inputs if v.constant and v.constant.size <= SMALL}
        if isinstance(node.op, ops.Linear) and node.op.weights:
            used.add(node.op.weights.source.stored)
    names = {dtype_name(dtype) for dtype in used if dtype in FLOATS.values()}
    return next((name for name in TOLERANCES if name in names), "f32")
