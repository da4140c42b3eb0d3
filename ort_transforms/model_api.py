"""The configs in ``metadata_props``, above all Model API's keys."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx_ir as ir

from normplugin.pipeline.pipeline import Pipeline


def read(path: Path) -> tuple[dict[str, str], list[list[int]]]:
    model = onnx.load(path, "protobuf", load_external_data=False)
    shapes = [[size.dim_value for size in x.type.tensor_type.shape.dim] for x in model.graph.input]
    return {entry.key: entry.value for entry in model.metadata_props}, shapes


def update(model: ir.Model, pipelines: Mapping[str, Pipeline]) -> None:
    """Few ONNX files are meant for Model API, so the others gain no keys."""
    # Here, as a hook that only optimizes is then spared all the readers of configs.
    from normplugin.inputs import model_info
    from normplugin.readers.model_api import SECTION

    shapes = {value.name: value.shape or () for value in model.graph.inputs}

    def size(name: str, axis: int) -> int | None:
        found = shapes[name][axis] if axis < len(shapes[name]) else None
        return found if isinstance(found, int) else None

    entries = model.metadata_props
    model_info.restore(_Properties(entries))
    # Its YOLO wrappers divide by 255 unless a key says otherwise.
    is_yolo = entries.get("author") == "Ultralytics"
    if is_yolo or any(key.startswith(f"{SECTION} ") for key in entries):
        present = {name: each for name, each in pipelines.items() if name in shapes}
        model_info.neutralize(_Properties(entries), present, size)


@dataclass(frozen=True)
class _Properties:
    entries: dict[str, str]

    def get(self, key: str) -> str | None:
        return self.entries.get(key)

    def set(self, key: str, value: str | None) -> None:
        if value is None:
            self.entries.pop(key, None)
        else:
            self.entries[key] = value
