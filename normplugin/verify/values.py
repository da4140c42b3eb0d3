"""The values of generated samples."""

from __future__ import annotations

from enum import Enum

import numpy as np

from normplugin.graph.tensors import Array, DType, is_float

# An integer input up to this size may hold sizes or rates, where large values are not harmless.
FEW = 16
_CONTROLS = 8


class Kind(Enum):
    USUAL = "usual values"
    PICTURE = "a picture"
    TINY = "values so small that epsilon matters"
    RAW = "values in 0..255"


def floats(kind: Kind, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Around zero with a spread of about one, but for ``RAW``."""
    if kind is Kind.PICTURE:
        return np.asarray(_picture(shape, rng) * 2 - 1)
    if kind is Kind.RAW:
        return _tiles(rng.uniform(0, 255, shape), rng)
    return rng.normal(0, 1e-3 if kind is Kind.TINY else 1, shape)


def is_control(size: int, largest: int) -> bool:
    """A few numbers beside a larger input may set a speed, a length or a strength of noise."""
    return size <= _CONTROLS and size < largest


def controls(kind: Kind, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Near one, as a model may multiply or divide a length by them."""
    sizes = np.asarray(rng.uniform(0.5, 1, shape))
    return -sizes if kind is Kind.RAW else sizes


def pixels(kind: Kind, shape: tuple[int, ...], dtype: DType, rng: np.random.Generator) -> Array:
    """One-byte integers, to both ends of their range."""
    limits = np.iinfo(dtype)
    values: Array = rng.integers(limits.min, limits.max + 1, shape)
    if kind is Kind.PICTURE:
        values = np.asarray(np.rint(_picture(shape, rng) * 255) + limits.min)
    elif kind is Kind.RAW:
        values = _tiles(values, rng)
    values.flat[:2] = (limits.min, limits.max)[: values.size]
    return values


def integers(
    kind: Kind, shape: tuple[int, ...], rows: int | None, rng: np.random.Generator
) -> Array:
    """Indices below ``rows``, else ones and zeros: valid as masks, flags, lengths and indices."""
    if rows and kind in (Kind.USUAL, Kind.PICTURE):
        return rng.integers(0, rows, shape)
    values = np.ones(shape) if kind is Kind.USUAL else rng.integers(0, 2, shape)
    values.flat[: 1 if values.size > 1 else 0] = 1
    return values


def varied(feeds: dict[str, Array]) -> dict[str, Array]:
    """A sample of the same sort with other contents: mirrored, and at half the strength."""
    largest = max((x.size for x in feeds.values()), default=0)

    def vary(x: Array) -> Array:
        if is_float(x.dtype) and is_control(x.size, largest):
            return np.array(x * 0.9, x.dtype)
        if is_float(x.dtype):
            return np.array(np.flip(x) / 2, x.dtype, order="C")
        if x.dtype.kind in "iu":
            return np.array(np.flip(x - x // 2), x.dtype, order="C")  # Masks keep their ones.
        return np.array(np.flip(x), order="C")

    data = [name for name, x in feeds.items() if is_float(x.dtype) or x.size > FEW]
    return feeds | {name: vary(feeds[name]) for name in data or feeds}


def _picture(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Lines of dark glyphs on a light ground, in 0..1: detectors find nothing in noise."""
    if len(shape) < 3:
        return rng.random(shape)
    rows_axis = len(shape) - (3 if shape[-1] <= 4 else 2)
    height, width = shape[rows_axis : rows_axis + 2]
    y, x = np.arange(height)[:, None] // 2, np.arange(width) // 2
    strokes = rng.random((y.size, x.size)) < 0.55
    ink = strokes[y, x] & (y % 16 >= 4) & (y % 16 < 11) & (x % 5 < 4) & (x % 64 >= 3)
    ink = ink.reshape(ink.shape + (1,) * (len(shape) - rows_axis - 2))
    tints = (*shape[:rows_axis], 1, 1, *shape[rows_axis + 2 :])
    plain = np.where(ink, rng.uniform(0, 0.3, tints), rng.uniform(0.65, 0.95, tints))
    return plain + rng.uniform(0, 0.05, shape)


def _tiles(noise: Array, rng: np.random.Generator) -> Array:
    """Busy tiles on a plain ground."""
    if noise.ndim != 4:
        return noise
    tiles = [np.arange(size) // 16 for size in noise.shape]
    busy = rng.random([-(-size // 16) for size in noise.shape]) < 0.25
    busy.flat[:1] = True
    return np.where(busy[np.ix_(*tiles)], noise, noise.max(initial=0))
