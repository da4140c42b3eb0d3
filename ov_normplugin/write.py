"""Writes the core's ops into an OpenVINO model."""

from __future__ import annotations

import tempfile
from typing import Any

import numpy as np
import openvino as ov
from openvino import opset13 as opset
from openvino.utils.node_factory import NodeFactory

from normplugin.graph import ops
from normplugin.graph.nodes import Graph, Node, Value
from normplugin.graph.tensors import F32, I64, Array, Declared, DType, largest, tiniest
from normplugin.graph.weights import IN_MEMORY_LIMIT, Weights
from normplugin.pixels import operators
from ov_normplugin.kernel import kernel_on
from ov_normplugin.types import from_numpy

_FUNCTIONS = {
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "floor_div": "divide",
    "pow": "power",
    "min": "minimum",
    "max": "maximum",
    **{kind: kind for kind in ("floor", "sin", "sign")},
    **{kind: kind for kind in ("add", "squared_difference", "sqrt", "abs", "sigmoid")},
}
_END = 2**63 - 1
_ALIGNMENT = 64


class OpenVinoEditor:
    def __init__(self, graph: Graph) -> None:
        layers = (node.op.weights for node in graph.each(ops.Linear) if node.dirty)
        self._unused = _allocate(sum(_footprint(w) for w in layers if w and w.changed))
        self._fresh: set[int] = set()
        results = graph.native.get_results() if graph.returned else []
        self._results = [(result, result.output(0).get_names()) for result in results]

    def readers(self, native: Any, shape_only: bool) -> list[Any]:
        ports = native.get_target_inputs()
        return [p for p in ports if not shape_only or p.get_node().get_type_name() == "ShapeOf"]

    def retype(self, value: Value, order: tuple[int, ...] | None, sizes: Declared) -> None:
        parameter = value.native.get_node()
        if value.is_input and value.dtype is not None:
            parameter.set_element_type(from_numpy(value.dtype))
            shape = parameter.get_partial_shape()
            if shape.rank.is_static:
                # Baking may have settled a dynamic number of channels.
                axes = order or range(len(shape))
                given = {at: _dimension(size) for at, size in sizes.items()}
                new = [given.get(at, value.size(at) or shape[axis]) for at, axis in enumerate(axes)]
                parameter.set_partial_shape(ov.PartialShape(new))
        elif parameter.get_type_name() == "Pad" and value.dtype is not None:
            for port in parameter.inputs()[3:]:
                fill = opset.convert(port.get_source_output(), from_numpy(value.dtype))
                port.replace_source_output(fill.output(0))
        parameter.validate_and_infer_types()

    def unname(self, native: Any) -> None:
        native.get_tensor().set_names(set())

    def constant(self, value: Value) -> Any:
        assert value.constant
        return _constant(value.constant.load())

    def emit(self, node: Node[Any], inputs: list[Any]) -> Any:
        op = node.op
        if isinstance(op, ops.Linear):
            return self._reweigh(node, op, inputs)
        is_quantizer = isinstance(op, ops.Quantize | ops.Dequantize | ops.FakeQuantize)
        made = _quantizer(node, inputs[0]) if is_quantizer else _operation(op, inputs)
        self._fresh.add(made.get_instance_id())
        return made.output(0)

    def redirect(self, old: Any, readers: list[Any], new: Any, rename: bool) -> None:
        if new == old:
            return
        is_output = any(port.get_node().get_type_name() == "Result" for port in readers)
        names, source, target = old.get_names(), old.get_node(), new.get_node()
        taken = any(port.get_node().get_type_name() == "Result" for port in new.get_target_inputs())
        for port in readers:
            port.replace_source_output(new)
        if (is_output or rename) and source.get_type_name() != "Parameter":
            old.get_tensor().set_names(set())
            new.get_tensor().set_names(names | (new.get_names() if taken else set()))
            if is_output or target.get_instance_id() in self._fresh:
                own, inherited = target.get_friendly_name(), source.get_friendly_name()
                source.set_friendly_name(f"{inherited}/layer" if own == target.get_name() else own)
                if inherited != source.get_name():
                    target.set_friendly_name(inherited)

    def return_as(self, at: int, value: Value, order: tuple[int, ...] | None) -> None:
        result, names = self._results[at]
        old = result.input_value(0)
        old.get_tensor().set_names(old.get_names() - names)
        result.input(0).replace_source_output(value.native)
        value.native.get_tensor().set_names(value.native.get_names() | names)
        if order:
            result.set_layout(ov.Layout())

    def finish(self) -> None:
        """A model holds only what its results reach."""

    def _reweigh(self, node: Node[Any], op: ops.Linear, inputs: list[Any]) -> Any:
        layer, weights, dtype = node.native, op.weights, node.output.dtype
        assert dtype is not None
        if weights is None:
            layer.input(op.weights_slot).replace_source_output(inputs[1])
        elif weights.changed:
            port, source = layer.input(op.weights_slot), weights.source
            place, self._unused = np.split(self._unused, [_footprint(weights)])
            array = place.view(source.stored)[: source.size].reshape(source.shape)
            new = _constant(weights.rounded(array), shared=True)
            if source.stored != dtype:
                new = _decompressed(new, dtype, like=port.get_source_output().get_node())
            port.replace_source_output(new)
        if op.bias is None:
            return layer.output(0)
        # The CPU plugin fuses a bias only if it has the full rank.
        bias = np.array(op.bias, dtype, ndmin=node.output.rank or 0)
        return opset.add(layer.output(0), _constant(bias)).output(0)


