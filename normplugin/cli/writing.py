"""The flags that all commands which write a model share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from normplugin.base import arguments, guard
from normplugin.base.errors import NormpluginError
from normplugin.base.folders import parents_of
from normplugin.base.progress import step
from normplugin.cli.common import Freeze, Memory, Model, Samples, Shape, Timeout, Tolerance
from normplugin.cli.flags import Shapes, parse_shapes
from normplugin.cli.job import Job
from normplugin.cli.options import with_options
from normplugin.cli.scripting import tell
from normplugin.cli.writing_folders import write_folder

Output = Annotated[
    Path,
    Option(
        "--output", "-o", help="An .onnx file for ONNX Runtime, .xml for OpenVINO, or a folder."
    ),
]
Verify = Annotated[bool, Option(help="Run both models, and write only if they agree.")]
Strict = Annotated[
    bool, Option("--strict", help="Write only on a match; 'not verified' exits with 3.")
]
Verbose = Annotated[bool, Option("--verbose", help="List every step and change, and why.")]


def writes(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command of a function that does one ``Job``. A folder gives a job for each model."""

    def run(
        model: Model,
        output: Output,
        *,
        shape: Shape = None,
        verify: Verify = True,
        strict: Strict = False,
        tolerance: Tolerance = None,
        images: Samples = None,
        timeout: Timeout = None,
        memory: Memory = None,
        freeze_weights: Freeze = False,
        verbose: Verbose = False,
        **own: Any,
    ) -> None:
        if not verify and (strict or images or tolerance is not None):
            raise NormpluginError(
                "--strict, --tolerance and --images are for verification; drop them or --no-verify"
            )
        job = Job(
            model,
            output,
            parse_shapes(shape),
            verify,
            strict,
            arguments.as_tolerance("--tolerance", tolerance),
            images or (),
            arguments.as_budget(timeout, memory, "--"),
            freeze_weights,
            verbose,
            model.is_dir(),
        )

        def write(model: Path, output: Path, shapes: Shapes) -> None:
            tell(model=str(model), output=str(output), written=False, verification=None)
            with parents_of(output), step(f"Working on {model.name}"):
                command(replace(job, model=model, output=output, shapes=shapes), **own)

        guard.start()
        if job.in_folder:
            write_folder(model, output, job.shapes, write)
        else:
            write(model, output, job.shapes)

    return with_options(command, run, without="job")
