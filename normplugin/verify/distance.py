"""How far one output lies from another."""

from __future__ import annotations

from typing import Any

import numpy as np

from normplugin.graph.tensors import Array, is_float

# An entry is measured against no more than this many times its own size, or a typical entry's.
_REACH = 10
# The same for the largest entry of its channel or row, if that has enough entries to tell.
_SLICE_REACH, _SLICE_ENTRIES = 4, 32
# In powers of two: how far masks stand above other values, and how unlikely that is by chance.
_GAP, _ODDS = 5, 20
_WIDE_GAP, _FEW = 8, 16


def difference(expected: Any, actual: Any) -> float:
    """The worst entry's, over its scale. Infinite for another shape or type, or a new NaN."""
    if isinstance(actual, np.ndarray) and (rows := _parts(expected)) and isinstance(rows[0], dict):
        # A format without maps gives a classifier's scores as a table.
        expected = np.array([[*row.values()] for row in rows], actual.dtype)
    if _outline(expected) != _outline(actual):
        return np.inf
    if parts := _parts(expected):
        return max(map(difference, parts, _parts(actual)))
    want, got = entries(expected), entries(actual)
    if not is_float(want.dtype):
        return float(np.mean(want != got)) if want.size else 0.0
    finite, infinite = np.isfinite(want), np.isinf(want)
    signs_agree = np.array_equal(np.sign(want[infinite]), np.sign(got[infinite]))
    if not signs_agree or not np.isfinite(got[finite]).all():
        return np.inf
    want, got = np.where(finite, want, 0), np.where(finite, got, 0)
    if np.array_equal(want, got):
        return 0.0
    return float((np.abs(want - got) / scales(np.abs(want))).max())


def scales(sizes: Array) -> Array:
    """What each entry's difference is divided by: the largest size, unless that dwarfs the entry.

    So a mask of -1e9 hides no logit, and boxes in pixels hide no score. An entry that is small by
    cancellation carries the rounding of its terms, hence the floor.
    """
    if not sizes.any():
        return np.ones_like(sizes)
    ordinary = _without_masks(sizes[sizes > 0])
    scale: Array = _REACH * np.maximum(sizes, np.median(ordinary))
    for axis, length in enumerate(sizes.shape):
        if length > 1 and sizes.size >= length * _SLICE_ENTRIES:
            others = tuple(at for at in range(sizes.ndim) if at != axis)
            scale = np.minimum(scale, _SLICE_REACH * sizes.max(others, keepdims=True))
    top = ordinary.max()
    return np.asarray(np.clip(scale, min(1, top), np.where(sizes > top, sizes.max(), top)))


def _without_masks(sizes: Array) -> Array:
    """The entries below the first wide gap that has large values above it."""
    exponents = np.frexp(sizes)[1]
    counts = np.bincount(exponents - exponents.min())
    (present,) = counts.nonzero()
    gaps, below = np.diff(present) - 1, np.cumsum(counts[present])[:-1]
    above = present[1:] + exponents.min()
    # By chance, n values all lie g powers of two below the others once in 2 ** (g * n) times.
    unlikely = (gaps >= _GAP) & (gaps * below >= _ODDS)
    # A few entries cannot be that unlikely, so there a wider gap is enough.
    wide = (gaps >= _WIDE_GAP) & (sizes.size <= _FEW)
    limits = above[(unlikely | wide) & (above > _GAP)]
    return sizes[exponents < limits[0]] if limits.size else sizes


def in_bulk(expected: Any, actual: Any) -> float:
    """The length of the difference over that of ``expected``: a few wild entries count little."""
    if (pair := _float_pair(expected, actual)) is None:
        return difference(expected, actual)
    finite = np.isfinite(pair[0]) & np.isfinite(pair[1])
    want, got = (x[finite] for x in pair)
    return float(np.linalg.norm(want - got) / (np.linalg.norm(want) or 1))


def cosine(expected: Any, actual: Any) -> float | None:
    if (pair := _float_pair(expected, actual)) is None:
        return None
    finite = np.isfinite(pair[0]) & np.isfinite(pair[1])
    want, got = (x[finite] / (np.abs(x[finite]).max(initial=0) or 1) for x in pair)
    if not want.any():
        return None
    return float(np.clip(want @ got / (np.sqrt((want @ want) * (got @ got)) or 1), -1, 1))


def top1(expected: Any, actual: Any) -> tuple[int, int]:
    """How many rows of scores have the same winner, and how many rows there are."""
    if (pair := _float_pair(expected, actual)) is None:
        return 0, 0
    shape = list(pair[0].shape)
    while len(shape) > 2 and shape[-1] == 1:
        shape.pop()
    if not 1 <= len(shape) <= 3 or shape[-1] < 2:
        return 0, 0
    want, got = (x.reshape(-1, shape[-1]).argmax(-1) for x in pair)
    return int((want == got).sum()), want.size


def entries(output: Any) -> Array:
    """An output as one array, with floats in float64. Sequences and maps are flattened."""
    if parts := _parts(output):
        return np.concatenate([entries(part).ravel() for part in parts])
    array = np.asarray(list(output.values()) if isinstance(output, dict) else output)
    return array.astype(np.float64) if is_float(array.dtype) else array


def _float_pair(expected: Any, actual: Any) -> tuple[Array, Array] | None:
    want, got = entries(expected), entries(actual)
    comparable = want.size and want.shape == got.shape and want.dtype == got.dtype == np.float64
    return (want, got) if comparable else None


def _parts(output: Any) -> list[Any]:
    return output if isinstance(output, list) else []


def _outline(output: Any) -> object:
    if isinstance(output, list):
        return [_outline(part) for part in output]
    if isinstance(output, dict):
        return tuple(output)
    return np.shape(output), np.asarray(output).dtype
