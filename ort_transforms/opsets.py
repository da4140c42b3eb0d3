"""Moves a model to another opset."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import onnx
import onnx.inliner
import onnx_ir as ir

from normplugin.base.errors import NormpluginError, first_line
from normplugin.graph.tensors import Array
from ort_transforms import dialects, maps, storage
from ort_transforms.builder import Builder, Names
from ort_transforms.calls import STANDARD_DOMAINS
from ort_transforms.lift import opset_of

OLDEST, NEWEST = 7, 28
# The opset from which each kind's operator has its present meaning.
_SINCE = {"layer": 17, "rms": 23, "group": 21, "mean_variance": 9}


def check(opset: int) -> None:
    if not OLDEST <= opset <= NEWEST:
        raise NormpluginError(f"ONNX Runtime runs no opset {opset}; use {OLDEST} to {NEWEST}")
    if opset > (known := onnx.defs.onnx_opset_version()):
        raise NormpluginError(
            f"onnx {onnx.__version__} is too old for opset {opset}; upgrade it or use {known}"
        )


def survives(kind: str, source: int, target: int) -> bool:
    since = _SINCE.get(kind, 1)
    return target >= since and (kind != "group" or source >= since or source < 18)


def convert(model: ir.Model, opset: int, data: storage.ExternalData) -> ir.Model:
    """The same model at ``opset``. Its functions must have been inlined."""
    source = opset_of(model)
    if source == opset:
        return model
    if source > (known := min(dialects.REVIEWED, onnx.defs.onnx_opset_version())):
        raise NormpluginError(
            f"cannot leave opset {source}, as its changes are not known; "
            f"export the model at opset {known} or lower"
        )
    # Weights stay behind while onnx works, and leave tickets: sibling graphs may share names.
    held: dict[str, ir.TensorProtocol] = {}

    def ticket(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if storage.is_small(tensor):
            return data.inline(tensor)
        held[location := f"#{len(held)}"] = tensor  # The checker seeks no file of such a name.
        return storage.reference(tensor, location, 0)

    def redeemed(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        return held[str(tensor.location)] if isinstance(tensor, ir.ExternalTensor) else tensor

    before = after = storage.serialize(model, ticket)
    try:
        # The oldest spellings are brought to opset 7 first, in that opset's own operators.
        for target in [OLDEST, opset] if source < OLDEST < opset else [opset]:
            model = _expanded(after, target)
            _respell(model, target, lambda tensor: data.array(redeemed(tensor)))
            _fit_ir_version(model)
            after = ir.to_proto(model)
        # A fault that the source has too is none of the conversion's.
        if (fault := _fault(after)) and not _fault(before):
            raise dialects.Impossible(f"the result would not be valid ONNX ({fault})")
    except (dialects.Impossible, onnx.shape_inference.InferenceError) as error:
        cause = first_line(error)
        raise NormpluginError(f"cannot reach opset {opset}: {cause}; try a nearer one") from error
    for value, tensor in list(storage.weights(model)):
        value.const_value = redeemed(tensor)
    return model


def _expanded(proto: onnx.ModelProto, target: int) -> ir.Model:
    """With types and shapes, and with the operators that the target lacks as their definitions."""
    while True:
        proto = onnx.shape_inference.infer_shapes(proto, data_prop=True)
        model = maps.deserialize(proto)
        used = {node.op_type for node in model.graph.all_nodes() if node.domain in STANDARD_DOMAINS}
        missing = (dialects.schema(op, opset_of(model)) for op in used if not _exists(op, target))
        defined = [("", schema.name) for schema in missing if schema and _has_definition(schema)]
        if not defined:
            return model
        before = proto.graph
        try:
            proto = onnx.inliner.inline_selected_functions(
                proto, defined, inline_schema_functions=True
            )
        except (RuntimeError, onnx.checker.ValidationError):
            return model  # What is left is then refused by name.
        if proto.graph.node == before.node:
            return model


def _exists(operator: str, opset: int) -> bool:
    schema = dialects.schema(operator, opset)
    return schema is not None and not schema.deprecated


def _has_definition(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def _respell(model: ir.Model, target: int, read: Callable[[ir.TensorProtocol], Array]) -> None:
    def constant(value: ir.Value) -> Array | None:
        fed = value.is_graph_input() and model.ir_version >= 4
        tensor = None if fed else ir.convenience.get_const_tensor(value)
        return None if tensor is None else read(tensor)

    source, names = opset_of(model), Names(model)
    for graph in list(model.graphs()):
        builder = Builder(model, graph, names)
        for node in [node for node in graph if node.domain in STANDARD_DOMAINS]:
            builder.maybe_unused += node.inputs
            operator = node.op_type
            try:
                dialects.respell(dialects.Site(node, target, builder, constant), source)
            except dialects.Impossible as error:
                where = f" (node {node.name!r})" if node.name else ""
                raise dialects.Impossible(f"{operator} {error}{where}") from error
        builder.finish()
    model.graph.sort()
    for domain in model.opset_imports.keys() & STANDARD_DOMAINS or {""}:
        model.opset_imports[domain] = target


def _fit_ir_version(model: ir.Model) -> None:
    """A runtime of the opset's time refuses a later file format, and a later opset needs one."""
    used = {node.domain for node in model.graph.all_nodes()} - set(STANDARD_DOMAINS)
    ids = [onnx.helper.make_opsetid("", opset_of(model))]
    needed = onnx.helper.find_min_ir_version_for(ids, ignore_unknown=True)
    if model.ir_version >= 4:
        # What other domains need of the format is not known.
        model.ir_version = max(needed, model.ir_version if used or model.functions else 4)
        return
    if needed >= 4:
        # Weights had to be listed as inputs. From now on, that would let a caller replace them.
        for value in [value for value in model.graph.inputs if value.is_initializer()]:
            model.graph.inputs.remove(value)
    model.ir_version = needed


def _fault(proto: onnx.ModelProto) -> str | None:
    try:
        onnx.checker.check_model(proto, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return first_line(error, 160)
    return None
