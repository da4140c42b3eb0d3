"""Ultralytics' metadata, in a file or a model, which leaves preprocessing to its predictor."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from normplugin.pipeline.steps import Pad, Resize
from normplugin.pixels.sizes import Exactly, Multiple, Scaled
from normplugin.readers.parsing import section_if_good
from normplugin.readers.reading import Reading, Steps
from normplugin.readers.section import DEFAULT, Section, color_of, origin
from normplugin.readers.timm import resized_and_cropped

_GRAY = (114,)
_EXPORTED_KEYS = {"reverse_input_channels", "pad_value", "scale_values"}


def read(config: Section, shape: Sequence[int] = ()) -> Reading | None:
    """``shape`` is that of the model's input if it is at hand, with 0 for a size that is free."""
    signed = config.data.get("author") == "Ultralytics" and "stride" in config
    if not signed and not all(key in config for key in ("stride", "task", "imgsz", "names")):
        return None
    channels = config.channels(config.number("channels", 3), "channels")
    color = DEFAULT if channels == 3 else "channels"
    sources = origin("Ultralytics", mean=DEFAULT, std=DEFAULT, rescale=DEFAULT, color=color)
    return Reading(
        [0] * channels, [1], 1 / 255, color_of(channels), sources, lambda: _steps(config, shape)
    )


def read_export(path: Path, info: dict[str, str], shape: Sequence[int]) -> Reading | None:
    """For its ``.xml``, which holds Model API's keys and has the metadata in a file beside it."""
    if info.get("model_type") not in ("YOLO", "YOLOv8"):
        return None
    if found := read(section_if_good(path.with_name("metadata.yaml")), shape):
        return found
    if not info.keys() >= _EXPORTED_KEYS or not shape or 0 in shape[2:]:
        return None
    # Without that file: only a classifier has no resize_type, and only RT-DETR samples a grid.
    task = "detect" if "resize_type" in info else "classify"
    head = "RTDETR" if b"GridSample" in path.read_bytes() else ""
    if task == "detect" and not head:
        return None
    keys = {"author": "Ultralytics", "stride": 1, "task": task, "head": head}
    return read(Section(keys | {"imgsz": list(shape[2:])}))


def _steps(config: Section, shape: Sequence[int]) -> Steps:
    size, task = Exactly(*config.pair("imgsz")), config.text("task")
    if task == "classify":
        mode = "center" if size.height == size.width else "squash"
        return resized_and_cropped(size, size, mode, "pillow-bilinear")
    # Before exports named their head, only the description told an RT-DETR.
    head = config.text("head") or config.text("description")
    if task == "depth" or re.search("rt-?detr", head, re.IGNORECASE):
        return (Resize(size, "opencv-bilinear"),)
    resize = Resize(Scaled(size.height, size.width), "opencv-bilinear")
    padded = Multiple(config.whole("stride")) if _is_dynamic(config, shape) else size
    return resize, Pad(padded, "down", _GRAY)


def _is_dynamic(config: Section, shape: Sequence[int]) -> bool:
    """The metadata of early releases has no arguments, so the graph tells."""
    is_free = 0 in shape[2:]
    if shape and not is_free:
        return False
    # Inside a model the arguments are one string, as Python prints a dict.
    if isinstance(arguments := config.data.get("args"), str):
        said = re.search(r"'dynamic': (\w+)", arguments)
        return said[1] == "True" if said else is_free
    return config.at("args").flag("dynamic", is_free)
