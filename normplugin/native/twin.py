"""The kernel in NumPy, for where there is no library, and for frames that are no bytes.

``Framing.apply`` is the mathematics. On bytes, the libraries round their weights and break ties in
ways of their own, which this follows as the kernel does.
"""

from __future__ import annotations

import numpy as np

from normplugin.graph.tensors import Array
from normplugin.pipeline.framing import Framing
from normplugin.pipeline.steps import Resize, ints
from normplugin.pixels import colours
from normplugin.pixels.filters import FILTERS
from normplugin.pixels.formulas import to_levels


def framed(op: Framing, frame: Array, box: Array) -> Array:
    """A box of a frame after the op. Both have their channels last, and no batch axis."""
    if op.source and op.target:
        frame = colours.convert(frame, op.source, op.target, op.yuv, op.levels)
    left, top, right, bottom = box
    x = frame[top:bottom, left:right].astype(float)
    for step in op.steps:
        x = _resized(step, x) if op.levels and isinstance(step, Resize) else step.apply(x)
    return x


def _resized(step: Resize, x: Array) -> Array:
    kind, (height, width, _) = FILTERS[step.filter], x.shape
    rows, columns = ints(step.sizes(height, width))
    down, across = map(ints, step.size.ratios(height, width))
    if not kind.reach:
        rows_taken = _nearest(height, rows, *down, kind.pillow)
        return x[rows_taken][:, _nearest(width, columns, *across, kind.pillow)]
    if kind.pillow:
        for axis, count, ratio in ((1, columns, across), (0, rows, down)):
            weights = np.round(kind.matrix(x.shape[axis], count, *ratio) * 2**22) / 2**22
            x = to_levels(np.moveaxis(np.tensordot(weights, x, (1, axis)), 0, axis))
        return x
    if kind.kernel == "cubic":
        return step.apply(x, levels=True)
    taps, weights = _pairs(width, columns, *across)
    x = (x[:, taps] * weights[..., None]).sum(1) // 16
    taps, weights = _pairs(height, rows, *down)
    return np.asarray(((x[taps] * weights[..., None, None] // 2**16).sum(0) + 2) // 4)


def _nearest(extent: int, count: int, source: int, target: int, pillow: bool) -> Array:
    if pillow:
        positions = np.cumsum([source / target / 2] + [source / target] * (count - 1))
    else:
        positions = np.arange(count) * (1 / (target / source))
    return np.asarray(positions.astype(int).clip(0, extent - 1))


def _pairs(extent: int, count: int, source: int, target: int) -> tuple[Array, Array]:
    """The two taps of OpenCV's bilinear filter, and their weights of 11 bits."""
    positions = ((np.arange(count) + 0.5) * (1 / (target / source)) - 0.5).astype(np.float32)
    first, part = np.divmod(positions, 1)
    taps = np.stack([first, first + 1]).astype(int).clip(0, extent - 1)
    return taps, np.round(np.stack([1 - part, part]) * 2**11).astype(float)
