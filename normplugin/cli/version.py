"""``normplugin --version``."""

from __future__ import annotations

import platform
from importlib import metadata
from typing import Annotated

import typer

from normplugin.base.report import printable
from normplugin.base.requirements import too_old
from normplugin.cli import scripting
from normplugin.native import library

# A runtime comes under several names, such as a build for GPUs, so each is found by its module.
_MODULES = ("onnxruntime", "openvino", "onnx", "onnx_ir", "numpy")


def options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the versions in use.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --version, print JSON.")] = False,
) -> None:
    if not version:
        if as_json or context.invoked_subcommand is None:
            context.fail("Give a command, and put --json after it.")
        return
    own, providers = metadata.version("ov-normplugin"), metadata.packages_distributions()
    packages = {"python": platform.python_version()} | {
        name: metadata.version(name) for module in _MODULES for name in providers.get(module, ())
    }
    notes = [
        problem
        for module in _MODULES
        for name in providers.get(module, ())
        if (problem := too_old(module, packages[name]))
    ]
    if len(builds := sorted(set(providers.get("onnxruntime", ())))) > 1:
        notes.append(
            f"{' and '.join(builds)} overwrite each other's files; uninstall all, then install one"
        )
    notes.append(library.status())
    scripting.tell(version=own, packages=packages, notes=notes)
    lines = [f"{name} {number}" for name, number in ({"normplugin": own} | packages).items()]
    typer.echo("\n".join(map(printable, lines + notes)))
    raise typer.Exit
