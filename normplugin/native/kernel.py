"""Runs a ``Framing`` and its finish on frames: in the library if it can, and else in NumPy."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from normplugin.base.errors import NormpluginError
from normplugin.graph.tensors import Array, DType, dtype_named
from normplugin.native import library, plan, twin
from normplugin.native.finishing import Finish
from normplugin.pipeline.framing import Framing
from normplugin.pipeline.steps import Spatial, sizes_after
from normplugin.pixels.formulas import to_levels
from normplugin.pixels.sizes import LARGEST


class FrameKernel:
    """Calls change nothing in it, so threads may share it.

    ``instruction_set`` is a place in ``library.instruction_sets(for_frames=True)``.
    """

    def __init__(self, op: Framing, finish: Finish, instruction_set: int = 0) -> None:
        self.op, self.finish, self._instruction_set = op, finish, instruction_set
        self._depth, self.dtype = plan.depth(op), dtype_named(op.dtype)
        # As bytes, which ctypes passes on at no cost.
        self._plan: list[bytes | int] = []
        for numbers in plan.plan(op, finish) if plan.is_plannable(op) else ():
            self._plan += [numbers.tobytes(), len(numbers)]

    @property
    def is_native(self) -> bool:
        """For frames of bytes."""
        return bool(self._plan) and library.available()

    def __call__(
        self,
        frames: Sequence[Array],
        boxes: ArrayLike | None = None,
        out: Array | None = None,
        threads: int = 1,
    ) -> Array:
        """One image for each frame, or for each box of the only frame."""
        frames = [self._as_rows(frame) for frame in frames]
        pictures = np.array([self._picture(frame) for frame in frames], np.int64).reshape(-1, 10)
        if boxes is not None:
            corners = _within(boxes, *pictures[0, 1:3])
            pictures, frames = pictures.repeat(len(corners), 0), frames * len(corners)
            pictures[:, 6:] = corners
        height, width = self._common_size(pictures[:, 6:])
        sizes = (height, width, self.op.channels)
        shape = len(frames), *(sizes[2:] + sizes[:2] if self.op.gives_planes else sizes)
        images = np.empty(shape, self.dtype) if out is None else check_out(out, shape, self.dtype)
        if out is not None and any(np.may_share_memory(out, frame) for frame in frames):
            raise NormpluginError("out must not share its memory with a frame")

        functions = library.functions()
        if functions and self._plan and all(frame.dtype == np.uint8 for frame in frames):
            counts = (ctypes.c_int64 * 3)(len(frames), height, width)
            where = pictures.tobytes(), counts, images.ctypes.data
            if error := functions.frame_batch(*self._plan, *where, threads, self._instruction_set):
                raise NormpluginError(error.decode())
            return images
        for image, frame, box in zip(images, frames, pictures[:, 6:], strict=True):
            y = self.finish.apply(twin.framed(self.op, frame, box))
            y = to_levels(y) if self.dtype == np.uint8 else y
            image[...] = np.moveaxis(y, -1, 0) if self.op.gives_planes else y
        return images

    def _as_rows(self, frame: Array) -> Array:
        """With its channels last. The kernel takes any strides, except within a row of YUV."""
        op, given = self.op, frame.shape
        frame = frame.transpose(1, 2, 0) if op.takes_planes and frame.ndim == 3 else frame
        frame = frame[..., None] if frame.ndim == 2 else frame
        if frame.ndim != 3 or frame.shape[2] != self._depth or not frame.size:
            axes = ["rows", "width"]
            axes.insert(0 if op.takes_planes else 2, str(self._depth))
            raise NormpluginError(
                f"a frame{f' in {op.source}' if op.source else ''} has the shape "
                f"[{', '.join(axes)}] and is not empty, but this one has {list(given)}"
            )
        is_yuv = op.format and op.format.is_yuv
        return np.ascontiguousarray(frame) if is_yuv and not frame[0].flags.c_contiguous else frame

    def _picture(self, frame: Array) -> tuple[int, ...]:
        """The struct of that name in src/frames/frames.h."""
        (height, width, _), strides = frame.shape, frame.strides
        if self.op.format:
            height = self.op.format.height(height, width)
        if max(height, width) > LARGEST:
            raise NormpluginError(f"a frame has at most {LARGEST} pixels a side; cut it into tiles")
        return frame.ctypes.data, height, width, *strides, 0, 0, width, height

    def _common_size(self, boxes: Array) -> tuple[int, int]:
        only = self.op.frame
        given = {(bottom - top, right - left) for left, top, right, bottom in boxes.tolist()}
        if only and (others := given - {only}):
            raise NormpluginError(
                f"these steps take frames of {_listed([only])} only, "
                f"not {_listed(sorted(others))}; choose a geometry that resizes frames of any size"
            )
        sizes = {_size_after(self.op.steps, *size) for size in given}
        if len(sizes) > 1:
            raise NormpluginError(
                f"the steps give images of {_listed(sorted(sizes))}, which make no batch; pass "
                "these frames or boxes one at a time, or choose a geometry that gives one size"
            )
        return sizes.pop() if sizes else (self.op.size[0] or 0, self.op.size[1] or 0)


def check_out(out: Array, shape: tuple[int, ...], dtype: DType) -> Array:
    is_array = isinstance(out, np.ndarray)
    if not (is_array and (out.shape, out.dtype) == (shape, dtype) and out.flags.carray):
        raise NormpluginError(
            f"out must be a writable, contiguous {dtype} array of shape {list(shape)}"
        )
    return out


@functools.lru_cache(4096)
def _size_after(steps: tuple[Spatial, ...], height: int, width: int) -> tuple[int, int]:
    return sizes_after(steps, height, width)


def _within(boxes: ArrayLike, height: int, width: int) -> Array:
    """Rows of x1, y1, x2, y2, rounded to whole pixels and clipped to the frame."""
    try:
        given = np.asarray(boxes)
    except ValueError:  # Its rows differ in length.
        given = np.asarray(boxes, object)
    if given.shape == (0,):
        given = given.reshape(0, 4)
    if given.shape[1:] != (4,) or given.dtype.kind not in "iuf":
        raise NormpluginError(
            f"boxes must be rows of four numbers, x1, y1, x2, y2, not {given.dtype} "
            f"{list(given.shape)}; leave scores and classes out"
        )
    corners = given.astype(float).round().clip(0, (width, height) * 2)
    if (empty := ~(corners[:, 2:] > corners[:, :2]).all(1)).any():  # Also with a NaN.
        raise NormpluginError(
            f"box {empty.argmax()}, {given[empty.argmax()].tolist()}, holds no pixel of the "
            f"{width}x{height} frame; give x1, y1, x2, y2 in pixels, and drop empty boxes"
        )
    return corners.astype(np.int64)


def _listed(sizes: Sequence[tuple[int, int]]) -> str:
    return " and ".join(f"{width}x{height}" for height, width in sizes[:3])
