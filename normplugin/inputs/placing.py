"""Where a frame lies in a model's input, and the way back for a model's results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from normplugin.base.errors import NormpluginError, check_choice
from normplugin.graph.tensors import Array
from normplugin.pipeline.steps import Crop, Pad, Resize, Spatial, ints

# Each turns the four numbers of a box into its corners.
_CORNERS = {
    "xyxy": np.eye(2),
    "xywh": np.array([[1, 0], [1, 1]]),
    "cxcywh": np.array([[1, -0.5], [1, 0.5]]),
}


@dataclass(frozen=True)
class Placement:
    """A (y, x) of a ``frame`` lands on ``(y, x) * scale + shift`` of an input of this ``size``."""

    frame: tuple[int, int]
    size: tuple[int, int]
    scale: Array
    shift: Array

    @classmethod
    def of(cls, steps: Sequence[Spatial], frame: tuple[int, int]) -> Placement:
        size, scale, shift = frame, np.ones(2), np.zeros(2)
        for step in steps:
            if isinstance(step, Resize):
                ratios = map(ints, step.size.ratios(*size))
                factor = np.array([target / source for source, target in ratios])
                scale, shift = scale * factor, shift * factor
            elif isinstance(step, Crop | Pad):
                corner = np.array(step.corner(*size))
                shift = shift + (corner if isinstance(step, Pad) else -corner)
            size = ints(step.sizes(*size))
        return cls(frame, size, scale, shift)

    def points(self, given: Array, clip: bool) -> Array:
        if not given.ndim or given.shape[-1] % 2 or _are_detections(given):
            raise NormpluginError(
                f"the last axis must hold x, y pairs alone, but the shape is {list(given.shape)}; "
                "leave scores and classes out, or use boxes_to_frame"
            )
        points: Array = (given.reshape(-1, 2) - self.shift[::-1]) / self.scale[::-1]
        return (points.clip(0, self.frame[::-1]) if clip else points).reshape(given.shape)

    def boxes(self, rows: Array, format: str, column: int, clip: bool) -> Array:
        check_choice("format", str(format), _CORNERS)
        if not rows.ndim or not 0 <= column <= rows.shape[-1] - 4:
            raise NormpluginError(
                f"rows of the shape {list(rows.shape)} have no box from column {column} on; "
                "the last axis holds a row, so transpose a result that has it elsewhere"
            )
        box, result = np.s_[..., column : column + 4], rows.copy()
        corners = _CORNERS[format] @ rows[box].reshape(-1, 2, 2)
        moved = np.linalg.inv(_CORNERS[format]) @ self.points(corners, clip)
        result[box] = moved.reshape(rows[box].shape)
        return result

    def covered(self) -> Array:
        """For each pixel of the input, whether it shows the frame."""
        starts, stops = self.shift, self.shift + self.scale * self.frame
        centres = (np.arange(size) + 0.5 for size in self.size)
        rows, columns = ((a <= c) & (c < b) for c, a, b in zip(centres, starts, stops, strict=True))
        return np.outer(rows, columns)

    def map(self, values: Array, fill: float) -> Array:
        if values.ndim < 2 or not values.size or values.dtype.kind not in "biuf":
            raise NormpluginError(
                f"a map holds numbers as [..., height, width], not {values.dtype} "
                f"{list(values.shape)}; put any channels first"
            )
        for axis in (-1, -2):
            values = self._along(values, axis, fill)
        return values

    def _along(self, values: Array, axis: int, fill: float) -> Array:
        count = values.shape[axis]
        scale, shift = (each[axis] * count / self.size[axis] for each in (self.scale, self.shift))
        centres = (np.arange(self.frame[axis]) + 0.5) * scale + shift
        # The samples stay inside the picture, so that no padding bleeds in.
        first = int(np.clip(np.ceil(shift - 0.5), 0, count - 1))
        last = int(np.clip(np.ceil(shift + scale * self.frame[axis] - 0.5) - 1, first, count - 1))
        places = (centres - 0.5).clip(first, last)
        if values.dtype.kind == "f":
            below = places.astype(int)
            share = (places - below).astype(values.dtype).reshape(-1, *[1] * (-axis - 1))
            above = values.take(np.minimum(below + 1, last), axis)
            result: Array = values.take(below, axis) * (1 - share) + above * share
        else:
            result = values.take((places + 0.5).astype(int), axis)
        np.moveaxis(result, axis, 0)[(centres < 0) | (centres > count)] = fill
        return result


def _are_detections(rows: Array) -> bool:
    """A box, a score and a class also make three pairs, but no triangle looks like that."""
    if rows.shape[-1] != 6 or not rows.size:
        return False
    columns = rows.reshape(-1, 6).T
    scores, whole = (
        [((c >= 0) & (c <= 1)).all() for c in columns],
        [not (c % 1).any() for c in columns],
    )
    return any(scores[s] and not whole[s] and whole[c] for s, c in ((4, 5), (5, 4), (1, 0)))
