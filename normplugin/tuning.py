"""Measurements on the user's machine: the fastest forms, two models, and normalization's share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from normplugin import driver, jobs
from normplugin.document import Document, Feeds, Runner, first_line
from normplugin.forms import STAGES, Form, choose_forms, form_name
from normplugin.graph import ops
from normplugin.graph.patch import Patch, apply
from normplugin.probes import CannotRun, Shapes, find_probes
from normplugin.report import Report
from normplugin.rules.folds import scales_attention
from normplugin.timing import Loader, Race, progress, race
from normplugin.verification import Side, pair_up

DocumentT = TypeVar("DocumentT", bound=Document[Any])

_LOADS = 5
# A smaller gain is within what two loads of one model differ by.
_WORTHWHILE = 1.01


def tune(load: Callable[[], DocumentT], shapes: Shapes) -> tuple[DocumentT, Report]:
    """Try each family's forms in turn, keeping the best so far, and at last the original."""
    original = load()
    feeds = _feeds(Side(original), shapes)
    present = {stage(node) for g in original.graphs() for node in g.nodes for stage in STAGES}
    families = {
        family: choices for family, choices in original.forms().items() if family in present
    }
    preferred: dict[str, Form] = {}
    notes = []

    def candidate(forms: dict[str, Form]) -> tuple[DocumentT, Report]:
        document = load()
        return document, jobs.optimize(document, forms)

    best = candidate(preferred)
    with progress("Tuning", (len(families) + 1) * _LOADS) as advance:
        for family, choices in families.items():
            rivals = {"the default": (best, preferred)}
            for form in dict.fromkeys(choice.form for choice in choices):
                rival = candidate(forms := preferred | {family: form})
                if all(rival[1].changes != seen[1].changes for seen, _ in rivals.values()):
                    rivals[form_name(form)] = rival, forms
            documents = {name: document for name, ((document, _), _) in rivals.items()}
            winner, figures = _fastest(documents, feeds, advance)
            best, preferred = rivals[winner]
            notes += [f"Tuned {family.replace('_', ' ')}: {figures}."] if figures else []
        finalists = {"optimized": best[0], "the original": original} if best[0].changed else {}
        winner, figures = _fastest(finalists, feeds, advance)
    if winner == "the original":
        best = original, Report(original.runtime)
    best[1].notes += notes + ([f"Tuned overall: {figures}."] if figures else [])
    return best


def _fastest(
    documents: dict[str, DocumentT], feeds: Feeds, advance: Callable[[], object]
) -> tuple[str, str]:
    """The first stays unless another is clearly faster."""
    first = next(iter(documents), "")
    if len(documents) < 2:
        for _ in range(_LOADS):
            advance()
        return first, ""
    result = race(
        {n: _loader(d.runner, feeds) for n, d in documents.items()}, _LOADS, 0.15, advance
    )
    speedups = {name: timing.speedup for name, timing in result.timings.items()}
    winner = max(speedups, key=speedups.__getitem__)
    winner = winner if speedups[winner] > max(_WORTHWHILE, 1 + result.noise) else first
    figures = ", ".join(f"{name} {speedup:.2f}x" for name, speedup in speedups.items())
    return winner, f"kept {winner} ({figures})"


def bench(first: Document[Any], second: Document[Any], shapes: Shapes) -> Race:
    """A baked model gets raw input and its original the normalized one, made beforehand."""
    sides = {"first": Side(first), "second": Side(second)}
    feeds = _feeds(pair_up(sides["first"], sides["second"]), shapes)
    loaders = {name: _loader(s.document.runner, s.adapt(feeds)) for name, s in sides.items()}
    with progress("Timing", _LOADS) as advance:
        return race(loaders, _LOADS, on_load=advance)


def profile(load: Callable[[], Document[Any]], shapes: Shapes) -> dict[str, float]:
    """The share of the time that goes away with normalization deleted, before and after."""
    documents = {name: load() for name in ("original", "stripped", "optimized", "limit")}
    feeds = _feeds(Side(documents["original"]), shapes)
    strip(documents["stripped"], fold_first=False)
    jobs.optimize(documents["optimized"])
    strip(documents["limit"])
    with progress("Profiling", _LOADS) as advance:
        result = race(
            {n: _loader(d.runner, feeds) for n, d in documents.items()}, _LOADS, 0.2, advance
        )
    speedup = {name: timing.speedup for name, timing in result.timings.items()}
    return {
        "milliseconds": result.timings["original"].seconds * 1000,
        "share": max(0, 1 - 1 / speedup["stripped"]),
        "speedup_if_optimized": speedup["optimized"],
        "share_if_optimized": max(0, 1 - speedup["optimized"] / speedup["limit"]),
        "noise": result.noise,
    }


def strip(document: Document[Any], fold_first: bool = True) -> None:
    """Delete all normalization. The result is wrong, and shows how fast the model could be."""
    graphs, report = document.graphs(), Report(document.runtime)
    for graph in graphs:
        if fold_first:
            driver.fold(graph, report)
        for node in graph.each(ops.Op):
            if _is_normalization(node):
                apply(graph, Patch({node: ops.Identity()}, {node: [node.input]}))
                if not node.output.pinned:
                    apply(graph, Patch(values={node.output: node.input}, renames=False))
        choose_forms(graph, document.forms(), report, only_ours=not fold_first)
    document.write(graphs)


def _is_normalization(node: Any) -> bool:
    if not node.outputs or node.output.fixed or node.has_extra_outputs:
        return False
    if isinstance(node.op, ops.Affine):
        return (
            node.op.keeps(node.input.shape)
            and len(node.op.axes) <= 1
            and not scales_attention(node)
        )
    return isinstance(node.op, ops.Norm | ops.BatchNorm) and node.output.dtype == node.input.dtype


def _feeds(side: Side, shapes: Shapes) -> Feeds:
    try:
        run = side.runner()
    except Exception as error:
        raise CannotRun(
            f"the model does not load, so it cannot be timed: {first_line(error)}"
        ) from error
    return find_probes(side.inputs, side.steps, shapes, run).generate()


def _loader(make: Callable[[], Runner], feeds: Feeds) -> Loader:
    return lambda: partial(make(), feeds)
