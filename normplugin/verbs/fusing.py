"""Writes a model's norms as operators."""

from __future__ import annotations

from typing import Any

from normplugin.adapter.document import Document
from normplugin.base.report import Report
from normplugin.forms import fusing
from normplugin.graph.kinds import KINDS
from normplugin.verbs.lowering import lower
from normplugin.verbs.optimizing import editable


def fuse(document: Document[Any], opset: int | None) -> Report:
    report = document.new_report()
    if opset is not None:
        kept = document.kinds_to_keep(KINDS, opset)
        if document.obstacle or document.operator_kinds() - kept:
            # What cannot reach the opset as an operator gets there spelled out, and is fused again.
            report = lower(document, kept, opset, spelled_too=False)
        else:
            document.convert(opset)
            report.notes.append(f"The opset is {opset}.")
    graphs, operators = editable(document), document.operators()
    for graph in graphs:
        fusing.fuse(graph, operators, report)
    document.write(graphs)
    return report
