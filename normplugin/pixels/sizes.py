"""How large a step's result is, and where it lies, in whole numbers.

Each formula runs on Python ints and on a graph's sizes alike. So it may use only ``+ - * //`` and
``abs``, never ``if`` on a size. Keep numerators at or above 0, as graphs divide toward zero, and
every product under 2**24, as a runtime may compute integers in f32.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields
from typing import Any, Protocol, TypeAlias

import numpy as np

from normplugin.base.errors import NormpluginError, check_choice
from normplugin.pixels.drift import drift

LARGEST = 16384


class Size(Protocol):
    def __add__(self, other: Any, /) -> Size: ...
    def __radd__(self, other: Any, /) -> Size: ...
    def __sub__(self, other: Any, /) -> Size: ...
    def __rsub__(self, other: Any, /) -> Size: ...
    def __mul__(self, other: Any, /) -> Size: ...
    def __rmul__(self, other: Any, /) -> Size: ...
    def __floordiv__(self, other: Any, /) -> Size: ...
    def __rfloordiv__(self, other: Any, /) -> Size: ...
    def __abs__(self) -> Size: ...


Sizes: TypeAlias = tuple[Size, Size]


def frame_size(size: Any) -> tuple[int, int]:
    sides = np.asarray(size)
    if sides.shape != (2,) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise NormpluginError(f"a frame's size is a whole height and width above 0, not {size!r}")
    if sides.max() > LARGEST:
        raise NormpluginError(f"a frame has at most {LARGEST} pixels a side; cut it into tiles")
    return int(sides[0]), int(sides[1])


def smaller(a: Size, b: Size) -> Size:
    return (a + b - abs(a - b)) // 2


def larger(a: Size, b: Size) -> Size:
    return (a + b + abs(a - b)) // 2


def exceeds(a: Size, b: Size) -> Size:
    """1 if a > b, else 0."""
    return (abs(a - b) - abs(a - b - 1) + 1) // 2


def choose(condition: Size, yes: Size, no: Size) -> Size:
    return no + condition * (yes - no)


def _nearest_even(a: Size, b: Size) -> Size:
    whole = a // b
    return whole + exceeds(2 * (a - whole * b) + whole - whole // 2 * 2, b)


# Ways to round a / b. "even" is Python's round().
ROUNDINGS: dict[str, Callable[[Size, Size], Size]] = {
    "down": lambda a, b: a // b,
    "up": lambda a, b: (a + b - 1) // b,
    "nearest": lambda a, b: (a + b // 2) // b,
    "even": _nearest_even,
}
# How much of a margin lies above or left of the image: none, or half of it, rounded.
SPLITS = ("none", *ROUNDINGS)


def before(margin: Size, split: str) -> Size:
    return 0 if split == "none" else ROUNDINGS[split](margin, 2)


@dataclass(frozen=True)
class SizeRule:
    """Gives a height and width from the image's. The record stores its class name and fields."""

    def __call__(self, height: Size, width: Size) -> Sizes:
        raise NotImplementedError

    def ratios(self, height: Size, width: Size) -> tuple[Sizes, Sizes]:
        """For the rows and the columns: so many source pixels become so many target pixels."""
        rows, columns = self(height, width)
        return (height, rows), (width, columns)

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if each.type == "str":
                check_choice(each.name, str(value), _CHOICES[each.name])
            elif type(value) is not int or not 1 <= value <= LARGEST:
                raise NormpluginError(
                    f"{each.name} must be a whole number from 1 to {LARGEST}, not {value!r}"
                )


@dataclass(frozen=True)
class _Snapped(SizeRule):
    """A rule whose sides are then rounded to a multiple, in the way that ``snap`` names."""

    multiple: int = field(default=1, kw_only=True)
    snap: str = field(default="up", kw_only=True)

    def _snapped(self, height: Size, width: Size) -> Sizes:
        if self.multiple == 1:
            return height, width
        return Multiple(self.multiple, self.snap)(height, width)

    def _worded(self, text: str) -> str:
        return text if self.multiple == 1 else f"{text}, in multiples of {self.multiple}"


@dataclass(frozen=True)
class Exactly(SizeRule):
    height: int
    width: int

    def __call__(self, height: Size, width: Size) -> Sizes:
        return self.height, self.width

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


