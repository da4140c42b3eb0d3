"""DeepStream's ``nvinfer`` and ``nvinferserver``. Both compute ``factor * (x - offsets)``."""

from __future__ import annotations

from collections.abc import Sequence

from normplugin.base.errors import NormpluginError
from normplugin.pipeline.steps import Pad, Resize
from normplugin.pixels.sizes import Exactly, Fit
from normplugin.readers.geometry import unreproducible
from normplugin.readers.reading import Reading, Steps
from normplugin.readers.section import DEFAULT, TYPE_THEM, Section, origin

_SIGNS = ("net-scale-factor", "model-color-format", "offsets", "mean-file", "model-engine-file")
_COLORS = ("rgb", "bgr", "gray")
_FORMATS = ("media_format_none", *(f"image_format_{color}" for color in _COLORS))
# By NvBufSurfTransform_Inter, in which 6 is the default. The others differ from chip to chip.
_FILTERS = {0: "pillow-nearest", 1: "opencv-bilinear", 6: "pillow-nearest"}


def read(config: Section) -> Reading | None:
    if "infer_config" in config:
        return _nvinferserver(config.at("infer_config"))
    group = config.at("property")
    return _nvinfer(group) if any(key in group for key in _SIGNS) else None


def _nvinfer(group: Section) -> Reading:
    code = group.number("model-color-format", 0)
    if code not in range(len(_COLORS)):
        raise NormpluginError("model-color-format must be 0 (RGB), 1 (BGR) or 2 (gray)")
    if not (factor := group.number("net-scale-factor", 1)):
        raise NormpluginError("net-scale-factor is 0, which would blank the image; correct it")
    lists = {
        key: str(group.data[key]).rstrip("; ").split(";")
        for key in ("offsets", "infer-dims")
        if key in group and not group.entries(key)
    }
    group, color = Section(group.data | lists, group.name), _COLORS[int(code)]
    sources = origin(
        "DeepStream",
        mean=group.source("offsets"),
        std=group.source("net-scale-factor"),
        rescale=DEFAULT,
        color=group.source("model-color-format"),
    )

    def geometry() -> Steps:
        size = group.wholes("infer-dims", 3)[1:] if "infer-dims" in group else ()
        return _steps(group, size, "maintain-aspect-ratio", "symmetric-padding", "scaling-filter")

    mean = _offsets(group, "offsets", "mean-file", color)
    return Reading(mean, [1 / factor], 1, color, sources, geometry)


def _nvinferserver(config: Section) -> Reading:
    if "input_tensor_from_meta" in config:
        raise NormpluginError(
            f"with input_tensor_from_meta another plugin does the preprocessing; {TYPE_THEM}"
        )
    section = Section(config.at("preprocess").data, "preprocess")
    normalize = section.at("normalize")
    named = section.choice("network_format", *_FORMATS, "0", "1", "2", "3")
    color = ("rgb", *_COLORS)[int(named) if named.isdigit() else _FORMATS.index(named)]
    factor = normalize.number("scale_factor", 0) or 1  # It takes 0 for a missing key.
    sources = origin(
        "DeepStream",
        mean=normalize.source("channel_offsets"),
        std=normalize.source("scale_factor"),
        rescale=DEFAULT,
        color=section.source("network_format"),
    )

    def geometry() -> Steps:
        backend = config.at("backend")
        first = Section.of((backend.entries("inputs") or [backend.data.get("inputs")])[0], "inputs")
        dims = [int(size) for size in first.numbers("dims", [])[-3:]]
        size = dims[:2] if section.text("tensor_order").endswith("NHWC") else dims[1:]
        keys = "maintain_aspect_ratio", "symmetric_padding", "frame_scaling_filter"
        return _steps(section, size, *keys)

    mean = _offsets(normalize, "channel_offsets", "mean_file", color)
    return Reading(mean, [1 / factor], 1, color, sources, geometry)


def _offsets(section: Section, key: str, file_key: str, color: str) -> tuple[float, ...]:
    if section.data.get(file_key):
        raise NormpluginError(
            f"it subtracts a whole image ({file_key}), not a mean per channel; {TYPE_THEM}"
        )
    channels = 1 if color == "gray" else 3
    if len(offsets := section.numbers(key, [0] * channels)) != channels:
        raise NormpluginError(f"{key} needs {channels} value(s) for {color}; correct it")
    return offsets


def _steps(
    section: Section, size: Sequence[int], ratio_key: str, centre_key: str, filter_key: str
) -> Steps:
    """It pads with black, below and right unless the padding is symmetric."""
    keeps_ratio, is_centred = section.flag(ratio_key, False), section.flag(centre_key, False)
    if len(size) != 2 or min(size) < 1:
        align = "centre" if is_centred else "corner"
        flags = f"letterbox --align {align} --pad-value 0" if keeps_ratio else "stretch"
        raise NormpluginError(f"it leaves the size to the model; use --resize {flags}")
    if (code := section.number(filter_key, 0)) not in _FILTERS:
        raise unreproducible(f"{section.label(filter_key)} asks for a filter of NVIDIA's hardware")
    box, name = Exactly(*size), _FILTERS[int(code)]
    if not keeps_ratio:
        return (Resize(box, name),)
    fitted = Resize(Fit(box.height, box.width, "down"), name)
    return fitted, Pad(box, "down" if is_centred else "none")
