"""Spares a start the import of modules that a library names, and does not use for our work."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


class _Deferred(ModuleType):
    """Stands for a module, and imports it when one of its names is used."""

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            sys.modules.pop(self.__name__, None)

    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(import_module(self.__name__), name)


@contextmanager
def deferring(*names: str) -> Iterator[None]:
    """What is imported in this block gets stand-ins for these modules. Later imports do not.

    ``importlib``'s ``LazyLoader`` does not serve, as an ``import`` statement sets it off.
    """
    stand_ins = [_Deferred(name) for name in names]
    for stand_in in stand_ins:
        sys.modules.setdefault(stand_in.__name__, stand_in)
    try:
        yield
    finally:
        for stand_in in stand_ins:
            stand_in.withdraw()
