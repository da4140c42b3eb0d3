"""PaddleOCR, PaddleClas, PaddleDetection and PaddleSeg: lists of steps, followed in order."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from normplugin.base.errors import NormpluginError
from normplugin.pipeline.steps import Spatial
from normplugin.readers import paddle_geometry
from normplugin.readers.geometry import around_normalizing
from normplugin.readers.presets import PRESETS
from normplugin.readers.reading import Reading, Steps
from normplugin.readers.section import DEFAULT, TYPE_THEM, Section, origin

_OCR, _CLAS, _DETECTION, _SEG = "PaddleOCR", "PaddleClas", "PaddleDetection", "PaddleSeg"

# Where the steps may sit. Inference comes before evaluation, and that before training.
_PLACES = (
    ("Preprocess", _DETECTION),
    ("TestReader.sample_transforms", _DETECTION),
    ("PreProcess.transform_ops", _CLAS),
    ("RecPreProcess.transform_ops", _CLAS),
    ("DetPreProcess.transform_ops", _DETECTION),
    ("Infer.transforms", _CLAS),
    ("DataLoader.Eval.dataset.transform_ops", _CLAS),
    ("DataLoader.Eval.Query.dataset.transform_ops", _CLAS),
    ("Deploy.transforms", _SEG),
    ("val_dataset.transforms", _SEG),
    ("Eval.dataset.transforms", _OCR),
    ("Train.dataset.transforms", _OCR),
)
_OCR_ONLY = re.compile("ResizeImg|ResizeForTest|LabelEncode")
# Steps that leave pixel values alone. PaddleOCR's "...ResizeImg" steps also normalize.
_HARMLESS = re.compile(
    "Resize(?!Img)|Crop|Pad|Encode|Aug|Map$|Flip|Token|Affine$|Permute$"
    "|^(KeepKeys|ToCHWImage|CopyPaste|Decode|LimitLong)$"
)
_HALF_RANGE = (
    "RecResizeImg",
    "ClsResizeImg",
    "SVTRRecResizeImg",
    "SARRecResizeImg",
    "PRENResizeImg",
)


class _Numbers(NamedTuple):
    mean: tuple[float, ...]
    std: tuple[float, ...]
    rescale: float
    sources: dict[str, str]


def read(config: Section) -> Reading | None:
    if config.at("DetPreProcess").data and config.at("RecPreProcess").data:
        raise NormpluginError(
            "it holds two models' pipelines, DetPreProcess and RecPreProcess; "
            f"remove the one that you do not mean, or {TYPE_THEM}"
        )
    for place, kind in _PLACES:
        *parents, key = place.split(".")
        parent = config.at(*parents)
        if steps := [_step(entry) for entry in parent.entries(key)]:
            if parent.flag("fuse_normalize", False):
                raise NormpluginError(
                    f"with {parent.label('fuse_normalize')} the exported model normalizes its "
                    "input itself; leave the config out, and feed it raw RGB pixels"
                )
            # The two share one inference layout, and differ in the colour order they start from.
            is_ocr = any("img_mode" in step or _OCR_ONLY.search(step.name) for step in steps)
            kind = _OCR if kind == _CLAS and is_ocr else kind
            is_gray = parent.number("img_channels", 3) == 1 or parent.entries("input_shape")[
                1:2
            ] in ([1], ["1"])
            found = _follow(steps, kind, "gray" if is_gray else "bgr" if kind == _OCR else "rgb")
            last = parent.entries("batch_transforms")
            name = config.at("Global").data.get("model_name") if parents == ["PreProcess"] else None
            return replace(found, geometry=partial(_geometry, steps, last, kind, name))
    return None


def _geometry(steps: list[Section], last: list[object], kind: str, model_name: object) -> Steps:
    readers: dict[str, Callable[[Section], Iterator[Spatial]]] = {
        _OCR: partial(paddle_geometry.ocr, exported_as=str(model_name) if model_name else None),
        _CLAS: paddle_geometry.classification,
        _DETECTION: paddle_geometry.detection,
        _SEG: paddle_geometry.segmentation,
    }
    # A step that normalizes and resizes, as for lines of text, pads after both.
    at = next(index for index, step in enumerate(steps) if _numbers(step, kind))
    return around_normalizing([*steps, *map(_step, last)], at, readers[kind])


def _step(entry: object) -> Section:
    """Read ``{type: Name, ...}``, ``{Name: {...}}`` or a bare name."""
    if isinstance(entry, str):
        return Section({}, entry)
    step = Section.of(entry)
    if "type" in step:
        return Section(step.data, step.text("type"))
    if len(step.data) != 1:
        raise NormpluginError("a step has no single name; check its type key and its indentation")
    ((name, arguments),) = step.data.items()
    return Section.of(arguments, str(name))


def _follow(steps: list[Section], kind: str, color: str) -> Reading:
    color_source = DEFAULT
    found: _Numbers | None = None
    for step in steps:
        if change := _color_after(step, color):
            if found and change[0] != color:  # The numbers were listed for the former order.
                found = found._replace(mean=found.mean[::-1], std=found.std[::-1])
            color, color_source = change
        if numbers := _numbers(step, kind):
            if found:
                raise NormpluginError(f"it normalizes twice; remove one step, or {TYPE_THEM}")
            found = numbers
        elif not change and not _HARMLESS.search(step.name):
            raise NormpluginError(
                f"step {step.name[:40]!r} is unknown and may change pixel values; {TYPE_THEM}"
            )
    if found is None:
        raise NormpluginError(
            "none of its steps normalizes, so the model takes raw pixels or the file is "
            f"truncated; leave the config out, or {TYPE_THEM}"
        )
    mean = found.mean * 3 if len(found.mean) == 1 and color != "gray" else found.mean
    sources = origin(kind, **found.sources, color=color_source)
    return Reading(mean, found.std, found.rescale, color, origin=sources)


def _color_after(step: Section, color: str) -> tuple[str, str] | None:
    """The colour order that the step sets and the key that says so, if it sets one."""
    if step.name == "DecodeImage":
        if "img_mode" in step:
            return step.choice("img_mode", "rgb", "bgr"), step.label("img_mode")
        return "rgb" if step.flag("to_rgb", True) else "bgr", step.source("to_rgb")
    if step.name == "WarpAffine":
        return color[::-1], step.name
    if step.name == "Permute" and step.flag("to_bgr", False):
        return color[::-1], step.label("to_bgr")
    if step.name == "GrayRecResizeImg":
        return "gray", step.name
    if step.name in _HALF_RANGE and step.numbers("image_shape", [3])[0] == 1:
        return "gray", step.label("image_shape")
    return None


def _numbers(step: Section, kind: str) -> _Numbers | None:
    imagenet = PRESETS["imagenet"]
    in_code = dict.fromkeys(("mean", "std", "rescale"), f"the code of {step.name}")
    if step.name in _HALF_RANGE:
        return _Numbers((0.5,), (0.5,), 1 / 255, in_code)
    if step.name == "ABINetRecResizeImg":
        return _Numbers(imagenet.mean, imagenet.std, 1 / 255, in_code)
    if step.name == "GrayRecResizeImg":
        if step.flag("scale", True) or step.flag("padding", False):
            return _Numbers((1,), (1,), 1 / 128, in_code)
        return _Numbers((0,), (1,), 1 / 255, in_code)

    if kind == _SEG and step.name == "Normalize":
        sources = {"mean": step.source("mean"), "std": step.source("std"), "rescale": DEFAULT}
        return _Numbers(step.numbers("mean", [0.5]), step.numbers("std", [0.5]), 1 / 255, sources)
    if kind == _DETECTION and step.name in ("NormalizeImage", "Normalize", "DetNormalizeImage"):
        rescale = 1 / 255 if step.flag("is_scale", True) else 1
        if step.choice("norm_type", "mean_std", "none") == "none":
            sources = dict.fromkeys(("mean", "std"), step.label("norm_type"))
            return _Numbers((0,), (1,), rescale, sources | {"rescale": step.source("is_scale")})
        mean, std, rescale_key = step.numbers("mean"), step.numbers("std"), "is_scale"
    elif step.name == "NormalizeImage":
        if step.number("channel_num", 3) != 3:
            raise NormpluginError(f"{step.label('channel_num')} adds a blank channel; {TYPE_THEM}")
        mean, std = step.numbers("mean", imagenet.mean), step.numbers("std", imagenet.std)
        rescale, rescale_key = step.number("scale", 1 / 255), "scale"
    else:
        return None
    if len(mean) != len(std):  # What is left of a list that was cut short.
        raise NormpluginError(
            f"{step.name} has {len(mean)} means and {len(std)} stds; the file may be truncated, "
            "so mend it or download it again"
        )
    sources = {"mean": step.source("mean"), "std": step.source("std")}
    return _Numbers(mean, std, rescale, sources | {"rescale": step.source(rescale_key)})
