"""Measures the share of a model's time that normalization takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from normplugin import verbs
from normplugin.adapter.document import Document
from normplugin.base.progress import progress
from normplugin.base.report import Report
from normplugin.forms import choose_forms
from normplugin.graph import ops
from normplugin.graph.kinds import NORMS
from normplugin.graph.nodes import Node
from normplugin.graph.patch import Patch, apply
from normplugin.measure.measuring import LOADS, feeds_for, loader
from normplugin.measure.timing import race
from normplugin.rules import driver
from normplugin.rules.folds import scales_attention
from normplugin.verify.pairing import Side
from normplugin.verify.probes import Shapes


def profile(load: Callable[[], Document[Any]], shapes: Shapes) -> dict[str, float]:
    """The share of the time that goes away with normalization deleted, before and after."""
    documents = {name: load() for name in ("original", "stripped", "optimized", "limit")}
    strip(documents["stripped"], fold_first=False)
    verbs.optimize(documents["optimized"])
    strip(documents["limit"])
    sides = [Side(document) for document in documents.values()]
    feeds = feeds_for(sides[0], shapes, *sides)
    with progress("Profiling", LOADS) as advance:
        result = race({n: loader(d, feeds) for n, d in documents.items()}, LOADS, 0.2, advance)
    speedup = {name: timing.speedup for name, timing in result.timings.items()}
    return {
        "milliseconds": result.timings["original"].seconds * 1000,
        "share": max(0, 1 - 1 / speedup["stripped"]),
        "speedup_if_optimized": speedup["optimized"],
        "share_if_optimized": max(0, 1 - speedup["optimized"] / speedup["limit"]),
        "noise": result.noise,
    }


def pays(times: dict[str, float]) -> bool:
    return times["speedup_if_optimized"] - 1 > max(times["noise"], 0.01)


def describe(times: dict[str, float]) -> str:
    """Says what optimize gains. The shares of the time are left to ``--json``."""
    before, speedup = times["milliseconds"], times["speedup_if_optimized"]
    figures = (
        f"from {before:.4g} ms to {before / speedup:.4g} ms, with a noise of {times['noise']:.1%}"
    )
    effect = f"makes it {speedup:.2f}x as fast" if pays(times) else "does not make it faster"
    return f"Speed, as measured: optimize {effect} ({figures})."


def strip(document: Document[Any], fold_first: bool = True) -> None:
    """Delete all normalization. The result is wrong, and shows how fast the model could be."""
    graphs, report = document.graphs(), Report(document.runtime)
    for graph in graphs:
        if fold_first:
            driver.fold(graph, report)
        for node in graph.each(ops.Op):
            if _is_normalization(node):
                apply(graph, Patch({node: ops.Identity()}, {node: [node.input]}))
                if not node.output.pinned:
                    apply(graph, Patch(values={node.output: node.input}, renames=False))
        choose_forms(graph, document.forms(), report, only_ours=not fold_first)
    document.write(graphs)


def _is_normalization(node: Node[Any]) -> bool:
    if not node.outputs or node.output.fixed or node.has_extra_outputs:
        return False
    if isinstance(node.op, ops.Affine):
        return (
            node.op.keeps(node.input.shape)
            and len(node.op.axes) <= 1
            and not scales_attention(node)
        )
    return isinstance(node.op, (*NORMS, ops.BatchNorm)) and node.output.dtype == node.input.dtype
