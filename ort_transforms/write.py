"""Writes the core's ops into an ONNX graph, as standard operators of the model's own opset."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from normplugin.graph.tensors import F32, I64, Declared, DType, is_float
from normplugin.pixels import operators
from ort_transforms import quantizers
from ort_transforms.builder import Builder, Names
from ort_transforms.lift import opset_of
from ort_transforms.norms import is_fixed_epsilon, is_unguarded
from ort_transforms.operators import ELEMENTWISE, REDUCTIONS
from ort_transforms.storage import roots

# The first with Range, CumSum and pads that are computed.
FRAMING_OPSET = 11
_ELEMENTWISE = {name.lower(): name for name in (*ELEMENTWISE, "Sin")}
_REDUCTIONS = {kind: name for name, kind in REDUCTIONS.items()}
_END = 2**63 - 1
Readers = tuple[list[tuple[ir.Node, int]], list[int]]


class OnnxEditor(Builder):
    def __init__(self, model: ir.Model, graph: ir.Graph, names: Names) -> None:
        super().__init__(model, graph, names)
        self._opset = opset_of(model)
        self._declared: set[ir.Value] = set()
        self._outputs = [(y, y.name, y.shape, y.doc_string) for y in graph.outputs]

    def readers(self, native: ir.Value, shape_only: bool) -> Readers:
        uses = [(n, at) for n, at in native.uses() if not shape_only or n.op_type == "Shape"]
        if shape_only or not native.is_graph_output():
            return uses, []
        return uses, [at for at, output in enumerate(self._graph.outputs) if output is native]

    def retype(self, value: Value, order: tuple[int, ...] | None, sizes: Declared) -> None:
        native: ir.Value = value.native
        assert value.dtype is not None
        native.type = ir.TensorType(ir.DataType.from_numpy(value.dtype))
        pad = native.producer()
        if pad and pad.op_type == "Pad" and len(pad.inputs) > 2 and (fill := pad.inputs[2]):
            pad.replace_input_with(2, self.add("Cast", [fill], to=int(native.type.dtype)))
        if (shape := native.shape) is not None:
            # Baking may have settled a dynamic number of channels.
            axes = order or range(len(shape))
            new = [sizes.get(at, value.size(at) or shape[axis]) for at, axis in enumerate(axes)]
            native.shape = ir.Shape(new, [shape.get_denotation(axis) for axis in axes])
        elif value.is_input and value.rank is not None:
            # Without the rank that baking worked out, a baked norm could not be recognised.
            native.shape = ir.Shape([value.size(at) for at in range(value.rank)])

    def unname(self, native: ir.Value) -> None:
        native.name = self._names.new("folded")

    def constant(self, value: Value) -> ir.Value:
        assert value.constant
        return self.array(value.constant.load())

    def emit(self, node: Node[Any], inputs: list[ir.Value]) -> ir.Value:
        match op := node.op:
            case ops.Linear():
                return self._reweigh(node, op, inputs[1:])
            case ops.Elementwise("floor_div"):
                # A Div of whole numbers should round toward zero, but OpenVINO's on ARM does not.
                multiple = self.add("Sub", [inputs[0], self.add("Mod", inputs)])
                return self.add("Div", [multiple, inputs[1]])
            case ops.Elementwise("min" | "max" as kind):
                return self._extreme(kind, inputs, node.output.dtype)
            case ops.Elementwise(kind) if kind in _ELEMENTWISE:
                return self._elementwise(_ELEMENTWISE[kind], inputs, node)
            case ops.Reduce(kind, axes, keep):
                if self._opset >= (13 if kind == "sum" else 18):
                    inputs = [*inputs, self.ints(*axes)]
                    return self.add(_REDUCTIONS[kind], inputs, keepdims=int(keep))
                return self.add(_REDUCTIONS[kind], inputs, axes=list(axes), keepdims=int(keep))
            case ops.Custom():
                return self._custom(op, inputs, node.output)
            case ops.Written():
                return self._operator(op, inputs, node.input)
            case ops.BatchNorm(epsilon, spatial=True, training=False):
                return self.add("BatchNormalization", inputs, epsilon=float(epsilon))
            case ops.Clip(low, math.inf) if self._opset < 11:
                return self.add("Clip", inputs, min=float(low))
            case ops.Clip(low, math.inf):
                return self.add("Clip", [*inputs, self.array(np.array(low, node.output.dtype))])
            case ops.Clip(low, high) if self._opset >= 11:
                return self._clip(inputs[0], low, high, node.output.dtype)
            case ops.HardSigmoid(alpha, beta):
                return self.add("HardSigmoid", inputs, alpha=alpha, beta=beta)
            case ops.Activation("hard_swish"):
                return self.add("HardSwish", inputs)
            case ops.Cast() if len(inputs) == 2 and self._opset >= 15:
                return self.add("CastLike", inputs)
            case ops.Cast(dtype):
                self.maybe_unused += inputs[1:]
                return self._cast(inputs[0], dtype)
            case ops.Quantize() | ops.Dequantize():
                return quantizers.write(self, node, inputs[0])
            case ops.Transpose(order):
                return self.add("Transpose", inputs, perm=list(order))
            case ops.Gather(axis) | ops.Concat(axis):
                return self.add(type(op).__name__, inputs, axis=axis)
            case ops.Extend(zeros=True):
                return self._pad(inputs, node)
            case ops.Slice(((axis, slice(start=int(start), stop=stop, step=None)),)):
                bounds = {"starts": start, "ends": _END if stop is None else stop, "axes": axis}
                if self._opset < 10:
                    return self.add("Slice", inputs, **{k: [v] for k, v in bounds.items()})
                return self.add("Slice", [*inputs, *map(self.ints, bounds.values())])
            case ops.DynamicSlice(axes):
                return self.add("Slice", [*inputs, self.ints(*axes)])
            case ops.Product():
                return self.add("MatMul", inputs)
            case operators.PixelOperator():
                return self._pixel_operator(op, inputs)
            case ops.Reshape("target") | ops.Identity() | ops.Expand() | ops.Range():
                return self.add(type(op).__name__, inputs)
            case ops.ShapeOf(0, None):
                return self.add("Shape", inputs)
            case ops.ShapeOf(start, None) if self._opset >= 15:
                return self.add("Shape", inputs, start=start)
        raise AssertionError(f"no ONNX operator for {op}")

    def redirect(self, old: ir.Value, readers: Readers, new: ir.Value, rename: bool) -> None:
        uses, outputs = readers
        if new is old:
            return
        for node, at in uses:
            node.replace_input_with(at, new)
        # What the file declares for the old tensor may be out of date, and nothing would tell.
        named_for_good = new.is_graph_output() or new.producer() is None or new in self._declared
        if outputs and named_for_good:
            new, named_for_good = self.add("Identity", [new]), False
        if (outputs or rename) and not named_for_good:
            old.name, new.name = new.name, old.name
            new.type, new.shape, new.doc_string = old.type, old.shape, old.doc_string
            new.metadata_props.update(old.metadata_props)
        for at in outputs:
            self._graph.outputs[at] = new
        self.maybe_unused.append(old)

    def return_as(self, at: int, value: Value, order: tuple[int, ...] | None) -> None:
        (first, name, shape, about), last = self._outputs[at], self._graph.outputs[at]
        new: ir.Value = value.native
        if new is not last and (new.is_graph_output() or new.producer() is None):
            new = self.add("Identity", [new])
        for old in (first, last):
            if old.name == name:
                self.unname(old)
        assert value.dtype is not None
        new.type = ir.TensorType(ir.DataType.from_numpy(value.dtype))
        new.name, new.doc_string = name, about
        new.shape = ir.Shape([shape[axis] for axis in order]) if shape and order else shape
        self._graph.outputs[at] = new
        self.maybe_unused += [first, last]

    def _cast(self, x: ir.Value, dtype: DType) -> ir.Value:
        to = ir.DataType.from_numpy(dtype)
        return self.add("Cast", [x], to=int(to) if self._opset >= 6 else to.name)

    def _elementwise(self, operator: str, inputs: list[ir.Value], node: Node[Any]) -> ir.Value:
        if self._opset >= 7 or len(inputs) == 1:
            return self.add(operator, inputs)
        # Broadcasting had to be asked for, and covered one run of axes.
        constant, rank = node.inputs[-1].constant, node.output.rank
        if constant is None or constant.size == 1 or rank is None or constant.shape[-1] != 1:
            return self.add(operator, inputs, broadcast=1)
        kept = len(np.trim_zeros(np.array(constant.shape) - 1, "b"))
        self.maybe_unused.append(inputs[1])
        if inputs[0].shape is None and node.input.dtype is not None:
            # The axis means nothing without the rank, which is not inferred at these opsets.
            inputs[0].dtype = ir.DataType.from_numpy(node.input.dtype)
            inputs[0].shape = ir.Shape([None] * rank)
        run = self.array(constant.load().reshape(constant.shape[:kept]))
        return self.add(operator, [inputs[0], run], broadcast=1, axis=rank - len(constant.shape))

    def _extreme(self, kind: str, inputs: list[ir.Value], dtype: DType | None) -> ir.Value:
        if self._opset >= 12 or is_float(dtype):
            return self.add(kind.title(), inputs)
        first_wins = self.add("Less" if kind == "min" else "Greater", inputs)
        return self.add("Where", [first_wins, *inputs])

    def _clip(self, x: ir.Value, low: float, high: float, dtype: DType | None) -> ir.Value:
        """Before opset 12, the runtime clips only f32."""
        least, most = (self.array(np.array(bound, dtype)) for bound in (low, high))
        if self._opset >= 12 or dtype == F32:
            return self.add("Clip", [x, least, most])
        return self._extreme("min", [self._extreme("max", [x, least], dtype), most], dtype)

    def _pixel_operator(self, op: operators.PixelOperator, inputs: list[ir.Value]) -> ir.Value:
        add, x = self.add, inputs[0]
        match op:
            case operators.RunningSum(axis):
                return add("CumSum", [x, self.array(np.array(axis, I64))])
            case operators.Border():
                return add("Pad", [x, add("Concat", inputs[1:3], axis=0), inputs[3]])
            case operators.ByteProduct():
                return add("MatMulInteger", inputs)
            case operators.Contraction(equation) if self._opset >= 12:
                return add("Einsum", inputs, equation=equation)
            case operators.Contraction():
                wide = [self._cast(each, np.dtype(np.float64)) for each in inputs]
                return self._cast(add("MatMul", wide), F32)
            case operators.Interpolation(kernel):
                # It is the default, but OpenCV 4 must be told.
                style = {"coordinate_transformation_mode": "half_pixel", "mode": kernel}
                return add("Resize", [x, self._omitted(), self._omitted(), inputs[1]], **style)
            case operators.Repetition(rows, columns):
                scales = self.array(np.array([1, 1, rows, columns], F32))
                style = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
                return add("Resize", [x, self._omitted(), scales], mode="nearest", **style)
            case operators.Guard(name):
                y = add("ScatterElements", [*inputs, x])
                self._graph[-1].name = self._names.new(name)
                return y
        raise AssertionError(f"no ONNX operator for {op}")

    def _omitted(self) -> Any:
        """Resize took an empty tensor for an input that it does not need."""
        return self.array(np.zeros(0, F32)) if self._opset < 13 else None

    def _pad(self, inputs: list[ir.Value], node: Node[Any]) -> ir.Value:
        """The amounts before and after are constants that follow x."""
        amounts = [amount for value in node.inputs[1:] for amount in value.ints() or ()]
        self.maybe_unused += inputs[1:]
        if self._opset < 11:
            return self.add("Pad", inputs[:1], pads=amounts)
        return self.add("Pad", [inputs[0], self.ints(*amounts)])

    def _operator(self, op: ops.Written, inputs: list[ir.Value], x: Value) -> ir.Value:
        add, opset = self.add, self._opset
        match op:
            case ops.LayerOperator(rank, epsilon, centred) if opset >= (17 if centred else 23):
                name = "LayerNormalization" if centred else "RMSNormalization"
                return add(name, inputs, axis=-rank, epsilon=float(epsilon))
            case ops.InstanceOperator(epsilon):
                return add("InstanceNormalization", inputs, epsilon=float(epsilon))
            case ops.GroupOperator(groups, epsilon) if opset >= 21:
                return add("GroupNormalization", inputs, num_groups=groups, epsilon=float(epsilon))
            case ops.BareOperator(axes, epsilon, True) if opset >= 9 and is_fixed_epsilon(epsilon):
                return add("MeanVarianceNormalization", inputs, axes=list(axes))
            case ops.LengthOperator((axis,), p, epsilon, floors) if is_unguarded(epsilon, floors):
                return add("LpNormalization", inputs, axis=axis, p=p)
            case ops.Depthwise(channels):
                return add("Conv", inputs, group=channels)
        raise AssertionError(f"no ONNX operator for {op} at opset {opset}")

    def _custom(self, op: ops.Custom, inputs: list[ir.Value], result: Value) -> ir.Value:
        """Only our library infers its type and shape, so they are declared for other tools."""
        slots: list[Any] = list(inputs)
        for gap in sorted(op.gaps):
            slots.insert(gap, None)
        y = self.add(op.name, slots, **op.attributes, version=1)
        self._graph[-1].domain = op.domain
        for root in roots(self._model):
            root.opset_imports.setdefault(op.domain, 1)
        self._declared.add(y)
        if result.dtype is not None:
            y.dtype = ir.DataType.from_numpy(result.dtype)
        if result.rank is not None:
            y.shape = ir.Shape([result.size(axis) for axis in range(result.rank)])
        return y

    def _reweigh(self, node: Node[Any], op: ops.Linear, parameters: list[ir.Value]) -> ir.Value:
        layer: ir.Node = node.native
        weights, dtype = op.weights, node.output.dtype
        assert dtype is not None
        self.maybe_unused += layer.inputs
        bias = None
        if weights is None:
            layer.replace_input_with(op.weights_slot, parameters[0])
            bias = parameters[1] if parameters[1:] else None
        elif weights.changed:
            stored, shape = weights.source.stored, ir.Shape(weights.source.shape)
            kind = ir.DataType.from_numpy(stored)
            new = self.tensor(ir.LazyTensor(lambda: ir.Tensor(weights.rounded()), kind, shape))
            layer.replace_input_with(
                op.weights_slot, new if stored == dtype else self._cast(new, dtype)
            )
        if op.bias is not None:
            bias = self.array((op.bias.ravel() if op.convolution else op.bias).astype(dtype))
        if bias is None:
            return layer.outputs[0]
        old_style = {"broadcast": 1} if self._opset < 7 else {}
        if not op.takes_bias:
            return self.add("Add", [layer.outputs[0], bias], **old_style)
        layer.resize_inputs(3)
        layer.replace_input_with(2, bias)
        layer.attributes.pop("beta", None)
        if old_style and not op.convolution:
            layer.attributes["broadcast"] = ir.AttrInt64("broadcast", 1)
        return layer.outputs[0]
