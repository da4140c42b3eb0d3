"""A small process that clears up after this one, even if this one is killed.

It listens on a pipe, which every system closes when its writer ends.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

Leftover = Literal["process", "folder", "empty folder"]

_is_wanted = False
_pipe: int | None = None
_starting = threading.RLock()  # A finalizer may give an order at any time.


def command_for(function: Callable[[], None]) -> list[str]:
    """Calls a module's function in a new Python, which imports from where this one does."""
    module, name = function.__module__, function.__name__
    code = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import {name}; {name}()"
    return [sys.executable, "-P", "-c", code, *(str(Path(each).absolute()) for each in sys.path)]


def start() -> None:
    """Commands and verification do this. A program that only saves a model gets no process."""
    global _is_wanted
    _is_wanted = True


def watch(kind: Leftover, name: int | Path, wanted: bool = True) -> None:
    """Take a name back, as not ``wanted``, once it may belong to somebody else."""
    if _is_wanted:
        text = str(name.absolute() if isinstance(name, Path) else name)
        with suppress(OSError):
            os.write(_opened(), f"{json.dumps([kind, text, wanted])}\n".encode())


def _opened() -> int:
    """The process starts with the first order, so a command that needs none does not pay."""
    import subprocess

    global _pipe
    with _starting:
        if _pipe is None:
            theirs, _pipe = os.pipe()
            with os.fdopen(theirs, "rb") as orders:
                process = subprocess.Popen(
                    command_for(serve),
                    stdin=orders,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd=sys.prefix,  # Windows removes no folder that a process is in.
                    # Out of reach of the signals that go to our group or console.
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
            process.returncode = 0  # It is meant to outlive us, so nothing shall warn of that.
        return _pipe


def serve() -> None:
    left: set[tuple[str, str]] = set()
    for kind, name, wanted in map(json.loads, sys.stdin.buffer):
        (left.add if wanted else left.discard)((kind, name))
    # Processes come first, then folders, and then the empty ones from the inside out.
    for kind, name in sorted(left, reverse=True):
        with suppress(OSError):
            if kind == "process":
                os.kill(int(name), getattr(signal, "SIGKILL", signal.SIGTERM))
            elif kind == "folder":
                _remove(Path(name))
            else:
                Path(name).rmdir()


def _remove(folder: Path) -> None:
    """On Windows, a process that is ending holds its files a little longer."""
    deadline = time.monotonic() + 5
    shutil.rmtree(folder, ignore_errors=True)
    while folder.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
        shutil.rmtree(folder, ignore_errors=True)


def _leave_to_parent() -> None:
    """A fork that kept the pipe open would keep the guard waiting."""
    global _pipe, _starting
    if _pipe is not None:
        os.close(_pipe)
    _pipe, _starting = None, threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
