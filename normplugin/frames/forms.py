"""The forms of a ``Framing``. All give the filter's result, within rounding.

On a CPU, no runtime's own resizing serves. It lacks Pillow's filters, or runs them slowly, or
loses them as the model is imported elsewhere.
"""

from __future__ import annotations

from typing import Any

from normplugin.base.errors import NormpluginError
from normplugin.forms import Choice, Form, Table, Target
from normplugin.frames import decoding
from normplugin.frames.resampling import planes, rows, strips
from normplugin.frames.walking import Technique, written
from normplugin.graph.nodes import Node
from normplugin.graph.terms import Term
from normplugin.pipeline.framing import Framing
from normplugin.pipeline.steps import Resize
from normplugin.pixels.filters import FILTERS
from normplugin.pixels.sizes import Zoom


def table(target: Target, on_the_cpu: Form) -> Table:
    """A session hands to the CPU what its device lacks. A file has to run as it is."""
    elsewhere = plain_floats if target.session else portable
    return {"framing": [Choice(on_the_cpu if target.cpu else elsewhere)]}


def byte_products(node: Node[Any]) -> Term:
    """for a CPU, on blocks of rows"""
    return written(node, Technique(rows.resample, decoding.in_whole_numbers, shielded=True))


def float_strips(node: Node[Any]) -> Term:
    """for a CPU, on strips that fit its cache"""
    return written(node, Technique(strips.resample, decoding.by_operator))


def plain_floats(node: Node[Any]) -> Term:
    """in portable operators"""
    return written(node, Technique(planes.resample, decoding.in_floats, bytes=False))


def portable(node: Node[Any]) -> Term:
    """in portable operators"""
    op: Framing = node.op
    for step in () if op.frame else op.steps:
        if isinstance(step, Resize) and not _has_operator(step):
            raise NormpluginError(
                f"'{step}' is portable only for one size of frame, as no common operator does it; "
                "give --shape, or leave out --portable"
            )
    return plain_floats(node)


def _has_operator(step: Resize) -> bool:
    kind = FILTERS[step.filter]
    return bool(kind.reach) and not kind.pillow and not isinstance(step.size, Zoom)
