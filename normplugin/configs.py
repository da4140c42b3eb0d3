"""Reads a config that describes several inputs."""

from __future__ import annotations

import os

from normplugin import readers
from normplugin.inputs.normalization import Normalization, from_reading


def load_by_input(path: str | os.PathLike[str]) -> Normalization | dict[str, Normalization]:
    """Like ``Normalization.load``, but a file with several inputs gives a dict by name."""
    found = readers.read(path)
    if isinstance(found, dict):
        return {name: from_reading(each) for name, each in found.items()}
    return from_reading(found)
