"""Picks a form for each node from a table, and puts it into the graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from normplugin.base.report import Entry, Report
from normplugin.forms.tables import Choice, Form, Table, form_name
from normplugin.graph import ops
from normplugin.graph.kinds import NORMS, kind_of
from normplugin.graph.nodes import Graph, Node
from normplugin.graph.patch import Patch, Refusal, apply, fresh_nodes
from normplugin.graph.tensors import is_float
from normplugin.graph.terms import Term
from normplugin.graph.wording import describe

Stage: TypeAlias = Callable[[Node[Any]], str | None]
NO_FORM = Refusal("no form applies")


def family_of(node: Node[Any]) -> str | None:
    if isinstance(node.op, NORMS):
        return kind_of(node)
    has_forms = isinstance(node.op, ops.Affine | ops.Flip | ops.Activation | ops.Sealed)
    return node.op.label if has_forms else None


def parameter_family_of(node: Node[Any]) -> str | None:
    return f"{family_of(node)} parameters" if isinstance(node.op, ops.Norm | ops.Affine) else None


# A node's parameters are placed first, and then what is left of it is written.
STAGES = (parameter_family_of, family_of)


@dataclass
class Chooser:
    """Affines are written last, because the form of a norm may leave one that can still fold."""

    graph: Graph
    table: Table
    report: Report
    preferred: Mapping[str, Form] | None = None
    only_ours: bool = False
    _chosen: dict[Node[Any], list[Choice]] = field(default_factory=dict)

    def write_all_but_affines(self) -> bool:
        """True if that left new Affines."""
        for node in self.graph.each(ops.Norm):
            write_as(self.graph, node, self._choices(node, parameter_family_of), self.report)
        # All are chosen first, while each node's neighbours still show what they mean.
        self._chosen = {node: self._choices(node, family_of) for node in self.graph.nodes}
        for node in self._chosen:
            if node in self.graph.nodes and not isinstance(node.op, ops.Affine | ops.Sealed):
                self._write(node)
        return any(node not in self._chosen for node in self.graph.each(ops.Affine))

    def write_affines(self) -> None:
        for node in self.graph.each(ops.Affine):
            self._chosen.setdefault(node, self._choices(node, family_of))
            write_as(self.graph, node, self._choices(node, parameter_family_of), self.report)
        for unwritten in [*self.graph.each(ops.Affine), *self.graph.each(ops.Sealed)]:
            self._write(unwritten)

    def _choices(self, node: Node[Any], stage: Stage) -> list[Choice]:
        family = stage(node)
        if family is None or (not node.dirty and (self.only_ours or node.output.fixed)):
            return []
        listed, favourite = self.table.get(family, ()), (self.preferred or {}).get(family)
        first = [choice for choice in listed if choice.form is favourite]
        return first + [choice for choice in listed if choice.prefers(node)]

    def _write(self, node: Node[Any]) -> None:
        choices = self._chosen[node]
        refusal = write_as(self.graph, node, choices, self.report)
        assert not (choices and refusal and node.dirty), f"a changed {describe(node)} has no form"


def choose_forms(graph: Graph, table: Table, report: Report, only_ours: bool = False) -> None:
    """Write every node, and fold nothing."""
    chooser = Chooser(graph, table, report, only_ours=only_ours)
    chooser.write_all_but_affines()
    chooser.write_affines()


def write_as(
    graph: Graph, node: Node[Any], choices: Sequence[Choice], report: Report
) -> Refusal | None:
    """Use the first form that is right here. A node that is already spelled that way stays."""
    refusal: Refusal | None = NO_FORM
    for choice in choices:
        result = choice.form(node) if choice.requires(node) else None
        if result is None:
            continue
        patch = Patch(values={node.output: result.value}) if isinstance(result, Term) else result
        if not (patch.ops or patch.values) or _is_spelled_so(graph, node, patch):
            return None
        what = describe(node)
        if (refusal := apply(graph, patch)) is None:
            report.changes.append(Entry(node.name, what, f"written {form_name(choice.form)}"))
            return None
    return refusal


def _is_spelled_so(graph: Graph, node: Node[Any], patch: Patch) -> bool:
    if node.dirty or node.origin.unloadable or not patch.values:
        return False
    fresh = (new for new in fresh_nodes(graph, patch.values.values()) if is_float(new.output.dtype))
    return tuple(sorted(word for new in fresh for word in new.spelling)) == node.spelling
