"""The record inside a model of what was baked or moved, in every format that was released."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from normplugin.base.errors import NormpluginError
from normplugin.graph.tensors import FLOAT_NAMES, dtype_named
from normplugin.pipeline.pipeline import Frames, Pipeline
from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps import (
    ConvertColour,
    ConvertLayout,
    ConvertType,
    FrameStep,
    Normalize,
    Numbers,
    Step,
    SwapChannels,
    ZScore,
)
from normplugin.pixels.colours import FORMATS
from normplugin.pixels.sizes import frame_size

KEY = "normplugin"
FORMAT = 3

Entry = dict[str, Any]


@dataclass(frozen=True)
class Record:
    inputs: dict[str, Pipeline] = field(default_factory=dict)
    outputs: dict[str, Pipeline] = field(default_factory=dict)


def encode(record: Record) -> str | None:
    inputs, outputs = (
        {name: entry_of(pipeline) for name, pipeline in ports.items()}
        for ports in (record.inputs, record.outputs)
    )
    data = {"format": FORMAT, "inputs": inputs} | ({"outputs": outputs} if outputs else {})
    return json.dumps(data) if inputs or outputs else None


def entry_of(pipeline: Pipeline) -> Entry:
    """The steps say it all. The keys of format 1 stay, for the programs that read them."""
    outer, inner, numbers = pipeline.outer, pipeline.inner, pipeline.find(Numbers) or Normalize()
    entry: Entry = {
        "state": pipeline.state,
        "mean": list(numbers.mean),
        "std": list(numbers.std),
        "rescale": numbers.rescale,
        "color": inner.color,
        "dtype": inner.dtype,
        "fed_dtype": outer.dtype,
        "rank": inner.rank,
        "channel_axis": inner.axis,
        "fed_axis": outer.axis,
        "fed_color": outer.color,
        "swap": pipeline.swaps,
        "white": outer.white,
        "levels": outer.levels,
        "steps": [step.as_json() for step in pipeline.steps],
    }
    if frames := pipeline.frames:
        entry["front"] = {"frame": frames.size, "batch": frames.batch, "shape": inner.shape}
    return entry


def decode(text: str | None) -> Record:
    if not text:
        return Record()
    try:
        data = json.loads(text)
        if (format := data["format"]) <= FORMAT:
            inputs, outputs = data["inputs"].items(), data.get("outputs", {}).items()
            return Record(
                {name: _pipeline(_upgraded(entry, format), False) for name, entry in inputs},
                {name: _pipeline(entry, True) for name, entry in outputs},
            )
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise NormpluginError(
            f"the model's {KEY!r} record is damaged ({error}); start again from the original"
        ) from error
    raise NormpluginError(f"the model's record has format {format}; upgrade normplugin")


def read_steps(entries: Any) -> tuple[Step, ...]:
    if not (isinstance(entries, list) and all(isinstance(each, Mapping) for each in entries)):
        raise NormpluginError("the steps must be a list of objects")
    try:
        fields = [dict(entry) for entry in entries]
        return tuple(Step.kinds[each.pop("step")].from_json(each) for each in fields)
    except (KeyError, TypeError, ValueError) as error:
        raise NormpluginError(f"a step cannot be read: {error}") from error


def _upgraded(entry: Entry, format: int) -> Entry:
    """Format 1 listed no steps. Format 2 had no range, and knew one camera format."""
    numbers = Normalize(entry["mean"], entry["std"], entry["rescale"])
    if format < 2:
        outer, inner = _ends(entry | {"white": None, "levels": False})
        steps: list[Step] = [ConvertType(inner.dtype), ConvertLayout(outer.order_to(inner) or ())]
        steps += [SwapChannels()] * entry["swap"] + [numbers]
        entry = entry | {"steps": [step.as_json() for step in steps]}
    if format < 3:
        decoding = ConvertColour("nv12", "rgb").as_json()
        listed = [decoding if each == {"step": "decode_nv12"} else each for each in entry["steps"]]
        levels = entry["fed_dtype"] == "u8" or abs((numbers.rescale or 1) * 255 - 1) < 1e-3
        white = 255 if levels else 1 if abs(numbers.plain).max() < 1 else None
        entry = entry | {"steps": listed, "levels": levels, "white": white}
    return entry


def _ends(entry: Entry) -> tuple[Spec, Spec]:
    rank, axes = entry["rank"], (entry["fed_axis"], entry["channel_axis"])
    if not isinstance(rank, int | None) or not 0 <= (rank or 0) <= 64:
        raise ValueError("the rank is out of range")
    if axes != (None, None) and not all(axis in range(rank or 0) for axis in axes):
        raise ValueError("an axis is out of range")
    if entry["fed_color"] not in (None, *FORMATS) or entry["white"] not in (None, 1, 255):
        raise ValueError("unknown colour or range")
    if entry["color"] not in (None, "rgb", "bgr", "gray"):
        raise ValueError("unknown colour")
    if entry["dtype"] not in ("u8", "int8", *FLOAT_NAMES):
        raise ValueError("unknown type")
    dtype_named(entry["fed_dtype"])
    unknown = None if rank is None else (None,) * rank
    shape = tuple(entry["front"]["shape"]) if "front" in entry else unknown
    range_ = entry["white"], bool(entry["levels"])
    outer = Spec(entry["fed_dtype"], unknown, axes[0], entry["fed_color"], *range_)
    return outer, Spec(entry["dtype"], shape, axes[1], entry["color"])


def _pipeline(entry: Entry, is_output: bool) -> Pipeline:
    (outer, inner), frames = _ends(entry), None
    if front := entry.get("front"):
        frames = Frames(front["frame"] and frame_size(front["frame"]), front["batch"])
        are_sizes = all(isinstance(n, int | str | None) for n in (*front["shape"], frames.batch))
        if not (
            outer.layout and inner.rank == outer.rank in (3, 4) and are_sizes and inner.channels
        ):
            raise ValueError("the front has no image's shape")
    if entry["state"] not in ("baked", "moved"):
        raise ValueError("unknown state")
    steps = read_steps(entry["steps"])
    if inner.axis is None and any(isinstance(s, ConvertLayout) and s.order for s in steps):
        raise ValueError("a transpose has no axis")
    pipeline = Pipeline(
        outer, inner, steps, frames, is_output, entry["state"], "the model's record"
    )
    if not _is_whole(pipeline) or _differs(entry, pipeline):
        raise ValueError("the steps disagree with the other keys")
    return pipeline


def _is_whole(pipeline: Pipeline) -> bool:
    """Whether the steps lead from the one end to the other."""
    spec, rank = pipeline.start, pipeline.inner.rank or 0
    for step in pipeline.steps:
        spec = step.gives(spec)
    layout, own = pipeline.find(ConvertLayout), pipeline.find(ZScore)
    return (
        (spec.dtype, layout and layout.order) == (pipeline.end.dtype, pipeline.order)
        and (pipeline.frames is not None or not (pipeline.all(FrameStep) or spec.is_yuv))
        and (pipeline.inner.axis is not None or not pipeline.swaps)
        and all(-rank <= axis < rank for axis in (own.axes if own else ()))
    )


def _differs(entry: Entry, pipeline: Pipeline) -> bool:
    stated = Normalize(entry["mean"], entry["std"], entry["rescale"])
    listed = entry_of(pipeline)
    found = Normalize(listed["mean"], listed["std"], listed["rescale"])
    return stated != found or entry["swap"] != listed["swap"]
