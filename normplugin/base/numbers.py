"""Numbers as people type them, in flags, in configs and in Python."""

from __future__ import annotations

import math
import re

import numpy as np
from numpy.typing import ArrayLike

from normplugin.base.errors import NormpluginError, check_choice

_DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
BRACKETED = r"\[[^][()]*\]|\([^][()]*\)"


def parse_number(text: str, flag: str) -> float:
    """A finite decimal or a quotient of two, such as ``1./255.``. Nothing is evaluated."""
    parts = [part.strip() for part in text.split("/")]
    if len(parts) > 2 or not all(map(_DECIMAL.fullmatch, parts)):
        raise NormpluginError(
            f"{flag}: {shown(text)} is not a number; write it like 0.5, -1e-3 or 1/255"
        )
    top, bottom = float(parts[0]), float(parts[1]) if parts[1:] else 1.0
    if bottom == 0:
        raise NormpluginError(f"{flag}: {shown(text)} divides by zero; correct the divisor")
    if not all(map(math.isfinite, (top, bottom, top / bottom))):
        raise NormpluginError(f"{flag}: {shown(text)} is too large; check its exponent")
    return top / bottom


def parse_numbers(text: str, flag: str) -> tuple[float, ...]:
    """One or more numbers, separated by commas or by spaces, in brackets or bare."""
    body = "/".join(part.strip() for part in unbracketed(text).split("/"))
    parts = body.removesuffix(",").split(",") if "," in body else body.split()
    if not parts:
        raise NormpluginError(f"{flag} holds no number; write it like 0.5 or 0.485,0.456,0.406")
    return tuple(parse_number(part, flag) for part in parts)


def normalization_numbers(
    mean: ArrayLike, std: ArrayLike, rescale: float | None, color: str | None
) -> tuple[tuple[float, ...], tuple[float, ...], float | None]:
    """The mean, std and rescale, checked, with mean and std as tuples of equal length."""
    means, stds = finite_numbers("mean", mean), finite_numbers("std", std)
    if 0 in stds:
        raise NormpluginError("std holds a zero, which cannot divide; use 1 for no scaling")
    count = max(len(means), len(stds))
    if {len(means), len(stds)} - {1, count}:
        raise NormpluginError(
            f"mean has {len(means)} values and std has {len(stds)}; "
            "give one value, or one per channel"
        )
    if rescale is not None:
        rescale, *more = finite_numbers("rescale", rescale)
        if more or rescale == 0:
            raise NormpluginError("rescale must be one non-zero number, such as 1/255")
    check_choice("color", color, ("rgb", "bgr", "gray"))
    if color and count not in (1, 1 if color == "gray" else 3):
        raise NormpluginError(
            f"{count} values do not fit color {color}; correct them or leave the color out"
        )
    return means * (count // len(means)), stds * (count // len(stds)), rescale


def finite_numbers(what: str, values: ArrayLike) -> tuple[float, ...]:
    try:
        array = np.atleast_1d(np.squeeze(np.asarray(values, np.float64)))
    except (TypeError, ValueError, OverflowError):
        array = np.empty(0)
    if array.ndim != 1 or not array.size:
        raise NormpluginError(f"{what} must be a number or a flat list of numbers")
    if not np.isfinite(array).all():
        raise NormpluginError(f"{what} holds a value that is not finite; give finite numbers")
    return tuple(array.tolist())


def unbracketed(text: str) -> str:
    text = text.strip()
    return text[1:-1].strip() if re.fullmatch(BRACKETED, text) else text


def shown(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")
