"""Takes preprocessing out of a model, or declares it anew."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from normplugin.adapter.document import Document
from normplugin.base.errors import NormpluginError
from normplugin.base.report import Entry, Report, warning
from normplugin.graph import ops
from normplugin.graph.nodes import Graph
from normplugin.graph.patch import Refusal
from normplugin.inputs.wording import extracted, summary
from normplugin.pipeline import removing
from normplugin.pipeline.finding import (
    Found,
    Unknown,
    find_normalization,
    find_parts,
    own_statistics,
)
from normplugin.pipeline.matching import EDITED, Matched, match
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.record import Record
from normplugin.verbs.optimizing import editable, simplify

_WHAT = "input normalization"
_ROUNDING = (
    "{!r} was resized as whole numbers, and is now resized as floats. Nothing rounds or clips "
    "there any more, so outputs differ a little. Verification gives the original that same change."
)


def extract(
    document: Document[Any], one_scale: bool = False, digs: bool = True, outputs: bool = True
) -> tuple[Report, Record]:
    """Gives what was taken out. With ``one_scale``, the model keeps all but a single std.

    Without ``digs``, a normalization behind resizing, cropping or padding stays where it is.
    Without ``outputs``, the steps at outputs stay.
    """
    report, graphs, record = document.new_report(), editable(document), document.record
    inputs = match(record.inputs, graphs[0].inputs)
    after = match(record.outputs, document.outputs(graphs[0]))
    undone = after.baked if outputs else {}
    for side in (inputs, after) if outputs else (inputs,):
        _report_lost(side, report, goes_on=bool(inputs.baked or undone))
    if framed := {name: each for name, each in inputs.baked.items() if each.frames}:
        graphs = document.lift()
        for name, pipeline in framed.items():
            removing.remove_framing(graphs[0], name, pipeline)
        document.write(graphs)
        graphs = document.graphs()
    main, taken = graphs[0], {}
    for name, y in document.outputs(main).items():
        if name in undone:
            is_free = document.is_only_returned(y)
            y = removing.remove_from_output(main, y, name, undone[name], is_free)
            report.changes.append(Entry(name, "output steps", "taken out"))
            report.notes += extracted(name, y, undone[name])
    # A baked model gives back just what was baked, so that it takes what the original took.
    for name in list(inputs.baked if inputs.baked or undone else main.inputs):
        found = inputs.fitting.get(name) or _removable(document, main, name, digs, report)
        if found:
            taken[name] = _take(main, name, found, one_scale, report)
    if taken or undone:
        simplify(document, graphs[:1], report, only_ours=True)
        document.write(graphs)
        document.set_record(Record(_kept(inputs, taken), _kept(after, undone)))
    elif not report.refusals:
        report.notes.append("No input normalization to extract; any inside weights cannot be seen.")
    return report, Record(taken, undone)


def _report_lost(record: Matched, report: Report, goes_on: bool) -> None:
    for name, stale in record.stale.items():
        if stale.is_baked and not goes_on:
            raise NormpluginError(f"{record.why(name)}. {EDITED}")
        report.refusals += [Entry(name, _WHAT, record.why(name))] * stale.is_baked


def _kept(record: Matched, taken: Iterable[str]) -> dict[str, Pipeline]:
    lost = {name: each for name, each in record.stale.items() if each.is_baked}
    return lost | {name: each for name, each in record.fitting.items() if name not in taken}


def _take(
    graph: Graph, name: str, found: Pipeline | Found, one_scale: bool, report: Report
) -> Pipeline:
    whole = found.pipeline if isinstance(found, Found) else found
    taken = removing.one_scale(whole) if one_scale else whole
    if isinstance(found, Found):
        removing.remove_found(graph, name, found.walk, taken.remainder)
        report.notes += [warning(_ROUNDING.format(name))] * found.walk.rounds
    else:
        removing.remove_recorded(graph, name, whole.behind_framing, taken.remainder)
    report.changes.append(Entry(name, _WHAT, "taken out"))
    report.notes += extracted(name, graph.inputs[name], taken)
    return taken


def _removable(
    document: Document[Any], graph: Graph, name: str, digs: bool, report: Report
) -> Found | None:
    """As much of an input's own normalization as can be taken out. Reports why the rest stays."""

    def why_not(part: Found) -> str:
        return removing.why_not(part.walk) if digs or not part.behind else "it stays there"

    x, declared = graph.inputs[name], document.declared_channel_axis(name)
    found = find_normalization(x, declared)
    if isinstance(found, Refusal):
        report.refusals.append(Entry(name, _WHAT, found.reason))
    elif isinstance(found, Unknown):
        report.refusals.append(Entry(name, _WHAT, f"none can be seen behind {found.node.name!r}"))
    elif found is None and (norm := own_statistics(x)) and isinstance(norm.op, ops.LengthNorm):
        why = "it is divided by its own length, which no mean and std can express"
        report.refusals.append(Entry(name, _WHAT, why))
    if not isinstance(found, Found):
        return None
    if reason := why_not(found):
        report.refusals.append(Entry(name, _WHAT, f"{found.numbers} lies{found.behind}; {reason}"))
    return next((part for part in reversed(find_parts(x, declared)) if not why_not(part)), None)


def stop_rounding(document: Document[Any], names: Iterable[str]) -> None:
    """Resize these inputs in floats, as after ``extract``, so that the two can be compared."""
    graphs = document.graphs()
    for name in set(names) - set(document.record.inputs):
        found = _removable(document, graphs[0], name, True, Report(document.runtime))
        if found and found.walk.rounds:
            removing.stop_rounding(graphs[0], name, found.walk)
    document.write(graphs)


def move_to_preprocess(document: Document[Any]) -> tuple[Report, Record]:
    for name, pipeline in document.record.inputs.items():
        if pipeline.frames or not pipeline.is_linear:
            behind = (
                "behind baked resizing" if pipeline.frames else f"among other steps: {pipeline}"
            )
            return Report(
                document.runtime, refusals=[Entry(name, _WHAT, f"it lies {behind}")]
            ), Record()
    report, taken = extract(document, digs=False, outputs=False)
    if moved := taken.inputs:
        document.declare(moved)
        record = document.record
        document.set_record(Record(record.inputs | moved, record.outputs))
        report.notes = [f"Input {name!r} declares {summary(each)}." for name, each in moved.items()]
    return report, taken
