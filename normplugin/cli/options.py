"""Gives the same options to several commands, which Typer has no way to do."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

F = TypeVar("F", bound=Callable[..., Any])


def with_options(command: Callable[..., Any], wrapper: F, **options: tuple[Any, Any]) -> F:
    """Let ``wrapper`` stand for ``command``, with more options, each as (annotation, default)."""
    parameters = [*inspect.signature(command, eval_str=True).parameters.values()] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default)
        for name, (kind, default) in options.items()
    ]
    functools.update_wrapper(wrapper, command)
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


class App(typer.Typer):
    """Each command accepts ``--json``, which ``main`` has already acted on."""

    def command(self, name: str | None = None, **settings: Any) -> Callable[[F], F]:
        add = super().command(name, **settings)

        def register(command: F) -> F:
            def run(as_json: bool, **arguments: Any) -> None:
                command(**arguments)

            flag = typer.Option("--json", help="Print one JSON object instead of the report.")
            add(with_options(command, run, as_json=(Annotated[bool, flag], False)))
            return command

        return register
