"""Runs a written plan on a tensor of frames, for a runtime that calls Python.

A hook's start from its cache comes through here, so this module imports none of the rules.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from normplugin.base.errors import NormpluginError
from normplugin.native import library

if TYPE_CHECKING:
    from normplugin.graph.tensors import Array

# Places in the Header of src/frames/plan.h.
_DEPTH, _CHANNELS = 1, 3
_TAKES_PLANES, _GIVES_PLANES, _GIVES_BYTES, _HEIGHT, _WIDTH = range(8, 13)


class TensorKernel:
    """``shape`` is that of one image, with 0 for a size that depends on the frame."""

    def __init__(self, integers: Sequence[int], floats: Sequence[float]) -> None:
        functions = library.functions()
        assert functions, library.status()
        self._function = functions.frame_tensor
        arrays = np.array(integers, np.int64), np.array(floats, np.float32)
        self._plan = [part for array in arrays for part in (array.tobytes(), len(array))]
        self._usual = [720, 1280]
        self._usual.insert(0 if integers[_TAKES_PLANES] else 2, integers[_DEPTH])
        self.shape_for = functools.lru_cache(16)(self._shape_for)
        self.gives_bytes = bool(integers[_GIVES_BYTES])
        self.shape = [integers[_HEIGHT], integers[_WIDTH]]
        self.shape.insert(0 if integers[_GIVES_PLANES] else 2, integers[_CHANNELS])

    def _shape_for(self, sizes: tuple[int, ...]) -> list[int]:
        """That of the result, for frames of this shape."""
        return self._call(None, sizes, None)

    def likely_shape_for(self, sizes: tuple[int, ...]) -> list[int]:
        """For frames that will be refused, that of usual ones, so that nothing fails earlier."""
        try:
            return self.shape_for(sizes)
        except NormpluginError:
            return self.shape_for((*(size or 1 for size in sizes[:-3]), *self._usual))

    def run(self, frames: Array, images: Array) -> None:
        """Both are contiguous, and ``images`` has the shape for these frames."""
        self._call(frames.ctypes.data, frames.shape, images.ctypes.data)

    def _call(self, frames: int | None, sizes: tuple[int, ...], images: int | None) -> list[int]:
        given, shape = (ctypes.c_int64 * len(sizes))(*sizes), (ctypes.c_int64 * 4)()
        if error := self._function(*self._plan, frames, given, len(sizes), shape, images, 1):
            raise NormpluginError(error.decode())
        return shape[: len(sizes)]
