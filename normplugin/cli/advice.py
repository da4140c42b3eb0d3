"""What a person wants to know after a report: whether it pays, and what to type next."""

from __future__ import annotations

import shlex
import subprocess
import sys
from pathlib import Path, PurePath
from typing import Any

from normplugin.adapter.document import Document
from normplugin.base.report import Report, printable
from normplugin.cli.flags import Shapes


def likely_gain(document: Document[Any], report: Report) -> str:
    """A guess, from what the same changes did for the benchmark's models."""
    changed = {entry.what for entry in report.changes}
    if document.target.kernels and changed & {"framing", "group norm", "instance norm"}:
        return "Speed: a gain is likely, as the native kernels take fewer passes."
    if paying := [what for what in document.pays_to_rewrite if what in changed]:
        what = " and ".join(paying)
        return f"Speed: a gain is likely, as {document.runtime} runs {what} faster in the new form."
    if "layer" in changed:
        return "Speed: a gain is likely on Intel processors, which compute subnormals slowly."
    if changed:
        return f"Speed: such changes usually gain little or nothing on {document.runtime}."
    return "Speed: there is no gain, as nothing changes."


def next_command(purpose: str, *words: object) -> str:
    # Windows' shells agree on double quotes alone, and all of them take forward slashes.
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    texts = [word.as_posix() if isinstance(word, PurePath) else str(word) for word in words]
    return printable(f"Next, {purpose}: normplugin {join(texts)}")


def next_bench(what: str, original: Path, rewritten: Path, shapes: Shapes) -> str:
    words: list[object] = ["bench", original, rewritten]
    for name, sizes in shapes.items():
        words += ["--shape", f"{name}=" * bool(name) + ",".join(map(str, sizes))]
    return next_command(f"to measure {what}", *words)


def beside(model: Path, suffix: str, ending: str) -> Path:
    """A name for an output, which is not the model's own."""
    return model.with_name(f"{model.stem}_{ending}{suffix}")
