"""Takes preprocessing out of a model, or declares it anew."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from normplugin.adapter.document import Document
from normplugin.base.errors import NormpluginError
from normplugin.base.report import Entry, Report
from normplugin.graph.nodes import Graph
from normplugin.graph.ops import Affine
from normplugin.graph.patch import Refusal
from normplugin.inputs import extraction
from normplugin.inputs.buried import Buried, find_normalization
from normplugin.inputs.matching import EDITED, match
from normplugin.inputs.prefix import Direct, find_prefix
from normplugin.inputs.record import Step
from normplugin.inputs.wording import extracted, numbers, summary
from normplugin.verbs.optimizing import editable, simplify

_ROUNDING = (
    "Warning: {!r} was resized as whole numbers, and is now resized as floats. Nothing rounds or "
    "clips there any more, so outputs differ a little. Verification gives the original "
    "that same change."
)


def extract(
    document: Document[Any], one_scale: bool = False, digs: bool = True
) -> tuple[Report, dict[str, Step]]:
    """With ``one_scale`` each returned step has a single std, and the model keeps the rest.

    Without ``digs``, a normalization behind resizing, cropping or padding stays where it is.
    """
    report, graphs, taken = document.new_report(), editable(document), {}
    record = match(document.steps, graphs[0].inputs)
    recorded = dict(record.fitting)
    # A baked model gives back just what was baked, so that it takes what the original took.
    baked = [name for name, step in recorded.items() if step.state == "baked"]
    lost = {name: step for name, step in record.stale.items() if step.state == "baked"}
    for name in lost:
        if not baked:
            raise NormpluginError(f"{record.why(name)}. {EDITED}")
        report.refusals.append(Entry(name, "input normalization", record.why(name)))
    if fronts := [name for name in baked if recorded[name].front]:
        graphs = document.lift()
        for name in fronts:
            extraction.remove_front(graphs[0], name, recorded[name])
        document.write(graphs)
        graphs = document.graphs()
    main = graphs[0]
    for name in baked or list(main.inputs):
        found = recorded.pop(name, None) or _removable(document, main, name, digs)
        if isinstance(found, Refusal):
            report.refusals.append(Entry(name, "input normalization", found.reason))
        if found is None or isinstance(found, Refusal):
            continue
        step = found if isinstance(found, Step) else found.step
        taken[name], remainder = extraction.one_scale(step) if one_scale else (step, Affine())
        if isinstance(found, Buried):
            extraction.remove_buried(main, name, found, remainder)
            report.notes += [_ROUNDING.format(name)] * found.walk.rounds
        elif isinstance(found, Direct):
            extraction.remove_found(main, name, found.prefix, remainder)
        else:
            extraction.remove_recorded(main, name, step.behind_front, remainder)
        report.changes.append(Entry(name, "input normalization", "taken out"))
        report.notes += extracted(name, main.inputs[name], taken[name])
    if taken:
        simplify(document, graphs[:1], report, only_ours=True)
        document.write(graphs)
        document.set_steps(lost | recorded)
    elif not report.refusals:
        report.notes.append("No input normalization to extract; any inside weights cannot be seen.")
    return report, taken


def _removable(
    document: Document[Any], graph: Graph, name: str, digs: bool
) -> Buried | Direct | Refusal | None:
    x, declared = graph.inputs[name], document.declared_channel_axis(name)
    found = find_normalization(x, declared)
    if not isinstance(found, Buried):
        return found
    if not (why_not := extraction.why_not(found) if digs else "it stays there"):
        return found
    reason = f"{numbers(found.step.normalization)} lies behind {found.behind}; {why_not}"
    return find_prefix(x, declared) or Refusal(reason)


def stop_rounding(document: Document[Any], names: Iterable[str]) -> None:
    """Resize these inputs in floats, as after ``extract``, so that the two can be compared."""
    graphs = document.graphs()
    for name in set(names) - set(document.steps):
        found = find_normalization(graphs[0].inputs[name], document.declared_channel_axis(name))
        if isinstance(found, Buried) and found.walk.rounds:
            extraction.stop_rounding(graphs[0], name, found)
    document.write(graphs)


def move_to_preprocess(document: Document[Any]) -> tuple[Report, dict[str, Step]]:
    if framed := [name for name, step in document.steps.items() if step.front]:
        refusal = Entry(framed[0], "input normalization", "it lies behind baked resizing")
        return Report(document.runtime, refusals=[refusal]), {}
    report, steps = extract(document, digs=False)
    if steps:
        document.declare(steps)
        document.set_steps(document.steps | steps)
        report.notes = [f"Input {n!r} declares {summary(step)}." for n, step in steps.items()]
    return report, steps
