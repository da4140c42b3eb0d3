"""Runs a command on each model of a folder, as optimum and diffusers lay them out."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

from normplugin.base.errors import NormpluginError, explained
from normplugin.base.report import printable
from normplugin.base.sniff import open_problem
from normplugin.cli import scripting
from normplugin.cli.common import load, note
from normplugin.cli.flags import Shapes
from normplugin.cli.scripting import Outcome

SUFFIXES = (".onnx", ".xml")
# optimum-intel's tokenizers work on text, in operators that only an extension of OpenVINO has.
_TOKENIZERS = ("openvino_tokenizer.xml", "openvino_detokenizer.xml")
# These belong to the place, and not to the model.
_TOOL_FOLDERS = re.compile(r"\.git|\.cache|\.normplugin-.*")


def files_in(folder: Path, without: Path | None = None) -> list[Path]:
    """Relative to ``folder``. Links are followed, as the Hugging Face cache consists of them."""

    def walk(place: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        for path in sorted(place.iterdir()):
            if not path.is_dir():
                yield path.relative_to(folder)
            elif (real := path.resolve()) not in above and not _TOOL_FOLDERS.fullmatch(path.name):
                yield from walk(path, (*above, real))

    try:
        return list(walk(folder, (folder.resolve(), (without or folder).resolve())))
    except OSError as error:
        raise NormpluginError(
            f"cannot read {error.filename}: {error.strerror}; check its permissions"
        ) from error


def models_in(folder: Path, without: Path | None = None) -> list[Path]:
    if not (models := [name for name in files_in(folder, without) if _is_model(folder / name)]):
        raise NormpluginError(
            f"{folder} holds no .onnx or .xml model; export one, for example with optimum-cli"
        )
    return models


def _is_model(path: Path) -> bool:
    # macOS leaves a "._" file beside each file on a foreign disk or in an archive.
    if path.name in _TOKENIZERS or path.name.startswith("._"):
        return False
    if path.suffix.lower() != ".xml" or path.with_suffix(".bin").exists():
        return path.suffix.lower() in SUFFIXES
    if open_problem(path):
        return False
    with path.open("rb") as file:
        return b"<net " in file.read(4096)


def on_pairs(
    first: Path,
    second: Path,
    given: Shapes,
    work: Callable[[Path, Path, Shapes], None],
    describe: Callable[[dict[str, Any]], str],
) -> None:
    """Run ``work`` on two models, or on each model of a folder and its like in another."""
    if not first.is_dir():
        work(first, second, given)
        return
    if not second.is_dir():
        problem = "is a file" if second.exists() else "does not exist"
        raise NormpluginError(f"{second} {problem}; compare the folder {first} with a folder")
    models = models_in(first, second)
    shapes = shapes_by_model(first, models, given)
    outcomes = run_each(
        models, lambda name: work(first / name, _counterpart(name, second), shapes[name])
    )
    summarize(outcomes, describe)


def _counterpart(name: Path, folder: Path) -> Path:
    """The same model in another folder, perhaps for the other runtime."""
    spellings = [folder / name, *(folder / name.with_suffix(suffix) for suffix in SUFFIXES)]
    return next((path for path in spellings if path.exists()), spellings[0])


def shapes_by_model(folder: Path, models: list[Path], given: Shapes) -> dict[Path, Shapes]:
    """A named ``--shape`` goes to the models that have that input."""
    own: dict[Path, Shapes] = {name: {} for name in models}
    unused = set(given) - {None}
    for name in models if given else ():
        with suppress(NormpluginError), explained():  # The model's own turn reports it.
            inputs = {None, *load(folder / name).lift()[0].inputs}
            own[name] = {key: shape for key, shape in given.items() if key in inputs}
            unused -= inputs
    if unused:
        raise NormpluginError(f"--shape: no model in {folder} has an input {unused.pop()!r}")
    return own


def run_each(models: list[Path], work: Callable[[Path], object]) -> dict[Path, Outcome]:
    outcomes = {}
    for at, name in enumerate(models, 1):
        note(printable(f"Model {at} of {len(models)}: {name}"))
        outcomes[name] = outcome = Outcome()
        try:
            with scripting.gathering(outcome), explained():
                try:
                    work(name)
                except typer.Exit as end:  # To ``explained`` it would be a fault.
                    outcome.status = end.exit_code
        except NormpluginError as error:
            outcome.status, outcome.error = scripting.BAD_INPUT, str(error)
    return outcomes


def summarize(
    outcomes: Mapping[Path, Outcome], describe: Callable[[dict[str, Any]], str], *last: str
) -> None:
    """Print a line for each model, and end the command with the gravest status among them."""
    width = max(len(str(name)) for name in outcomes)
    for name, outcome in outcomes.items():
        text = f"error: {outcome.error}" if outcome.error else describe(outcome.facts)
        typer.echo(printable(f"{name!s:{width}}  {text}"))
    for line in last:
        typer.echo(printable(line))
    scripting.tell(models={name.as_posix(): each.as_dict() for name, each in outcomes.items()})
    if errors := [(name, each.error) for name, each in outcomes.items() if each.error]:
        more = f", and {len(errors) - 1} more" * (len(errors) > 1)
        raise NormpluginError(f"{errors[0][0].as_posix()} failed ({errors[0][1]}){more}")
    seen = {outcome.status for outcome in outcomes.values()}
    gravest = (scripting.DIFFER, scripting.NOT_VERIFIED)
    raise typer.Exit(next((status for status in gravest if status in seen), scripting.DONE))


def verdict_text(facts: Mapping[str, Any]) -> str:
    verdict = facts["verification"]
    if verdict["verdict"] == "not verified":
        reasons = [each["reason"] for each in verdict["outputs"].values() if each["reason"]]
        return f"not verified, as {verdict['reason']}" + "".join(f" ({r})" for r in reasons[:1])
    found = [each["difference"] for each in verdict["outputs"].values() if each["difference"]]
    detail = verdict["reason"] or (f"difference {max(found):.1e}" if found else "")
    return f"outputs {verdict['verdict']}" + f" ({detail})" * bool(detail)
