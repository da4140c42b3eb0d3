"""Which entries of a record still describe a model that another tool has since edited."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from normplugin.base.errors import NormpluginError
from normplugin.graph.nodes import Value
from normplugin.graph.tensors import dtype_name
from normplugin.pipeline.pipeline import Pipeline

EDITED = "The model was edited after baking; start again from the original"


@dataclass(frozen=True)
class Matched:
    """``fitting`` goes by the present names of the inputs or outputs, which are the ``ports``.

    ``stale`` holds the rest, as recorded.
    """

    fitting: dict[str, Pipeline]
    stale: dict[str, Pipeline]
    ports: Mapping[str, Value]

    @property
    def baked(self) -> dict[str, Pipeline]:
        return {name: pipeline for name, pipeline in self.fitting.items() if pipeline.is_baked}

    def why(self, name: str) -> str:
        problem = _problem(pipeline := self.stale[name], self.ports.get(name))
        return f"the record for {pipeline.port} {name!r} contradicts the model: {problem}"

    def check_shared_with(self, other: Matched) -> None:
        """Two models with the same stale entry are used alike. Otherwise nobody knows how."""
        for name, pipeline in self.stale.items():
            if pipeline.is_baked and other.stale.get(name) != pipeline:
                raise NormpluginError(f"{self.why(name)}. {EDITED}")


def match(recorded: Mapping[str, Pipeline], ports: Mapping[str, Value]) -> Matched:
    """An entry follows a renamed port, if the two fit each other and nothing else."""
    lost, free = recorded.keys() - ports.keys(), ports.keys() - recorded.keys()
    pairs = [(old, new) for old in lost for new in free if not _problem(recorded[old], ports[new])]
    names = [name for pair in pairs for name in pair]
    renamed = {old: new for old, new in pairs if names.count(old) == names.count(new) == 1}
    fitting, stale = {}, {}
    for name, pipeline in recorded.items():
        if _problem(pipeline, ports.get(now := renamed.get(name, name))):
            stale[name] = pipeline
        else:
            fitting[now] = pipeline
    return Matched(fitting, stale, ports)


def _problem(pipeline: Pipeline, x: Value | None) -> str | None:
    spec, count, port = pipeline.outer, pipeline.depth, pipeline.port
    if x is None:
        return f"the model has no such {port}"
    if dtype_name(x.dtype) != spec.dtype:
        return f"it says {spec.dtype}, but the {port} is {dtype_name(x.dtype)}"
    if None not in (spec.rank, x.rank) and x.rank != spec.rank:
        return f"it says rank {spec.rank}, but the {port} has rank {x.rank}"
    if count and spec.axis is not None and x.size(spec.axis) not in (None, count):
        return f"it says {count} channels on axis {spec.axis}, but the shape differs"
    return None
