"""Loads a file for a runtime that lacks some of its operators."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from normplugin.adapter import discovery
from normplugin.adapter.document import Document, ModelT
from normplugin.base.errors import NormpluginError
from normplugin.base.folders import Scratch
from normplugin.graph.kinds import KINDS
from normplugin.verbs.lowering import lower


def load_lowered(
    load: Callable[[Any], Document[ModelT]], model: Any, keep: Iterable[str] = KINDS
) -> Document[ModelT]:
    """A file that ``load`` cannot import is first lowered in its own format."""
    try:
        return load(model)
    except NormpluginError as refusal:
        try:
            source = discovery.for_path(Path(model))(model)
            source.spell_out_labels()
            first = lower(source, keep, None, spelled_too=False)
        except (NormpluginError, TypeError):
            raise refusal from None
        if not source.changed:
            raise
    # The import may map the file, so the folder lives as long as the document.
    folder = Scratch()
    source.dump(file := Path(folder.name, f"lowered{source.suffix}"))
    try:
        document = load(file)
    except NormpluginError as again:
        raise NormpluginError(str(again).replace(str(file), str(model))) from None
    document.path, document.changed, document.scratch = source.path, True, folder
    document.changes += first.changes
    document.notes += [f"It was lowered before {document.runtime} could import it.", *first.notes]
    return document
