"""Finds an adapter by a file's extension, without the core naming any."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from normplugin.adapter.document import Document
from normplugin.base.adapters import adapter_for
from normplugin.base.requirements import UnusablePackage


def for_path(path: Path) -> type[Document[Any]]:
    document: type[Document[Any]] = adapter_for(path)
    return document


def reference(path: Path, otherwise: Callable[[Path], Document[Any]]) -> Document[Any]:
    """The original of a comparison. An ONNX file's own runtime can turn its optimizations off."""
    if path.suffix.lower() == ".onnx":
        with suppress(UnusablePackage):
            (document := for_path(path)(path)).opener()
            return document
    return otherwise(path)
