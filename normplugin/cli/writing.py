"""What the commands that write a model share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from normplugin.adapter.document import Document
from normplugin.base import arguments, files, guard
from normplugin.base.budget import Budget
from normplugin.base.errors import NormpluginError
from normplugin.base.folders import parents_of
from normplugin.base.progress import step
from normplugin.base.report import Report, printable
from normplugin.cli import common, flags, scripting
from normplugin.cli.common import load, load_to_run, note
from normplugin.cli.options import with_options
from normplugin.cli.scripting import tell
from normplugin.cli.writing_folders import write_folder
from normplugin.pipeline.record import Record

Command = Callable[..., None]
Native = Annotated[
    bool, typer.Option("--native", help="Use our own operators; see 'normplugin library'.")
]
Strict = Annotated[
    bool, typer.Option("--strict", help="Write only on a match; 'not verified' exits with 3.")
]
Verbose = Annotated[bool, typer.Option("--verbose", help="List every step and change, and why.")]


@dataclass(frozen=True)
class _Checks:
    """The flags that ``writes`` adds, on their way to ``open_for`` and ``finish``."""

    strict: bool
    tolerance: float | None
    samples: Sequence[Path]
    budget: Budget
    in_folder: bool
    freeze_weights: bool
    verbose: bool


_checks: ContextVar[_Checks] = ContextVar("checks")


def writes(command: Command) -> Command:
    """Give folders and the shared flags to a command that ends in ``finish``.

    It is written for one file, and has the parameters model, output, shape and verify.
    """

    def run(
        model: Path,
        output: Path,
        shape: list[str] | None,
        strict: bool,
        tolerance: float | None,
        images: list[Path] | None,
        timeout: float | None,
        memory: float | None,
        freeze_weights: bool,
        verbose: bool,
        **own: Any,
    ) -> None:
        def write(model: Path, output: Path, shape: list[str] | None) -> None:
            tell(model=str(model), output=str(output), written=False, verification=None)
            with parents_of(output), step(f"Working on {model.name}"):
                command(model=model, output=output, shape=shape, **own)

        if not own["verify"] and (strict or images or tolerance is not None):
            raise NormpluginError(
                "--strict, --tolerance and --images are for verification; drop them or --no-verify"
            )
        tolerance = arguments.as_tolerance("--tolerance", tolerance)
        limits = arguments.as_budget(timeout, memory, "--")
        _checks.set(
            _Checks(
                strict, tolerance, images or (), limits, model.is_dir(), freeze_weights, verbose
            )
        )
        guard.start()
        if model.is_dir():
            write_folder(model, output, shape, write)
        else:
            write(model, output, shape)

    return with_options(
        command,
        run,
        strict=(Strict, False),
        tolerance=(common.Tolerance, None),
        images=(common.Samples, None),
        timeout=(common.Timeout, None),
        memory=(common.Memory, None),
        freeze_weights=(common.Freeze, False),
        verbose=(Verbose, False),
    )


def budget() -> Budget:
    return _checks.get().budget


def in_folder() -> bool:
    """Whether the command works through a folder, whose other files are copied afterwards."""
    return _checks.get().in_folder


def open_for(model: Path, output: Path, native: bool = False) -> Document[Any]:
    files.check_writable(output)
    document = load(model, output, _checks.get().freeze_weights)
    if native:
        document.write_natively()
    return document


def finish(
    document: Document[Any],
    report: Report,
    output: Path,
    verify: bool,
    shape: list[str] | None,
    taken: Record | None = None,
    out: bool = True,
    reasons: bool = True,
) -> None:
    """Report, verify and write. Without ``out``, standard output is left to the caller.

    Without ``reasons``, only --verbose says why something was left alone.
    """
    say = typer.echo if out or in_folder() else note
    shapes, checks = flags.parse_shapes(shape or ()), _checks.get()

    def check(written: Path) -> None:
        from normplugin.verify import verification

        assert document.path
        original = load_to_run(document.path, output)
        verdict = verification.verify(
            original,
            load(written),
            shapes,
            checks.samples,
            taken,
            checks.tolerance,
            budget=checks.budget,
        )
        tell(verification=verdict.as_dict())
        status = scripting.STATUS_OF[verdict.status]
        (note if status == scripting.NOT_VERIFIED else say)(str(verdict))
        if status == scripting.DIFFER or (status and checks.strict):
            note("Nothing was written.")
            raise typer.Exit(status)

    tell(
        runtime=report.runtime,
        changes=[entry._asdict() for entry in report.changes],
        refusals=[entry._asdict() for entry in report.refusals],
        notes=report.notes,
        warnings=report.warnings,
    )
    say(str(report) if checks.verbose else report.brief(reasons))
    document.save(output, check if verify else None, last_use=True)
    tell(written=True)
    say(printable(f"Wrote {output}"))
