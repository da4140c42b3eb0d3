"""The steps before a network, as a function that needs no runtime."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normplugin.base import arguments
from normplugin.base.errors import NormpluginError
from normplugin.graph.tensors import Array, dtype_named
from normplugin.inputs import planning
from normplugin.inputs.geometry import Geometry, geometry_of, steps_in
from normplugin.inputs.normalization import InputFormat, Normalization, steps_of
from normplugin.inputs.requests import Request
from normplugin.native.finishing import Finish
from normplugin.native.kernel import FrameKernel, check_out
from normplugin.pipeline.pipeline import Frames, Pipeline
from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps import Clamp, ConvertType, Normalize, SwapChannels, TensorStep
from normplugin.pixels.colours import FORMATS


class Preprocessor:
    """Decodes, resizes, crops, pads and normalizes frames in one native pass.

    What ``input_format`` leaves out is u8, with the channels last and in the model's order. A call
    changes nothing and releases the GIL, so threads may share one.
    """

    def __init__(
        self,
        normalization: Normalization | None = None,
        input_format: InputFormat | None = None,
        geometry: Geometry | None = None,
    ) -> None:
        for name, given, kind in (
            ("normalization", normalization, Normalization),
            ("input_format", input_format, InputFormat),
            ("geometry", geometry, Geometry),
        ):
            if not (given is None or isinstance(given, kind)):
                arguments.refuse(name, given, f"a normplugin.{kind.__name__}")
        numbers, fed = normalization or Normalization(), input_format or InputFormat()
        fed = replace(fed, dtype=fed.dtype or "u8", layout=fed.layout or "nhwc")
        request = Request(numbers, fed, geometry)
        self._follow(planning.for_input("frame", _network(numbers, fed), request))

    @classmethod
    def load(
        cls, config: str | os.PathLike[str], input_format: InputFormat | None = None
    ) -> Preprocessor:
        """The steps of a preprocessing config, or of the one in a model's folder."""
        path = arguments.as_path("config", config)
        return cls(Normalization.load(path), input_format, Geometry(steps_in(path)))

    @property
    def geometry(self) -> Geometry:
        """Its ``to_frame`` puts a network's boxes back on the frame."""
        return geometry_of(self._pipeline) or Geometry()

    @property
    def is_native(self) -> bool:
        """False if NumPy stands in for the kernel, which takes many times as long."""
        return self._kernel.is_native and self._fed == np.uint8

    def __call__(
        self,
        frames: Any,
        boxes: ArrayLike | None = None,
        *,
        out: Array | None = None,
        threads: int = 1,
    ) -> Array:
        """One batch from a frame, from a list of frames, or from boxes of a frame.

        A box is x1, y1, x2, y2 in pixels, and is rounded and clipped to the frame.
        """
        is_list = isinstance(frames, list | tuple) or getattr(frames, "ndim", 0) == 4
        listed = [self._checked(frame) for frame in (frames if is_list else [frames])]
        if boxes is not None and len(listed) != 1:
            raise NormpluginError(f"boxes go with one frame, not with {len(listed)}")
        if not isinstance(threads, int | np.integer) or threads < 1:
            arguments.refuse("threads", threads, "a whole number from 1")
        if not self._rest and self._dtype == self._kernel.dtype:
            return self._kernel(listed, boxes, out, int(threads))
        x = self._kernel(listed, boxes, None, int(threads))
        for step, spec in self._rest:
            x = step.run(x.astype(float), spec, {})
        if out is None:
            return x.astype(self._dtype)
        check_out(out, x.shape, self._dtype)[...] = x
        return out

    def __repr__(self) -> str:
        fed = self._pipeline.outer
        return f"<Preprocessor for {fed.dtype} {fed.color or 'channels'}: {self._pipeline}>"

    def _follow(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline = replace(pipeline, frames=pipeline.frames or Frames())
        self._fed, self._dtype = map(dtype_named, (pipeline.outer.dtype, pipeline.inner.dtype))
        op, finish = pipeline.framing, Finish()
        assert op
        self._rest = pipeline.on_tensors()
        while self._rest and (longer := _with(finish, self._rest[0][0])):
            finish, self._rest = longer, self._rest[1:]
        self._kernel = FrameKernel(replace(op, levels=op.levels or self._fed == np.uint8), finish)

    def _checked(self, given: Any) -> Array:
        frame = np.asarray(given)
        if frame.dtype != self._fed:
            found = frame.dtype if frame.ndim else type(given).__name__
            raise NormpluginError(
                f"a frame must be an array of {self._fed}, not {found}; convert it, or name its "
                "type in the InputFormat"
            )
        return frame


def of_pipeline(pipeline: Pipeline) -> Preprocessor | None:
    """For a network that takes a batch of images, in that network's own type and layout."""
    fed, network = pipeline.outer, pipeline.inner
    if not (network.rank == 4 and network.channels and network.layout and fed.layout):
        return None
    made = object.__new__(Preprocessor)
    made._follow(pipeline)
    return made


def _network(numbers: Normalization, fed: InputFormat) -> Spec:
    count, color = max(step.channels for step in steps_of(numbers)), numbers.color
    if not color and fed.color:
        color = "gray" if FORMATS[fed.color].order == "gray" and count == 1 else "rgb"
    channels = 1 if color == "gray" else 3 if color or count == 1 else count
    if color != "gray" and count not in (1, channels):
        raise NormpluginError(f"{color} has 3 channels, but {count} values were given; give 1 or 3")
    return Spec("f32", (None, channels, None, None), 1, color)


def _with(finish: Finish, step: TensorStep) -> Finish | None:
    """The finish that also does this step, if there is one."""
    match step:
        case ConvertType(bounds=None):
            return finish
        case SwapChannels():
            return finish.swapped()
        case Clamp(low, high):
            return finish.clipped(np.array(low), np.array(high))
        case Normalize(plain=plain):
            return finish.scaled(1 / plain[1], -plain[0] / plain[1])
    return None
