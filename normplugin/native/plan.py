"""Writes a ``Framing`` as the integers and floats that ``src/frames/plan.h`` describes.

Model files hold these numbers, so no code here may change.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from normplugin.graph.tensors import Array
from normplugin.native.finishing import Finish
from normplugin.native.formulas import Formulas
from normplugin.pipeline.framing import Framing
from normplugin.pipeline.steps import Crop, Pad, Resize, Spatial
from normplugin.pixels.colours import GRAY, MATRICES
from normplugin.pixels.sizes import Sizes

_MOST_CHANNELS, _MOST_STEPS = 4, 16
_RESIZE, _CROP, _PAD = range(3)
_PACKINGS = {"nv12": 1, "nv21": 2, "i420": 3, "yuyv": 4}
_FILTERS = (
    *("pillow-nearest", "pillow-bilinear", "pillow-bicubic", "pillow-lanczos"),
    *("opencv-nearest", "opencv-bilinear", "opencv-bicubic"),
)


class NativePlan(NamedTuple):
    integers: Array
    floats: Array


def is_plannable(op: Framing) -> bool:
    """Whether the kernel computes the op on frames of bytes. It resizes nothing but levels."""
    pads = [step.value for step in op.steps[: _steps_on_bytes(op)] if isinstance(step, Pad)]
    return (
        op.levels
        and op.dtype in ("f32", "u8")
        and op.channels <= _MOST_CHANNELS
        and len(op.steps) <= _MOST_STEPS
        and all(level in range(256) for value in pads for level in value)
        and all(len(set(value)) <= _planes(op) for value in pads)
    )


def plan(op: Framing, finish: Finish) -> NativePlan:
    formulas = Formulas()
    size: Sizes = formulas.frame
    integers, fills = _header(op, finish.swap), np.zeros((len(op.steps), _MOST_CHANNELS))
    for at, step in enumerate(op.steps):
        after = step.sizes(*size)
        action, filter, sides = _described(step, size)
        integers += [action, filter]
        for length, side in zip(after, sides, strict=True):
            integers += map(formulas.slot_of, (length, *side))
        if isinstance(step, Pad):
            value = np.broadcast_to(step.value, op.channels)
            fills[at, : op.channels] = value if at < _steps_on_bytes(op) else finish.apply(value)
        size = after
    numbers = finish.scale, finish.shift, finish.low, finish.high
    finishes = np.stack([np.broadcast_to(each, op.channels) for each in numbers], 1)
    floats = np.concatenate([finishes, fills], dtype=np.float32).ravel()
    return NativePlan(np.array(integers + formulas.integers(), np.int64), floats)


def depth(op: Framing) -> int:
    """The length of a frame's channel axis."""
    return op.format.depth if op.format else op.channels


def _header(op: Framing, swap: bool) -> list[int]:
    order = [channel % _planes(op) for channel in range(op.channels)][:: -1 if swap else 1]
    fed = op.format.order if op.format else None
    to_gray = op.target == "gray" and fed != "gray"
    shares = GRAY[:: -1 if fed == "bgr" else 1] * 2**16 * to_gray
    matrix = MATRICES[op.yuv]
    factors = matrix.gain, matrix.from_v[0], matrix.from_u[1], matrix.from_v[1], matrix.from_u[2]
    return [
        *(_PACKINGS.get(op.source or "", 0), depth(op), _planes(op), op.channels),
        *(order + [0] * _MOST_CHANNELS)[:_MOST_CHANNELS],
        *(op.takes_planes, op.gives_planes, op.dtype == "u8"),
        *(side or 0 for side in op.size),
        *(round(share) for share in shares),
        *(matrix.black, *(round(factor * 2**20) for factor in factors)),
        len(op.steps),
    ]


def _described(step: Spatial, size: Sizes) -> tuple[int, int, tuple[Sizes, Sizes]]:
    """Its action, its filter, and the source and target of each side."""
    if isinstance(step, Resize):
        return _RESIZE, _FILTERS.index(step.filter), step.size.ratios(*size)
    assert isinstance(step, Crop | Pad)
    top, left = step.corner(*size)
    return _CROP if isinstance(step, Crop) else _PAD, 0, ((top, top), (left, left))


def _planes(op: Framing) -> int:
    """Gray is resized once, and repeated at the end."""
    return 1 if op.source == "gray" else op.channels


def _steps_on_bytes(op: Framing) -> int:
    return max((at + 1 for at, step in enumerate(op.steps) if isinstance(step, Resize)), default=0)
