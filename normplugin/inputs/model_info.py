"""Keeps OpenVINO Model API from repeating what was baked. It reads ``model_info`` in the model."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Protocol

from normplugin.pipeline.pipeline import Pipeline
from normplugin.readers.model_api import SECTION, frame_color

_FORMER = "normplugin_model_info"
_LISTS = {"mean_values": "0", "scale_values": "1"}


class Metadata(Protocol):
    """A model's text entries. The path to a nested one is joined with spaces."""

    def get(self, key: str, /) -> str | None: ...

    def set(self, key: str, value: str | None, /) -> None:
        """None removes the entry."""


def restore(metadata: Metadata) -> None:
    """Put back what ``neutralize`` replaced."""
    if text := metadata.get(_FORMER):
        for key, value in json.loads(text).items():
            metadata.set(f"{SECTION} {key}", value)
        metadata.set(_FORMER, None)


def neutralize(
    metadata: Metadata, pipelines: Mapping[str, Pipeline], size: Callable[[str, int], int | None]
) -> None:
    """For the first baked input. ``size`` gives an input's size along an axis, if it is fixed.

    ``embedded_processing`` stays as it is, because it would also switch resizing off.
    """

    def former(key: str) -> str | None:
        return metadata.get(f"{SECTION} {key}")

    for name, pipeline in pipelines.items():
        if pipeline.is_baked:
            known = pipeline.outer.axis is not None and not pipeline.outer.is_yuv
            channels = size(name, pipeline.outer.axis or 0) if known else None
            keys = _numbers(
                pipeline, channels or pipeline.inner.channels or pipeline.depth or 3, former
            ) | _order(pipeline, frame_color(metadata.get))
            metadata.set(_FORMER, json.dumps({key: former(key) for key in keys}))
            for key, value in keys.items():
                metadata.set(f"{SECTION} {key}", value)
            return


def _numbers(
    pipeline: Pipeline, channels: int, former: Callable[[str], str | None]
) -> dict[str, str]:
    if not pipeline.changes_values:
        # Model API goes on normalizing, but now before the channels are swapped.
        lists = {key: former(key) for key in _LISTS if pipeline.swaps}
        return {key: " ".join(text.split()[::-1]) for key, text in lists.items() if text}
    # PrePostProcessor takes a list only if it has a value for each channel.
    keys = {key: " ".join([value] * channels) for key, value in _LISTS.items()}
    mode = former("intensity_mode")
    if mode == "scale_to_unit" and pipeline.outer.white != 1:
        keys["intensity_mode"] = "none"
    elif mode in ("window", "percentile", "range_scale") and pipeline.outer.white == 255:
        # These also clip, so they must stay. Only their scaling to 0..1 is undone.
        keys["scale_values"] = " ".join([repr(1 / 255)] * channels)
    return keys


def _order(pipeline: Pipeline, frames: str) -> dict[str, str]:
    """A swap that names no colours is taken to be from the order of the ``frames``."""
    fed = pipeline.outer.color or (frames if pipeline.swaps else pipeline.inner.color)
    return {"reverse_input_channels": str(fed != frames)} if fed in ("rgb", "bgr") else {}
