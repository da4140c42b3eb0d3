"""TFLite's metadata, in a ``.tflite`` file or as JSON: ``(x - mean) / std`` on pixels."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from normplugin.base.errors import NormpluginError
from normplugin.readers import limits
from normplugin.readers.reading import Found, Reading
from normplugin.readers.section import DEFAULT, TYPE_THEM, Section, origin

_TENSORS, _OPTIONS = "input_tensor_metadata", "NormalizationOptions"
_COLORS = {"unknown": None, "rgb": "rgb", "grayscale": "gray"}  # In the order of their codes.


def read(config: Section) -> Found | None:
    if "subgraph_metadata" in config:
        config = Section.of(next(iter(config.entries("subgraph_metadata")), None))
    elif _TENSORS not in config:
        return None
    readings = {}
    for index, tensor in enumerate(map(Section.of, config.entries(_TENSORS))):
        units = map(Section.of, tensor.entries("process_units"))
        if found := [unit for unit in units if unit.text("options_type") == _OPTIONS]:
            if len(found) > 1:
                raise NormpluginError(f"it has several {_OPTIONS} for one input; {TYPE_THEM}")
            options = Section(found[0].at("options").data, _OPTIONS)
            readings[tensor.text("name", str(index))] = _reading(tensor, options)
    if not readings:
        raise NormpluginError(f"its metadata gives no input any {_OPTIONS}; {TYPE_THEM}")
    return readings if len(readings) > 1 else readings.popitem()[1]


def _reading(tensor: Section, options: Section) -> Reading:
    mean, std = options.numbers("mean"), options.numbers("std")
    color = _COLORS[tensor.at("content", "content_properties").choice("color_space", *_COLORS)]
    mean *= 3 if color == "rgb" and len(mean) == 1 else 1
    sources = {"color": "color_space"} if color else {}
    where = origin("TFLite", mean=_OPTIONS, std=_OPTIONS, rescale=DEFAULT, **sources)
    return Reading(mean, std, 1, color, where)


def is_model(head: bytes) -> bool:
    return head[4:8] == b"TFL3"


def parse(path: Path) -> object:
    """A model's metadata as its JSON form has it, or what Ultralytics appended to the file."""
    import zipfile

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as files:
                for name in {"metadata.json"}.intersection(files.namelist()):
                    limits.check_size(files.getinfo(name).file_size)
                    return json.loads(files.read(name))
        model = _Table(path.read_bytes())
        # The numbers are the fields' places in schema.fbs and in metadata_schema.fbs.
        for entry in model.tables(6):
            if entry.blob(0) == b"TFLITE_METADATA":
                metadata = _Table(list(model.tables(4))[entry.number(1, "I")].blob(0))
                return {_TENSORS: [*map(_tensor, next(metadata.tables(3)).tables(2))]}
    except NormpluginError:
        raise
    except Exception:  # An offset that points nowhere can fail in many ways.
        raise NormpluginError("it is a damaged TFLite model; export or download it again") from None
    raise NormpluginError(f"it is a TFLite model without metadata; {TYPE_THEM}")


def _tensor(tensor: _Table) -> dict[str, Any]:
    units = [
        {"options_type": _OPTIONS, "options": {"mean": each.floats(0), "std": each.floats(1)}}
        for unit in tensor.tables(4)
        if unit.number(0, "B") == 1 and (each := unit.table(1))
    ]
    content = tensor.table(3)
    image = content.table(1) if content and content.number(0, "B") == 2 else None
    color = list(_COLORS)[image.number(0, "B") if image else 0]
    return {
        "name": tensor.blob(0).decode() or None,
        "process_units": units,
        "content": {"content_properties": {"color_space": color}},
    }


class _Table:
    """A FlatBuffers table, whose fields are asked for by their place."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        from flatbuffers.table import Table

        self._table = Table(data, at + struct.unpack_from("<I", data, at)[0])

    def number(self, field: int, code: str) -> int:
        if not (at := self._offset(field)):
            return 0
        return int(struct.unpack_from(f"<{code}", self._table.Bytes, self._table.Pos + at)[0])

    def table(self, field: int) -> _Table | None:
        at = self._offset(field)
        return _Table(self._table.Bytes, self._table.Pos + at) if at else None

    def tables(self, field: int) -> Iterator[_Table]:
        start, count = self._vector(field)
        return (_Table(self._table.Bytes, start + 4 * index) for index in range(count))

    def floats(self, field: int) -> list[float]:
        """As they were typed: 123.675, not the 123.67500305175781 that float32 makes of it."""
        start, count = self._vector(field)
        return [float(str(x)) for x in np.frombuffer(self._table.Bytes, "<f4", count, start)]

    def blob(self, field: int) -> bytes:
        start, count = self._vector(field)
        return bytes(self._table.Bytes[start : start + count])

    def _offset(self, field: int) -> int:
        return int(self._table.Offset(4 + 2 * field))

    def _vector(self, field: int) -> tuple[int, int]:
        at = self._offset(field)
        return (self._table.Vector(at), self._table.VectorLen(at)) if at else (0, 0)
