"""Our own JSON: what ``extract`` prints, or one flat object."""

from __future__ import annotations

from functools import partial

from normplugin.base.errors import NormpluginError
from normplugin.pipeline.ranges import are_for_fractions
from normplugin.pipeline.record import read_steps
from normplugin.pipeline.steps import Clamp, Spatial, ZScore
from normplugin.pipeline.steps.standardize import USUAL_EPSILON
from normplugin.readers.reading import Reading
from normplugin.readers.section import Section, origin

_NUMBER_KEYS = ("mean", "std", "rescale", "color")
_STEP_KEYS = ("clip", "standardize", "clip_normalized")
_FLAT_KEYS = _NUMBER_KEYS + _STEP_KEYS


def read(config: Section) -> Reading | dict[str, Reading] | None:
    if "format" in config and "inputs" in config:
        return _extracted(config)
    has_steps = any(key in config for key in _STEP_KEYS) and config.data.keys() <= {*_FLAT_KEYS}
    if has_steps or "mean" in config or "std" in config or "rescale" in config:
        return _flat(config)
    return None


def _extracted(config: Section) -> Reading | dict[str, Reading]:
    if (version := config.number("format", 1)) not in (1, 2):
        raise NormpluginError(f"format {version:g} is unknown to this release; upgrade normplugin")
    found = {}
    for name, value in config.at("inputs").data.items():
        entry = Section.of(value, f"inputs[{name!r}]")
        found[str(name)] = Reading(
            entry.numbers("mean"),
            entry.numbers("std"),
            entry.number("rescale", 1),
            entry.text("color").lower() or None,
            origin=origin(
                "normplugin",
                mean=entry.name,
                std=entry.name,
                rescale=entry.source("rescale", "the format (1)"),
                color=entry.name,
            ),
            geometry=partial(_geometry, entry.data.get("geometry", [])),
            before=_clip(entry, "clip"),
            after=_after(entry),
        )
    if not found:
        raise NormpluginError("it lists no inputs, so there is no normalization to apply")
    return found if len(found) > 1 else found.popitem()[1]


def _geometry(entries: object) -> tuple[Spatial, ...]:
    return tuple(step for step in read_steps(entries) if isinstance(step, Spatial))


def _flat(config: Section) -> Reading:
    # Another library's file may use these keys in other units, and a typo would pass unseen.
    if unknown := [key for key in config.data if key not in _FLAT_KEYS]:
        raise NormpluginError(
            f"key {str(unknown[0])[:40]!r} is unknown, so the meaning of the numbers is too; "
            f"use only {', '.join(_FLAT_KEYS)}"
        )
    mean, std = config.numbers("mean", [0]), config.numbers("std", [1])
    if "rescale" not in config and are_for_fractions(mean, std):
        raise NormpluginError(
            'mean and std look like 0..1 units, but there is no rescale; add "rescale": "1/255" '
            'for pixels in 0..255, or "rescale": 1'
        )
    sources = {key: "the file" if key in config else "the default" for key in _NUMBER_KEYS}
    color = config.text("color").lower() or None
    rescale, where = config.number("rescale", 1), origin("normplugin", **sources)
    before, after = _clip(config, "clip"), _after(config)
    return Reading(mean, std, rescale, color, where, before=before, after=after)


def _clip(entry: Section, key: str) -> tuple[Clamp, ...]:
    if key not in entry:
        return ()
    if len(entry.entries(key)) != 2:
        raise NormpluginError(f"{entry.label(key)} must be a list of a low and a high; correct it")
    bounds = Section(dict(zip(("low", "high"), entry.entries(key), strict=True)), entry.label(key))
    return (Clamp(bounds.numbers("low"), bounds.numbers("high")),)


def _after(entry: Section) -> tuple[ZScore | Clamp, ...]:
    if "standardize" not in entry:
        return _clip(entry, "clip_normalized")
    section = entry.at("standardize")
    axes = section.numbers("axes")
    if not all(axis in range(-32, 32) for axis in axes):
        raise NormpluginError(f"{section.label('axes')} must hold axes, such as -1; correct it")
    step = ZScore(tuple(map(int, axes)), section.number("epsilon", USUAL_EPSILON))
    return step, *_clip(entry, "clip_normalized")
