"""Lets a package import a module only when one of its names is first used."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from normplugin.base.requirements import importing


def lazily(
    package: str, names: list[str], default: str, **modules: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's ``__getattr__`` and ``__dir__``. A name that maps to itself is a module."""

    def get(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with importing(package):
            module = import_module(f"{package}.{modules.get(name, default)}")
        return module if modules.get(name) == name else getattr(module, name)

    return get, lambda: names