@dataclass(frozen=True)
class Cover(_Snapped):
    """The smallest image of the same aspect that covers a box. A square sets the shortest edge."""

    height: int
    width: int
    rounding: str = "down"

    def __call__(self, height: Size, width: Size) -> Sizes:
        divide = ROUNDINGS[self.rounding]
        return self._snapped(
            larger(self.height, divide(height * self.width, width)),
            larger(self.width, divide(width * self.height, height)),
        )

    def __str__(self) -> str:
        return self._worded(_box("cover", self.height, self.width))


@dataclass(frozen=True)
class Fit(SizeRule):
    """The largest image of the same aspect that fits a box. A square sets the longest edge."""

    height: int
    width: int
    rounding: str = "even"

    def __call__(self, height: Size, width: Size) -> Sizes:
        divide = ROUNDINGS[self.rounding]
        return (
            smaller(self.height, larger(1, divide(height * self.width, width))),
            smaller(self.width, larger(1, divide(width * self.height, height))),
        )

    def __str__(self) -> str:
        return f"fit {self.width}x{self.height}"


@dataclass(frozen=True)
class Multiple(SizeRule):
    """Each side, rounded to a multiple."""

    of: int
    rounding: str = "up"

    def __call__(self, height: Size, width: Size) -> Sizes:
        divide = ROUNDINGS[self.rounding]
        return (
            larger(1, divide(height, self.of)) * self.of,
            larger(1, divide(width, self.of)) * self.of,
        )

    def __str__(self) -> str:
        return f"a multiple of {self.of}"


@dataclass(frozen=True)
class Scaled(_Snapped):
    """Both sides times one ratio, with the errors of Python's ``side * (target / side)``.

    ``to`` picks the ratio that makes the image "fit" the box or "cover" it. "shrink" fits without
    growing, and "grow" covers without shrinking. "turn" fits the box turned to the image's
    orientation. "near" takes whichever of the two ratios is nearer to 1, and rounds only once.
    A result with a side over ``limit`` is then shrunk to that.
    """

    height: int
    width: int
    to: str = "fit"
    rounding: str = "even"
    limit: int = LARGEST

    def __call__(self, height: Size, width: Size) -> Sizes:
        rows: Size = self.height
        columns: Size = self.width
        if self.to == "turn":
            short, long = sorted((self.height, self.width))
            rows = choose(exceeds(height, width), long, short)
            columns = short + long - rows
        if self.to == "near":
            by_height = 1 - exceeds(abs(height - rows) * width, abs(width - columns) * height)
        elif self.to in ("cover", "grow"):
            by_height = exceeds(rows * width, columns * height)
        else:
            by_height = exceeds(columns * height, rows * width)
        side, target = choose(by_height, height, width), choose(by_height, rows, columns)
        if self.to in ("shrink", "grow"):
            target = (smaller if self.to == "shrink" else larger)(target, side)

        unit = self.multiple if self.to == "near" else 1
        other = larger(1, _times(target, side, height + width - side, self.rounding, unit)) * unit
        if unit > 1 or self.rounding in ("down", "up"):  # Rounding to the nearest hides the error.
            target = larger(1, _times(target, side, side, self.rounding, unit)) * unit
        sizes = choose(by_height, target, other), choose(by_height, other, target)
        if self.limit < LARGEST:
            sizes = Scaled(self.limit, self.limit, "shrink", self.rounding)(*sizes)
        return self._snapped(*sizes)

    def __str__(self) -> str:
        return self._worded(_box(self.to, self.height, self.width))


