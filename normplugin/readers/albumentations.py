"""What Albumentations' ``save`` writes. Its images are RGB by convention."""

from __future__ import annotations

import re
from collections.abc import Iterator

from normplugin.base.errors import NormpluginError
from normplugin.pipeline.steps import Crop, Pad, Resize, Spatial
from normplugin.pixels.sizes import Exactly, Multiple, Scaled, SizeRule
from normplugin.readers.geometry import around_normalizing, filter_of, unreproducible
from normplugin.readers.presets import PRESETS
from normplugin.readers.reading import Reading, Steps
from normplugin.readers.scaling import Scaling
from normplugin.readers.section import DEFAULT, TYPE_THEM, Section, color_of, origin

_CLASS = "__class_fullname__"
_SCALING = ("Normalize", "ToFloat")
_NEUTRAL = ("ToTensorV2", "NoOp")
_SPATIAL = re.compile("Resize|Crop|Pad|MaxSize|Flip|Rotate|Affine|Transpose")
_CHOOSING = ("OneOf", "SomeOf", "OneOrOther", "RandomOrder")
_RATIOS = {"LongestMaxSize": "fit", "SmallestMaxSize": "cover"}


def read(config: Section) -> Reading | None:
    if _CLASS not in config.at("transform"):
        return None
    steps, scaling, names = list(_always_run(config.at("transform"))), Scaling(), []
    for step in steps:
        if step.name in _SCALING:
            scaling = _scaled(scaling, step)
            names.append(step.name)
        elif step.name not in _NEUTRAL and not _SPATIAL.search(step.name):
            raise NormpluginError(f"step {step.name[:40]!r} may change pixel values; {TYPE_THEM}")
    if not names:
        raise NormpluginError(f"none of the steps that it always runs normalizes; {TYPE_THEM}")

    def geometry() -> Steps:
        first = next(index for index, step in enumerate(steps) if step.name in _SCALING)
        if any(step.name in _SCALING for step in steps[first + len(names) :]):
            raise unreproducible("it sizes the image between two steps that scale it")
        return around_normalizing(steps, first, _spatial)

    source = " and ".join(names)
    where = origin("Albumentations", mean=source, std=source, rescale=source, color=DEFAULT)
    color = color_of(len(scaling.mean)) if len(scaling.mean) > 1 else None
    return scaling.reading(color, where, geometry=geometry)


def _always_run(entry: Section) -> Iterator[Section]:
    """A step that runs by chance only augments the training data."""
    step = Section(entry.data, entry.text(_CLASS).rpartition(".")[2])
    if step.name in _CHOOSING or not (step.number("p", 1) >= 1 or step.flag("always_apply", False)):
        return
    if step.name in ("Compose", "Sequential", "ReplayCompose"):
        for inner in step.entries("transforms"):
            yield from _always_run(Section.of(inner))
    else:
        yield step


def _scaled(scaling: Scaling, step: Section) -> Scaling:
    if step.name == "ToFloat":
        return scaling.then(rescale=1 / step.fraction("max_value", 255))
    if (kind := step.text("normalization", "standard")) != "standard":
        raise NormpluginError(
            f"with the normalization {kind[:40]!r} it scales each image by that image's own "
            "statistics, so there are no fixed numbers; keep this step in the application"
        )
    imagenet = PRESETS["imagenet"]
    mean, std = step.numbers("mean", imagenet.mean), step.numbers("std", imagenet.std)
    return scaling.then(mean, std, 1 / step.fraction("max_pixel_value", 255))


def _spatial(step: Section) -> Iterator[Spatial]:
    if step.name == "Resize" or step.name in _RATIOS:
        if "area_for_downscale" in step:
            raise unreproducible(f"{step.label('area_for_downscale')} asks for the area filter")
        yield Resize(_resized(step), filter_of(step, "interpolation", "opencv"))
    elif step.name == "CenterCrop":
        size = Exactly(step.whole("height"), step.whole("width"))
        if step.flag("pad_if_needed", False):
            yield _pad(step, size, "pad_position")
        yield Crop(size)
    elif step.name == "PadIfNeeded" and "min_height" in step and "min_width" in step:
        yield _pad(step, Exactly(step.whole("min_height"), step.whole("min_width")), "position")
    elif step.name == "PadIfNeeded":
        if step.number("pad_height_divisor", 0) != step.number("pad_width_divisor", 0):
            raise unreproducible("its PadIfNeeded has another rule for each side")
        yield _pad(step, Multiple(step.whole("pad_height_divisor")), "position")
    elif step.name not in _SCALING + _NEUTRAL:
        raise unreproducible(f"it has the step {step.name[:40]!r}")


def _resized(step: Section) -> SizeRule:
    if step.name == "Resize":
        return Exactly(step.whole("height"), step.whole("width"))
    if len(step.entries("max_size")) > 1 or None in step.entries("max_size_hw"):
        raise unreproducible(f"its {step.name} picks a size by chance, or limits one side only")
    sides = step.pair("max_size" if "max_size" in step else "max_size_hw")
    return Scaled(*sides, _RATIOS[step.name])


def _pad(step: Section, size: SizeRule, position_key: str) -> Pad:
    if step.number("border_mode", 0):
        raise unreproducible(f"{step.label('border_mode')} pads with the image's own pixels")
    split = {"center": "down", "top_left": "none"}.get(place := step.text(position_key, "center"))
    if split is None:
        raise unreproducible(f"{step.label(position_key)} is {place[:40]!r}")
    return Pad(size, split, step.numbers("fill" if "fill" in step else "value", [0]))