def _operation(op: ops.Op, inputs: list[Any]) -> Any:
    x = inputs[0]
    match op:
        case ops.Elementwise(kind) if kind in _FUNCTIONS:
            return getattr(opset, _FUNCTIONS[kind])(*inputs)
        case ops.Elementwise("round"):
            return opset.round(x, "half_to_even")
        case ops.Reduce("mean" | "sum" | "max" as kind, axes, keep):
            return getattr(opset, f"reduce_{kind}")(x, _ints(axes), keep)
        case ops.BatchNorm(epsilon, spatial=True, training=False):
            return opset.batch_norm_inference(*inputs, float(epsilon))
        case ops.GroupOperator(groups, epsilon):
            return opset.group_normalization(*inputs, groups, epsilon)
        case ops.BareOperator(axes, epsilon, outside):
            mode = "outside_sqrt" if outside else "inside_sqrt"
            return opset.mvn(x, _ints(axes), True, epsilon, mode)
        case ops.LengthOperator(axes, 2, epsilon, floors):
            # ``opset.normalize_l2`` drops the mode. A floor must not underflow as it is squared.
            eps, mode = (max(epsilon**2, tiniest(F32)), "max") if floors else (epsilon, "add")
            attributes = {"eps": eps, "eps_mode": mode}
            return NodeFactory().create("NormalizeL2", [x, _ints(axes)], attributes)
        case ops.Activation("hard_swish"):
            return opset.hswish(x)
        case ops.Activation("hard_sigmoid"):
            return opset.hsigmoid(x)
        case ops.Clip(low, high):
            return opset.clamp(x, low, min(high, largest(F32)))
        case ops.Cast(dtype):
            return opset.convert(x, from_numpy(dtype))
        case ops.Identity():
            # A Convert to the same type lets an output share an input's memory, and corrupts it.
            return opset.multiply(x, opset.constant(1, x.get_element_type()))
        case ops.Concat(axis):
            return opset.concat(inputs, axis)
        case ops.Extend(zeros=True):
            return opset.pad(*inputs, "constant")
        case ops.Slice(((axis, slice(start=int(start), stop=stop, step=None)),)):
            bounds = start, _END if stop is None else stop, 1, axis
            return opset.slice(x, *(_ints([bound]) for bound in bounds))
        case ops.Transpose(order):
            return opset.transpose(x, _ints(order))
        case ops.Gather(axis):
            return opset.gather(*inputs, _ints(axis))
        case ops.Reshape("target"):
            return opset.reshape(*inputs, special_zero=True)
        case ops.ShapeOf(0, None):
            return opset.shape_of(x)
        case ops.DynamicSlice(axes):
            return opset.slice(*inputs, _ints([1] * len(axes)), _ints(axes))
        case ops.Range():
            return opset.range(*inputs, "i64")
        case ops.Product():
            return opset.matmul(*inputs, False, False)
        case ops.Custom(attributes=attributes):
            return kernel_on(x, attributes)
        case operators.RunningSum(axis):
            return opset.cum_sum(x, _ints(axis))
        case operators.Contraction(equation):
            return opset.einsum(inputs, equation)
        case operators.Border():
            return opset.pad(*inputs[:3], "constant", inputs[3])
        case operators.Interpolation(kernel):
            mode = "linear_onnx" if kernel == "linear" else kernel
            sizes = opset.gather(inputs[1], _ints([2, 3]), _ints(0))
            return opset.interpolate(x, sizes, mode, "sizes", axes=_ints([2, 3]))
        case operators.Repetition(rows, columns):
            style = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            scales = _constant(np.array([rows, columns], F32))
            return opset.interpolate(x, scales, "nearest", "scales", axes=_ints([2, 3]), **style)
        case operators.FromNv12():
            return opset.nv12_to_rgb(*inputs)
        case operators.Guard(name):
            return opset.scatter_elements_update(*inputs, x, _ints(0), name=name)
    raise AssertionError(f"no OpenVINO operation for {op}")


