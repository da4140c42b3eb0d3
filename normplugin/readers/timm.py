"""timm's ``config.json``, whose numbers are in 0..1 units without saying so."""

from __future__ import annotations

from normplugin.base.errors import NormpluginError
from normplugin.pipeline.steps import Pad, Resize
from normplugin.pixels.sizes import Cover, Exactly, Fit
from normplugin.readers.geometry import centre_crop, filter_of
from normplugin.readers.presets import PRESETS
from normplugin.readers.reading import Reading, Steps
from normplugin.readers.section import DEFAULT, Section, color_of, origin

# No mean or std of values in 0..1 comes near this.
_LARGEST_FRACTION = 2


def read(config: Section) -> Reading | None:
    if "pretrained_cfg" in config:
        section = config.at("pretrained_cfg")
    elif "data_config" in config and "mean" in config.at("data_config"):
        section = config.at("data_config")  # Saved by transformers' timm wrapper.
    elif "architecture" in config and "input_size" in config and "mean" in config:
        section = config  # Early releases wrote the keys at the top level.
    else:
        return None
    if not section.data:
        raise NormpluginError("pretrained_cfg holds no keys; download the file again")

    imagenet = PRESETS["imagenet"]
    mean, std = section.numbers("mean", imagenet.mean), section.numbers("std", imagenet.std)
    channels = max(len(mean), len(std))
    if channels == 1:  # timm repeats a single value for every channel.
        channels = section.channels(section.numbers("input_size", [1])[0], "input_size")
        mean *= channels
    sources = {"mean": section.source("mean"), "std": section.source("std")}
    # Satellite models borrow the file for a sensor's own units, and none of timm's transforms.
    if "bands" in section or max(map(abs, mean + std)) > _LARGEST_FRACTION:
        where = origin("timm's layout, in raw counts", **sources)
        return Reading(mean, std, 1, None, where, channel_axis=1)
    where = origin("timm", **sources, rescale=DEFAULT, color=DEFAULT)
    return Reading(mean, std, 1 / 255, color_of(channels), where, lambda: _steps(section, mean))


def _steps(section: Section, mean: tuple[float, ...]) -> Steps:
    _, height, width = section.wholes("input_size", 3) if "input_size" in section else (3, 224, 224)
    kept = section.fraction("crop_pct", 0.875) if section.number("crop_pct", 0) else 0.875
    return resized_and_cropped(
        Exactly(int(height / kept), int(width / kept)),
        Exactly(height, width),
        section.choice("crop_mode", "center", "squash", "border"),
        filter_of(section, "interpolation", "pillow", "bicubic"),
        tuple(round(255 * value) for value in mean),
    )


def resized_and_cropped(
    box: Exactly, size: Exactly, mode: str, filter_name: str, fill: tuple[float, ...] = (0,)
) -> Steps:
    """timm's three ways to evaluate, which others share. ``fill`` is the colour of the border."""
    if mode == "border":
        resize = Resize(Fit(box.height, box.width), filter_name)
        if box == size:
            return resize, Pad(size, "down", fill)
        return resize, *centre_crop(None, size, "even", fill)
    rounding = "down" if box.height == box.width else "even"
    rule = box if mode == "squash" else Cover(box.height, box.width, rounding)
    return Resize(rule, filter_name), *centre_crop(rule, size, "even")
