"""The work of a first start: rewrites a model, and lets the runtime optimize it ahead of time."""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
import onnxruntime
from onnx import TensorProto, helper

from normplugin.base.errors import first_line
from normplugin.base.folders import Scratch
from normplugin.base.report import printable
from normplugin.hooks.cache import Facts
from normplugin.hooks.hook import Hook
from normplugin.hooks.keys import content_of, key_of
from normplugin.native.library import DOMAIN
from ort_transforms import kernels, storage
from ort_transforms.document import OnnxDocument, Payload
from ort_transforms.hook.aliasing import separate_ends
from ort_transforms.hook.plans import Prepared, SessionPlan
from ort_transforms.kernels import layout
from ort_transforms.sessions import CPU, FOLDER_KEY, plain_session

_RUNTIMES_DOMAINS = {"", "ai.onnx", "ai.onnx.ml", "com.microsoft", "com.microsoft.nchwc"}
_DATA_FILE_KEY = "session.optimized_model_external_initializers_file_name"
# Weights inside a graph are copied each time that it is serialized or parsed. A file is mapped.
_MOST_BYTES_TO_COPY = 1 << 20


def survey(document: OnnxDocument) -> Facts:
    """What is needed to examine a caller's options for this model."""
    model = document._ir
    # To the runtime, a Constant node is an initializer too.
    constants = [node.outputs[0] for node in model.graph.all_nodes() if node.op_type == "Constant"]
    stored = [*constants, *(value for value, _ in storage.weights(model))]
    names = sorted({value.name for value in stored if value.name})
    sizes = {
        (str(size.value or ""), value.shape.get_denotation(axis) or "")
        for value in model.graph.inputs
        if value.shape
        for axis, size in enumerate(value.shape)
        if isinstance(size, ir.SymbolicDim)
    }
    stand_ins = {
        "names": names,
        "stand_in": _stand_in(names or ["weight"], sorted(sizes)),
        "lacking_data": _stand_in(["weight"], location="nowhere")
        if document.weight_files()
        else b"",
    }
    own = {function.domain for function in model.functions.values()}
    return {
        "stand_ins": stand_ins,
        "has_custom_operators": bool(_domains(model) - _RUNTIMES_DOMAINS - own),
    }


def prepare(document: OnnxDocument, hook: Hook, plan: SessionPlan, is_kept: bool) -> Prepared:
    document.overridden = set(plan.overridden)
    if plan.overridden and not hook.bakes:
        # The runtime takes the file's values where it fuses, and a rewrite changes where it can.
        hook, document.obstacle = Hook(), "the session options replace some of its weights"
    facts = hook.rewrite(document, plan.cpu, plan.kernels)
    # A file that was written with --native needs the library, even if nothing else changes.
    if has_kernels := plan.kernels and DOMAIN in _domains(document._ir):
        facts |= {"kernels": True, "changed": True}
        document.changed = True  # Or its payload would be the caller's file, and not one of ours.
    if not facts["changed"]:
        return Prepared(facts)
    separate_ends(document._ir)
    # The kernels need it for their layout. Otherwise it pays only from the second start.
    if plan.finishes and (is_kept or has_kernels):
        try:
            return _finished(document.payload(_MOST_BYTES_TO_COPY), facts)
        except Exception as error:  # The model also runs without.
            facts["report"] += f"\nNot optimized ahead of time: {printable(first_line(error))}"
    payload = document.payload()
    if not plan.cpu and payload.folder:
        # Providers that read the model themselves seek its data beside it.
        document.dump(file := Path((scratch := Scratch()).name, "model.onnx"))
        payload = Payload(str(file), scratch=scratch)
    return Prepared(facts | {"data_folder": payload.folder or ""}, payload.source, payload.scratch)


def size(prepared: Prepared) -> int:
    if not isinstance(prepared.model, str):
        return len(prepared.model or b"")
    return sum(file.stat().st_size for file in Path(prepared.model).parent.iterdir())


