"""Respells one ONNX node for another opset, by comparing its operator's two schemas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx.defs import OpSchema

from ort_transforms.builder import Builder

# Inputs that were attributes of another name.
_FORMERLY = {"constant_value": "value", "K": "k"}
_IGNORED = {"consumed_inputs", "broadcast", "is_test"}
_ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Greater", "Less"}
# From these opsets on, an operator means something else in ways that its schema does not show.
_REDEFINED = {"Resize": 11, "RoiAlign": 16, "GridSample": 20, "DFT": 20, "Scan": 9}
_NEGATIVE_AXES = 11


class Impossible(Exception):
    """Why a node has no spelling at the target opset."""


def schema(operator: str, opset: int) -> OpSchema | None:
    return onnx.defs.get_schema(operator, opset) if onnx.defs.has(operator, opset) else None


def respell(node: ir.Node, source: int, target: int, builder: Builder) -> None:
    """For a lower opset, or from before opset 7 up to it."""
    if schema(node.op_type, source) is None:
        return
    if node.op_type == "Constant":
        return _respell_constant(node, target, builder)
    if source < 7:
        _modernize(node, builder)
    _special_cases(node, source, target, builder)
    old, new = schema(node.op_type, source), schema(node.op_type, target)
    assert old is not None
    if new is None:
        raise Impossible("does not exist there")
    if target < _REDEFINED.get(node.op_type, 0) <= source:
        raise Impossible("means something else there")
    _inputs_to_attributes(node, old, new)
    _drop_attributes(node, old, new)
    for at, formal in enumerate(new.inputs):
        if formal.option == OpSchema.FormalParameterOption.Single and _input(node, at) is None:
            _set_input(node, at, builder.array(_neutral(node)))
    if target < _NEGATIVE_AXES:
        _count_axes_from_front(node)
    _check_types(node, new)


def _input(node: ir.Node, at: int) -> ir.Value | None:
    return node.inputs[at] if at < len(node.inputs) else None


def _set_input(node: ir.Node, at: int, value: ir.Value) -> None:
    node.resize_inputs(max(at + 1, len(node.inputs)))
    node.replace_input_with(at, value)


def _set(node: ir.Node, name: str, value: Any) -> None:
    node.attributes[name] = ir.convenience.convert_attribute(name, value)


def _become(node: ir.Node, operator: str, inputs: list[ir.Value]) -> None:
    """The node stays, so that its result keeps its name and readers."""
    node.op_type = operator
    node.attributes.clear()
    for at, value in enumerate(inputs):
        _set_input(node, at, value)


def _is_integer(value: ir.Value | None) -> bool:
    return value is not None and value.dtype is not None and value.dtype.is_integer()


def _shape(value: ir.Value | None) -> Sequence[Any]:
    if value is None or value.shape is None:
        raise Impossible("needs a known rank there")
    return list(value.shape)


def _respell_constant(node: ir.Node, target: int, builder: Builder) -> None:
    """A Constant took only tensors before opset 12, and only floats before opset 9."""
    tensor = ir.convenience.get_const_tensor(node.outputs[0])
    if target >= 12 or tensor is None:
        return
    if target >= 9:
        node.attributes.clear()
        _set(node, "value", tensor)
    else:
        _become(node, "Identity", [builder.tensor(tensor)])


def _modernize(node: ir.Node, builder: Builder) -> None:
    """What changed on the way to opset 7."""
    attributes = node.attributes
    if node.op_type in _ARITHMETIC and "axis" in attributes:
        left, right = node.inputs
        assert right is not None
        start, rank = attributes.pop("axis").as_int(), len(_shape(right))
        if axes := list(range(rank, len(_shape(left)) - start)):
            _set_input(node, 1, builder.add("Unsqueeze", [right], axes=axes))
    if node.op_type == "BatchNormalization" and not attributes.get_int("is_test"):
        raise Impossible("is in training mode")
    if node.op_type == "Reshape" and "shape" in attributes:
        _set_input(node, 1, builder.ints(*attributes.pop("shape").as_ints()))
    if node.op_type == "Cast" and attributes["to"].type == ir.AttributeType.STRING:
        _set(node, "to", int(ir.DataType[attributes["to"].as_string()]))
    if node.op_type == "Concat":
        _set(node, "axis", attributes.get_int("axis", 1))
    if "paddings" in attributes:
        _set(node, "pads", attributes.pop("paddings").as_ints())


def _special_cases(node: ir.Node, source: int, target: int, builder: Builder) -> None:
    attributes, x = node.attributes, _input(node, 0)
    match node.op_type:
        case "Softmax" | "LogSoftmax" | "Hardmax" if target < 13 <= source:
            # They used to run over all axes from this one on.
            axis = attributes.get_int("axis", -1)
            if axis != -1 and any(size != 1 for size in _shape(x)[axis:][1:]):
                _swap_with_last(node, axis, builder)
            else:
                _set(node, "axis", axis)
        case "Shape" if target < 15 and attributes and x is not None:
            start, end = attributes.get_int("start", 0), attributes.get_int("end", 2**62)
            bounds = builder.ints(start), builder.ints(end)
            _become(node, "Slice", [builder.add("Shape", [x]), *bounds])
        case "Reshape" if target < 14 and attributes.get_int("allowzero"):
            # The two readings differ only for a tensor without elements.
            if x is None or x.shape is None or 0 not in list(x.shape):
                del attributes["allowzero"]
        case "Split" if target < 18 and "num_outputs" in attributes:
            _list_parts(node, target, builder)
        case "Pad" if target < 19 and attributes.get_string("mode") == "wrap":
            raise Impossible("cannot wrap there")
        case "Max" | "Min" if 9 <= target < 12 and len(node.inputs) == 2 and _is_integer(x):
            a, b = (value for value in node.inputs if value is not None)
            first_wins = builder.add("Less" if node.op_type == "Min" else "Greater", [a, b])
            _become(node, "Where", [first_wins, a, b])
        case "Max" | "Min" | "Sum" | "Mean" if target < 8 <= source:
            if any(_shape(value) != _shape(x) for value in node.inputs):
                raise Impossible("cannot broadcast there")
        case "ScatterND" | "ScatterElements" if target < 18:
            if attributes.get_string("reduction") in ("min", "max"):
                raise Impossible("has no such reduction there")


def _list_parts(node: ir.Node, target: int, builder: Builder) -> None:
    """With ``num_outputs`` the last part may be shorter. Without, all are equal unless listed."""
    x, axis = node.inputs[0], node.attributes.get_int("axis", 0)
    parts, size = node.attributes.pop("num_outputs").as_int(), _shape(x)[axis]
    ints = builder.ints
    if isinstance(size, int):
        if size % parts:
            step = -(-size // parts)
            _set_input(node, 1, ints(*[step] * (parts - 1), size - step * (parts - 1)))
        return
    if target < 10 or x is None:
        raise Impossible("needs a static size there")
    axes = ints(axis % len(_shape(x)))
    whole = builder.add("Gather", [builder.add("Shape", [x]), axes])
    each = builder.add("Div", [builder.add("Add", [whole, ints(parts - 1)]), ints(parts)])
    bounds = [builder.add("Mul", [each, ints(at)]) for at in range(parts + 1)]
    for at, old in enumerate(node.outputs[1:], 1):
        new = builder.add("Slice", [x, *bounds[at : at + 2], axes])
        new.name, new.type, new.shape = old.name, old.type, old.shape
        old.replace_all_uses_with(new, replace_graph_outputs=True)
    node.resize_outputs(1)
    _become(node, "Slice", [x, *bounds[:2], axes])


def _swap_with_last(node: ir.Node, axis: int, builder: Builder) -> None:
    x = node.inputs[0]
    assert x is not None
    order = list(range(len(_shape(x))))
    order[axis], order[-1] = order[-1], order[axis]
    inner = builder.add(
        node.op_type, [builder.add("Transpose", [x], perm=order)], axis=len(order) - 1
    )
    _become(node, "Transpose", [inner])
    _set(node, "perm", order)


def _inputs_to_attributes(node: ir.Node, old: OpSchema, new: OpSchema) -> None:
    if len(old.inputs) <= len(new.inputs):
        return
    for formal, value in list(zip(old.inputs, node.inputs, strict=False))[len(new.inputs) :]:
        if value is None:
            continue
        name, array = _FORMERLY.get(formal.name, formal.name), _known(value)
        if array is None:
            raise Impossible(f"needs a constant {formal.name} there")
        if name not in new.attributes:
            if name == "steps" and (array == 1).all():
                continue
            if name == "training_mode" and not array.any():
                continue
            raise Impossible(f"takes no {formal.name} there")
        kind = new.attributes[name].type
        if kind == OpSchema.AttrType.FLOAT:
            _set(node, name, float(array.item()))
        elif array.size:
            _set(
                node,
                name,
                array.item() if kind == OpSchema.AttrType.INT else array.ravel().tolist(),
            )
    node.resize_inputs(min(len(node.inputs), len(new.inputs)))


def _known(value: ir.Value) -> Any:
    """A constant, also behind the casts and views that exporters wrap it in."""
    node = value.producer()
    if node and node.op_type in ("Identity", "Cast", "Reshape") and node.inputs[0] is not None:
        array = _known(node.inputs[0])
        return None if array is None or not value.dtype else array.astype(value.dtype.numpy())
    tensor = None if value.is_graph_input() else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def _drop_attributes(node: ir.Node, old: OpSchema, new: OpSchema) -> None:
    """An attribute that the target lacks may go if it says nothing."""
    for name in [name for name in node.attributes if name not in new.attributes]:
        value = node.attributes.pop(name).value
        default = old.attributes[name].default_value if name in old.attributes else None
        usual = onnx.helper.get_attribute_value(default) if default and default.type else None
        usual = usual.decode() if isinstance(usual, bytes) else usual
        idle = name == "dilations" and set(value) == {1}
        idle |= name == "noop_with_empty_axes" and "axes" in node.attributes
        if not (idle or value == usual or (name in _IGNORED and old.since_version < 7)):
            raise Impossible(f"takes no {name} there")


def _neutral(node: ir.Node) -> Any:
    """Stands for an input that became optional later."""
    x = node.inputs[0]
    if node.op_type == "Resize":
        return np.zeros(0, np.float32)
    if node.op_type == "Gemm" and x is not None and x.dtype:
        return np.zeros(1, x.dtype.numpy())
    raise Impossible("needs more inputs there")


def _count_axes_from_front(node: ir.Node) -> None:
    for name in {"axis", "axes"} & node.attributes.keys():
        axes = np.array(node.attributes[name].value)
        if (axes < 0).any():
            rank = len(_shape(node.inputs[0])) + (axes.size if node.op_type == "Unsqueeze" else 0)
            _set(node, name, (axes % rank).tolist())


def _check_types(node: ir.Node, new: OpSchema) -> None:
    if len(node.outputs) > new.max_output:
        raise Impossible("has fewer outputs there")
    for formals, values in ((new.inputs, node.inputs), (new.outputs, node.outputs)):
        for formal, value in zip(formals, values, strict=False):
            if value is not None and isinstance(value.type, ir.TensorType):
                name = value.type.dtype.name.lower()
                if f"tensor({name})" not in formal.types:
                    raise Impossible(f"takes no {name} there")
