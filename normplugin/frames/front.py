"""The graph form of the steps: the front that goes before a model's input."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from normplugin.frames.bands import Band
from normplugin.frames.image import Image, Span, Storage, known_equal
from normplugin.frames.resampling import resample
from normplugin.graph.tensors import F32, dtype_named
from normplugin.pipeline.framing import Framing
from normplugin.pipeline.marks import END_MARK
from normplugin.pipeline.steps import Crop, Pad, Resize, Spatial, fixed_sizes, sizes_after
from normplugin.pixels.emitting import U8, Tensor, Values, maximum
from normplugin.pixels.filters import FILTERS

_USUAL_FRAME = (1080, 1920)


def build(x: Tensor, op: Framing) -> Tensor:
    image = _through(_as_image(x, op), op.steps)
    y = (image.planar() if op.gives_planes else image.interleaved()).pixels.astype(F32)
    # The sizes that are known are written out, so that the network behind sees them.
    sizes = [known or computed for known, computed in zip(op.size, image.size, strict=True)]
    if any(op.size) or not op.batched:
        sizes.insert(0 if op.gives_planes else 2, op.channels)
        y = y.reshape(*[0] * op.batched, *sizes)
    end: Tensor = y.minimum(END_MARK)
    return end.astype(dtype_named(op.dtype))


def _as_image(x: Tensor, op: Framing) -> Image:
    is_nv12, first = op.source == "nv12", op.batched + op.takes_planes
    rows: Values
    width: Values
    if op.frame:
        rows, width = op.frame[0] * 3 // 2 if is_nv12 else op.frame[0], op.frame[1]
    else:
        # These are sizes that a frame can have, so the reshape below fails on one that is empty
        # or is no NV12. The steps would divide by zero, or read colours from the wrong place.
        units = (3, 2) if is_nv12 else (1, 1)
        rows, width = (maximum(x.size(first + at) // n, 1) * n for at, n in enumerate(units))
    x = x if x.dtype == U8 else x.astype(F32)
    if not (op.frame and op.batched):
        depth = 1 if is_nv12 else op.channels
        sizes = (depth, rows, width) if op.takes_planes else (rows, width, depth)
        x = x.reshape(0 if op.batched else 1, *sizes)
    if is_nv12:
        return Image(x, rows * 2 // 3, width, op.channels, True, "nv12")
    storage: Storage = "planar" if op.takes_planes else "interleaved"
    return Image(x, rows, width, op.channels, op.levels, storage)


def _through(image: Image, steps: Sequence[Spatial]) -> Image:
    usual = image.size if isinstance(image.width, int) else _USUAL_FRAME

    def sizes(at: int, height: Values, width: Values) -> Span:
        """Sizes that are the same for every frame are constants, and keep the network static."""
        fixed, computed = fixed_sizes(steps[: at + 1]), steps[at].sizes(height, width)
        return fixed[0] or computed[0], fixed[1] or computed[1]

    at = 0
    while at < len(steps):
        step, size = steps[at], sizes(at, *image.size)
        at += 1
        if isinstance(step, Pad):
            image = _pad(image, step, size)
        elif isinstance(step, Crop):
            image = _crop(image, step.corner(*image.size), size)
        elif isinstance(step, Resize):
            corner: Span = (0, 0)
            kept = size
            if at < len(steps) and isinstance(crop := steps[at], Crop):
                # What the crop would drop is never computed.
                corner, kept = crop.corner(*size), sizes(at, *size)
                at += 1
            image = _resize(image, step, size, corner, kept, sizes_after(steps[:at], *usual)[1])
    return image.decoded()


def _crop(image: Image, corner: Span, size: Span) -> Image:
    window = image.window(*((a, a + length) for a, length in zip(corner, size, strict=True)))
    return window.holding(window.pixels, size)


def _resize(image: Image, step: Resize, size: Span, corner: Span, kept: Span, usual: int) -> Image:
    if known_equal(image.size, size):
        return _crop(image, corner, kept)
    kind, is_whole = FILTERS[step.filter], known_equal(kept, size)
    axes = zip(image.size, step.size.ratios(*image.size), corner, kept, strict=True)
    down, across = (
        Band(kind, n, *ratio, first, count, is_whole) for n, ratio, first, count in axes
    )
    return resample(image, down, across, usual)


def _pad(image: Image, step: Pad, size: Span) -> Image:
    if known_equal(size, image.size):
        return image
    (top, left), image = step.corner(*image.size), image.planar()
    x, value = image.pixels, np.array(step.value)
    before = x.emitter.vector([0, 0, top, left])
    after = x.emitter.vector([0, 0, size[0] - image.height - top, size[1] - image.width - left])
    if len(set(step.value)) > 1:
        value = value.reshape(-1, 1, 1)
        return image.holding((x.astype(F32) - value).pad(before, after, 0) + value, size)
    x = x if value[0] in range(256) else x.astype(F32)
    return image.holding(x.pad(before, after, value[0]), size)