def _quantizer(node: Node[Any], x: Any) -> Any:
    """As OpenVINO's importers spell them, which its integer kernels look for."""

    def parameter(array: Array, dtype: DType | None = node.input.dtype) -> Any:
        return _constant(np.array(array, dtype, ndmin=np.ndim(array) and (node.input.rank or 0)))

    match op := node.op:
        case ops.Dequantize(scale, zero, dtype):
            y = opset.convert(x, from_numpy(dtype))
            if zero.any() or not node.input.constant:
                y = opset.subtract(y, opset.convert(parameter(zero), from_numpy(dtype)))
            return opset.multiply(y, parameter(scale, dtype))
        case ops.Quantize(dtype=dtype):
            op = op.as_fake()
    bounds = np.broadcast_arrays(op.low, op.high), np.broadcast_arrays(op.new_low, op.new_high)
    y = opset.fake_quantize(x, *(parameter(b) for pair in bounds for b in pair), op.steps + 1)
    return y if op is node.op else opset.convert(y, from_numpy(dtype))


def _dimension(size: int | str | None) -> Any:
    """Only a frame's sides have names here. A bound refuses an empty frame before the run, which
    matters as a call on one thread drops every error of the run itself. The width has none, or
    Model API would take the size for fixed.
    """
    if isinstance(size, str):
        return ov.Dimension(-1) if size.endswith("width") else ov.Dimension(1, -1)
    return ov.Dimension(size or -1)


def _ints(values: Any) -> Any:
    return _constant(np.array(values, I64))


def _constant(array: Array, shared: bool = False) -> Any:
    """Only a Constant made from an array keeps the array alive, and NumPy has no bf16."""
    if shared and from_numpy(array.dtype) != ov.Type.bf16:
        return ov.op.Constant(array, shared_memory=True).output(0)
    bits = np.array(array, order="C").reshape(-1).view(f"u{array.itemsize}")
    tensor = ov.Tensor(bits, ov.Shape(array.shape), from_numpy(array.dtype))
    return ov.op.Constant(tensor, shared_memory=False).output(0)


def _decompressed(constant: Any, dtype: DType, like: Any) -> Any:
    """Python cannot mark a Convert as decompression, so a marked one is cloned."""
    for _ in range(4):
        if (
            like.get_type_name() == "Convert"
            and like.get_element_type() == from_numpy(dtype)
            and not like.input_value(0).get_node().get_input_size()
        ):
            copy = ov.Model([opset.result(like)], []).clone()
            convert = copy.get_results()[0].input_value(0).get_node()
            convert.input(0).replace_source_output(constant)
            convert.output(0).get_tensor().set_names(set())
            convert.set_friendly_name("")
            convert.validate_and_infer_types()
            return convert.output(0)
        if like.get_input_size():
            like = like.input_value(0).get_node()
    return opset.convert(constant, from_numpy(dtype)).output(0)


def _footprint(weights: Weights) -> int:
    return -(-weights.source.size * weights.source.stored.itemsize // _ALIGNMENT) * _ALIGNMENT


def _allocate(size: int) -> Array:
    if size <= IN_MEMORY_LIMIT:
        return np.empty(size, np.uint8)
    with tempfile.TemporaryFile() as file:
        # Writing reports a full disk as an error, where a store into the map would kill us.
        for _ in range(0, size, 1 << 24):
            file.write(bytes(1 << 24))
        file.flush()
        return np.asarray(np.memmap(file, mode="r+"))
