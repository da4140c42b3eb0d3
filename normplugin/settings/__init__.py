"""Write extracted normalization as the settings that each deployment target reads."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

from normplugin.base.errors import NormpluginError, check_choice
from normplugin.inputs.normalization import InputFormat, Normalization, format_of, normalization_of
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pixels.colours import FORMATS as CAMERAS
from normplugin.settings import coreml, functions, targets
from normplugin.settings.inputs import Inputs, InputSettings, OtherInput, describe, normalized, tidy

__all__ = ["FORMATS", "InputSettings", "OtherInput", "describe", "render", "takes_one_scale"]


def _json(inputs: Inputs, outputs: Mapping[str, Pipeline]) -> str:
    """A reader of format 1 would pass over a clip in silence, so settings with one are format 2."""
    entries = {name: _entry(each) for name, each in normalized(inputs).items()}
    given = {
        name: _numbers(normalization_of(each).in_input_units())
        | {"given": _format(format_of(each))}
        for name, each in outputs.items()
    }
    is_plain = not (
        given
        or any(_further(each.normalization) or each.levels for each in normalized(inputs).values())
    )
    data = {"format": 1 if is_plain else 2, "inputs": entries} | (
        {"outputs": given} if given else {}
    )
    return json.dumps(data, indent=2 if entries or given else None) + "\n"


def _entry(each: InputSettings) -> dict[str, Any]:
    entry, count = _numbers(each.normalization), len(each.normalization.mean)
    entry |= {"mean": each.mean[:count], "std": each.std[:count], "fed": _format(each.fed)}
    if each.mask:
        entry["standardize"]["mask"] = each.mask
    if each.levels:
        entry["quantize"] = asdict(each.levels)
    if each.geometry:
        entry["geometry"] = [step.as_json() for step in each.geometry]
    # Known colours already tell whether to swap.
    hidden_swap = each.swap and not (each.normalization.color and each.fed.color)
    return entry | ({"reverse_channels": True} if hidden_swap else {})


def _numbers(numbers: Normalization) -> dict[str, Any]:
    plain = {"mean": tidy(numbers.mean), "std": tidy(numbers.std), "color": numbers.color}
    return plain | _further(numbers)


def _further(numbers: Normalization) -> dict[str, Any]:
    own = numbers.standardize and {"axes": numbers.standardize, "epsilon": numbers.epsilon}
    steps = {"clip": numbers.clip, "standardize": own, "clip_normalized": numbers.clip_normalized}
    return {key: value for key, value in steps.items() if value}


def _format(format: InputFormat) -> dict[str, str | None]:
    return {key: value for key, value in asdict(format).items() if value or key != "yuv"}


_WRITERS: dict[str, Callable[[Inputs], list[str]]] = {
    "numpy": functions.numpy,
    "opencv": functions.opencv,
    "deepstream": targets.deepstream,
    "rknn": targets.rknn,
    "ncnn": targets.ncnn,
    "coreml": coreml.script,
    "tflite": targets.tflite,
    "hailo": targets.hailo,
    "ovms": targets.ovms,
    "model-api": targets.model_api,
}
FORMATS = ("json", *_WRITERS)


def takes_one_scale(format: str) -> bool:
    """Whether the target needs equal stds, so that their remainder must stay in the model."""
    check_choice("format", format, FORMATS)
    return format in ("opencv", "deepstream", "coreml")


def render(format: str, inputs: Inputs, outputs: Mapping[str, Pipeline] | None = None) -> str:
    """The settings as text that ends in a newline. With none extracted, only json has any."""
    check_choice("format", format, FORMATS)
    if format == "json":
        return _json(inputs, outputs or {})
    if not normalized(inputs):
        return ""
    for name, each in normalized(inputs).items():
        if each.mask or each.levels or (format != "numpy" and _further(each.normalization)):
            raise NormpluginError(
                f"format {format} cannot clip, standardize or quantize as input {name!r} did; "
                "use --format json"
            )
        if each.fed.color:  # These settings start after decoding.
            camera = CAMERAS[each.fed.color]
            order = "gray" if camera.is_yuv and each.color == "gray" else camera.order
            inputs = {**inputs, name: replace(each, fed=replace(each.fed, color=order, yuv=None))}
    try:
        return "\n".join(_WRITERS[format](inputs)) + "\n"
    except NormpluginError as error:
        raise NormpluginError(f"format {format} does not fit this model: {error}") from None
