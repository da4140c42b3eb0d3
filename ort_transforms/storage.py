"""Reads ONNX files and their external data, and writes them a tensor at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from normplugin.base.errors import NormpluginError, lacks_memory
from normplugin.base.sniff import open_problem
from normplugin.graph.tensors import Array

# Protobuf holds 2 GB. Leave room for the graph itself.
INLINE_LIMIT = 1800 << 20
_SMALL_BYTES = 1024
_ALIGNMENT = 4096


def parse(data: bytes, what: str) -> onnx.ModelProto:
    try:
        proto: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except DecodeError as error:
        if lacks_memory(error):
            raise MemoryError from error
        proto = onnx.ModelProto()
    if not (proto.graph.output and (proto.opset_import or 0 < proto.ir_version < 3)):
        if b"<net " in data[:4096]:
            raise NormpluginError(
                f"{what} is an OpenVINO model; use ov_normplugin, and a name that ends in .xml"
            )
        raise NormpluginError(
            f"{what} is not an ONNX model, or is truncated; download or export it again"
        )
    return proto


def read(path: Path) -> onnx.ModelProto:
    if path.stat().st_size >= 1 << 31:
        raise NormpluginError(f"{path} is past ONNX's limit of 2 GB; save it with external data")
    return parse(path.read_bytes(), str(path))


class ExternalData:
    """Maps each data file once. As in ONNX Runtime, it must lie in one of the model's folders."""

    def __init__(self, folder: Path, resolved_folder: Path) -> None:
        self._folder, self._allowed = folder, {folder.resolve(), resolved_folder}
        self._maps: dict[str, Array] = {}
        self.paths: dict[str, Path] = {}

    def check(self, tensor: ir.ExternalTensor) -> None:
        location = os.fspath(tensor.location)
        if location not in self._maps:
            path = self._folder / location
            inside = "\0" not in location and any(map(path.resolve().is_relative_to, self._allowed))
            if Path(location).is_absolute() or not inside:
                raise NormpluginError(
                    f"the weights file {location!r} lies outside the model's folder; "
                    "save the model again with its data beside it"
                )
            if not path.is_file():
                raise NormpluginError(f"the model's weights are missing: {open_problem(path)}")
            self.paths[location] = path
            empty = not path.stat().st_size
            self._maps[location] = np.empty(0, np.uint8) if empty else np.memmap(path, mode="r")
        if len(self.bytes_of(tensor)) != tensor.nbytes:
            path = self.paths[location]
            problem = open_problem(path) or f"{path} is truncated; download it again"
            raise NormpluginError(f"the model's weights cannot be read: {problem}")

    def bytes_of(self, tensor: ir.ExternalTensor) -> Array:
        start = tensor.offset or 0
        return np.asarray(self._maps[os.fspath(tensor.location)][start : start + tensor.nbytes])

    def array(self, tensor: ir.TensorProtocol) -> Array:
        if isinstance(tensor, ir.ExternalTensor):
            return self.bytes_of(tensor).view(tensor.dtype.numpy()).reshape(tensor.shape.numpy())
        try:
            return tensor.numpy()
        except ValueError as error:
            raise _damaged(tensor) from error

    def inline(self, tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if not isinstance(tensor, ir.ExternalTensor):
            return tensor
        shape, data = tensor.shape.numpy(), self.bytes_of(tensor).tobytes()
        proto = onnx.TensorProto(
            name=tensor.name, data_type=tensor.dtype, dims=shape, raw_data=data
        )
        return ir.serde.TensorProtoTensor(proto)

    def adopt(self, model: ir.Model) -> None:
        """Check every reference. Those in attributes are few, and are read now."""
        for _, tensor in weights(model):
            if isinstance(tensor, ir.ExternalTensor):
                self.check(tensor)
            elif tensor.size >= 1 << 33:  # No protobuf holds that many, even at two bits each.
                raise _damaged(tensor)
        for graph in roots(model):
            for node in graph.all_nodes():
                for name, attribute in list(node.attributes.items()):
                    if isinstance(attribute.value, ir.ExternalTensor):
                        self.check(attribute.value)
                        node.attributes[name] = ir.AttrTensor(name, self.inline(attribute.value))


def _damaged(tensor: ir.TensorProtocol) -> NormpluginError:
    return NormpluginError(f"the data of {tensor.name!r} does not fit its shape; export it again")


def roots(model: ir.Model) -> list[ir.Graph]:
    return [model.graph, *(function.graph for function in model.functions.values())]


def bodies(node: ir.Node) -> list[ir.Graph]:
    own = (attribute for attribute in node.attributes.values() if not attribute.is_ref())
    return [attribute.as_graph() for attribute in own if attribute.type == ir.AttributeType.GRAPH]


def weights(model: ir.Model) -> Iterator[tuple[ir.Value, ir.TensorProtocol]]:
    for graph in model.graphs():
        for value in graph.initializers.values():
            if value.const_value is not None:
                yield value, value.const_value


def serialize(
    model: ir.Model, place: Callable[[ir.TensorProtocol], ir.TensorProtocol]
) -> onnx.ModelProto:
    """``place`` says what to store for each initializer."""
    originals = list(weights(model))
    try:
        for value, tensor in originals:
            value.const_value = place(tensor)
        return ir.serde.serialize_model(model)
    finally:
        for value, tensor in originals:
            value.const_value = tensor


def outline(
    model: ir.Model, small: Callable[[ir.TensorProtocol], ir.TensorProtocol] = lambda t: t
) -> onnx.ModelProto:
    """The model without the contents of its weights, which are neither read nor computed."""

    def place(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if is_small(tensor):
            return small(tensor)
        return tensor if isinstance(tensor, ir.ExternalTensor) else reference(tensor, "nowhere", 0)

    return serialize(model, place)


def reference(tensor: ir.TensorProtocol, location: str, offset: int | None) -> ir.ExternalTensor:
    name, shape = tensor.name or "", ir.Shape(tensor.shape.numpy())
    return ir.ExternalTensor(location, offset, tensor.nbytes, tensor.dtype, shape=shape, name=name)


def is_small(tensor: ir.TensorProtocol) -> bool:
    return tensor.dtype == ir.DataType.STRING or tensor.nbytes <= _SMALL_BYTES


def serialize_beside(model: ir.Model, data: ExternalData, path: Path) -> onnx.ModelProto:
    """Stream the weights into the file ``path``, and give the model that refers to them."""
    with path.open("wb") as file:

        def place(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
            if is_small(tensor):
                return data.inline(tensor)
            file.write(bytes(-file.tell() % _ALIGNMENT))
            offset = file.tell()
            if isinstance(tensor, ir.ExternalTensor):
                file.write(data.bytes_of(tensor).data)
            elif isinstance(tensor, ir.LazyTensor):
                file.write(tensor.numpy().reshape(-1).view(np.uint8).data)
            else:
                file.write(tensor.tobytes())
            if file.tell() - offset != tensor.nbytes:
                raise _damaged(tensor)
            return reference(tensor, path.name, offset)

        return serialize(model, place)
