"""Write extracted normalization as the settings that each deployment target reads."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, replace

from normplugin.base.errors import NormpluginError, check_choice
from normplugin.pipeline import storing
from normplugin.settings import coreml, functions, targets
from normplugin.settings.inputs import Inputs, InputSettings, OtherInput, describe, normalized

__all__ = ["FORMATS", "InputSettings", "OtherInput", "describe", "render", "takes_one_scale"]


def _json(inputs: Inputs) -> list[str]:
    entries = {}
    for name, each in normalized(inputs).items():
        color, count = each.normalization.color, len(each.normalization.mean)
        entry: dict[str, object] = {
            "mean": each.mean[:count],
            "std": each.std[:count],
            "color": color,
            "fed": asdict(each.fed),
        }
        if each.geometry:
            entry["geometry"] = [storing.as_json(step) for step in each.geometry]
        # Known colours already tell whether to swap.
        hidden_swap = each.swap and not (color and each.fed.color)
        entries[name] = entry | ({"reverse_channels": True} if hidden_swap else {})
    return [json.dumps({"format": 1, "inputs": entries}, indent=2 if entries else None)]


_WRITERS: dict[str, Callable[[Inputs], list[str]]] = {
    "json": _json,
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
FORMATS = tuple(_WRITERS)


def takes_one_scale(format: str) -> bool:
    """Whether the target needs equal stds, so that their remainder must stay in the model."""
    check_choice("format", format, FORMATS)
    return format in ("opencv", "deepstream", "coreml")


def render(format: str, inputs: Inputs) -> str:
    """The settings as text that ends in a newline. With none extracted, only json has any."""
    check_choice("format", format, FORMATS)
    if not normalized(inputs) and format != "json":
        return ""
    for name, each in normalized(inputs).items():
        if each.fed.color == "nv12" and format != "json":  # These settings start after decoding.
            inputs = {**inputs, name: replace(each, fed=replace(each.fed, color="rgb"))}
    try:
        return "\n".join(_WRITERS[format](inputs)) + "\n"
    except NormpluginError as error:
        raise NormpluginError(f"format {format} does not fit this model: {error}") from None
