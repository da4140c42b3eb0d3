"""Runs the rules until none applies."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

from normplugin.base.report import Entry, Report
from normplugin.graph import ops
from normplugin.graph.nodes import Graph, Node
from normplugin.graph.patch import Refusal, apply
from normplugin.graph.wording import describe, why_not_fixed
from normplugin.rules import cancelling, folds, refusals, subnormals, swaps

Rule = Callable[[Node[Any]], folds.Fold | Refusal | None]

# A chain is merged backward in full before any of it moves forward.
_BACKWARD: dict[type[ops.Op], list[Rule]] = {
    ops.Affine: [folds.drop_identity, folds.fold_backward],
}
_BOTH_WAYS: dict[type[ops.Op], list[Rule]] = {
    ops.Affine: [*_BACKWARD[ops.Affine], folds.fold_forward, folds.drop_zero_shift],
    ops.Reshape: [folds.drop_round_trip],
    ops.Flip: [swaps.fold_flip],
    ops.Concat: [folds.join_branches],
    ops.Quantize: [cancelling.cancel],
    ops.FakeQuantize: [cancelling.cancel],
}


def fold(graph: Graph, report: Report, only_ours: bool = False) -> list[Entry]:
    """Adds the changes to the report, and returns what is left alone.

    Every patch removes a node or a scale, or leads to one that does, so this ends.
    """
    _sweep(graph, _BACKWARD, report, only_ours)
    while True:
        changes = len(report.changes)
        left = _sweep(graph, _BOTH_WAYS, report, only_ours)
        if len(report.changes) == changes:
            break
    reasons = {node: why.reason for node, why in left.items() if not _is_ordinary(node, why)}
    for node in () if only_ours else graph.each(ops.BatchNorm):
        if not (node.output.fixed or node.dirty):
            reasons[node] = why_not_fixed(node)
    return [Entry(node.name, describe(node), reason) for node, reason in reasons.items()]


def flush(graph: Graph, report: Report, only_ours: bool = False) -> None:
    """After the folds, as a large scale could still have made use of such weights."""
    left = _sweep(graph, {ops.Linear: [subnormals.flush]}, report, only_ours)
    report.refusals += [Entry(node.name, describe(node), why.reason) for node, why in left.items()]


def _sweep(
    graph: Graph, rules: dict[type[ops.Op], list[Rule]], report: Report, only_ours: bool
) -> dict[Node[Any], Refusal]:
    left: dict[Node[Any], Refusal] = {}
    work = deque(node for node in graph.nodes if node.dirty or not only_ours)
    while work:
        node, refused = work.popleft(), []
        if node not in graph.nodes or type(node.op) not in rules or not _is_live(node):
            continue
        what = describe(node)
        for rule in rules[type(node.op)]:
            outcome = rule(node)
            if isinstance(outcome, folds.Fold):
                (patch, summary), source = outcome, node.input.producer
                if (outcome := apply(graph, patch)) is None:
                    report.changes.append(Entry(node.name, what, summary))
                    work.extendleft([*patch.ops, *([source] if source else [])])
                    break
            if outcome:
                refused.append(outcome)
        else:
            if refusal := refusals.most_telling(refused):
                left[node] = refusal
    return left


def _is_live(node: Node[Any]) -> bool:
    """Runtimes compute a fixed value once, and need not compute one that is only measured."""
    return bool(node.output.readers or node.output.pinned) and not node.output.fixed


def _is_ordinary(node: Node[Any], why: Refusal) -> bool:
    """A lone Add of the model's own is no normalization that a user would miss."""
    is_add = isinstance(node.op, ops.Affine) and not node.dirty and node.spelling == ("add",)
    return is_add and why in refusals.ORDINARY
