"""The command line. Exit status: 0 done, 1 outputs differ, 2 bad input, 3 not verified."""

from __future__ import annotations

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from importlib import import_module

from normplugin.base.errors import NormpluginError, explained
from normplugin.base.report import printable
from normplugin.cli import scripting

_COMMANDS = (
    "inspect",
    "optimize",
    "bake",
    "extract",
    "lower",
    "fuse",
    "verify",
    "bench",
    "demo",
    "cache",
    "library",
)
_SECONDS_TO_UNWIND = 3


def main() -> None:
    # Both runtimes read these as they are imported.
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    # Libraries log names from the model as they are, terminal codes included.
    logging.basicConfig(level=logging.ERROR)
    words, outcome = sys.argv[1:], scripting.Outcome()
    as_json = "--json" in words and "--help" not in words
    try:
        with scripting.gathering(outcome) if as_json else nullcontext(), _signals(), explained():
            _run()
    except SystemExit as end:
        outcome.status = int(end.code or 0)
        # Typer has printed a usage error by now, and does not export their class.
        if describe := getattr(end.__context__, "format_message", None):
            outcome.error = describe()
    except _Signalled as end:
        outcome.status, outcome.error = 128 + end.args[0], "the command was interrupted"
        print(f"Stopped by {signal.Signals(end.args[0]).name}.", file=sys.stderr)
    except NormpluginError as error:
        outcome.status, outcome.error = scripting.BAD_INPUT, str(error)
        print(f"Error: {printable(error)}", file=sys.stderr)
    if as_json:
        names = (word.removeprefix("--") for word in words if word in (*_COMMANDS, "--version"))
        print(scripting.as_json(next(names, None), outcome))
    sys.exit(outcome.status)


def _run() -> None:
    for command in _COMMANDS:  # Each module adds its command, and the help keeps this order.
        import_module(f"{__name__}.{command}")
    from normplugin.cli.common import app
    from normplugin.cli.version import options

    app.callback(invoke_without_command=True)(options)
    app(prog_name="normplugin")


class _Signalled(BaseException):
    """Unlike KeyboardInterrupt, Typer lets it pass."""


@contextmanager
def _signals() -> Iterator[None]:
    """Ctrl-C and a request to terminate unwind the command, so that it clears up and reports.

    Native code can turn our exception into another, or drop it, above all while it is imported.
    So the signal is repeated until the command ends, and it overrules any error.
    """
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        again = threading.Timer(_SECONDS_TO_UNWIND, signal.raise_signal, [number])
        stack.callback(again.cancel)
        again.start()
        raise _Signalled(number)

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                with suppress(ValueError):  # Only the main thread has signals.
                    stack.callback(signal.signal, number, signal.signal(number, unwind))
        try:
            yield
        except Exception:
            if received:
                raise _Signalled(received[0]) from None
            raise
