"""Writes a ``Framing`` as the native kernel, for a target that has our operators."""

from __future__ import annotations

from typing import Any

import numpy as np

from normplugin.base.report import Report
from normplugin.forms import Choice, Target
from normplugin.forms.choosing import write_as
from normplugin.graph import ops
from normplugin.graph.nodes import Graph, Node, Value
from normplugin.graph.patch import Patch
from normplugin.graph.tensors import F32, Array
from normplugin.graph.terms import Term
from normplugin.native import library, plan
from normplugin.native.finishing import Finish
from normplugin.pipeline.framing import Framing
from normplugin.pipeline.steps import Resize
from normplugin.pixels.filters import FILTERS
from normplugin.pixels.formulas import U8


def takes(x: Value, op: Framing) -> bool:
    """Not a nearest filter: on a tie, the kernel picks its library's pixel, and not the graph's."""
    picks = any(not FILTERS[step.filter].reach for step in op.steps if isinstance(step, Resize))
    return x.dtype == U8 and plan.is_plannable(op) and not picks


def write_kernels(graph: Graph, target: Target, report: Report) -> None:
    """This comes before folding, as a session's kernel swaps and normalizes for nothing.

    In a file it does just what the record says, and so can be verified and extracted.
    """

    def kernel(node: Node[Framing]) -> Patch:
        """as a native kernel"""
        op, x, y, finish, gone = node.op, Term(node.input), node.output, Finish(), []
        while target.session and y.sole_reader and (longer := _with(finish, y.sole_reader, op)):
            gone.append(y)
            y, finish = y.sole_reader.output, longer
        written = plan.plan(op, finish)
        numbers = {"integers": written.integers.tolist(), "floats": written.floats.tolist()}
        call = ops.Custom(library.DOMAIN, library.FRAMES[op.dtype], numbers)
        result = x.apply(call).value
        result.dtype, result.shape = y.dtype, y.shape
        return Patch(values={y: result}, twins=dict.fromkeys(gone, result))

    for node in graph.each(Framing):
        if takes(node.input, node.op):
            write_as(graph, node, [Choice(kernel)], report)


def _with(finish: Finish, node: Node[Any], framing: Framing) -> Finish | None:
    """The finish that also does this node, if there is one."""
    axis, rank = -3 if framing.gives_planes else -1, 3 + framing.batched

    def per_channel(values: Array) -> Array | None:
        others = values.size // (values.shape[axis] if values.ndim >= -axis else 1)
        fits = others == 1 and values.size in (1, framing.channels) and values.ndim <= rank
        return values.ravel() if fits else None

    if node.output.dtype != F32 or framing.dtype != "f32":
        return None
    match node.op:
        case ops.Flip(flipped, size) if (flipped, size) == (axis, framing.channels):
            return finish.swapped()
        case ops.Clip(low, high):
            return finish.clipped(np.array([low]), np.array([high]))
        case ops.Affine(scale, shift):
            scales, shifts = per_channel(scale), per_channel(shift)
            if scales is not None and shifts is not None and scales.all():
                return finish.scaled(scales, shifts)
    return None
