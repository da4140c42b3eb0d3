"""The configs in ``rt_info``, above all Model API's keys."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from normplugin.inputs import model_info
from normplugin.pipeline.pipeline import Pipeline

# Where the ONNX importer leaves a model's metadata, with each path as one key.
_IMPORTED = "framework"


def read(path: Path) -> tuple[dict[str, str], list[list[int]]]:
    """From the XML alone, so that the weights need not be there."""
    net = ElementTree.parse(path).getroot()
    shapes = [
        [int(size) if size.strip().isdigit() else 0 for size in data.get("shape", "").split(",")]
        for data in net.iterfind("layers/layer[@type='Parameter']/data")
    ]
    return dict(entry for info in net.iterfind("rt_info") for entry in _entries(info)), shapes


def _entries(parent: ElementTree.Element) -> Iterator[tuple[str, str]]:
    for child in parent:
        name = child.get("name", child.tag)  # A name that is no valid tag is an attribute.
        if (value := child.get("value")) is not None:
            yield name, value
        yield from ((f"{name} {key}", value) for key, value in _entries(child))


def update(model: Any, pipelines: Mapping[str, Pipeline], parameters: Mapping[str, Any]) -> None:
    def size(name: str, axis: int) -> int | None:
        shape = parameters[name].get_partial_shape()
        is_fixed = shape.rank.is_static and axis < len(shape) and shape[axis].is_static
        return int(shape[axis].get_length()) if is_fixed else None

    model_info.restore(_RtInfo(model))
    present = {name: each for name, each in pipelines.items() if name in parameters}
    model_info.neutralize(_RtInfo(model), present, size)


def get(model: Any, path: list[str]) -> str | None:
    return str(model.get_rt_info(path).astype(str)) if model.has_rt_info(path) else None


@dataclass(frozen=True)
class _RtInfo:
    model: Any

    def get(self, key: str) -> str | None:
        own = get(self.model, key.split())
        return get(self.model, [_IMPORTED, key]) if own is None else own

    def set(self, key: str, value: str | None) -> None:
        for *parents, name in (key.split(), [_IMPORTED, key]):
            exists = self.model.has_rt_info([*parents, name])
            if value is None and exists:
                self._remove(name, *parents)
            elif value is not None and (exists or parents != [_IMPORTED]):
                self.model.set_rt_info(value, [*parents, name])

    def _remove(self, name: str, parent: str | None = None) -> None:
        if parent is None:
            del self.model.get_rt_info()[name]
            return
        # A section comes as a copy, so it has to be written again.
        section = self.model.get_rt_info([parent]).astype(dict)
        del section[name], self.model.get_rt_info()[parent]
        if section:
            self.model.set_rt_info(section, [parent])
