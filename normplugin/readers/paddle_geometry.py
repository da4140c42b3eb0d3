"""The steps of the Paddle libraries that resize, crop and pad."""

from __future__ import annotations

import re
from collections.abc import Iterator

from normplugin.pipeline.steps import Crop, Pad, Resize, Spatial
from normplugin.pixels.sizes import LARGEST, Exactly, Line, Multiple, Scaled, SizeRule, Zoom
from normplugin.readers.geometry import filter_of, on_floats, one_pad_value, unreproducible
from normplugin.readers.section import Section

_LINEAR = "opencv-bilinear"
_KEEPS_GEOMETRY = re.compile("Decode|Encode|Normalize|Token|^(KeepKeys|ToCHWImage|Permute)$")
_TEXT_LINES = ("RecResizeImg", "ClsResizeImg", "SVTRRecResizeImg")
# The detectors that PaddleX only ever shrinks. It grows images for all others.
_SHRINKING = re.compile("PP-OCRv[345]_(server|mobile)_det|PP-OCRv6_(medium|small|tiny)_det")
_PADDLEX_LONGEST_LINE = 3200


def classification(step: Section) -> Iterator[Spatial]:
    if step.name == "ResizeImage":
        library = {"cv2": "opencv", "pil": "pillow"}[step.choice("backend", "cv2", "pil")]
        rule: SizeRule
        if step.number("resize_short", 0) > 0:
            rule = Scaled(step.whole("resize_short"), step.whole("resize_short"), "cover")
        else:
            rule = Exactly(*step.pair("size")[::-1])
        yield Resize(rule, filter_of(step, "interpolation", library))
    elif step.name == "CropImage":
        yield Crop(Exactly(*step.pair("size")[::-1]))
    else:
        _refuse_if_spatial(step)


def detection(step: Section) -> Iterator[Spatial]:
    if step.name == "Resize":
        # Early releases kept the ratio whenever they had a max_size.
        keeps_ratio = step.flag("keep_ratio", step.number("max_size", 1) != 0)
        library = "opencv" if step.flag("use_cv2", True) else "pillow"
        if keeps_ratio and ("max_size" in step or library == "pillow"):
            raise unreproducible("its Resize keeps the ratio as early releases did (max_size)")
        sides = step.pair("target_size")
        rule = Zoom(*sorted(sides)) if keeps_ratio else Exactly(*sides)
        yield Resize(rule, filter_of(step, "interp", library))
    elif step.name in ("PadStride", "PadBatch"):
        key = "stride" if step.name == "PadStride" else "pad_to_stride"
        if step.number(key, 0) > 0:
            yield Pad(Multiple(step.whole(key)))
    elif step.name == "Pad" and "size" in step and "fill_value" in step:
        if step.number("pad_mode", 0):
            raise unreproducible(f"{step.label('pad_mode')} moves the image from the top left")
        yield Pad(Exactly(*step.pair("size")), value=one_pad_value(step, "fill_value", 0))
    else:
        _refuse_if_spatial(step)


def segmentation(step: Section) -> Iterator[Spatial]:
    if step.name == "Resize":
        width, height = step.pair("target_size", (512, 512))
        multiple = step.whole("size_divisor", 1)
        rule: SizeRule = Exactly(*(-(-side // multiple) * multiple for side in (height, width)))
        if step.flag("keep_ratio", False):
            rule = Scaled(height, width, "turn", multiple=multiple)
        yield on_floats(Resize(rule, filter_of(step, "interp", "opencv")))
    elif step.name == "ResizeByLong":
        yield Resize(Scaled(*step.pair("long_size")), _LINEAR)
    elif step.name == "ResizeByShort" and "max_size" not in step and not step.entries("short_size"):
        yield Resize(Scaled(*step.pair("short_size"), "cover"), _LINEAR)
    elif step.name == "LimitLong" and "min_long" not in step:
        yield Resize(Scaled(*step.pair("max_long"), "shrink"), _LINEAR)
    elif step.name == "Padding":
        value = one_pad_value(step, "im_padding_value", 127.5)
        yield Pad(Exactly(*step.pair("target_size")[::-1]), value=value)
    else:
        _refuse_if_spatial(step)


def ocr(step: Section, exported_as: str | None) -> Iterator[Spatial]:
    """An exported model's file is read by PaddleX, which differs from the training code."""
    if step.name == "DetResizeForTest":
        yield Resize(_detector_size(step, exported_as), _LINEAR)
    elif step.name in _TEXT_LINES:
        for key in ("infer_mode", "eval_mode"):
            if exported_as is None and step.flag(key, False):
                raise unreproducible(f"{step.label(key)} sizes a line by the character set")
        _, height, width = step.wholes("image_shape", 3)
        if exported_as is None and not step.flag("padding", True):
            yield Resize(Exactly(height, width), _LINEAR)
        else:
            grows = exported_as is not None and step.name == "RecResizeImg"
            yield Resize(Line(height, width, _PADDLEX_LONGEST_LINE if grows else 1), _LINEAR)
            yield Pad(Exactly(height, width))
    else:
        _refuse_if_spatial(step)


def text_detection_size(step: Section, side: int, default_type: str) -> SizeRule:
    ratios = {"max": "shrink", "min": "grow", "resize_long": "fit"}
    to = ratios[step.choice("limit_type", default_type, *sorted(ratios.keys() - {default_type}))]
    # Only a result that may be large needs the second pass.
    limit = step.whole("max_side_limit", 4000)
    limit = limit if to == "grow" or side > limit else LARGEST
    return Scaled(side, side, to, "down", limit, multiple=32, snap="even")


def _detector_size(step: Section, exported_as: str | None) -> SizeRule:
    if "image_shape" in step:
        if step.flag("keep_ratio", False):
            raise unreproducible(f"{step.label('keep_ratio')} rounds the width alone")
        return Exactly(*step.pair("image_shape"))
    if "limit_side_len" in step:  # The model was evaluated so, though PaddleX drops these keys.
        return text_detection_size(step, step.whole("limit_side_len"), "min")
    if exported_as is None and "resize_long" in step:
        return Scaled(*step.pair("resize_long"), "fit", "down", multiple=128)
    side, kind = (960, "max") if _SHRINKING.fullmatch(exported_as or "") else (736, "min")
    return text_detection_size(Section({}), step.whole("resize_long", side), kind)


def _refuse_if_spatial(step: Section) -> None:
    if not _KEEPS_GEOMETRY.search(step.name):
        raise unreproducible(f"it has the step {step.name[:40]!r}")