def write(prepared: Prepared, path: Path) -> None:
    if isinstance(prepared.model, bytes):
        path.write_bytes(prepared.model)
    elif prepared.model:
        model = Path(prepared.model)
        for file in model.parent.iterdir():
            shutil.copyfile(file, path if file == model else path.with_name(file.name))


def named_by_content(prepared: Prepared) -> Prepared:
    """TensorRT names the engines that it keeps after the model's file and tensors alone."""
    if not prepared.model:
        return prepared
    if isinstance(prepared.model, bytes):
        write(prepared, model := Path((scratch := Scratch()).name, "model.onnx"))
        prepared = Prepared(prepared.facts, str(model), scratch)
    model = Path(str(prepared.model))
    name = key_of(*sorted(map(content_of, model.parent.iterdir())))
    return prepared._replace(model=str(model.rename(model.with_name(f"{name}.onnx"))))


def _finished(payload: Payload, facts: Facts) -> Prepared:
    """The runtime's own optimized graph. It maps its weights from a file, and so loads at once."""
    scratch, calls, interfaces = Scratch(), itertools.count(), []
    file = Path(scratch.name, "model.onnx")
    if isinstance(payload.source, bytes):
        model, folder = onnx.ModelProto.FromString(payload.source), payload.folder
    else:
        model, folder = storage.read(Path(payload.source)), str(Path(payload.source).parent)
    # The kernels' layout adds others for a while.
    outputs = {output.name for output in model.graph.output}

    def optimized(proto: onnx.ModelProto) -> onnx.ModelProto:
        options = _options(facts)
        options.optimized_model_filepath = str(file)
        options.add_session_config_entry(_DATA_FILE_KEY, f"weights{next(calls)}")
        if folder:
            options.add_session_config_entry(FOLDER_KEY, folder)
        interfaces.append(_interface(proto.SerializeToString(), options, outputs))
        return storage.read(file)

    final = layout.blocked(model, optimized) if layout.uses_kernels(model) else optimized(model)
    data = final.SerializeToString()
    file.write_bytes(data)
    for weights in file.parent.glob("weights*"):
        if weights.name.encode() not in data:
            weights.unlink()
    options = _options(facts)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if _interface(str(file), options, outputs) != interfaces[-1]:
        raise ValueError("the runtime does not read its optimized graph as it wrote it")
    return Prepared(facts | {"finished": True}, str(file), scratch)


def _options(facts: Facts) -> Any:
    """Not the caller's: these may hold entries that no key could cover."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.add_session_config_entry("session.disable_prepacking", "1")
    if "kernels" in facts:
        kernels.register(options)
    return options


def _interface(model: bytes | str, options: Any, outputs: set[str]) -> list[object]:
    session = plain_session(model, options, [CPU], enable_fallback=0, read_config_from_model=0)
    results = [output for output in session.get_outputs() if output.name in outputs]
    ends = session.get_inputs(), results, session.get_overridable_initializers()
    ports = [[(value.name, value.type) for value in values] for values in ends]
    return [*ports, session.get_modelmeta().custom_metadata_map]


def _domains(model: ir.Model) -> set[str]:
    return {node.domain for graph in storage.roots(model) for node in graph.all_nodes()}


def _stand_in(
    names: list[str], sizes: Iterable[tuple[str, str]] = (), location: str | None = None
) -> bytes:
    """``sizes`` holds a name and a denotation each."""
    longest = "_" * max(map(len, names))
    inputs = [
        helper.make_tensor_value_info(
            f"{longest}{at}", TensorProto.INT8, [name or None], shape_denotation=[denotation]
        )
        for at, (name, denotation) in enumerate(sizes)
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in names]
    empty = [TensorProto(name=name, data_type=TensorProto.INT8, dims=[0]) for name in names]
    for tensor in empty if location else ():
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=location)
    graph = helper.make_graph([], "stand-in", inputs, outputs, empty)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    return model.SerializeToString()
