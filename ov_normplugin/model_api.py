"""Keeps OpenVINO Model API from normalizing a baked model a second time."""

from __future__ import annotations

import json
from typing import Any

from normplugin.inputs.record import Step

_SECTION = "model_info"
_SAVED = "normplugin_model_info"


def neutralize(model: Any, step: Step, shape: Any) -> None:
    """``embedded_processing`` stays as it is, because it would also switch resizing off."""
    if model.has_rt_info([_SAVED]):
        return
    neutral = {}
    if step.affine().scales or step.affine().shifts:
        # PrePostProcessor takes a list only if it has a value for each channel.
        known = (
            step.fed_axis is not None and shape.rank.is_static and shape[step.fed_axis].is_static
        )
        channels = shape[step.fed_axis].get_length() if known else step.channels or 3
        neutral = {
            "mean_values": " ".join("0" * channels),
            "scale_values": " ".join("1" * channels),
        }
    # Model API starts from BGR frames.
    if step.fed_color in ("rgb", "bgr") and (step.swap or step.fed_color == "bgr"):
        neutral["reverse_input_channels"] = str(step.fed_color == "rgb")
    elif step.swap:
        neutral["reverse_input_channels"] = "False"
    saved = {key: get(model, [_SECTION, key]) for key in neutral}
    model.set_rt_info(json.dumps(saved), [_SAVED])
    for key, value in neutral.items():
        model.set_rt_info(value, [_SECTION, key])


def restore(model: Any) -> None:
    text = get(model, [_SAVED])
    for key, value in json.loads(text or "{}").items():
        if value is not None:
            model.set_rt_info(value, [_SECTION, key])
        elif model.has_rt_info([_SECTION, key]):
            del model.get_rt_info()[_SECTION][key]
    if text:
        del model.get_rt_info()[_SAVED]


def get(model: Any, path: list[str]) -> str | None:
    return str(model.get_rt_info(path).astype(str)) if model.has_rt_info(path) else None
