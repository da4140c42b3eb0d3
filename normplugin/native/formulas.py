"""Records the size rules as a list of integer formulas, which the kernel evaluates for each frame.

So the rules are written only once, and a new one needs no new library.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

# As in src/frames/plan.h.
_CONSTANT, _ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _ABSOLUTE = range(6)


class Formulas:
    """Slots 0 and 1 hold a frame's height and width. Each formula fills the next slot."""

    def __init__(self) -> None:
        self._slots: dict[tuple[int, int, int], int] = {}
        self.frame = Slot(self, 0), Slot(self, 1)

    def add(self, arithmetic: int, a: int, b: int) -> Slot:
        return Slot(self, self._slots.setdefault((arithmetic, a, b), 2 + len(self._slots)))

    def slot_of(self, size: object) -> int:
        if isinstance(size, Slot):
            return size.number
        assert isinstance(size, int)
        return self.add(_CONSTANT, size, 0).number

    def integers(self) -> list[int]:
        return [number for formula in self._slots for number in formula]


def _operator(arithmetic: int, reflected: bool = False) -> Callable[[Slot, object], Slot]:
    def method(self: Slot, other: object) -> Slot:
        a, b = self.number, self.formulas.slot_of(other)
        return self.formulas.add(arithmetic, *((b, a) if reflected else (a, b)))

    return method


@dataclass(frozen=True, eq=False)
class Slot:
    """A size that is known only once there is a frame."""

    formulas: Formulas
    number: int

    __add__ = __radd__ = _operator(_ADD)
    __mul__ = __rmul__ = _operator(_MULTIPLY)
    __sub__, __rsub__ = _operator(_SUBTRACT), _operator(_SUBTRACT, reflected=True)
    __floordiv__, __rfloordiv__ = _operator(_DIVIDE), _operator(_DIVIDE, reflected=True)

    def __abs__(self) -> Slot:
        return self.formulas.add(_ABSOLUTE, self.number, 0)
