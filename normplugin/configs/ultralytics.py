"""Ultralytics' metadata, in a file or a model, which leaves preprocessing to its predictor."""

from __future__ import annotations

import re

from normplugin.configs.reading import Reading, Steps
from normplugin.configs.section import DEFAULT, Section, color_of, origin
from normplugin.configs.timm import resized_and_cropped
from normplugin.pipeline.steps import Pad, Resize
from normplugin.pixels.sizes import Exactly, Multiple, Scaled

_GRAY = (114,)


def read(config: Section) -> Reading | None:
    signed = config.data.get("author") == "Ultralytics" and "stride" in config
    if not signed and not all(key in config for key in ("stride", "task", "imgsz", "names")):
        return None
    channels = config.channels(config.number("channels", 3), "channels")
    color = DEFAULT if channels == 3 else "channels"
    sources = origin("Ultralytics", mean=DEFAULT, std=DEFAULT, rescale=DEFAULT, color=color)
    return Reading(
        [0] * channels, [1], 1 / 255, color_of(channels), sources, lambda: _steps(config)
    )


def _steps(config: Section) -> Steps:
    size, task = Exactly(*config.pair("imgsz")), config.text("task")
    if task == "classify":
        mode = "center" if size.height == size.width else "squash"
        return resized_and_cropped(size, size, mode, "pillow-bilinear")
    # Before exports named their head, only the description told an RT-DETR.
    head = config.text("head") or config.text("description")
    if task == "depth" or re.search("rt-?detr", head, re.IGNORECASE):
        return (Resize(size, "opencv-bilinear"),)
    resize = Resize(Scaled(size.height, size.width), "opencv-bilinear")
    # Inside a model the arguments are one string, as Python prints a dict.
    arguments = config.data.get("args")
    is_text = isinstance(arguments, str)
    if "'dynamic': True" in str(arguments) if is_text else config.at("args").flag("dynamic", False):
        return resize, Pad(Multiple(config.whole("stride")), "down", _GRAY)
    return resize, Pad(size, "down", _GRAY)
