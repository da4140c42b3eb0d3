"""Picks the forms that are fastest on the user's machine."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from normplugin import verbs
from normplugin.adapter.document import Document, Feeds
from normplugin.base.budget import Budget
from normplugin.base.progress import progress
from normplugin.base.report import Report
from normplugin.forms import STAGES, Form, form_name
from normplugin.measure.measuring import LOADS, feeds_for, loader
from normplugin.measure.timing import race
from normplugin.verify.judge import Status
from normplugin.verify.pairing import Side
from normplugin.verify.probes import Shapes
from normplugin.verify.verification import verify

DocumentT = TypeVar("DocumentT", bound=Document[Any])

# A smaller gain is within what two loads of one model differ by.
_WORTHWHILE = 1.01


def tune(load: Callable[[], DocumentT], shapes: Shapes, budget: Budget) -> tuple[DocumentT, Report]:
    """Try each family's forms in turn, keeping the best so far, and at last the original.

    Only what matches the default rewrite is timed. The original would be a poor reference, as the
    default may work around a fault of the runtime that a rival and the original share.
    """
    original = load()
    feeds = feeds_for(Side(original), shapes, budget=budget)
    present = {stage(node) for g in original.graphs() for node in g.nodes for stage in STAGES}
    families = {
        family: choices for family, choices in original.forms().items() if family in present
    }
    preferred: dict[str, Form] = {}
    notes: list[str] = []

    def candidate(forms: dict[str, Form]) -> tuple[DocumentT, Report]:
        document = load()
        return document, verbs.optimize(document, forms)

    def agrees(name: str, document: DocumentT) -> bool:
        verdict = verify(default, document, shapes, budget=budget)
        if not verdict.ok:
            why = "differ" if verdict.status == Status.DIFFER else "could not be verified"
            notes.append(f"Did not time {name}, as its outputs {why}.")
        return verdict.ok

    default, _ = best = candidate(preferred)
    if default.changed and verify(original, default, shapes, budget=budget).status == Status.DIFFER:
        note = "Tuned nothing and kept the original, as the rewritten model's outputs differ."
        return original, Report(original.runtime, notes=[note])
    with progress("Tuning", (len(families) + 1) * LOADS) as advance:
        for family, choices in families.items():
            label, rivals = family.replace("_", " "), {"the default": (best, preferred)}
            for form in dict.fromkeys(choice.form for choice in choices):
                rival = candidate(forms := preferred | {family: form})
                is_new = all(rival[1].changes != seen[1].changes for seen, _ in rivals.values())
                if is_new and agrees(f"{label} written {form_name(form)}", rival[0]):
                    rivals[form_name(form)] = rival, forms
            documents = {name: document for name, ((document, _), _) in rivals.items()}
            winner, figures = _fastest(documents, feeds, advance)
            best, preferred = rivals[winner]
            notes += [f"Tuned {label}: {figures}."] if figures else []
        finalists = {"optimized": best[0]}
        if best[0].changed and agrees("the original", original):
            finalists["the original"] = original
        winner, figures = _fastest(finalists, feeds, advance)
    if winner == "the original":
        best = original, Report(original.runtime)
    best[1].notes += notes + ([f"Tuned overall: {figures}."] if figures else [])
    return best


def _fastest(
    documents: dict[str, DocumentT], feeds: Feeds, advance: Callable[[], object]
) -> tuple[str, str]:
    """The first stays unless another is clearly faster."""
    first = next(iter(documents))
    if len(documents) < 2:
        for _ in range(LOADS):
            advance()
        return first, ""
    result = race({n: loader(d, feeds) for n, d in documents.items()}, LOADS, 0.15, advance)
    speedups = {name: timing.speedup for name, timing in result.timings.items()}
    winner = max(speedups, key=speedups.__getitem__)
    winner = winner if speedups[winner] > max(_WORTHWHILE, 1 + result.noise) else first
    figures = ", ".join(f"{name} {speedup:.2f}x" for name, speedup in speedups.items())
    return winner, f"kept {winner} ({figures})"
