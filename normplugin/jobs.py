"""What each verb does to a document."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from normplugin import driver
from normplugin.document import Document
from normplugin.errors import NormpluginError
from normplugin.forms import Form, choose_forms, family_of, lowering
from normplugin.graph.kinds import KINDS
from normplugin.graph.nodes import Graph
from normplugin.graph.ops import Affine
from normplugin.graph.patch import Refusal
from normplugin.inputs import baking, extraction, planning
from normplugin.inputs.planning import PerInput
from normplugin.inputs.prefix import find_prefix
from normplugin.inputs.record import Step
from normplugin.normalization import InputFormat, Normalization, check_choice
from normplugin.report import Entry, Report
from normplugin.wording import numbers, summary

# Nearly every model settles in one round. The bound keeps a fault of ours from hanging the caller.
_ROUNDS = 6


@dataclass(frozen=True)
class BakeOrder:
    """``skip_if_met``: a model whose record already says the same is passed on."""

    normalization: PerInput[Normalization] = None
    input_format: PerInput[InputFormat] = None
    channel_axis: int | None = None
    reverse_channels: bool = False
    skip_if_met: bool = False


def optimize(
    document: Document[Any], preferred: Mapping[str, Form] | None = None, once: bool = False
) -> Report:
    """``once`` saves reading the result again, for a model that is only run and not stored."""
    report = Report(document.runtime)
    if document.obstacle:
        report.refusals.append(Entry("", "model", document.obstacle))
    else:
        _settle(document, document.graphs(), report, preferred, once)
    return report


def _settle(
    document: Document[Any],
    graphs: list[Graph],
    report: Report,
    preferred: Mapping[str, Form] | None = None,
    once: bool = False,
) -> None:
    """Simplify and write back, until reading the result finds nothing more.

    A result can show what its source hid: a form's own Mul next to a layer, or a dynamic size.
    """
    latest = report
    for _ in range(_ROUNDS):
        is_left = simplify(document, graphs, latest, preferred)
        document.write(graphs)
        if latest is not report and latest.changes:
            report.changes, report.refusals = report.changes + latest.changes, latest.refusals
        if once or not (is_left and any(graph.changed for graph in graphs)):
            return
        graphs, latest = document.graphs(), Report(document.runtime)


def simplify(
    document: Document[Any],
    graphs: list[Graph],
    report: Report,
    preferred: Mapping[str, Form] | None = None,
    only_ours: bool = False,
) -> bool:
    """Fold, then choose forms. False if the folds left nothing that has a form."""
    table, is_left = document.forms(), False
    for graph in graphs:
        driver.fold(graph, report, only_ours)
        is_left = is_left or any(map(family_of, graph.nodes))
        choose_forms(graph, table, report, preferred, only_ours)
    return is_left


def bake(document: Document[Any], order: BakeOrder, once: bool = False) -> Report:
    report, graphs, steps = Report(document.runtime), _editable(document), document.steps
    main = graphs[0]

    def renamed(given: PerInput[Any]) -> PerInput[Any]:
        if not isinstance(given, Mapping):
            return given
        return {document.own_name(name): value for name, value in given.items()}

    wanted = renamed(order.normalization), renamed(order.input_format)
    requests = planning.requests_by_input(main.inputs, steps, *wanted)
    for name, request in requests.items():
        x, before = main.inputs[name], steps.get(name)
        if before and before.state == "baked":
            if order.skip_if_met and request.is_met_by(before):
                continue
            raise NormpluginError(
                f"input {name!r} is already baked ({summary(before)}); "
                "bake the original model, or use extract first"
            )
        if before:
            before.check(name, x)
        request = replace(
            request, channel_axis=order.channel_axis, reverse_channels=order.reverse_channels
        )
        declared, unbatched = document.declared_channel_axis(name), document.declares_no_batch(name)
        step = steps[name] = planning.plan(name, x, request, declared, unbatched)
        report.notes.append(f"Baked into input {name!r}: {summary(step)}.")
        if step.normalization.origin:
            report.notes.append(f"The numbers come from {step.normalization.origin}.")
        if step.normalization.color and not request.normalization.color:
            report.notes.append(
                f"The model's colour order is assumed to be {step.normalization.color}; "
                "--model-color says otherwise."
            )
        found = find_prefix(x, declared)
        if isinstance(found, tuple) and (step.affine().scales or step.affine().shifts):
            report.notes.append(
                f"Warning: input {name!r} already starts with a normalization "
                f"({numbers(found[1].normalization)}); check that both are meant."
            )
        baking.insert(main, name, step)
    _settle(document, graphs, report, once=once)
    if steps != document.steps:
        document.set_steps(steps)
    return report


def extract(document: Document[Any], one_scale: bool = False) -> tuple[Report, dict[str, Step]]:
    """With ``one_scale`` each returned step has a single std, and the model keeps the rest."""
    report, graphs, recorded = Report(document.runtime), _editable(document), document.steps
    main, taken = graphs[0], {}
    for name, step in recorded.items():
        step.check(name, main.inputs.get(name))
    # A baked model gives back just what was baked, so that it takes what the original took.
    baked = [name for name, step in recorded.items() if step.state == "baked"]
    for name in baked or list(main.inputs):
        prefix = None
        if name in recorded:
            step = recorded.pop(name)
        elif isinstance(
            found := find_prefix(main.inputs[name], document.declared_channel_axis(name)), tuple
        ):
            prefix, step = found
        else:
            if isinstance(found, Refusal):
                report.refusals.append(Entry(name, "input normalization", found.reason))
            continue
        taken[name], remainder = extraction.one_scale(step) if one_scale else (step, Affine())
        if prefix:
            extraction.remove_found(main, name, prefix, remainder)
        else:
            extraction.remove_recorded(main, name, step, remainder)
        report.changes.append(Entry(name, "input normalization", "taken out"))
        report.notes.append(f"Input {name!r} now needs {numbers(taken[name].normalization)}.")
    if taken:
        simplify(document, graphs[:1], report, only_ours=True)
        document.write(graphs)
        document.set_steps(recorded)
    else:
        report.notes.append("No input normalization to extract; any inside weights cannot be seen.")
    return report, taken


def move_to_preprocess(document: Document[Any]) -> tuple[Report, dict[str, Step]]:
    report, steps = extract(document)
    if steps:
        document.declare(steps)
        document.set_steps(document.steps | steps)
        report.notes = [f"Input {n!r} declares {summary(step)}." for n, step in steps.items()]
    return report, steps


def lower(document: Document[Any], keep: Iterable[str], opset: int | None) -> Report:
    wanted = keep.split(",") if isinstance(keep, str) else list(keep)
    for kind in wanted:
        check_choice("kind of norm", kind, KINDS)
    report, kept = Report(document.runtime), document.kinds_to_keep(wanted, opset)
    if lost := sorted(set(wanted) - kept):
        report.notes.append(
            f"Not kept, as the operator cannot reach this opset: {', '.join(lost)}."
        )
    graphs = _editable(document)
    for graph in graphs:
        lowering.lower(graph, kept, document.forms()["group as instance"][0].form, report)
    document.write(graphs)
    if opset is not None:
        document.convert(opset)
        report.notes.append(f"The opset is {opset}.")
    return report


def _editable(document: Document[Any]) -> list[Graph]:
    if document.obstacle:
        raise NormpluginError(f"cannot rewrite this model: {document.obstacle}; export it without")
    return document.graphs()
