"""Takes frames through the steps of a ``Framing``. All its forms share this."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from normplugin.frames import decoding
from normplugin.frames.image import Image, Picture, Span, all_of, crop, known_equal
from normplugin.frames.resampling import nearest
from normplugin.frames.resampling.bands import Band
from normplugin.graph.nodes import Node
from normplugin.graph.tensors import F32, dtype_named
from normplugin.graph.terms import Term
from normplugin.pipeline.framing import Framing
from normplugin.pipeline.marks import END_MARK
from normplugin.pipeline.steps import Crop, Pad, Resize, fixed_sizes, sizes_after
from normplugin.pixels.filters import FILTERS
from normplugin.pixels.formulas import U8, Sheet, Tensor
from normplugin.pixels.operators import Guard
from normplugin.pixels.sizes import LARGEST

# From a picture and the bands down and across.
Resampler: TypeAlias = Callable[[Picture, Band, Band], Image]
_USUAL_FRAME = (1080, 1920)
_NO_FRAME = Guard("cannot_reshape_a_frame_whose_size_is_empty_or_impossible")


@dataclass(frozen=True)
class Technique:
    """What sets a form apart. Without ``bytes`` it computes in floats from the first node on."""

    resample: Resampler
    decode: decoding.Decoder
    bytes: bool = True
    shielded: bool = False


def written(node: Node[Any], technique: Technique) -> Term:
    op: Framing = node.op
    assert node.input.dtype is not None
    x = Tensor(Sheet(technique.shielded), Term(node.input), node.input.dtype)
    x = x if x.dtype == U8 and technique.bytes else x.astype(F32)
    image = _through(_as_picture(x, op, technique.decode), op, technique.resample)
    image = decoding.with_channels(image, op.channels)
    y = (image.planar() if op.gives_planes else image.interleaved()).pixels.astype(F32)
    # The sizes that are known are written out, so that the network behind sees them.
    sizes = [known or computed for known, computed in zip(op.size, image.size, strict=True)]
    if any(op.size) or not op.batched:
        sizes.insert(0 if op.gives_planes else 2, op.channels)
        y = y.reshape(*[0] * op.batched, *sizes)
    result: Term = y.minimum(END_MARK).astype(dtype_named(op.dtype)).term
    result.value.shape = node.output.shape
    return result


def _as_picture(x: Tensor, op: Framing, decode: decoding.Decoder) -> Picture:
    fed = op.format
    height, width = op.frame or _checked_size(x, op)
    rows, depth = (fed.rows(height), fed.depth) if fed else (height, op.channels)
    if not (op.frame and op.batched):
        sizes = (depth, rows, width) if op.takes_planes else (rows, width, depth)
        x = x.reshape(0 if op.batched else 1, *sizes)
    image = Image(x, height, width, depth, op.levels, op.takes_planes)
    picture: Picture = image
    if fed and fed.is_yuv:
        picture = decoding.Yuv(image.interleaved().pixels, image.size, fed, op.yuv, decode)
    if fed and op.target == "gray" != fed.order:
        return decoding.to_gray(all_of(picture), fed.order)
    return picture


def _checked_size(x: Tensor, op: Framing) -> Span:
    """The frames' height and width. The model fails here if no frame has their shape.

    A Reshape that fails is no guard, as OpenVINO is then left with shapes that can crash a later
    run. What is computed before the guard fails has the nearest size that a frame can have, so
    nothing divides by zero or reads from the wrong place.
    """
    rows, columns = (x.size(op.batched + op.takes_planes + at) for at in (0, 1))
    unit = op.format.unit if op.format else (1, 1)
    unit_rows = op.format.rows(unit[0]) if op.format else 1
    down = (rows // unit_rows).maximum(1).minimum(LARGEST // unit[0])
    width = (columns // unit[1]).maximum(1).minimum(LARGEST // unit[1]) * unit[1]
    faults = abs(rows - down * unit_rows) + abs(columns - width)
    if op.batched:
        faults += 1 - x.size(0).minimum(1)
    return down * unit[0], width.then(_NO_FRAME, faults).cumsum(0)


def _through(picture: Picture, op: Framing, resample: Resampler) -> Image:
    steps, at = op.steps, 0
    while at < len(steps):
        step, size = steps[at], _size_after(op, at, picture.size)
        if isinstance(step, Pad):
            picture = _pad(all_of(picture), step, size, op.channels)
        elif isinstance(step, Crop):
            picture = crop(picture, step.corner(*picture.size), size)
        elif isinstance(step, Resize) and not known_equal(picture.size, size):
            down, across, at = _bands(op, at, step, picture.size)
            picture = (resample if down.filter.reach else nearest.resample)(picture, down, across)
        at += 1
    return all_of(picture)


def _size_after(op: Framing, at: int, before: Span) -> Span:
    """Sizes that are the same for every frame are constants, and keep the network static."""
    fixed, computed = fixed_sizes(op.steps[: at + 1]), op.steps[at].sizes(*before)
    return fixed[0] or computed[0], fixed[1] or computed[1]


def _bands(op: Framing, at: int, step: Resize, before: Span) -> tuple[Band, Band, int]:
    """With the last step that they stand for: what a crop would drop is never computed."""
    kept = size = _size_after(op, at, before)
    corner: Span = (0, 0)
    usual = [sizes_after(op.steps[:end], *op.frame or _USUAL_FRAME) for end in (at, at + 1, at + 2)]
    if isinstance(following := next(iter(op.steps[at + 1 :]), None), Crop):
        at += 1
        corner, kept = following.corner(*size), _size_after(op, at, size)
    else:
        usual[2] = usual[1]
    kind, is_whole = FILTERS[step.filter], known_equal(kept, size)
    axes = zip(before, step.size.ratios(*before), corner, kept, *usual, strict=True)
    down, across = (
        Band(kind, extent, source, target, first, count, is_whole, whole * part // resized, part)
        for extent, (source, target), first, count, whole, resized, part in axes
    )
    return down, across, at


def _pad(image: Image, step: Pad, size: Span, channels: int) -> Image:
    if known_equal(size, image.size):
        return image
    is_coloured = len(set(step.value)) > 1
    image = (decoding.with_channels(image, channels) if is_coloured else image).planar()
    (top, left), x, value = step.corner(*image.size), image.pixels, np.array(step.value)
    before = 0, 0, top, left
    after = 0, 0, size[0] - image.height - top, size[1] - image.width - left
    if is_coloured:
        value = value.reshape(-1, 1, 1)
        return image.holding((x.astype(F32) - value).pad(before, after, 0) + value, size)
    x = x if value[0] in range(256) else x.astype(F32)
    return image.holding(x.pad(before, after, value[0]), size)
