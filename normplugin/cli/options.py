"""Gives the same options to several commands, which Typer has no way to do."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

F = TypeVar("F", bound=Callable[..., Any])
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of the report.")]


def with_options(command: Callable[..., Any], wrapper: F, without: str = "") -> F:
    """Let ``wrapper`` stand for ``command``, whose options go where the wrapper has its ``*``."""
    own, added = (
        inspect.signature(each, eval_str=True).parameters.values() for each in (command, wrapper)
    )
    parameters = [p for p in added if p.kind is p.POSITIONAL_OR_KEYWORD]
    parameters += [p for p in own if p.name != without]
    parameters += [p for p in added if p.kind is p.KEYWORD_ONLY]
    functools.update_wrapper(wrapper, command)
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


class App(typer.Typer):
    """Each command accepts ``--json``, which ``main`` has already acted on."""

    def command(self, name: str | None = None, **settings: Any) -> Callable[[F], F]:
        add = super().command(name, **settings)

        def register(command: F) -> F:
            def run(*, as_json: Json = False, **arguments: Any) -> None:
                command(**arguments)

            add(with_options(command, run))
            return command

        return register
