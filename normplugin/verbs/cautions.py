"""Warns of a bake that repeats what a model does, or contradicts the model's own config."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from normplugin.adapter.document import Document
from normplugin.base.errors import NormpluginError
from normplugin.base.report import warning
from normplugin.graph.nodes import Value
from normplugin.graph.patch import Refusal
from normplugin.inputs.geometry import Geometry, geometry_of
from normplugin.inputs.networks import MASK, leads_like, padding_mask
from normplugin.inputs.normalization import Normalization
from normplugin.inputs.requests import Request
from normplugin.pipeline.finding import (
    Found,
    find_denormalization,
    find_normalization,
    own_statistics,
)
from normplugin.pipeline.matching import Matched
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.steps import Normalize, Resize, ZScore
from normplugin.verbs.proposing import own_config

_BOTH = "check that both are meant."
# A wide frame and an upright one, on which two geometries are compared.
_FRAMES = ((1080, 1920), (640, 480))


def at_input(
    document: Document[Any], name: str, x: Value, pipeline: Pipeline, request: Request
) -> list[str]:
    standardizes, problems = pipeline.find(ZScore), []
    is_new = pipeline.changes_values or standardizes
    found = find_normalization(x, document.declared_channel_axis(name)) if is_new else None
    if isinstance(found, Found):
        what = f"starts with a normalization{found.behind} ({found.numbers})"
        problems.append(f"input {name!r} already {what}; {_BOTH}")
    elif isinstance(found, Refusal):
        problems.append(f"input {name!r} is already scaled or shifted, but {found.reason}; {_BOTH}")
    if standardizes and own_statistics(x):
        problems.append(f"input {name!r} is already normalized by its own statistics; {_BOTH}")
    if config := own_config(document.path):
        where = "its metadata" if config == document.path else f"the config in {config}"
        problems += [
            f"the model has {difference}, according to {where}; --config uses that."
            for difference in _contradictions(config, pipeline, request)
        ]
    return list(map(warning, problems))


def at_output(name: str, y: Value, pipeline: Pipeline) -> list[str]:
    if pipeline.changes_values and (found := find_denormalization(y)):
        return [
            warning(f"output {name!r} already ends in a scale or shift ({found.text}); {_BOTH}")
        ]
    return []


def of_padding(name: str, inputs: Mapping[str, Value], pipeline: Pipeline) -> list[str]:
    mask = padding_mask(inputs, name)
    if not (mask and pipeline.find(ZScore)) or leads_like(inputs[name], mask):
        return []
    return [
        warning(
            f"{MASK!r} does not run along the first axes of {name!r}, so padding counts in the "
            "statistics; feed none."
        )
    ]


def of_lost_inputs(name: str, record: Matched) -> list[str]:
    return [
        warning(f"an input {old!r} was baked, and is gone; check that {name!r} is another.")
        for old, stale in record.stale.items()
        if stale.is_baked and old not in record.ports
    ]


def _contradictions(config: Path, pipeline: Pipeline, request: Request) -> list[str]:
    found = []
    with suppress(NormpluginError):
        own, ours = Normalization.load(config), pipeline.find(Normalize)
        theirs = Normalize(own.mean, own.std, own.rescale)
        if len({theirs.channels, pipeline.inner.channels or 1} - {1}) > 1:
            return []  # It is meant for another input.
        # Another rescale only says that the caller feeds another range.
        alike = (theirs, replace(theirs, rescale=255 * (own.rescale or 1)))
        is_alike = not ours or (ours.mean, ours.std) == (own.mean, own.std)
        if ours and not (is_alike or any(_is_close(ours, each) for each in alike)):
            found.append(theirs.text)
        if {own.color, pipeline.inner.color} == {"rgb", "bgr"}:
            found.append(f"the colour order {own.color}")
        if request.geometry and (baked := geometry_of(pipeline)):
            found += _other_geometry(Geometry.load(config), baked)
    return found


def _is_close(ours: Normalize, theirs: Normalize) -> bool:
    """Some configs round 1/255."""
    counts = {ours.channels, theirs.channels} - {1}
    return len(counts) < 2 and np.allclose(ours.plain, theirs.plain, 1e-3, 1e-6)


def _other_geometry(own: Geometry, baked: Geometry) -> list[str]:
    """Another size, and a letterbox to a stride, show the model what it knows."""
    with suppress(NormpluginError):
        own = own.with_size(*baked.size_for(1024, 1024)) if all(baked.size) else own

    def views(geometry: Geometry) -> Any:
        """For each frame: the part that is seen, and how much its aspect changes."""
        for frame in _FRAMES:
            corners = geometry.to_frame([[0, 0], geometry.size_for(*frame)[::-1], [0, 1]], *frame)
            ends = geometry.to_frame([[0, 0], [1, 1]], *frame, clip=False)
            yield from (*(corners[:2] / frame[::-1]).ravel(), np.divide(*(ends[1] - ends[0])))

    filters = [{s.filter for s in each.steps if isinstance(s, Resize)} for each in (own, baked)]
    is_same = np.allclose(list(views(own)), list(views(baked)), 0.03, 0.02)
    return [] if is_same and filters[0] == filters[1] else [f"the steps '{own}'"]
