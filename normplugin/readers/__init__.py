"""Reads the preprocessing configs that models ship with. A hook's start imports no reader."""

from typing import TYPE_CHECKING

from normplugin.base.exports import lazily

if TYPE_CHECKING:
    from normplugin.readers.embedded import model_metadata
    from normplugin.readers.hub import fetched
    from normplugin.readers.loading import find, load_steps, read

__all__ = ["fetched", "find", "load_steps", "model_metadata", "read"]

__getattr__, _ = lazily(__name__, __all__, "loading", fetched="hub", model_metadata="embedded")
