"""What scripts depend on: the object that ``--json`` prints, and the exit statuses.

Only the standard library is used, so that a broken package can be reported in the same way.
"""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from typing import Any

# Fields may be added within a format. One that goes or changes its meaning needs a new format.
FORMAT = 1
DONE, DIFFER, BAD_INPUT, NOT_VERIFIED = range(4)
STATUS_OF = {"match": DONE, "differ": DIFFER, "not verified": NOT_VERIFIED}


@dataclass
class Outcome:
    """How a command ended, or its work on one model of a folder."""

    status: int = DONE
    error: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        return {"ok": not self.status, "exit_status": self.status, "error": self.error} | self.facts


_running: list[Outcome] = []


def tell(**facts: Any) -> None:
    """Add fields to what ``--json`` prints. That flag hides whatever else goes to stdout."""
    if _running:
        _running[-1].facts.update(facts)


@contextmanager
def gathering(outcome: Outcome) -> Iterator[None]:
    """What is told goes into ``outcome``, and what is printed is dropped."""
    _running.append(outcome)
    try:
        with redirect_stdout(io.StringIO()):
            yield
    finally:
        _running.pop()


def as_json(command: str | None, outcome: Outcome) -> str:
    """JSON has no infinity and no NaN, so they become null."""
    text = json.dumps({"format": FORMAT, "command": command} | outcome.as_dict(), default=str)
    return json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2)
