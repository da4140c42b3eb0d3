"""Runs models in a second process, so that a crash or an endless run is an error like any other.

One process serves all comparisons. It imports only the runtime, and ends when this one does.
"""

from __future__ import annotations

import atexit
import itertools
import math
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from normplugin.base import guard
from normplugin.base.budget import TIMEOUT, Budget
from normplugin.base.folders import Scratch
from normplugin.verify.worker import GB, Crashed, RunFailed, Stopped, TooLarge, Worker

if TYPE_CHECKING:
    from normplugin.adapter.document import Document, Feeds, Mode, Runner

# The default memory is this much for activations, and this many times a model's files: it is
# loaded up to four times, and a runtime may widen and repack its weights.
_BASE, _PER_WEIGHT = 4 * GB, 16
_SHARE_OF_MACHINE = 0.75
# Comparing an output takes about this many times its size, as that is done in float64.
_PER_OUTPUT = 12

_keys = itertools.count()
# In the second process, the models that it has loaded.
_runners: dict[int, Runner] = {}


class NotLoaded(RunFailed):
    """The runtime refused a model before it saw any input."""


class Models(ExitStack):
    """Gives runners, and on leaving makes the second process let go of their files."""

    def __init__(self, budget: Budget) -> None:
        super().__init__()
        guard.start()
        self._budget, self._largest = budget, 0

    def file_of(self, document: Document[Any]) -> Path:
        if document.path and not document.changed:
            self._weigh([document.path, *document.weight_files()])
            return document.path.absolute()
        return self.copy_of(document)

    def copy_of(self, document: Document[Any]) -> Path:
        """Plain files in one folder, whatever links the source consists of."""
        folder = self.enter_context(Scratch())
        document.dump(path := folder / f"model{document.suffix}")
        self._weigh(folder.iterdir())
        return path

    def _weigh(self, files: Iterable[Path]) -> None:
        size = sum(file.stat().st_size for file in files if file.exists())
        self._largest = max(self._largest, size)

    @property
    def _memory(self) -> float:
        given = self._budget.memory
        if given and given < math.inf:
            return given * GB
        most: float = _SHARE_OF_MACHINE * psutil.virtual_memory().total
        return min(given or _BASE + _PER_WEIGHT * self._largest, most)

    def runner(self, like: Document[Any], path: Path, mode: Mode) -> Runner:
        """Runs a file on the runtime of ``like``. It is loaded when first run."""
        key, opener, runtime = next(_keys), like.opener(), like.runtime
        self.callback(_shared.release, key)

        def run(feeds: Feeds) -> dict[str, Any]:
            limits = self._budget.timeout, self._memory
            with _shared.lock:
                worker = _shared.worker()
                try:
                    if key not in _shared.loaded:
                        # Importing the runtime is no part of a run.
                        worker.call(partial(callable, opener), TIMEOUT, limits[1])
                        worker.call(partial(_load, key, opener, path, mode), *limits)
                        _shared.loaded.add(key)
                    return worker.call(partial(_run, key, dict(feeds), limits[1]), *limits)
                except RunFailed as error:
                    text = f"{runtime} crashed ({error})" if isinstance(error, Crashed) else error
                    raise (type(error) if key in _shared.loaded else NotLoaded)(text) from None

        return run


class _Shared:
    """The second process of this one. A fork gets its own."""

    def __init__(self) -> None:
        self._forget()
        atexit.register(self._stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._worker: Worker | None = None
        self.lock = threading.Lock()
        self.loaded: set[int] = set()

    def worker(self) -> Worker:
        if not (self._worker and self._worker.is_alive):
            self._stop()
            self._worker = Worker()
            self._worker.ready(TIMEOUT)
        return self._worker

    def release(self, key: int) -> None:
        with self.lock, suppress(RunFailed, Stopped):
            if key in self.loaded and self._worker and self._worker.is_alive:
                self.loaded.remove(key)
                self._worker.call(partial(_release, key), TIMEOUT, math.inf)
                # What it keeps would count against the next comparison.
                if not self.loaded and self._worker.memory > _BASE / 8:
                    self._stop()

    def _stop(self) -> None:
        if self._worker:
            self._worker.stop()
        self._worker, self.loaded = None, set()


_shared = _Shared()


def _load(key: int, opener: Callable[[Path, Mode], Runner], path: Path, mode: Mode) -> None:
    _runners[key] = opener(path, mode)


def _run(key: int, feeds: Feeds, memory: float) -> dict[str, Any]:
    outputs = _runners[key](feeds)
    if _PER_OUTPUT * max(map(_bytes_of, outputs.values()), default=0) > memory:
        raise TooLarge(f"comparing an output would take more than {memory / GB:.3g} GB of memory")
    return outputs


def _bytes_of(output: Any) -> int:
    return sum(map(_bytes_of, output)) if isinstance(output, list) else getattr(output, "nbytes", 0)


def _release(key: int) -> None:
    del _runners[key]
