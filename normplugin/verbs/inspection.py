"""What a model holds, what to feed it, and what can be done about its normalization."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from normplugin.adapter.document import Document
from normplugin.base.report import Entry, Report, counted, printable, section, warning
from normplugin.forms import Operators
from normplugin.forms.fusing import has_operator
from normplugin.graph import ops
from normplugin.graph.kinds import KINDS, NORMS, kind_of, norm_in
from normplugin.graph.nodes import Graph, Node
from normplugin.graph.tensors import dtype_name
from normplugin.pipeline.matching import match
from normplugin.verbs import ports, proposing
from normplugin.verbs.optimizing import is_blocked, simplify

FORMAT = 1
# Beyond this many lines a section is cut short, so that a large model fits a screen.
_LINES = 8
_BY_HAND = "--mean MEAN --std STD --rescale 1/255 --dtype u8 --layout nhwc".split()  # noqa: SIM905


@dataclass(frozen=True)
class Inspection:
    """``norms`` counts each kind, ``layers`` groups equal ones, and ``report`` is a dry run.

    ``config`` is where the model's own config lies, and ``bake_flags`` would make it take raw data.
    """

    norms: dict[str, int]
    layers: list[dict[str, Any]]
    inputs: dict[str, dict[str, Any]]
    report: Report
    outputs: dict[str, dict[str, Any]]
    config: str | None
    bake_flags: list[str]

    def as_dict(self) -> dict[str, Any]:
        """What ``normplugin inspect --json`` prints."""
        return {
            "format": FORMAT,
            "runtime": self.report.runtime,
            "norms": self.norms,
            "layers": self.layers,
            "inputs": self.inputs,
            "changes": [entry._asdict() for entry in self.report.changes],
            "refusals": [entry._asdict() for entry in self.report.refusals],
            "notes": self.report.notes,
            "outputs": self.outputs,
            "config": self.config,
            "bake_flags": self.bake_flags,
        }

    def __str__(self) -> str:
        return as_text(self, [])


def as_text(found: Inspection, advice: list[str]) -> str:
    """What matters comes first, and the details follow."""
    inputs = [ports.line(name, facts) for name, facts in found.inputs.items()]
    outputs = [
        ports.line(name, facts) for name, facts in found.outputs.items() if "advice" in facts
    ]
    counts = ", ".join(f"{n} {kind}" for kind, n in found.norms.items() if n) or "none"
    sections = [
        ["Inputs:", *inputs],
        ["Outputs:", *outputs] if outputs else [],
        [f"Config: {found.config}"] if found.config else [],
        found.report.notes,
        section(f"Would change for {found.report.runtime}", found.report.changes),
        advice,
        [f"Norms: {counts}", *map(_layer_line, found.layers)],
        section("Would be left alone", found.report.refusals),
    ]
    return "\n".join(printable(line) for lines in sections for line in _shortened(lines))


def inspect(document: Document[Any]) -> Inspection:
    graphs = document.graphs()
    main = graphs[0]
    axes = {name: document.declared_channel_axis(name) for name in main.inputs}
    record = match(document.record.inputs, main.inputs)
    after = match(document.record.outputs, document.outputs(main))
    inputs = {
        name: ports.of_input(x, record.fitting.get(name), axes[name])
        for name, x in main.inputs.items()
    }
    outputs = {name: ports.of_output(y, after.fitting.get(name)) for name, y in after.ports.items()}
    bare = {name: axes[name] for name, facts in inputs.items() if not facts["normalization"]}
    images = [name for name in bare if ports.is_colour_image(main.inputs[name], axes[name])]
    found = Counter(description for graph in graphs for description in _norms(graph))
    layers = [dict(description) | {"count": n} for description, n in found.most_common()]
    norms = {kind: sum(one["count"] for one in layers if one["kind"] == kind) for kind in KINDS}
    report = document.new_report()
    report.notes += _overflow_warnings(graphs, document.operators())
    for side in (record, after):
        report.refusals += [Entry(name, "record", side.why(name)) for name in side.stale]
    if not is_blocked(document, report):
        simplify(document, graphs, report)
    config = proposing.own_config(document.path)
    flags = proposing.flags_for(config, main, bare) if config else []
    flags = flags or list(_BY_HAND) * (len(images) == 1)
    return Inspection(
        norms, layers, inputs, report, outputs, str(config) if config else None, flags
    )


def _overflow_warnings(graphs: list[Graph], operators: Operators) -> list[str]:
    """An operator takes its statistics in a wider type. A spelling takes them as it says."""
    nodes = (node for graph in graphs for node in graph.each(ops.Norm))
    kinds = Counter(
        (kind_of(node), isinstance(node.op, ops.Standardize) and has_operator(node, operators))
        for node in nodes
        if dtype_name(node.origin.squared_in) == "f16" and not node.output.fixed
    )
    warnings = []
    for (kind, fuses), count in kinds.items():
        remedy = "lower takes the squares in f32"
        if fuses:
            remedy = "fuse writes the operator, which avoids that"
            remedy += f" ({operators.missing[kind]})" if kind in operators.missing else ""
        warnings.append(
            warning(
                f"{counted(count, kind.replace('_', ' ') + ' norm')} spelled out in f16 can "
                f"overflow on a device that computes in f16, as 256 squared does; "
                f"normplugin {remedy}."
            )
        )
    return warnings


def _norms(graph: Graph) -> list[tuple[tuple[str, Any], ...]]:
    """A norm of weights is no layer: runtimes compute it once, while loading."""
    nodes = (node for node in graph.nodes if node.outputs and not node.output.fixed)
    return [tuple(facts.items()) for node in nodes if (facts := _norm(node))]


def _norm(node: Node[Any]) -> dict[str, Any] | None:
    op = node.op
    if isinstance(op, NORMS):
        norm, operator, ops_around = norm_in(op), node.origin.operator, len(node.spelling) - 1
        spelling = f"{operator} and {ops_around} more ops" if ops_around else operator
        return {
            "kind": kind_of(node),
            "axes": norm.axes if norm else (1,),
            "groups": norm.groups if isinstance(norm, ops.Standardize) else None,
            "epsilon": float(f"{norm.epsilon if norm else node.op.bias:.6g}"),
            "spelling": spelling if operator else f"spelled out in {len(node.spelling)} ops",
        }
    if "batchnorm" in node.spelling:
        epsilon = float(f"{op.epsilon or 0:.6g}")
        return {
            "kind": "batch",
            "axes": None,
            "groups": None,
            "epsilon": epsilon,
            "spelling": "BatchNorm",
        }
    return None


def _layer_line(layer: dict[str, Any]) -> str:
    parts = [f"{layer['groups']} groups"] if layer["groups"] else []
    parts += [f"axes {list(layer['axes'])}"] if layer["axes"] else []
    parts += [f"epsilon {layer['epsilon']:g}", layer["spelling"]]
    return f"{layer['count']:6} {layer['kind']}: {', '.join(parts)}"


def _shortened(lines: list[str]) -> list[str]:
    hidden = len(lines) - _LINES - 1
    return lines if hidden <= 1 else [*lines[: _LINES + 1], f"  and {hidden} more; see --json"]
