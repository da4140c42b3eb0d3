"""Writes a model's norms in the operators that a target has."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from normplugin.adapter.document import Document
from normplugin.base.errors import check_choice
from normplugin.base.report import Report
from normplugin.forms import lowering
from normplugin.graph.kinds import KINDS
from normplugin.verbs.optimizing import editable


def lower(
    document: Document[Any], keep: Iterable[str], opset: int | None, spelled_too: bool = True
) -> Report:
    wanted = keep.split(",") if isinstance(keep, str) else list(keep)
    for kind in wanted:
        check_choice("kind of norm", kind, KINDS)
    report, kept = document.new_report(), document.kinds_to_keep(wanted, opset)
    if lost := sorted(set(wanted) - kept):
        report.notes.append(
            f"Not kept, as the operator cannot reach this opset: {', '.join(lost)}."
        )
    takes_statistics = document.operator_kinds() - kept - {"batch", ""}
    if takes_statistics and not document.obstacle and (oldest := document.opset_for_statistics()):
        opset = opset or oldest
        document.convert(oldest)
    graphs, operators = editable(document), document.operators()
    for graph in graphs:
        lowering.lower(graph, kept, operators, report, spelled_too)
    document.write(graphs)
    if opset is not None:
        document.convert(opset)
        report.notes.append(f"The opset is {opset}.")
    return report
