"""Checks what a caller passes, so that the caller's mistake is never blamed on the model."""

from __future__ import annotations

import difflib
import functools
import inspect
import math
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NoReturn, ParamSpec, TypeVar

import numpy as np

from normplugin.base.budget import TIMEOUT, Budget
from normplugin.base.errors import NormpluginError, explained

P = ParamSpec("P")
T = TypeVar("T")


class ArgumentError(NormpluginError, TypeError):
    """A wrong keyword or type. Python's own word for that is ``TypeError``, so it is one too."""


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Refuse a call that does not fit the signature, and explain whatever fails inside."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(name for name in signature.parameters if name != "self")
            unknown = [name for name in kwargs if name not in signature.parameters]
            problem = f"unknown argument {unknown[0]!r}" if unknown else error
            raise ArgumentError(f"{function.__name__}(): {problem}; it takes {names}") from None
        with explained():
            return function(*args, **kwargs)

    return call


def refuse(name: str, value: object, wanted: str) -> NoReturn:
    raise ArgumentError(f"{name} must be {wanted}, not {reprlib.repr(value)}")


def check_flags(**flags: object) -> None:
    for name, value in flags.items():
        if not isinstance(value, Integral | np.bool_ | None):
            refuse(name, value, "True or False")


def check_per_input(name: str, value: object, *kinds: type) -> None:
    """None, one of ``kinds``, or a dict of them by input name."""
    by_name = value if isinstance(value, Mapping) else {} if value is None else {"": value}
    if not all(isinstance(key, str) and isinstance(own, kinds) for key, own in by_name.items()):
        expected = " or ".join(kind.__name__ for kind in kinds)
        raise ArgumentError(
            f"{name}: expected {expected}, or a dict of them by input name, "
            f"not {reprlib.repr(value)}"
        )


def check_spelling(keywords: Iterable[str], ours: Iterable[str]) -> None:
    """For keywords that go on to a runtime which ignores those that it does not know."""
    for keyword in keywords:
        if close := difflib.get_close_matches(keyword, list(ours), 1, 0.75):
            raise ArgumentError(f"unknown argument {keyword!r}; did you mean {close[0]!r}?")


def as_whole(name: str, value: Any) -> int | None:
    if value is not None and not _is_whole(value):
        refuse(name, value, "a whole number")
    return None if value is None else int(value)


def as_path(name: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike) or "\0" in os.fsdecode(value):
        refuse(name, value, "a path")
    return Path(os.fsdecode(value))


def as_names(name: str, value: Any) -> list[str]:
    """Several names, or one text with commas."""
    listed = value.split(",") if isinstance(value, str) else value
    names = list(listed) if isinstance(listed, Iterable) else [value]
    if not all(isinstance(each, str) for each in names):
        refuse(name, value, "a list of names")
    return names


def as_shapes(value: Any) -> dict[str | None, tuple[int, ...]]:
    wanted = 'a dict of positive sizes by input name, such as {"image": [1, 3, 224, 224]}'
    try:
        shapes = {name: tuple(shape) for name, shape in ({} if value is None else value).items()}
    except (AttributeError, TypeError):
        refuse("shapes", value, wanted)
    if not all(_is_whole(size) and size > 0 for shape in shapes.values() for size in shape):
        refuse("shapes", value, wanted)
    return {name: tuple(map(int, shape)) for name, shape in shapes.items()}


def as_tolerance(name: str, value: Any) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        refuse(name, value, "a number from 0 up, such as 0.05")
    return None if value is None else float(value)


def as_budget(timeout: Any, memory: Any, prefix: str = "") -> Budget:
    for name, value, unit in (("timeout", timeout, "seconds"), ("memory", memory, "GB")):
        if value is not None and not (isinstance(value, Real) and float(value) > 0):
            refuse(prefix + name, value, f"a positive number of {unit}")
    return Budget(float(timeout or TIMEOUT), memory and float(memory))


def as_samples(value: Any) -> list[Any]:
    """One sample or several: paths, arrays, or dicts of arrays."""
    if value is None:
        return []
    kinds = (str, os.PathLike, Mapping, np.ndarray)
    listed = [value] if isinstance(value, kinds) or not isinstance(value, Iterable) else list(value)
    keys = [key for each in listed if isinstance(each, Mapping) for key in each]
    are_names = all(isinstance(key, str) for key in keys)
    if not (listed and are_names and all(isinstance(each, kinds) for each in listed)):
        refuse("samples", value, "a list of paths, arrays, or dicts of arrays by input name")
    return [as_path("samples", s) if isinstance(s, str | os.PathLike) else s for s in listed]


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
