"""A second process that does as it is asked, and is stopped when it takes too much.

``multiprocessing`` would import the caller's script again, and can stop no single call.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

import psutil

from normplugin.base import guard
from normplugin.base.errors import first_line, lacks_memory

T = TypeVar("T")

GB = 10**9
# Seconds between two looks at the process. In that time it can fill some tens of megabytes.
_GLANCE = 0.02


class RunFailed(Exception):
    """The runtime refused a model or its inputs."""


class Crashed(RunFailed):
    """The runtime took its process down."""


class Stopped(Exception):
    """A run did not get the time or memory that it wanted, which shows no fault of a model."""

    remedy = "free some memory"


class TimedOut(Stopped):
    remedy = "raise --timeout"


class TooLarge(Stopped):
    remedy = "raise --memory"


class Worker:
    def __init__(self) -> None:
        pipe, words = subprocess.PIPE, guard.command_for(serve)
        self._process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        guard.watch("process", self._process.pid)
        self._watched: psutil.Process | None = None

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def memory(self) -> int:
        """Without mapped files, where the system tells them apart, as it can take those back."""
        with suppress(psutil.Error):
            if self._watched:
                held = self._watched.memory_info()
                return int(held.rss - getattr(held, "shared", 0))
        return 0

    def ready(self, seconds: float) -> None:
        # In a virtual environment on Windows, the process that we started is only a launcher.
        self._watched = psutil.Process(self.call(os.getpid, seconds, float("inf")))

    def call(self, work: Callable[[], T], seconds: float, memory: float) -> T:
        deadline = time.monotonic() + seconds
        with ThreadPoolExecutor(1) as thread:
            try:
                exchange = thread.submit(self._exchange, work)
                while not wait([exchange], _GLANCE).done:
                    if self.memory > memory:
                        raise TooLarge(f"a run took more than {memory / GB:.3g} GB of memory")
                    if time.monotonic() > deadline:
                        raise TimedOut(f"a run took more than {seconds:g} s")
                answer: T | Exception = exchange.result()
            except (OSError, EOFError, pickle.UnpicklingError):
                self.stop()
                raise _end_by(self._process.returncode) from None
            except BaseException:
                self.stop()  # Its answer would be taken for that of the next call.
                raise
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _exchange(self, work: Callable[[], object]) -> Any:
        assert self._process.stdin and self._process.stdout
        # Packed twice, so that work which fails to unpack leaves nothing in the pipe.
        pickle.dump(pickle.dumps(work, pickle.HIGHEST_PROTOCOL), self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def stop(self) -> None:
        with suppress(OSError), self._process:  # Leaving it closes the pipes.
            self._process.kill()
            guard.watch("process", self._process.pid, wanted=False)
            self._process.wait()


def _end_by(status: int) -> Exception:
    if sys.platform != "win32" and status == -signal.SIGKILL:
        return Stopped("the system killed a run, probably for a lack of memory")
    return Crashed((status < 0 and signal.strsignal(-status)) or f"exit status {status}")


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Runtimes print.
    with suppress(EOFError):
        while True:
            pickle.dump(_answer(pickle.load(sys.stdin.buffer)), answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()


def _answer(work: bytes) -> object:
    try:
        return pickle.loads(work)()
    except Stopped as error:
        return error
    except Exception as error:
        if lacks_memory(error):
            return Stopped("a run asked for more memory than there is")
        return RunFailed(first_line(error, 400))
