"""What is asked of each input and output."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

from normplugin.base.errors import NormpluginError
from normplugin.graph.nodes import Value
from normplugin.graph.tensors import is_float
from normplugin.inputs.fitting import Fitting
from normplugin.inputs.geometry import Geometry
from normplugin.inputs.normalization import InputFormat, Normalization

T = TypeVar("T")
PerInput: TypeAlias = T | Mapping[str, T] | None

_FLAGS = {"input": "--input", "output": "--out-name"}


@dataclass(frozen=True)
class Request:
    """``mask`` names the input that tells padding apart, for a normalization that standardizes."""

    normalization: Normalization = Normalization()  # noqa: RUF009 (frozen)
    format: InputFormat = InputFormat()  # noqa: RUF009 (frozen)
    geometry: Geometry | Fitting | None = None
    channel_axis: int | None = None
    reverse_channels: bool = False
    shape: Sequence[int] | None = None
    mask: str | None = None


def by_port(
    port: str,
    ports: Mapping[str, Value],
    baked: Collection[str],
    own_name: Callable[[str], str],
    **given: PerInput[Any],
) -> dict[str, Request]:
    """A value given without a name goes to the ports that are named, else to the image."""
    given = {
        field: {own_name(name): own for name, own in value.items()}
        if isinstance(value, Mapping)
        else value
        for field, value in given.items()
    }
    names = [name for value in given.values() if isinstance(value, Mapping) for name in value]
    for name in names:
        if name not in ports:
            raise NormpluginError(
                f"the model has no {port} {name!r}; its {port}s are {_list(ports)}"
            )
    if not names and any(given.values()):
        names = [default_port(ports, baked, port)]
    requests = dict.fromkeys(names, Request())
    for field, value in given.items():
        for name in requests:
            if own := value.get(name) if isinstance(value, Mapping) else value:
                change: dict[str, Any] = {field: Fitting(own) if isinstance(own, str) else own}
                requests[name] = replace(requests[name], **change)
    return requests


def default_port(ports: Mapping[str, Value], baked: Collection[str], port: str = "input") -> str:
    floats = [name for name, x in ports.items() if is_float(x.dtype) or name in baked]
    images = [name for name in floats if (ports[name].rank or 0) >= 4]
    for candidates in (list(ports), floats, images):
        if len(candidates) == 1:
            return candidates[0]
    raise NormpluginError(
        f"say which {port} is meant, with {_FLAGS[port]} or a dict by name; "
        f"the {port}s are {_list(ports)}"
    )


def _list(ports: Mapping[str, Value]) -> str:
    return ", ".join(map(repr, ports)) or "none"
