"""An ONNX model as the core sees it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import onnx
import onnx_ir as ir

from normplugin.adapter.document import Document, Mode, Runner, told_apart
from normplugin.base.errors import NormpluginError
from normplugin.base.folders import Scratch
from normplugin.base.report import Duty, counted
from normplugin.base.requirements import importing
from normplugin.forms import Operators, Table
from normplugin.graph.nodes import Graph, Value
from normplugin.graph.tensors import DType
from normplugin.graph.weights import IN_MEMORY_LIMIT
from normplugin.native import library
from normplugin.pipeline.record import KEY, Record
from ort_transforms import (
    facts,
    forms,
    fused,
    loading,
    maps,
    model_api,
    opsets,
    scikit,
    scopes,
    storage,
)
from ort_transforms.builder import Builder, Names
from ort_transforms.lift import Lifter, opset_of
from ort_transforms.write import FRAMING_OPSET, OnnxEditor


@dataclass(frozen=True)
class Payload:
    """What a session loads: a path, or bytes and the folder of their external data."""

    source: bytes | str
    folder: str | None = None
    scratch: Scratch | None = None


class OnnxDocument(Document[Any]):
    runtime = "ONNX Runtime"
    suffix = ".onnx"
    pays_to_rewrite = ("hard-swish", "global response norm")
    faster_when_hooked = ("group", "instance", "global_response")
    framing_limit = "These steps will not run on TensorRT, CUDA, Core ML, WebGPU or OpenCV"

    def __init__(self, source: Any, folder: str | None = None) -> None:
        super().__init__(source)
        self._folder = folder
        home = resolved = Path(folder or ".").resolve()
        if self.path:
            self._stamp, proto = _stamp(self.path), storage.read(self.path)
            if not folder:
                home, resolved = self.path.absolute().parent, self.path.resolve().parent
        elif isinstance(source, bytes):
            proto = storage.parse(source, "the data")
        elif isinstance(source, onnx.ModelProto):
            proto = source
        elif isinstance(source, ir.Model):
            proto = ir.serde.serialize_model(source)
            outside = (t for _, t in storage.weights(source) if isinstance(t, ir.ExternalTensor))
            home = resolved = next((Path(tensor.base_dir).resolve() for tensor in outside), home)
        else:
            raise NormpluginError(f"expected a path or an ONNX model, not {type(source).__name__}")
        self._home, self._data = home, storage.ExternalData(home, resolved)
        if proto.training_info:
            self.obstacle = "it holds training information, which may change its weights"
        self._original = proto
        # Initializers whose values the session will take from elsewhere.
        self.overridden: set[str] = set()
        self._ir, self._inlined = loading.deserialize(proto), False
        self._data.adopt(self._ir)
        self._inline(everything=False)

    def reopened(self) -> Self:
        return type(self)(self.source, self._folder)

    def write_natively(self) -> None:
        library.require()
        self.target = replace(self.target, kernels=True)

    def _inline(self, everything: bool) -> None:
        if self._ir.functions and scopes.inline(self._ir, self._names, everything):
            self._inlined = True
            self.tidy()

    def weight_files(self) -> list[Path]:
        return list(self._data.paths.values())

    def replaceable_weights(self) -> list[str]:
        # Before IR 4 every weight had to be listed, and none could be replaced.
        inputs = self._ir.graph.inputs if self._ir.ir_version >= 4 else ()
        return [value.name or "" for value in inputs if value.is_initializer()]

    def freeze_weights(self) -> None:
        frozen = set(self.replaceable_weights()) - self.overridden
        if count := len(frozen):
            fed = [value for value in self._ir.graph.inputs if value.name not in frozen]
            self._ir.graph.inputs.clear()
            self._ir.graph.inputs.extend(fed)
            self.changed = True
            self.notes.append(f"Froze {counted(count, 'weight')}, which can no longer be fed.")

    def lift(self) -> list[Graph]:
        differs = self.changed or self._inlined
        proto = storage.outline(self._ir, self._data.inline) if differs else self._original
        return Lifter(self._ir, facts.infer(proto), self._data.array, self.overridden).graphs

    @cached_property
    def _names(self) -> Names:
        return Names(self._ir)

    def editor(self, graph: Graph) -> OnnxEditor:
        return OnnxEditor(self._ir, graph.native, self._names)

    def outputs(self, graph: Graph) -> dict[str, Value]:
        names = told_apart([value.name or "" for value in self._ir.graph.outputs])
        return dict(zip(names, graph.outputs, strict=True))

    def is_only_returned(self, output: Value) -> bool:
        return not output.native.uses()

    def make_room_for_steps(self) -> bool:
        if (opset := opset_of(self._ir)) >= FRAMING_OPSET:
            return False
        self._inline(everything=True)
        self.convert(FRAMING_OPSET)
        self.notes.append(
            Duty(f"The opset went from {opset} to {FRAMING_OPSET}, which the steps need.")
        )
        return True

    def isolate(self, x: Value, y: Value, dtype: DType) -> None:
        Builder(self._ir, self._ir.graph, self._names).isolate(x.native, y.native, dtype)
        self.changed = True

    def size_names(self, name: str) -> dict[int, str]:
        shape = next(value.shape for value in self._ir.graph.inputs if value.name == name)
        sizes = enumerate(shape or ())
        return {at: size.value for at, size in sizes if not isinstance(size, int) and size.value}

    def tidy(self) -> None:
        for graph in storage.roots(self._ir):
            graph.sort()
            scopes.unshadow(graph, self._names)

    def forms(self) -> Table:
        return forms.table(opset_of(self._ir), self.target)

    def operators(self) -> Operators:
        return fused.operators(opset_of(self._ir))

    def kinds_to_keep(self, keep: Collection[str], opset: int | None) -> set[str]:
        if opset is None:
            return set(keep)
        opsets.check(opset)
        self._inline(everything=True)
        return {kind for kind in keep if opsets.survives(kind, opset_of(self._ir), opset)}

    def operator_kinds(self) -> set[str]:
        return fused.kinds_in(self._ir)

    def spell_out_labels(self) -> None:
        if (notes := scikit.spell_out_labels(self._ir, self._names)) is not None:
            self.notes, self.changed = self.notes + notes, True
            self.tidy()

    def opset_for_statistics(self) -> int | None:
        """Before opset 7, a mean that kept its axes could not broadcast."""
        return opsets.OLDEST if opset_of(self._ir) < opsets.OLDEST else None

    def convert(self, opset: int) -> None:
        self._ir, self.changed = opsets.convert(self._ir, opset, self._data), True

    def declared_channel_axis(self, name: str) -> int | None:
        shape = next(value.shape for value in self._ir.graph.inputs if value.name == name)
        marks = [shape.get_denotation(axis) for axis in range(len(shape))] if shape else []
        return marks.index("DATA_CHANNEL") if "DATA_CHANNEL" in marks else None

    def set_record(self, record: Record) -> None:
        model_api.update(self._ir, record.inputs)
        super().set_record(record)

    @staticmethod
    def read_metadata(path: Path) -> tuple[dict[str, str], list[list[int]]]:
        return model_api.read(path)

    def read_record(self) -> str | None:
        return self._ir.metadata_props.get(KEY)

    def write_record(self, text: str | None) -> None:
        self._ir.metadata_props.pop(KEY, None)
        if text:
            self._ir.metadata_props[KEY] = text

    def model(self) -> Any:
        """An ``onnx_ir.Model`` if the source was one, else a self-contained ``ModelProto``."""
        if isinstance(self.source, ir.Model):
            model = self._ir if self.changed else ir.from_proto(self._original)
            ir.external_data.set_base_dir(model.graph, self._home)
            return model
        if self.changed or self._data.paths:
            return self._completed(storage.serialize(self._ir, self._data.inline))
        copy = onnx.ModelProto()
        copy.CopyFrom(self._original)
        return copy

    def dump(self, path: Path, inline_limit: int = storage.INLINE_LIMIT) -> None:
        if self._data.paths or self._bytes_inside() > inline_limit:
            data = path.with_name(f"{path.name}.data")
            proto = self._completed(storage.serialize_beside(self._ir, self._data, data))
        elif self.changed:
            proto = self._completed(ir.serde.serialize_model(self._ir))
        elif self.path and self._stamp == _stamp(self.path):
            shutil.copyfile(self.path, path)
            return
        else:
            proto = self._original
        path.write_bytes(proto.SerializeToString())

    def payload(self, inline_limit: int = storage.INLINE_LIMIT) -> Payload:
        """The model for a session. External weights that no rule touched stay where they are.

        Past the limit in bytes, the others go into a temporary file.
        """
        if self.path and not self.changed:
            return Payload(os.fspath(self.path))
        paths = {location: path.resolve() for location, path in self._data.paths.items()}
        if self._bytes_inside() > (IN_MEMORY_LIMIT if paths else inline_limit):
            scratch = Scratch()
            self.dump(file := Path(scratch.name, "model.onnx"), inline_limit)
            return Payload(os.fspath(file), scratch=scratch)
        folder = os.path.commonpath([path.parent for path in paths.values()]) if paths else None

        def place(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
            if not isinstance(tensor, ir.ExternalTensor) or storage.is_small(tensor):
                return self._data.inline(tensor)
            location = os.path.relpath(paths[os.fspath(tensor.location)], folder)
            return storage.reference(tensor, location, tensor.offset)

        return Payload(
            self._completed(storage.serialize(self._ir, place)).SerializeToString(), folder
        )

    def runner(self, optimized: bool = True) -> Runner:
        with importing(__name__):
            from ort_transforms.run import runner

        payload = self.payload()
        return runner(payload.source, payload.folder, optimized, payload.scratch)

    def opener(self) -> Callable[[Path, Mode], Runner]:
        with importing(__name__):
            from ort_transforms.run import open_file

        return open_file

    def _bytes_inside(self) -> int:
        tensors = (tensor for _, tensor in storage.weights(self._ir))
        return sum(
            t.nbytes
            for t in tensors
            if not (isinstance(t, ir.ExternalTensor) or storage.is_small(t))
        )

    def _completed(self, proto: onnx.ModelProto) -> onnx.ModelProto:
        """Put back what onnx-ir does not carry."""
        proto.graph.sparse_initializer.extend(self._original.graph.sparse_initializer)
        proto.training_info.extend(self._original.training_info)
        for tensor in proto.graph.initializer:
            entries = {entry.key: entry.value for entry in tensor.metadata_props}
            while len(tensor.metadata_props) > len(entries):
                tensor.metadata_props.pop()
        return maps.restore(proto, self._original)


def _stamp(path: Path) -> tuple[int, int] | None:
    """Tells whether a file is still the one that was read."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None
