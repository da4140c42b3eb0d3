"""Writes a whole folder: each model through a command, and the other files as they are."""

from __future__ import annotations

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from os.path import relpath
from pathlib import Path
from typing import Any

from normplugin.base import guard
from normplugin.base.errors import NormpluginError, explained
from normplugin.base.report import Alert, Duty, counted
from normplugin.cli import advice, folders
from normplugin.cli.common import load
from normplugin.cli.flags import Shapes
from normplugin.cli.scripting import BAD_INPUT, Outcome, tell


def write_folder(
    source: Path, output: Path, given: Shapes, write: Callable[[Path, Path, Shapes], None]
) -> None:
    """``write`` takes one model, its output and its shapes."""
    if output.is_file() or (output.suffix.lower() in folders.SUFFIXES and not output.is_dir()):
        raise NormpluginError(f"{source} is a folder, so -o must name a folder too, not {output}")
    if output.resolve() in source.resolve().parents:
        raise NormpluginError(f"{output} holds {source}; give -o a folder of its own")
    in_place = output.resolve() == source.resolve()
    models = folders.models_in(source, output)
    shapes = folders.shapes_by_model(source, models, given)
    weights = {name: _weights_of(source, name) for name in models}
    readers = Counter(file for files in weights.values() for file in files)
    if in_place and (shared := [file for file, count in readers.items() if count > 1]):
        raise NormpluginError(f"several models read {shared[0]}; give -o another folder")
    stamps = {name: _stamp(output / name) for name in folders.files_in(source, output)}

    outcomes = folders.run_each(models, lambda n: write(source / n, output / n, shapes[n]))
    failed = [name for name in models if not outcomes[name].facts["written"]]
    copies = not in_place and failed != models
    copied = []
    for name in _to_copy(output, stamps, weights, failed) if copies else ():
        try:
            _copy(source / name, output / name)
            copied.append(name)
        except OSError as error:
            problem = f"it cannot be copied ({error.strerror or error})"
            outcomes.setdefault(name, Outcome(BAD_INPUT, problem))

    tell(model=str(source), output=str(output), copied=[name.as_posix() for name in copied])
    folders.summarize(
        outcomes,
        _describe,
        f"Wrote {len(models) - len(failed)} of {counted(len(models), 'model')} to {output}.",
        *_about_copies(copied, failed),
        *_duties_and_warnings(outcomes),
        *[advice.next_bench("them", source, output, given)] * copies,
    )


def _weights_of(folder: Path, name: Path) -> set[Path]:
    """Relative to ``folder``."""
    with suppress(NormpluginError), explained():  # The model's own turn reports it.
        return {Path(relpath(file, folder)) for file in load(folder / name).weight_files()}
    return set()


def _stamp(path: Path) -> object:
    """Changes when the file is written."""
    with suppress(OSError):
        return (facts := path.stat()).st_ino, facts.st_mtime_ns
    return None


def _to_copy(
    output: Path,
    stamps: Mapping[Path, object],
    weights: Mapping[Path, set[Path]],
    failed: list[Path],
) -> list[Path]:
    # What the run has written stays, such as a config that suits a baked model.
    fresh = {name for name, stamp in stamps.items() if _stamp(output / name) != stamp}
    needed = {file for name in failed for file in weights[name]}
    replaced = {file for files in weights.values() for file in files} - needed
    without_weights = {name for name in failed if weights[name] & fresh}
    left_out = fresh | replaced | without_weights
    return [name for name in stamps if name not in left_out]


def _copy(source: Path, target: Path) -> None:
    """Copies the contents of a link, and never writes through one."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".tmp", ".normplugin-", target.parent) as scratch:
        guard.watch("folder", Path(scratch))
        shutil.copyfile(source, staged := Path(scratch, target.name))
        staged.chmod(staged.stat().st_mode | source.stat().st_mode & 0o111)
        staged.replace(target)


def _describe(facts: dict[str, Any]) -> str:
    parts = [counted(len(facts["changes"]), "change")]
    parts += [f"{len(facts['refusals'])} left alone"] * bool(facts["refusals"])
    parts += [folders.verdict_text(facts)] if facts["verification"] else []
    return "; ".join(parts + ["not written"] * (not facts["written"]))


def _about_copies(copied: list[Path], failed: list[Path]) -> Iterator[str]:
    if unchanged := [str(name) for name in failed if name in copied]:
        yield f"Copied unchanged, as they failed: {', '.join(unchanged)}."
    if others := len(copied) - len(unchanged):
        yield f"Copied {counted(others, 'other file')}."


def _duties_and_warnings(outcomes: Mapping[Path, Outcome]) -> Iterator[str]:
    for name, outcome in outcomes.items():
        if outcome.facts.get("written"):
            yield from (f"{name}: {n}" for n in outcome.facts["notes"] if isinstance(n, Duty))
    notes = (note for each in outcomes.values() for note in each.facts.get("notes", ()))
    yield from dict.fromkeys(note for note in notes if isinstance(note, Alert))
