"""open_clip's ``open_clip_config.json``."""

from __future__ import annotations

from normplugin.pixels.sizes import Exactly
from normplugin.readers.geometry import filter_of
from normplugin.readers.presets import PRESETS
from normplugin.readers.reading import Reading, Steps
from normplugin.readers.section import DEFAULT, Section, origin
from normplugin.readers.timm import resized_and_cropped

_MODES = {"shortest": "center", "longest": "border", "squash": "squash"}


def read(config: Section) -> Reading | None:
    section, vision = config.at("preprocess_cfg"), config.at("model_cfg", "vision_cfg")
    if not section.data and not vision.data:
        return None
    clip = PRESETS["clip"]
    mean, std = section.numbers("mean", clip.mean), section.numbers("std", clip.std)
    sources = {"mean": section.source("mean"), "std": section.source("std")}

    def geometry() -> Steps:
        size = Exactly(*vision.pair("image_size", section.pair("size", (224, 224))))
        is_random = section.text("interpolation") == "random"  # Only in training.
        name = filter_of(
            Section({}) if is_random else section, "interpolation", "pillow", "bicubic"
        )
        mode = _MODES[section.choice("resize_mode", *_MODES)]
        return resized_and_cropped(size, size, mode, name, section.numbers("fill_color", [0]))

    mean *= 3 if len(mean) == 1 else 1
    where = origin("open_clip", **sources, rescale=DEFAULT, color=DEFAULT)
    return Reading(mean, std, 1 / 255, "rgb", where, geometry)
