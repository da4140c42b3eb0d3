"""What was done to a model, what was left alone, and why."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple


def printable(text: object) -> str:
    """Text from a model or config, with line breaks and terminal codes spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


class Duty(str):
    """A note on what the caller must do or check, which no summary leaves out."""


class Detail(str):
    """A note that a brief report leaves out."""


class Alert(str):
    """A note that the result may be wrong for its purpose. It reaches every caller."""

    @property
    def message(self) -> str:
        return self.partition(": ")[2]


def warning(text: str) -> str:
    return Alert(f"Warning: {text}")


class Entry(NamedTuple):
    node: str
    what: str
    detail: str


@dataclass
class Report:
    """``changes`` and ``refusals`` hold a (node, what, detail) entry each; ``str`` groups them."""

    runtime: str
    changes: list[Entry] = field(default_factory=list)
    refusals: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def warnings(self) -> list[str]:
        return [note.message for note in self.notes if isinstance(note, Alert)]

    def __str__(self) -> str:
        lines = [f"Written for {self.runtime}.", *map(printable, self.notes)]
        lines += section("Changed", self.changes) or ["No rewrite applies."]
        return "\n".join(lines + section("Left alone", self.refusals))

    def brief(self, reasons: bool) -> str:
        """Without details, with the changes as counts, and with refusals only for ``reasons``."""
        notes = (note for note in self.notes if not isinstance(note, Detail))
        lines = [f"Written for {self.runtime}.", *map(printable, notes)]
        changed = f"Changed: {_counts(self.changes)}." if self.changes else "No rewrite applies."
        return "\n".join([*lines, changed, *section("Left alone", self.refusals * reasons)])


def _counts(entries: list[Entry]) -> str:
    counts = Counter(entry.what for entry in entries).most_common()
    return printable(", ".join(f"{count} {what}" for what, count in counts))


def section(title: str, entries: list[Entry]) -> list[str]:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for node, what, detail in entries:
        groups[what, detail].append(node)
    lines = [f"{title}:"] if groups else []
    for (what, detail), nodes in sorted(groups.items(), key=lambda group: -len(group[1])):
        example = f" ({nodes[0][-60:]}{', ...' * (len(nodes) > 1)})" if nodes[0] else ""
        lines.append(printable(f"{len(nodes):6} {what}: {detail}{example}"))
    return lines