@dataclass(frozen=True)
class Edges(_Snapped):
    """DETR's rule: a shortest edge, unless the longest would then pass its own limit.

    An image whose short side is already right is left as it is. With ``keeps="wide"``, as in
    YOLOS, an upright one is not.
    """

    shortest: int
    longest: int
    keeps: str = "all"

    def __call__(self, height: Size, width: Size) -> Sizes:
        short, long, upright = smaller(height, width), larger(height, width), exceeds(height, width)
        limited, area = exceeds(long * self.shortest, short * self.longest), self.longest * short
        new_short = choose(limited, larger(1, _nearest_even(area, long)), self.shortest)
        at_limit = self.longest - exceeds(0, drift(area, long, long, 2 * area))
        new_long = choose(limited, at_limit, self.shortest * long // short)
        changes = exceeds(abs(new_short - short) + (upright if self.keeps == "wide" else 0), 0)
        new_long = choose(changes, new_long, long)
        rows = choose(upright, new_long, new_short)
        return self._snapped(rows, new_long + new_short - rows)

    def __str__(self) -> str:
        return self._worded(
            f"a shortest edge of {self.shortest} and a longest of at most {self.longest}"
        )


@dataclass(frozen=True)
class Zoom(SizeRule):
    """PaddleDetection's shortest and longest edge, which it hands to OpenCV as one factor.

    So the samples lie that factor apart on both axes, however the sizes are rounded.
    """

    shortest: int
    longest: int

    def __call__(self, height: Size, width: Size) -> Sizes:
        (side, target), _ = self.ratios(height, width)
        rows, columns = (larger(1, _times(target, side, x, "even")) for x in (height, width))
        return rows, columns

    def ratios(self, height: Size, width: Size) -> tuple[Sizes, Sizes]:
        short, long = smaller(height, width), larger(height, width)
        limited = exceeds(_times(self.shortest, short, long, "even"), self.longest)
        ratio = choose(limited, long, short), choose(limited, self.longest, self.shortest)
        return ratio, ratio

    def __str__(self) -> str:
        return f"a shortest edge of {self.shortest} or a longest of {self.longest}, by one factor"


@dataclass(frozen=True)
class Refit(SizeRule):
    """MMDeploy's shortest edge, which is computed again from the rounded long side."""

    edge: int

    def __call__(self, height: Size, width: Size) -> Sizes:
        short, long = smaller(height, width), larger(height, width)
        new_long = self.edge * long // short
        rows, columns = (ROUNDINGS["nearest"](side * new_long, long) for side in (height, width))
        return rows, columns

    def __str__(self) -> str:
        return f"a shortest edge of about {self.edge}"


@dataclass(frozen=True)
class Line(SizeRule):
    """A line of text: one height, and the width that keeps the aspect, up to ``width``.

    If ``limit`` is above ``width``, a longer line may grow to that, and is then rounded down.
    """

    height: int
    width: int
    limit: int = 1

    def __call__(self, height: Size, width: Size) -> Sizes:
        room: Size = self.width
        if self.limit > self.width:
            room = larger(room, smaller(self.limit, _times(width, height, self.height, "down")))
        return self.height, smaller(room, _times(width, height, self.height, "up"))

    def __str__(self) -> str:
        return f"a height of {self.height} and a width of at most {max(self.width, self.limit)}"


@dataclass(frozen=True)
class Square(SizeRule):
    side: str = "longer"

    def __call__(self, height: Size, width: Size) -> Sizes:
        side = (larger if self.side == "longer" else smaller)(height, width)
        return side, side

    def __str__(self) -> str:
        return f"a square of the {self.side} side"


def _times(n: Size, d: Size, x: Size, rounding: str, unit: int = 1) -> Size:
    """``n / d * x / unit`` in float64, rounded. The drift decides only on a rounding's edge."""
    product, divisor = n * x, d * unit
    error = drift(n, d, x, 2 * product // d)
    # Taking out an even number keeps the parity, and the numerator small and above 0.
    pairs = product // (2 * divisor) - 1
    quarters = 4 * (product - pairs * 2 * divisor) + error
    return 2 * pairs + ROUNDINGS[rounding](quarters, 4 * divisor)


def _box(to: str, height: int, width: int) -> str:
    if to == "cover" and height == width:
        return f"a shortest edge of {width}"
    return _RATIOS[to].format(f"{width}x{height}")


_RATIOS = {
    "fit": "fit {}",
    "cover": "cover {}",
    "shrink": "fit {} if larger",
    "grow": "cover {} if smaller",
    "turn": "fit {} in either orientation",
    "near": "fit or cover {}, whichever changes less",
}
_CHOICES: dict[str, Collection[str]] = {
    "rounding": ROUNDINGS,
    "snap": ROUNDINGS,
    "to": _RATIOS,
    "keeps": ("all", "wide"),
    "side": ("longer", "shorter"),
}
RULES: dict[str, type[SizeRule]] = {
    rule.__name__: rule
    for rule in (Exactly, Cover, Fit, Multiple, Scaled, Edges, Zoom, Refit, Line, Square)
}
