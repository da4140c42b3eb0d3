"""Hugging Face's ``preprocessor_config.json`` and ``processor_config.json``."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from normplugin.base.errors import NormpluginError
from normplugin.readers import huggingface_audio, huggingface_geometry
from normplugin.readers.huggingface_classes import PROCESSORS, Processor, class_of
from normplugin.readers.reading import Reading, Steps
from normplugin.readers.section import DEFAULT, TYPE_THEM, Section, color_of, origin

_CLASS_KEYS = ("image_processor_type", "feature_extractor_type")
_IMAGE_KEYS = ("image_processor_type", "image_mean", "image_std", "do_rescale", "rescale_factor")
_CLASS_SUFFIX = re.compile("(ImageProcessor(Fast|Pil)?|FeatureExtractor|Processor)$")


def read(config: Section, model_type: Callable[[], str]) -> Reading | None:
    """``model_type`` looks into the model's own config, for a file that names no class."""
    config = config.at(key) if (key := nested_under(config)) else config
    if not any(key in config for key in _IMAGE_KEYS):
        if sound := huggingface_audio.read(config, model_type):
            return sound
        if not any(key in config for key in ("feature_extractor_type", "do_normalize")):
            return None

    key = next((key for key in _CLASS_KEYS if key in config), None)
    name = config.text(key) if key else class_of(model_type()) or config.text("processor_class")
    name = _CLASS_SUFFIX.sub("", name)
    processor = PROCESSORS.get(name, Processor())
    _refuse_if_not_fixed(config, processor)

    def geometry() -> Steps:
        return huggingface_geometry.steps(config, name, processor.mean)

    default = f"{name}'s default" if name in PROCESSORS else DEFAULT
    return replace(_normalization(config, processor, default), geometry=geometry)


def nested_under(config: Section) -> str | None:
    """The key under which a ``processor_config.json`` holds the part that we read."""
    parts = ("image_processor", "feature_extractor", "audio_processor")
    return next((key for key in parts if config.at(key).data), None)


def _refuse_if_not_fixed(config: Section, processor: Processor) -> None:
    if processor.per_image:
        raise NormpluginError(
            "its processor scales each image by that image's own mean and std, so there are no "
            "fixed numbers; keep this step in the application"
        )
    if _is_on(config, processor, "do_color_quantize"):
        raise NormpluginError(
            "its processor turns pixels into cluster numbers (do_color_quantize), which is no "
            "normalization; keep this step in the application"
        )
    if not processor.flips and config.flag("do_flip_channel_order", False):
        raise NormpluginError(
            "do_flip_channel_order means different things to different processors, and this one "
            f"is unknown; set image_processor_type, or {TYPE_THEM}"
        )


def _normalization(config: Section, processor: Processor, default: str) -> Reading:
    sources = dict.fromkeys(("mean", "std", "rescale", "color"), default)
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)
    if not processor.never_normalizes:
        if config.switch("do_normalize", processor.do_normalize):
            mean = config.numbers("image_mean", processor.mean)
            std = config.numbers("image_std", processor.std)
            sources["mean"] = config.source("image_mean", default)
            sources["std"] = config.source("image_std", default)
        else:
            sources["mean"] = sources["std"] = _switch_source(config, "do_normalize", default)
    if _is_on(config, processor, "include_top"):
        again = config.numbers("image_std", processor.std)
        std = tuple(value * value for value in std) if std == again else again
        sources["std"] += " and include_top"

    rescale = 1.0
    sources["rescale"] = _switch_source(config, "do_rescale", default)
    if config.switch("do_rescale", processor.do_rescale):
        rescale = config.number("rescale_factor", processor.rescale_factor)
        sources["rescale"] = config.source("rescale_factor", default)
        offset_key = "offset" if "offset" in processor.switches else "rescale_offset"
        if _is_on(config, processor, offset_key):
            mean = tuple(value + 1 for value in mean)
            sources["mean"] += f" and {offset_key}"

    channels, sources["color"] = _channels(config, processor, max(len(mean), len(std)), default)
    order = "rgb"
    if processor.flips and (not processor.flip_key or config.switch(processor.flip_key, True)):
        order = "bgr"
        if processor.flips == "after":
            mean, std = mean[::-1], std[::-1]
    if processor.flip_key:
        sources["color"] = _switch_source(config, processor.flip_key, default)
    mean *= channels if len(mean) == 1 else 1
    color = color_of(channels, order)
    return Reading(mean, std, rescale, color, origin=origin("Hugging Face", **sources))


def _channels(config: Section, processor: Processor, count: int, default: str) -> tuple[int, str]:
    """How many channels the model takes, given how many numbers apply, and what says so."""
    if count > 1:
        return count, default
    if _is_on(config, processor, "do_grayscale"):
        return 1, config.source("do_grayscale", default)
    for key in ("image_mean", "image_std"):
        # A bare number serves every channel, but a list has one entry per channel.
        if listed := config.entries(key):
            return len(listed), default if len(listed) == 3 else f"the length of {key}"
    channels = config.channels(config.number("num_channels", 3), "num_channels")
    return channels, config.source("num_channels", default)


def _is_on(config: Section, processor: Processor, switch: str) -> bool:
    return config.switch(switch, switch in processor.switches)


def _switch_source(config: Section, switch: str, default: str) -> str:
    return config.label(switch) if switch in config.data else default
