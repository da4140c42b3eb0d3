"""What reports say of a pipeline."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from normplugin.base.report import Detail, Duty, warning
from normplugin.graph.nodes import Value
from normplugin.inputs.fitting import Fitting
from normplugin.inputs.geometry import Geometry
from normplugin.inputs.requests import Request
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps import ConvertColour, ConvertType, Numbers, Pad, Spatial, ZScore
from normplugin.pipeline.steps.base import listed


def summary(pipeline: Pipeline) -> str:
    spec = pipeline.outer
    words = " ".join(filter(None, (spec.dtype, spec.layout, spec.color)))
    return f"{'gives' if pipeline.is_output else 'fed'} {words}, {pipeline}"


def baked(name: str, pipeline: Pipeline, request: Request) -> list[str]:
    """How to use a port that is about to be baked, and what the model then does."""
    if pipeline.is_output:
        notes: list[str] = [Duty(f"Output {name!r} gives {_described(pipeline.outer)}.")]
    else:
        notes = [Duty(f"Feed {name!r} {_feeding(pipeline)}.")]
    notes.append(Detail(f"Baked into it: {pipeline}."))
    if pipeline.origin and pipeline.find(Numbers):
        notes.append(Detail(f"The numbers come from {pipeline.origin}."))
    return notes + _assumptions(name, pipeline, request)


def _assumptions(name: str, pipeline: Pipeline, request: Request) -> list[str]:
    notes: list[str] = []
    color, geometry = pipeline.inner.color, request.geometry
    if color in ("rgb", "bgr") and not request.normalization.color:
        whose = "output's" if pipeline.is_output else "model's"
        remedy = "--out-preset or --model-color" if pipeline.is_output else "--model-color"
        notes.append(
            Duty(f"The {whose} colour order is assumed to be {color}; {remedy} says otherwise.")
        )
    if pipeline.outer.is_yuv and not request.format.yuv:
        notes.append(Duty("The colours are taken as bt601; HD video mostly needs --yuv bt709."))
    is_usual_pad = isinstance(geometry, Fitting) and pipeline.find(Pad) and not geometry.value
    if is_usual_pad and not pipeline.outer.white:
        notes.append(
            warning(
                f"nothing tells the range of {name!r}, so it is padded with 114, the gray of "
                "0..255; for another range, give --pad-value."
            )
        )
    cast = pipeline.find(ConvertType)
    if pipeline.is_output and cast and cast.bounds and not pipeline.changes_values:
        notes.append(Duty("Its values are rounded as they are; --out-rescale scales them first."))
    if (own := pipeline.find(ZScore)) and own.mask:
        notes.append(Duty(f"Feed {own.mask!r} 0 on the padding, which the statistics leave out."))
    return notes


def left_to_do(
    pipeline: Pipeline, request: Request, owed: Geometry | None, inputs: Collection[str]
) -> list[str]:
    notes: list[str] = [*map(Duty, request.normalization._hints.duties)]
    if pipeline.all(Spatial):
        return notes + ([_pixel_mask(pipeline)] if "pixel_mask" in inputs else [])
    if owed:
        as_fed = Geometry(pipeline.on_pixels(owed.steps))
        notes.append(Duty(f"You must still {as_fed}; --resize config puts that into the model."))
    elif pipeline.inner.rank == 4 and pipeline.outer.color:
        notes.append(Duty("You must still resize frames as in training; --resize can do that."))
        if pipeline.is_linear and (mean := pipeline.in_outer_units([0])).any():
            notes.append(Detail(f"To pad with 0 after normalizing, pad with {listed(mean)}."))
    return notes


def extracted(name: str, port: Value, pipeline: Pipeline) -> list[str]:
    """How to use a port from now on."""
    what = "normalized values" if pipeline.find(Numbers) or pipeline.find(ZScore) else "values"
    shape = _shape(map(port.size, range(port.rank or 0)))
    words = " ".join(filter(None, [pipeline.inner.dtype, shape, pipeline.inner.color]))
    first = f"Output {name!r} gives" if pipeline.is_output else f"Feed {name!r}"
    notes: list[str] = [Duty(f"{first} {what}: {words}."), Duty(f"Now yours to do: {pipeline}.")]
    if (colour := pipeline.find(ConvertColour)) and pipeline.outer.is_yuv and colour.yuv == "bt601":
        code = f"COLOR_YUV2RGB_{colour.source.upper()}"
        notes.append(f"Decode {colour.source.upper()} as OpenCV's {code} does.")
    return notes


def _feeding(pipeline: Pipeline) -> str:
    if not pipeline.frames:
        return f"raw values: {_described(pipeline.outer)}"
    shape = _shape(pipeline.fed_shape()).replace("rows", "height * 3 / 2")
    what = "frames" if pipeline.frames.size else "frames of any size"
    return f"{what}: {_described(pipeline.outer, shape)}"


def _described(spec: Spec, shape: str = "") -> str:
    words = [spec.dtype, shape or _shape(map(spec.size, range(spec.rank or 0))), spec.color]
    is_sure = spec.white == 255 or (spec.white and (spec.color or shape))
    range_ = f" in 0..{spec.white}" if is_sure and not spec.is_yuv else ""
    return " ".join(filter(None, words)) + range_


def _shape(sizes: Iterable[int | str | None]) -> str:
    text = ", ".join(str(size or "?") for size in sizes)
    return text and f"[{text}]"


def _pixel_mask(pipeline: Pipeline) -> str:
    if pipeline.find(Pad):
        return Duty("Feed 'pixel_mask' Geometry.mask(height, width), which is 0 on the padding.")
    return Duty(
        "Feed 'pixel_mask' ones, as nothing is padded: in the size that it declares, "
        "or else Geometry.mask(height, width)."
    )
