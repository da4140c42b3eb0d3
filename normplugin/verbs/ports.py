"""What ``inspect`` says of each input and output."""

from __future__ import annotations

from typing import Any

from normplugin.graph.nodes import Value
from normplugin.graph.patch import Refusal
from normplugin.graph.tensors import dtype_name, is_float
from normplugin.pipeline.channels import channel_axis, first_convolution, image_axis
from normplugin.pipeline.finding import (
    Found,
    Unknown,
    find_denormalization,
    find_normalization,
    own_statistics,
    spec_of,
)
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.record import entry_of
from normplugin.pipeline.steps import Normalize, Numbers

Facts = dict[str, Any]


def of_input(x: Value, recorded: Pipeline | None, declared_axis: int | None) -> Facts:
    counts = (3, 1) if x.rank == 4 else (-1,)
    facts = _facts(x, recorded, image_axis(x, declared_axis, counts))
    found = None if recorded else find_normalization(x, declared_axis)
    if inside := recorded or (found.pipeline if isinstance(found, Found) else None):
        facts["normalization"] = _numbers(inside.find(Numbers) or Normalize(), inside.inner.color)
        state = f"found in the graph{found.behind}" if isinstance(found, Found) else inside.state
        range_ = " in 0..255" * (inside.outer.white == 255)
        facts["advice"] = f"feed raw values{range_}; {state}: {inside}"
    elif isinstance(found, Refusal):
        facts["advice"] = f"it is scaled or shifted inside, but {found.reason}"
    elif isinstance(found, Unknown):
        node = found.node
        what = f"{node.origin.operator or node.op.label} {node.name!r}"
        facts["advice"] = f"cannot tell whether it is normalized inside, behind {what}"
    elif is_float(x.dtype) and own_statistics(x):
        facts["advice"] = "it is normalized inside by its own statistics"
    elif is_float(x.dtype) or facts["dtype"] == "u8":
        colour = ", so range and colour order are as in training"
        facts["advice"] = "no normalization is visible" + colour * is_colour_image(x, declared_axis)
    return facts


def of_output(y: Value, recorded: Pipeline | None) -> Facts:
    facts = _facts(y, recorded, None)
    if recorded:
        numbers = recorded.find(Numbers) or Normalize()
        facts["normalization"] = _numbers(numbers, recorded.inner.color)
        facts["advice"] = f"{recorded.state}: {recorded}"
    elif found := find_denormalization(y):
        facts["normalization"] = _numbers(found, None)
        facts["advice"] = f"found in the graph: {found}"
    return facts


def is_colour_image(x: Value, declared_axis: int | None) -> bool:
    """Three entries alone may be a state's heads or a sound's channels."""
    axis = channel_axis(x, declared_axis, 3)
    is_known = declared_axis is not None or first_convolution(x) or dtype_name(x.dtype) == "u8"
    return bool(is_known and x.rank in (4, 5) and axis is not None and x.size(axis) == 3)


def line(name: str, facts: Facts) -> str:
    shape = facts["shape"]
    sizes = "[unknown rank]" if shape is None else str(shape).replace("None", "?")
    layout = facts["layout"] if facts["color"] or len(shape or ()) in (4, 5) else None
    words = " ".join(filter(None, (facts["dtype"], sizes, layout, facts["color"])))
    return f"  {name}: {words}" + (f"; {facts['advice']}" if "advice" in facts else "")


def _facts(x: Value, recorded: Pipeline | None, axis: int | None) -> Facts:
    spec = spec_of(x, recorded.outer.axis if recorded else axis)
    return {
        "dtype": dtype_name(x.dtype),
        "shape": None if spec.shape is None else list(spec.shape),
        "layout": spec.layout,
        "color": recorded.outer.color if recorded else None,
        "record": entry_of(recorded) if recorded else None,
        "normalization": None,
    }


def _numbers(step: Numbers, color: str | None) -> Facts:
    mean, std = map(tuple, step.plain.tolist())
    return {"mean": mean, "std": std, "color": color}
