"""Reads the preprocessing configs that models ship with."""

from normplugin.base.exports import lazily
from normplugin.configs.embedded import model_metadata
from normplugin.configs.hub import fetched
from normplugin.configs.loading import find, load_steps, read

__all__ = ["fetched", "find", "load_steps", "model_metadata", "read"]

# Users find these two here, but they return a Normalization, which belongs to a higher layer.
__getattr__, _ = lazily("normplugin", ["load", "load_by_input"], "inputs.normalization")
