"""The shapes in which frames are fed."""

from __future__ import annotations

from collections.abc import Sequence

from normplugin.graph.tensors import Declared
from normplugin.inputs.record import Step
from normplugin.pixels.colours import FORMATS
from normplugin.pixels.emitting import Dimensions, Values


def fed_shape(step: Step, frame: tuple[int, int] | None = None, label: str = "frame") -> Dimensions:
    """The shape of an input with a front, for frames of this size or else of its own."""
    assert step.front and step.channel_axis is not None
    batch = step.front.batch or step.front.shape[0]
    channels = 1 if step.is_nv12 else step.front.shape[step.channel_axis]
    if size := frame or step.front.geometry.frame:
        rows = size[0] * 3 // 2 if step.is_nv12 else size[0]
        return arranged(step, batch, rows, size[1], channels)
    height = f"{label}_rows" if step.is_nv12 else f"{label}_height"
    return arranged(step, batch, height, f"{label}_width", channels)


def frame_of(step: Step, shape: Sequence[int]) -> tuple[int, int]:
    """The height and width of the frames that are fed in this shape."""
    assert step.rank and step.fed_axis is not None
    rows, width = (shape[axis] for axis in spatial_axes(step.rank, step.fed_axis))
    return FORMATS["nv12"].height(rows, width) if step.is_nv12 else rows, width


def with_frame(step: Step, shape: Sequence[int], frame: tuple[int, int]) -> tuple[int, ...]:
    """A shape that is fed, with the same batch, for frames of another size."""
    sizes = zip(fed_shape(step, frame), shape, strict=True)
    return tuple(new if isinstance(new, int) else old for new, old in sizes)


def own_sizes(step: Step, shape: Dimensions, channel_axis: int | None) -> Declared:
    """Those of a shape's sizes that a front decides."""
    assert step.front and step.rank and channel_axis is not None
    axes = [*spatial_axes(step.rank, channel_axis), channel_axis] + [0] * bool(step.front.batch)
    return {axis: shape[axis] for axis in axes}


def spatial_axes(rank: int, channel_axis: int) -> list[int]:
    return [axis for axis in range(rank) if axis != channel_axis][-2:]


def arranged(step: Step, *sizes: Values) -> list[Values]:
    """A batch, height, width and channels, as a shape in the caller's layout."""
    assert step.rank and step.fed_axis is not None
    shape = list(sizes[4 - step.rank : 3])
    shape.insert(step.fed_axis, sizes[3])
    return shape
