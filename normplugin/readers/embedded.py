"""Finds the config that sits inside an ``.onnx`` or ``.xml`` model."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from normplugin.base.adapters import adapter_for
from normplugin.base.errors import NormpluginError, first_line
from normplugin.readers import model_api, ultralytics
from normplugin.readers.reading import Reading
from normplugin.readers.section import TYPE_THEM, Section

MODEL_SUFFIXES = (".onnx", ".xml")
# OpenVINO keeps the metadata of the model that it converted under this key.
_CONVERTED = "framework "


def read(path: Path) -> Reading:
    metadata, shapes = _opened(path)
    keys = {key.removeprefix(_CONVERTED): value for key, value in metadata.items()} | metadata
    shape = next((shape for shape in shapes if len(shape) == 4), [])
    own = ultralytics.read(Section(keys), shape)
    prefix = f"{model_api.SECTION} "
    info = {key.removeprefix(prefix): v for key, v in keys.items() if key.startswith(prefix)}
    if not info:
        if own:
            return own
        raise NormpluginError(
            "the model holds no config (Ultralytics' metadata or Model API's model_info); "
            f"name its preprocessing config, or {TYPE_THEM}"
        )
    found = model_api.read(info, shape, frames := model_api.frame_color(keys.get))
    # Ultralytics gives every task the type YOLO, but its own predictor sizes each in its own way.
    if frames == "bgr" and (own := own or ultralytics.read_export(path, info, shape)):
        return replace(found, geometry=own.geometry)
    return found


def model_metadata(path: str | os.PathLike[str]) -> dict[str, str]:
    """A model file's metadata. The path to a nested key is joined with spaces."""
    return _opened(Path(path))[0]


def _opened(path: Path) -> tuple[dict[str, str], list[list[int]]]:
    """The metadata, and the shapes of the inputs, with 0 for a size that is not fixed."""
    read_metadata = adapter_for(path).read_metadata
    try:
        metadata, shapes = read_metadata(path)
    except Exception as error:  # Each parser has errors of its own.
        raise NormpluginError(
            f"it cannot be read as a model ({first_line(error)}); export or download it again"
        ) from None
    return metadata, shapes
