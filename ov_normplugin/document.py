"""An OpenVINO model as the core sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import openvino as ov

from normplugin.adapter.document import Document, Mode, Runner
from normplugin.base.errors import NormpluginError
from normplugin.forms import Operators, Table
from normplugin.graph.nodes import Graph, Value
from normplugin.graph.tensors import DType
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.record import Record
from ov_normplugin import forms, fused, model_api, naming, preprocess, records, run, storage
from ov_normplugin.lift import input_name, lift
from ov_normplugin.write import OpenVinoEditor


class OpenVinoDocument(Document[Any]):
    runtime = "OpenVINO"
    suffix = ".xml"
    widest_float = "f32"
    pays_to_rewrite = ("group norm",)
    framing_limit = "These steps are made for a CPU, and may not run on a GPU or an NPU"

    def __init__(self, source: Any, in_place: bool = False) -> None:
        super().__init__(source)
        self._handed_out: Any = None
        if self.path:
            self._model = storage.read(self.path)
        elif hasattr(source, "get_ordered_ops"):
            self._model = source if in_place else source.clone()
        else:
            raise NormpluginError(f"expected a path or an ov.Model, not {type(source).__name__}")

    def weight_files(self) -> list[Path]:
        return storage.weight_files(self.path) if self.path else []

    def lift(self) -> list[Graph]:
        return lift(self._model)

    def outputs(self, graph: Graph) -> dict[str, Value]:
        return dict(zip(run.output_names(self._model), graph.outputs, strict=True))

    def is_only_returned(self, output: Value) -> bool:
        readers = (port.get_node() for port in output.native.get_target_inputs())
        return all(node.get_type_name() == "Result" for node in readers)

    def editor(self, graph: Graph) -> OpenVinoEditor:
        return OpenVinoEditor(graph)

    def isolate(self, x: Value, y: Value, dtype: DType) -> None:
        self._model, self.changed = ov.Model([y.native], [x.native.get_node()]), True

    def tidy(self) -> None:
        self._model.validate_nodes_and_infer_types()

    def forms(self) -> Table:
        return forms.table(self.target)

    def operators(self) -> Operators:
        return fused.OPERATORS

    def declare(self, pipelines: Mapping[str, Pipeline]) -> None:
        places = list(self._parameters())
        self._model = preprocess.build(
            self._model, {places.index(n): p for n, p in pipelines.items()}
        )

    def declared_channel_axis(self, name: str) -> int | None:
        layout = self._parameters()[name].get_layout()
        return int(layout.get_index_by_name("C")) if layout.has_name("C") else None

    def declares_no_batch(self, name: str) -> bool:
        layout = self._parameters()[name].get_layout()
        return bool(layout.has_name("C") and not layout.has_name("N"))

    def size_bounds(self, name: str) -> dict[int, range]:
        return run.size_bounds(self._parameters()[name])

    def own_name(self, name: str) -> str:
        ports = [(own, parameter.output(0)) for own, parameter in self._parameters().items()]
        ports += zip(run.output_names(self._model), self._model.outputs, strict=True)
        return next((own for own, port in ports if name in port.get_names()), name)

    def set_record(self, record: Record) -> None:
        parameters = self._parameters()
        ends = {name: (each, each.inner) for name, each in self.record.inputs.items()}
        ends |= {name: (each, each.outer) for name, each in record.inputs.items()}
        for name, (pipeline, end) in ends.items():
            if pipeline.order and name in parameters:
                parameters[name].set_layout(preprocess.layout(end, parameters[name].get_layout()))
        model_api.update(self._model, record.inputs, parameters)
        super().set_record(record)

    @staticmethod
    def read_metadata(path: Path) -> tuple[dict[str, str], list[list[int]]]:
        return model_api.read(path)

    def read_record(self) -> str | None:
        return records.read(self._model)

    def write_record(self, text: str | None) -> None:
        records.write(self._model, text)

    def model(self) -> Any:
        naming.number_unnamed(self._model)
        if self.changed and self._model is not self._handed_out:
            # Replaced nodes still read from the model until Python collects them. A copy has none.
            self._model = self._handed_out = self._model.clone()
        return self._model

    def dump(self, path: Path) -> None:
        storage.write(self.model(), path.with_suffix(".xml"))
        path.with_suffix(".xml").replace(path)

    def runner(self, optimized: bool = True) -> Runner:
        """The CPU plugin's own optimizations cannot be switched off."""
        return run.runner(self._model)

    def opener(self) -> Callable[[Path, Mode], Runner]:
        return run.open_file

    def _parameters(self) -> dict[str, Any]:
        return {input_name(parameter): parameter for parameter in self._model.get_parameters()}
