"""The one pass that every verb, and the hooks, share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from normplugin.adapter.document import Document
from normplugin.base.errors import NormpluginError
from normplugin.base.report import Duty, Entry, Report
from normplugin.forms import Chooser, Form
from normplugin.forms.lowering import lower_unloadable
from normplugin.frames.kernel import write_kernels
from normplugin.graph import ops
from normplugin.graph.nodes import Graph
from normplugin.graph.wording import REPLACEABLE
from normplugin.rules import driver
from normplugin.verbs.reframing import intact_framings

_NEEDS_LIBRARY = (
    "The model holds our own operators. Register the library whose path 'normplugin library' "
    "prints with the session's options, or load it through the hook."
)


def optimize(document: Document[Any], preferred: Mapping[str, Form] | None = None) -> Report:
    """``preferred`` names, by family, a form to use wherever it is right."""
    report = document.new_report()
    if not is_blocked(document, report):
        graphs = _valid(_graphs(document))
        simplify(document, graphs, report, preferred)
        document.write(graphs)
    return report


def is_blocked(document: Document[Any], report: Report) -> bool:
    if document.obstacle:
        report.refusals.append(Entry("", "model", document.obstacle))
    return bool(document.obstacle)


def simplify(
    document: Document[Any],
    graphs: list[Graph],
    report: Report,
    preferred: Mapping[str, Form] | None = None,
    only_ours: bool = False,
) -> None:
    """Fold and choose forms, in memory. With ``only_ours``, the model's own nodes start nothing."""
    table, operators = document.forms(), document.operators()
    if document.target.kernels:
        write_kernels(graphs[0], document.target, report)
    for graph in graphs:
        left = driver.fold(graph, report, only_ours)
        chooser = Chooser(graph, table, report, preferred, only_ours)
        if chooser.write_all_but_affines():
            left = driver.fold(graph, report, only_ours)
        chooser.write_affines()
        driver.flush(graph, report, only_ours)
        if not only_ours:
            lower_unloadable(graph, operators, report)
        report.refusals += left
    if not document.target.session and any(any(g.each(ops.Custom)) for g in graphs):
        report.notes.append(Duty(_NEEDS_LIBRARY))
    report.refusals += _invalid_norms(graphs)
    is_named = any(REPLACEABLE in entry.detail for entry in report.refusals)
    if not (only_ours or is_named) and (count := len(document.replaceable_weights())):
        report.refusals.append(Entry("", "model", f"{count} of its weights {REPLACEABLE}"))


def editable(document: Document[Any]) -> list[Graph]:
    if document.obstacle:
        raise NormpluginError(f"cannot rewrite this model: {document.obstacle}; export it without")
    return _valid(_graphs(document))


def _graphs(document: Document[Any]) -> list[Graph]:
    return document.graphs(intact_framings(document) if document.target.kernels else None)


def _valid(graphs: list[Graph]) -> list[Graph]:
    if found := _invalid_norms(graphs):
        raise NormpluginError(f"{found[0].what} {found[0].node!r} cannot run: {found[0].detail}")
    return graphs


def _invalid_norms(graphs: list[Graph]) -> list[Entry]:
    """Those of the main graph, as a branch need never run."""
    nodes = (node for node in graphs[0].each(ops.Opaque) if node.op.invalid)
    return [Entry(node.name, node.origin.operator, node.op.norm) for node in nodes]
