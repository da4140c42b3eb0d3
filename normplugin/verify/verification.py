"""Runs a model beside its original, and gathers the evidence that the judge needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from normplugin import verbs
from normplugin.adapter.document import Document, Feeds, Runner
from normplugin.base.budget import Budget
from normplugin.base.errors import NormpluginError
from normplugin.graph.tensors import FLOAT_NAMES, Array, count, is_float
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.record import Record
from normplugin.verbs.extracting import stop_rounding
from normplugin.verify import distance, tolerances
from normplugin.verify.extremes import extremes
from normplugin.verify.fronts import CheckedFront, check_fronts, differ_in_form, share_fronts
from normplugin.verify.isolation import Models, NotLoaded
from normplugin.verify.judge import Evidence, Finding, Status, judge
from normplugin.verify.pairing import Side, applied, pair_up, without_rounding
from normplugin.verify.probes import (
    CannotRun,
    Probes,
    Shapes,
    find_probes,
    remedy,
    taking_any_frame,
)
from normplugin.verify.samples import Sample, read_samples
from normplugin.verify.values import Kind, varied
from normplugin.verify.verdict import Output, Verdict
from normplugin.verify.worker import Crashed, RunFailed, Stopped

Outputs = dict[str, Any]

_NUDGES = 3
# Labels agree by chance, so a model that gives only a few of them gets this many more samples.
_FEW_LABELS, _LABEL_SAMPLES = 256, 32


def verify(
    original_document: Document[Any],
    rewritten_document: Document[Any],
    shapes: Shapes,
    samples: Sequence[Sample] = (),
    taken: Record | None = None,
    tolerance: float | None = None,
    is_ours: bool = True,
    budget: Budget | None = None,
) -> Verdict:
    """``taken`` is what was extracted. A model that is not ``is_ours`` may be a narrower copy."""
    with Models(budget or Budget()) as models:
        if taken and taken.inputs:
            original_document = type(original_document)(models.file_of(original_document))
            stop_rounding(original_document, taken.inputs)
        original, rewritten = Side(original_document), Side(rewritten_document)
        raw = pair_up(original, rewritten, taken)
        terms = tolerances.choose(original, rewritten, tolerance, is_ours)
        shares = not is_ours or differ_in_form(original, rewritten)
        fronts = share_fronts(models, original, rewritten) if shares else []
        comparison = _Comparison(models, original, rewritten, terms, fronts, not samples)
        pipelines, run = raw.pipelines | (taken or Record()).inputs, comparison.reference
        try:
            if samples:
                comparison.add(read_samples(samples, raw, pipelines, shapes, run), must_run=True)
            else:
                comparison.add_generated(find_probes(raw, pipelines, shapes, run))
            # Our own rewrite has met small and large frames among the generated samples.
            if (samples or not is_ours) and (framed := taking_any_frame(raw, pipelines, shapes)):
                comparison.add_extremes(framed)
        except CannotRun as error:
            comparison.failure = Status.NOT_VERIFIED, f"the original cannot be run: {error}"
        except Stopped as error:
            comparison.stop(error)
        except MemoryError:
            comparison.stop(Stopped("comparing the outputs needs more memory than there is"))
    return comparison.verdict(similarity=not is_ours)


class _Comparison:
    def __init__(
        self,
        models: Models,
        original: Side,
        other: Side,
        terms: tolerances.Terms,
        fronts: list[CheckedFront],
        is_generated: bool,
    ):
        self._models, self._original, self._other, self._terms = models, original, other, terms
        self._file = models.file_of(original.document)
        self._plain = models.runner(original.document, self._file, "plain")
        self.reference = original.through(self._plain)
        self._candidate = other.through(
            models.runner(other.document, models.file_of(other.document), "optimized")
        )
        self._on_target = original.through(models.runner(other.document, self._file, "optimized"))
        self._fronts = fronts + check_fronts(models, original, other, "plain")
        self._fronts += check_fronts(models, other, original, "optimized")
        self._outputs: dict[str, Output] = {}
        self._samples, self._is_generated = 0, is_generated
        self._first: Feeds | None = None
        self._notes = [terms.note] if terms.note else []
        # How many entries were compared, or infinity once some were not whole numbers.
        self._labels = 0.0
        self.failure: tuple[Status, str] | None = None

    @cached_property
    def _exact(self) -> Runner:
        source, models = self._original.document, self._models
        return self._original.through(models.runner(source, models.copy_of(source), "exact"))

    @property
    def _is_settled(self) -> bool:
        return bool(self.failure) or any(o.status is Status.DIFFER for o in self._outputs.values())

    @property
    def _is_open(self) -> bool:
        """Whether more samples may settle an output."""
        outputs = (each for each in self._outputs.values() if not (each.fixed or each.skipped))
        return any(output.status is Status.NOT_VERIFIED for output in outputs)

    def add_generated(self, probes: Probes) -> None:
        usual = (Kind.USUAL, Kind.PICTURE)
        kinds = usual * 2 if self._terms.converted else tuple(Kind)
        self.add(probes.samples(kinds))
        if not self._is_settled:
            self._add_second_size(probes)
        if not self._is_settled and 0 < self._labels < _FEW_LABELS:
            more = enumerate(usual * (_LABEL_SAMPLES // 2), len(kinds))
            self.add(probes.generate(kind, seed) for seed, kind in more)
        if not self._is_settled and self._is_open:
            self.add(varied(dict(feeds)) for feeds in probes.samples(kinds))

    def _add_second_size(self, probes: Probes) -> None:
        if (other := probes.resized(self._on_both_runtimes)).shapes != probes.shapes:
            self.add([other.generate()])
        self._notes += [
            f"{name!r} was tried at one size only along axes {axes}, as the original took no other."
            for name, axes in probes.unchanged_in(other).items()
        ]

    def _on_both_runtimes(self, feeds: Feeds) -> Outputs:
        """The original's outputs. A size that it takes on only one runtime can show nothing."""
        expected = self.reference(feeds)
        if not isinstance(self._original.document, type(self._other.document)):
            try:
                self._candidate(feeds)
            except RunFailed as error:
                if self._blame(feeds, error)[0] is Status.NOT_VERIFIED:
                    raise
        return expected

    def add_extremes(self, pipelines: Mapping[str, Pipeline]) -> None:
        """Where it can, a resize runs alone: a quantized network was not made for such frames."""
        for frames, sample in extremes(self._first, pipelines) if self._first else ():
            if self.failure or any(front.fault for front in self._fronts):
                return
            if not all(self._resizes_alone(name, x) for name, x in frames.items()):
                self.add([sample])

    def _resizes_alone(self, name: str, frames: Array) -> bool:
        """Whether each model that holds a resize for this input could run it apart."""
        sides = (side.pipelines.get(name) for side in (self._original, self._other))
        fronts = [front for front in self._fronts if front.name == name]
        try:
            for front in fronts:
                front.check(frames)
        except RunFailed:
            return False
        return 0 < len(fronts) == sum(bool(each and each.framing) for each in sides)

    def stop(self, error: Stopped) -> None:
        """Our own samples are as likely a cause as the model."""
        if self._is_generated:
            reason = f"{error}; the samples were generated, so {remedy(True)}, or {error.remedy}"
        else:
            reason = f"{error}; give smaller samples, or {error.remedy}"
        self.failure = Status.NOT_VERIFIED, reason

    def verdict(self, similarity: bool) -> Verdict:
        terms, tolerance, notes = self._terms, self._terms.limits.tolerance, self._notes
        faults = ((Status.DIFFER, front.fault) for front in self._fronts if front.fault)
        if not (failure := next(faults, self.failure)):
            notes += dict.fromkeys(note for front in self._fronts for note in front.notes)
        verdict = Verdict(self._outputs, tolerance, self._samples, notes, failure, similarity)
        if self.failure and verdict.status == Status.DIFFER != self.failure[0]:
            verdict.notes.append(f"Not all checks were made, as {self.failure[1]}.")
        elif verdict.status == Status.DIFFER and terms.advice:
            verdict.notes.append(terms.advice)
        elif verdict.status == Status.NOT_VERIFIED and self._is_generated and not self.failure:
            verdict.notes.append("The samples were generated; try verify --images with real ones.")
        return verdict

    def add(self, samples: Iterable[Feeds], must_run: bool = False) -> None:
        for feeds in samples:
            try:
                expected = self.reference(feeds)
            except RunFailed as error:
                if not must_run:
                    continue  # Generated values need not be valid ones.
                if not isinstance(error, Crashed | NotLoaded):
                    raise NormpluginError(
                        f"the original cannot be run on a sample: {error}; give samples that fit it"
                    ) from error
                self.failure = Status.NOT_VERIFIED, f"the original cannot be run: {error}"
                return
            try:
                actual = self._candidate(feeds)
            except RunFailed as error:
                self.failure = self._blame(feeds, error)
                return
            if len(actual) != len(expected):
                self.failure = Status.DIFFER, f"there are {len(actual)}, not {len(expected)}"
                return
            self._compare(feeds, expected, _named_like(expected, actual))
            # Figures over all samples matter for the user's own, and for a narrower copy.
            all_differ = all(each.status is Status.DIFFER for each in self._outputs.values())
            if self.failure or (all_differ and self._is_generated and not self._terms.converted):
                return

    def _blame(self, feeds: Feeds, error: RunFailed) -> tuple[Status, str]:
        source, target = self._original.document, type(self._other.document)
        try:
            if not isinstance(source, target):
                target(self._file)  # A runtime that cannot read the original is no witness.
            self._on_target(feeds)
        except NormpluginError:
            pass
        except RunFailed as own:
            if type(own) is type(error):
                ours = self._is_generated and not isinstance(error, NotLoaded)
                advice = f"; the generated samples may not suit it, so {remedy(guessed=False)}"
                reason = f"the original fails in the same way: {error}{advice * ours}"
                return Status.NOT_VERIFIED, reason
        return Status.DIFFER, f"the original runs, but the other model does not: {error}"

    def _compare(self, feeds: Feeds, expected: Outputs, actual: Outputs) -> None:
        self._samples, self._first = self._samples + 1, self._first or feeds

        def lazily(run: Callable[[], Outputs]) -> Callable[[], Outputs]:
            return cache(lambda: self._attempt(lambda: _named_like(expected, run())))

        sources = {
            "again": lazily(partial(self.reference, feeds)),
            "varied": lazily(lambda: self.reference(varied(dict(feeds)))),
            "actual_varied": lazily(lambda: self._candidate(varied(dict(feeds)))),
            "on_target": lazily(partial(self._on_target, feeds)),
            "exact": lazily(lambda: self._exact(feeds)),
            "nudged": lazily(partial(self._nudged, feeds)),
        }
        declared = dict(zip(expected, self._original.graphs[0].outputs, strict=False))
        for name, want in expected.items():
            got = _retyped(actual[name], want) if self._terms.converted else actual[name]
            got, y = self._unrounded(name, got, want), declared.get(name)
            output = self._outputs.setdefault(name, Output(fixed=bool(y and y.fixed)))
            responds, is_free = output.status is Status.MATCH, not y or count(y.shape) is None
            evidence = Evidence(want, got, responds=responds, has_free_sizes=is_free)
            finding = self._judge(output.status, name, evidence, sources)
            output.findings.append(finding)
            if not output.fixed:
                values = distance.entries(want)
                are_labels = not is_float(values.dtype) or np.array_equal(values, np.rint(values))
                self._labels += values.size if are_labels else np.inf
            if finding.difference is not None:
                same, rows = distance.top1(want, got)
                output.same_winners, output.rows = output.same_winners + same, output.rows + rows
                output.cosines += [c] if (c := distance.cosine(want, got)) is not None else []

    def _unrounded(self, name: str, got: Any, want: Any) -> Any:
        roundings = self._original.rounds_to(name) + self._other.rounds_to(name)
        return without_rounding(got, want, roundings)

    def _attempt(self, run: Callable[[], Outputs]) -> Outputs:
        """Evidence that cannot be had excuses nothing."""
        try:
            return run()
        except Stopped as error:
            self.stop(error)
        except (RunFailed, NormpluginError):
            pass
        return {}

    def _judge(
        self,
        so_far: Status,
        name: str,
        evidence: Evidence,
        sources: Mapping[str, Callable[[], Outputs]],
    ) -> Finding:
        """Evidence costs runs, so each piece is fetched only while it can change the verdict."""
        limits = self._terms.limits
        finding = judge(evidence, limits)

        def consider(*kinds: str) -> Finding:
            nonlocal evidence
            found = {kind: sources[kind]()[name] for kind in kinds if name in sources[kind]()}
            if "actual_varied" in found:
                varied = found["actual_varied"], found.get("varied")
                found["actual_varied"] = self._unrounded(name, *varied)
            evidence = replace(evidence, **found)
            return judge(evidence, limits)

        if so_far is Status.DIFFER:
            return finding
        for kind in ("again", "exact", "on_target", "nudged"):
            if finding.status is Status.DIFFER:
                finding = consider(kind)
        is_open = finding.status is Status.NOT_VERIFIED and finding.difference is not None
        return consider("again", "varied", "actual_varied") if is_open else finding

    @cached_property
    def _unbaked(self) -> tuple[Runner, dict[str, Pipeline]]:
        """Whole numbers have no neighbours a rounding away, so their steps are done in NumPy."""
        side = self._original
        if all(each.outer.dtype in FLOAT_NAMES for each in side.pipelines.values()):
            return self._plain, side.pending.inputs
        _, taken = verbs.extract(bare := type(side.document)(self._file), outputs=False)
        run = self._models.runner(bare, self._models.file_of(bare), "plain")
        return run, side.pending.inputs | taken.inputs

    def _nudged(self, feeds: Feeds) -> Outputs:
        """The original on a sample, and on samples a rounding away before and after their steps."""
        (run, pipelines), rng = self._unbaked, np.random.default_rng(0)

        def nudge(x: Array, size: float) -> Array:
            if self._terms.on_levels and x.dtype in (np.int8, np.uint8):
                return np.asarray(x ^ (rng.random(x.shape) < 8 * size))
            if not is_float(x.dtype):
                return x
            return np.asarray(x * (1 + size * rng.integers(-2, 3, x.shape)), x.dtype)

        def outputs(size: float) -> Outputs:
            adapted = applied(pipelines, {name: nudge(x, size) for name, x in feeds.items()})
            return self._original.finish(run({n: nudge(x, size) for n, x in adapted.items()}))

        runs = [outputs(size) for size in (0, *[self._terms.rounding] * _NUDGES)]
        return {name: [each[name] for each in runs] for name in runs[0]}


def _named_like(expected: Outputs, actual: Outputs) -> Outputs:
    """By name where the names agree, else by position."""
    if actual.keys() == expected.keys():
        return actual
    return dict(zip(expected, actual.values(), strict=False))


def _retyped(output: Any, like: Any) -> Any:
    both_float = all(isinstance(x, np.ndarray) and is_float(x.dtype) for x in (output, like))
    return output.astype(like.dtype) if both_float else output
