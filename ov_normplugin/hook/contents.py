"""Tells a model in memory by its content."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import openvino as ov

from normplugin.base.folders import Scratch
from normplugin.hooks.keys import content_in, content_of, key_of
from ov_normplugin import records

# An unnamed node is numbered among all the nodes of the process.
_NUMBERED = rb'(<layer id="\d+" name="[^"]*?)_\d+(" type="(?!Parameter"))'


def digest(model: Any) -> str:
    """Of the model as OpenVINO would save it."""
    with Scratch() as folder:
        graph, weights = folder / "model.xml", folder / "model.bin"
        ov.serialize(model.clone(), graph, weights)
        text = re.sub(_NUMBERED, rb"\1\2", graph.read_bytes())
        return key_of(content_in(text), content_of(weights), records.read(model))


def size(model: Any) -> int:
    nodes = model.get_ordered_ops()
    return sum(node.get_byte_size() for node in nodes if node.get_type_name() == "Constant")


def _ports(model: Any) -> list[tuple[list[str], str, str]]:
    return [
        (sorted(port.get_names()), str(port.get_element_type()), str(port.get_partial_shape()))
        for port in (*model.inputs, *model.outputs)
    ]


def outline(model: Any) -> str:
    """The operators and the ports, which are quick to list."""
    return key_of(sorted(node.get_type_name() for node in model.get_ordered_ops()), _ports(model))


def shows_the_same(copy: Any, model: Any) -> bool:
    """Whether a program that looks at the ports and the metadata could tell them apart."""
    ends = [
        [(end.get_friendly_name(), str(end.get_layout())) for end in _ends(each)]
        for each in (copy, model)
    ]
    lost = set(_metadata(model.get_rt_info())) - set(_metadata(copy.get_rt_info()))
    return _ports(copy) == _ports(model) and ends[0] == ends[1] and not lost


def _ends(model: Any) -> list[Any]:
    return [*model.get_parameters(), *model.get_results()]


def _metadata(info: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for key in info:
        value = info[key]
        value = getattr(value, "value", value)
        if hasattr(value, "items"):
            yield from _metadata(value, (*path, key))
        elif path or key not in ("version", "__weights_path"):  # These tell of the file.
            yield (*path, key, str(value))
