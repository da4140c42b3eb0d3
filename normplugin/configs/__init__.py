"""Reads the preprocessing configs that models ship with. A hook's start imports no reader."""

from typing import TYPE_CHECKING

from normplugin.base.exports import lazily

if TYPE_CHECKING:
    from normplugin.configs.embedded import model_metadata
    from normplugin.configs.hub import fetched
    from normplugin.configs.loading import find, load_steps, read

__all__ = ["fetched", "find", "load_steps", "model_metadata", "read"]

__getattr__, _ = lazily(
    "normplugin",
    [*__all__, "load", "load_by_input"],
    "configs.loading",
    fetched="configs.hub",
    model_metadata="configs.embedded",
    # Users find these two here, but they return a Normalization, which belongs to a higher layer.
    load="inputs.normalization",
    load_by_input="inputs.normalization",
)
