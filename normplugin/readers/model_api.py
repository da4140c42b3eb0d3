"""OpenVINO Model API's ``model_info``, which sits inside a model."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from normplugin.base.errors import NormpluginError
from normplugin.pipeline.steps import Crop, Pad, Resize
from normplugin.pixels.sizes import Exactly, Fit, Square
from normplugin.readers.geometry import filter_of, unreproducible
from normplugin.readers.reading import Reading, Steps
from normplugin.readers.section import DEFAULT, Section, color_of, origin

SECTION = "model_info"
_LETTERBOX = "fit_to_window_letterbox"
_YOLO = {"resize_type": _LETTERBOX, "pad_value": "114", "scale_values": "255"}
# What a model_type means for the keys that the model leaves out.
_DEFAULTS: dict[str, dict[str, str]] = {
    **dict.fromkeys(("yolo", "yolov4", "yolov3-onnx"), {"resize_type": _LETTERBOX}),  # noqa: RUF024
    **dict.fromkeys(("yolov5", "yolov8", "yolo11"), _YOLO | {"reverse_input_channels": "True"}),
    "yolo-seg": _YOLO,
}
# What OTX 1, OTX 2 and its successor write. Geti trains with these, and feeds them RGB.
_GETI_KEYS = ("otx_config", f"{SECTION} otx_version", f"{SECTION} getitune_version")
_LARGEST_PIXEL = {"u8": 255, "u16": 65535, "i16": 32767, "f32": 1}


def with_defaults(keys: dict[Any, Any]) -> Section:
    """The keys as Model API sees them. It writes a missing value as None, or as nothing."""
    defaults = _DEFAULTS.get(str(keys.get("model_type")).lower(), {})
    known = {key: None if value in ("", "None") else value for key, value in keys.items()}
    return Section(defaults | known, SECTION)


def is_on(info: Section, key: str) -> bool:
    return info.data.get(key) in ("True", "YES")


def frame_color(get: Callable[[str], str | None]) -> str:
    """The order in which a model's callers hand frames to Model API. ``get`` reads its metadata."""
    return "rgb" if any(map(get, _GETI_KEYS)) else "bgr"


def read(keys: dict[str, str], shape: list[int], frames: str) -> Reading:
    """``shape`` is that of the model's image input, with 0 for a size that is not fixed."""
    info = with_defaults(keys)
    if is_on(info, "embedded_processing"):
        raise NormpluginError(
            "its preprocessing is already inside it (model_info.embedded_processing); "
            "feed it frames as they are, or use extract"
        )
    channels, height, width = shape[1:] if shape else (3, 0, 0)
    if channels not in (1, 3, 4) and width in (1, 3, 4):
        height, width, channels = channels, height, width
    mean, std = info.numbers("mean_values", [0]), info.numbers("scale_values", [1])
    mean *= (channels or 3) if len(mean) == 1 else 1
    sources = origin(
        "Model API",
        mean=info.source("mean_values"),
        std=info.source("scale_values"),
        rescale=info.source("intensity_mode", DEFAULT),
        color=info.source("reverse_input_channels") + " on Geti's RGB frames" * (frames == "rgb"),
    )
    color = color_of(len(mean), frames[::-1] if is_on(info, "reverse_input_channels") else frames)
    return Reading(mean, std, _rescale(info), color, sources, partial(steps, info, height, width))


def _rescale(info: Section) -> float:
    mode = info.text("intensity_mode", "none")
    if mode == "none":
        return 1
    if mode != "scale_to_unit":
        raise NormpluginError(
            f"intensity_mode {mode[:40]!r} clips the pixels, which is no fixed scale and shift; "
            "keep this step in the application"
        )
    largest = _LARGEST_PIXEL[info.choice("input_dtype", *_LARGEST_PIXEL)]
    return 1 / info.fraction("intensity_max_value", largest)


def steps(keys: Section, height: int, width: int) -> Steps:
    """As Model API's OpenVINO adapter does it. A model of no fixed size is not resized."""
    if height <= 0 or width <= 0:
        return ()
    info, size = with_defaults(keys.data), Exactly(height, width)
    if info.text("model_type").lower() == "yolox":
        raise unreproducible("its model_type, YOLOX, resizes in a way of its own")
    kind = info.choice("resize_type", "standard", "crop", "fit_to_window", _LETTERBOX)
    if kind == "crop":
        if height != width:
            raise unreproducible("its resize_type crops to an input that is not square")
        return Crop(Square("shorter")), Resize(size, "opencv-bilinear")
    name = filter_of(info, "interpolation_mode", "opencv")
    if name == "opencv-nearest":
        raise unreproducible("its interpolation_mode is OpenVINO's own kind of NEAREST")
    if kind == "standard":
        return (Resize(size, name),)
    split = "down" if kind == _LETTERBOX else "none"
    return Resize(Fit(height, width), name), Pad(size, split, (info.number("pad_value", 0),))
