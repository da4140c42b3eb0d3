"""How registrations nest."""

from __future__ import annotations

import itertools
from _thread import allocate_lock  # threading's Lock, without the time that its import takes.
from collections.abc import Callable
from typing import Self

from normplugin.hooks.hook import Hook

_turns = itertools.count()


class Registry:
    """Hooks in the order of their registration. The patch is in place while there are any."""

    def __init__(self, install: Callable[[], Callable[[], None]]) -> None:
        """``install`` patches the runtime, and returns the function that restores it."""
        self._install = install
        self._restore: Callable[[], None] = lambda: None
        self._hooks: dict[int, Hook] = {}
        self._lock = allocate_lock()

    def add(self, hook: Hook) -> Registration:
        with self._lock:
            if not self._hooks:
                self._restore = self._install()
            self._hooks[turn := next(_turns)] = hook
        return Registration(lambda: self._remove(turn))

    def hooks(self) -> dict[int, Hook]:
        with self._lock:
            return dict(self._hooks)

    def _remove(self, turn: int) -> None:
        with self._lock:
            if self._hooks.pop(turn, None) and not self._hooks:
                self._restore()


def latest(*registries: Registry) -> Hook | None:
    hooks = {turn: hook for registry in registries for turn, hook in registry.hooks().items()}
    return hooks[max(hooks)] if hooks else None


class Registration:
    """Undoes a ``register`` call, through ``undo()`` or at the end of a ``with`` block."""

    def __init__(self, undo: Callable[[], None]) -> None:
        self._undo = undo

    def undo(self) -> None:
        self._undo()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()
