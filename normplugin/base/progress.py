"""Shows on standard error that a long step is under way."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from normplugin.base.report import printable

# Seconds until a step counts as long, and between the lines that follow.
_LONG, _BETWEEN = 3.0, 10.0


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[], object]]:
    """Gives the call that counts one part as done. A terminal gets a bar, and a pipe lines."""
    if sys.stderr is not None and sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(title, total=total)
            yield lambda: bar.advance(task)
        return
    done, shown = 0, time.monotonic()

    def advance() -> None:
        nonlocal done, shown
        done += 1
        if done == total or time.monotonic() - shown >= _LONG:
            _line(f"{title}: {done} of {total}")
            shown = time.monotonic()

    _line(f"{title}: 0 of {total}")
    yield advance


@contextmanager
def step(title: str) -> Iterator[None]:
    """For work of unknown length. It stays silent if it ends soon."""
    ended, start = threading.Event(), time.monotonic()

    def watch() -> None:
        wait = _LONG
        while not ended.wait(wait):
            _line(f"{title}: {time.monotonic() - start:.0f} s so far")
            wait = _BETWEEN

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def _line(text: str) -> None:
    if sys.stderr is not None:  # Or it would go to standard output, and into the JSON.
        print(printable(text), file=sys.stderr, flush=True)
