"""What reports and errors call normalizations and steps."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from normplugin.graph.nodes import Value
from normplugin.inputs import feeding
from normplugin.inputs.geometry import Geometry
from normplugin.inputs.normalization import Normalization
from normplugin.inputs.record import Front, Step
from normplugin.pipeline.steps import Pad


def numbers(normalization: Normalization) -> str:
    rescale, color = normalization.rescale, normalization.color
    parts = [] if rescale in (None, 1) else [f"rescale 1/{1 / (rescale or 1):.6g}"]
    parts += [f"mean [{_listed(normalization.mean)}]", f"std [{_listed(normalization.std)}]"]
    return ", ".join(parts) + (f" in {color} order" if color else "")


def summary(step: Step) -> str:
    fed = filter(None, (step.fed_dtype, step.fed.layout, step.fed_color))
    return f"fed {' '.join(fed)}, {actions(step)}"


def actions(step: Step) -> str:
    """The steps in their order, without the changes of type and layout."""
    spatial = step.geometry.steps if step.geometry else ()
    late = [each for each in spatial if isinstance(each, Pad) and each.normalized]
    early = ["decode NV12"] * step.is_nv12 + list(map(str, spatial[: len(spatial) - len(late)]))
    values = ["reverse the channels"] * step.swap
    values += [f"normalize with {numbers(step.normalization)}"] * step.normalizes
    return ", then ".join([*early, *values, *map(str, late)]) or "no change of values"


def baked(
    name: str, x: Value, step: Step, owed: Geometry | None, inputs: Mapping[str, Value]
) -> list[str]:
    """What to feed an input that is about to be baked, and what the model then does with it."""
    notes = [f"Feed {name!r} {_feeding(x, step)}.", f"Baked into it: {actions(step)}."]
    if step.normalization.origin and step.normalizes:
        notes.append(f"The numbers come from {step.normalization.origin}.")
    if step.geometry and step.geometry.steps:
        return notes + _masks(step.geometry, inputs)
    if owed:
        as_fed = replace(step, front=Front(owed)).pixel_steps()
        notes.append(
            f"You must still {Geometry(tuple(as_fed))}; --resize config puts that into the model."
        )
    elif step.rank == 4 and step.fed_color:
        notes.append("You must still resize frames as in training; --resize can do that for you.")
        if (mean := step.fed_constants()[0]).any():
            notes.append(
                f"To pad with 0 after normalizing, pad what you feed with {_listed(mean)}."
            )
    return notes


def extracted(name: str, x: Value, step: Step) -> list[str]:
    """What to feed an input from now on. ``x`` is that input."""
    what = "normalized values" if step.normalizes else "values"
    words = filter(
        None, [step.dtype, _shape(map(x.size, range(x.rank or 0))), step.normalization.color]
    )
    notes = [f"Feed {name!r} {what}: {' '.join(words)}.", f"Now yours to do: {actions(step)}."]
    return notes + ["Decode NV12 as OpenCV's COLOR_YUV2RGB_NV12 does."] * step.is_nv12


def _shape(sizes: Iterable[int | str | None]) -> str:
    text = ", ".join(str(size or "?").lstrip("_") for size in sizes)
    return text and f"[{text}]"


def _feeding(x: Value, step: Step) -> str:
    if step.front:
        sizes = list(feeding.fed_shape(step, label=""))
    else:
        sizes = [x.size(axis) for axis in step.fed_order]
    shape = _shape(sizes)
    if step.is_nv12:
        shape = shape.replace("rows", "height * 3 / 2")
    words = [step.fed_dtype, shape, step.fed_color]
    is_pixels = step.takes_levels and not step.is_nv12
    is_free = step.geometry and not step.geometry.frame
    what = "frames of any size" if is_free else "frames" if step.front else "raw values"
    return f"{what}: {' '.join(filter(None, words))}" + " in 0..255" * is_pixels


def _masks(geometry: Geometry, inputs: Iterable[str]) -> list[str]:
    if "pixel_mask" not in inputs:
        return []
    if any(isinstance(step, Pad) for step in geometry.steps):
        return ["Feed 'pixel_mask' Geometry.mask(height, width), which is 0 on the padding."]
    return [
        "Feed 'pixel_mask' ones, as nothing is padded: in the size that it declares, "
        "or else Geometry.mask(height, width)."
    ]


def _listed(values: ArrayLike) -> str:
    flat = np.ravel(values)
    return ", ".join(f"{value:.7g}" for value in flat[:8]) + ", ..." * (len(flat) > 8)
