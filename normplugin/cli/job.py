"""One model on its way through a command that writes: opened, reported, verified and saved."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from normplugin.adapter.document import Document
from normplugin.base import files
from normplugin.base.budget import Budget
from normplugin.base.report import Report, printable
from normplugin.cli import scripting
from normplugin.cli.common import load, load_to_run, note
from normplugin.cli.flags import Shapes
from normplugin.cli.scripting import tell
from normplugin.pipeline.record import Record


@dataclass(frozen=True)
class Job:
    """With ``in_folder`` the model is one of a folder, whose other files are copied afterwards."""

    model: Path
    output: Path
    shapes: Shapes
    verify: bool
    strict: bool
    tolerance: float | None
    samples: Sequence[Path]
    budget: Budget
    freeze_weights: bool
    verbose: bool
    in_folder: bool

    def open(self, native: bool = False) -> Document[Any]:
        files.check_writable(self.output)
        document = load(self.model, self.output, self.freeze_weights)
        if native:
            document.write_natively()
        return document

    def finish(
        self,
        document: Document[Any],
        report: Report,
        taken: Record | None = None,
        reasons: bool = True,
    ) -> None:
        """Report, verify and write. What was ``taken`` out needs standard output for itself.

        Without ``reasons``, only --verbose says what was left alone.
        """
        say = note if taken and not self.in_folder else typer.echo

        def check(written: Path) -> None:
            from normplugin.verify import verification

            assert document.path
            # In a variable, the written file would stay mapped, and Windows could not remove it.
            verdict = verification.verify(
                load_to_run(document.path, self.output),
                load(written),
                self.shapes,
                self.samples,
                taken,
                self.tolerance,
                budget=self.budget,
            )
            tell(verification=verdict.as_dict())
            status = scripting.STATUS_OF[verdict.status]
            (note if status == scripting.NOT_VERIFIED else say)(str(verdict))
            if status == scripting.DIFFER or (status and self.strict):
                note("Nothing was written.")
                raise typer.Exit(status)

        tell(
            runtime=report.runtime,
            changes=[entry._asdict() for entry in report.changes],
            refusals=[entry._asdict() for entry in report.refusals],
            notes=report.notes,
            warnings=report.warnings,
        )
        say(str(report) if self.verbose else report.brief(reasons))
        document.save(self.output, check if self.verify else None, last_use=True)
        tell(written=True)
        say(printable(f"Wrote {self.output}"))
