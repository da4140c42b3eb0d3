"""The flags with which ``bake`` would follow a model's own config."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from normplugin import readers
from normplugin.base.errors import NormpluginError
from normplugin.graph.nodes import Graph
from normplugin.inputs import networks, planning
from normplugin.inputs.geometry import Geometry
from normplugin.inputs.normalization import InputFormat, Normalization
from normplugin.inputs.requests import Request, default_port
from normplugin.readers import suiting


def own_config(model: Path | None) -> Path | None:
    """The config in or beside a model, as it was before ``--write-config`` made it suit another."""
    found = readers.find(model) if model else None
    return found and suiting.original(found)


def flags_for(config: Path, graph: Graph, declared_axes: dict[str, int | None]) -> list[str]:
    """The most that can be planned, for one of the inputs in ``declared_axes``. Else nothing."""
    with suppress(NormpluginError):
        name, numbers = default_port(graph.inputs, ()), Normalization.load(config)
        fed = InputFormat("i16") if numbers._hints.is_sound else InputFormat()
        fed = InputFormat("u8", "nhwc", numbers.color) if numbers.color else fed
        if name not in declared_axes:
            return []
        network = networks.at_input(graph, name, Request(numbers, fed), declared_axes[name])
        typed = [word for key, value in vars(fed).items() if value for word in (f"--{key}", value)]
        size = [network.size(axis) for axis in network.image_axes]
        for geometry, flags in [*_geometries(config, size), (None, [])]:
            with suppress(NormpluginError):
                planning.for_input(name, network, Request(numbers, fed, geometry))
                return ["--config", config.as_posix(), *flags, *typed]
    return []


def _geometries(config: Path, size: list[int | None]) -> list[tuple[Geometry | None, list[str]]]:
    found: list[tuple[Geometry | None, list[str]]] = []
    with suppress(NormpluginError):
        found.append((own := Geometry.load(config), ["--resize", "config"]))
        if len(size) == 2 and size[0] and size[1]:
            flags = ["--resize", "config", "--size", f"{size[1]}x{size[0]}"]
            found.append((own.with_size(size[0], size[1]), flags))
    return found
