"""MMDeploy's ``pipeline.json``: pixel units, listed in the order after any swap."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from normplugin.base.errors import NormpluginError
from normplugin.pipeline.steps import Crop, Pad, Resize, Spatial
from normplugin.pixels.sizes import Cover, Exactly, Fit, Multiple, Refit, Scaled, SizeRule, Square
from normplugin.readers.geometry import around_normalizing, filter_of, unreproducible
from normplugin.readers.reading import Reading
from normplugin.readers.section import DEFAULT, TYPE_THEM, Section, origin

_KEEP_GEOMETRY = (
    *("LoadImageFromFile", "Normalize", "ImageToTensor", "DefaultFormatBundle", "Collect"),
    *("Compose", "Lift"),
)


def read(config: Section) -> Reading | None:
    if "tasks" not in config.at("pipeline"):
        return None
    found = {each for task in _tasks(config) if (each := _normalization(task))}
    if not found:
        raise NormpluginError(f"its pipeline has no Normalize step; if one is needed, {TYPE_THEM}")
    if len(found) > 1:
        raise NormpluginError("it normalizes for several models; name one model's pipeline.json")
    return found.pop()


def _tasks(parent: Section) -> Iterator[Section]:
    for task in map(Section.of, parent.at("pipeline").entries("tasks") + parent.entries("tasks")):
        yield task
        yield from _tasks(task)


def _steps(parent: Section) -> Iterator[Section]:
    for step in map(Section.of, parent.entries("transforms")):
        yield Section(step.data, step.text("type"))
        yield from _steps(step)  # Wrappers such as Lift hold a list of their own.


def _normalization(task: Section) -> Reading | None:
    steps = list(_steps(task))
    normalizers = [step for step in steps if step.name == "Normalize"]
    if not normalizers:
        return None
    if len(normalizers) > 1:
        raise NormpluginError(f"it has several Normalize steps in a row; {TYPE_THEM}")
    normalize = normalizers[0]
    load = next((step for step in steps if step.name == "LoadImageFromFile"), Section({}))

    if load.text("color_type", "color") in ("color", "color_ignore_orientation"):
        color = load.choice("channel_order", "bgr", "rgb")
        if normalize.flag("to_rgb", True):  # A plain reversal, whatever was loaded.
            color = color[::-1]
        color_source = normalize.source("to_rgb")
        if "channel_order" in load:
            color_source += f" and {load.label('channel_order')}"
    else:
        color, color_source = "gray", load.label("color_type")
    sources = origin(
        "MMDeploy", mean="Normalize.mean", std="Normalize.std", rescale=DEFAULT, color=color_source
    )
    mean, std = normalize.numbers("mean"), normalize.numbers("std")

    geometry = partial(around_normalizing, steps, steps.index(normalize), _spatial)
    return Reading(mean, std, 1, color, sources, geometry)


def _spatial(step: Section) -> Iterator[Spatial]:
    """As MMDeploy's SDK does it, which uses OpenCV whatever the training code did."""
    if step.name == "Resize":
        yield Resize(_resized(step), filter_of(step, "interpolation", "opencv"))
    elif step.name == "CenterCrop":
        yield Crop(Exactly(*step.pair("crop_size")), "up")
    elif step.name == "LetterResize":
        yield from _letterbox(step)
    elif step.name == "Pad":
        yield from _padded(step)
    elif step.name not in _KEEP_GEOMETRY:
        raise unreproducible(f"it has the step {step.name[:40]!r}")


def _resized(step: Section) -> SizeRule:
    keeps_ratio, sizes = step.flag("keep_ratio", False), step.numbers("size", [])
    if len(sizes) == 2 and min(sizes) == -1:
        edge = Section({"size": max(sizes)}, step.name).whole("size")
        return Refit(edge) if keeps_ratio else Cover(edge, edge)
    return Scaled(*step.pair("size"), "turn", "nearest") if keeps_ratio else _square(step, "size")


def _square(step: Section, key: str) -> Exactly:
    first, second = step.pair(key)
    if first != second:
        raise unreproducible(
            f"{step.label(key)} is not square, and MMDeploy's releases read its sides in two orders"
        )
    return Exactly(first, second)


def _letterbox(step: Section) -> Iterator[Spatial]:
    box, name = _square(step, "scale"), filter_of(step, "interpolation", "opencv")
    is_small = step.flag("use_mini_pad", False)
    if step.flag("stretch_only", False) and not is_small:
        yield Resize(box, name)
        return
    if is_small and box.width % 32:
        raise unreproducible(f"{step.label('use_mini_pad')} pads to no multiple of 32")
    if step.flag("allow_scale_up", True):
        yield Resize(Fit(box.height, box.width, "nearest"), name)
    else:
        yield Resize(Scaled(box.height, box.width, "shrink", "nearest"), name)
    yield Pad(Multiple(32) if is_small else box, "down", _pad_value(step))


def _padded(step: Section) -> Iterator[Spatial]:
    rule: SizeRule
    if step.flag("pad_to_square", False):
        rule = Square()
    elif "size" in step:
        rule = _square(step, "size")
    elif step.whole("size_divisor", 1) > 1:
        rule = Multiple(step.whole("size_divisor"))
    elif step.number("logical_or_val", 0):
        raise unreproducible(f"it pads by {step.label('logical_or_val')}")
    else:
        return
    if (mode := step.text("padding_mode", "constant")) != "constant":
        raise unreproducible(f"{step.label('padding_mode')} is {mode[:40]!r}")
    yield Pad(rule, value=_pad_value(step))


def _pad_value(step: Section) -> tuple[float, ...]:
    """The SDK reads the first number alone."""
    section, key = (step.at("pad_val"), "img") if step.at("pad_val").data else (step, "pad_val")
    return section.numbers(key, [0])[:1]
