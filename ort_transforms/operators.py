"""What each ONNX operator means in the core's terms."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir

from normplugin.graph import layers, ops
from normplugin.graph.lifting import Meaning, constant_value
from normplugin.graph.tensors import Constant, along
from normplugin.native import library
from normplugin.pipeline.marks import KernelCall
from ort_transforms import norms, quantizers, scikit
from ort_transforms.calls import Call

ELEMENTWISE = {
    name: name.lower()
    for name in (
        *("Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Sqrt", "Neg", "Abs", "Reciprocal"),
        *("Erf", "Tanh", "Sigmoid", "Round", "Floor", "Sign"),
    )
}
REDUCTIONS = {
    "ReduceMean": "mean",
    "ReduceSum": "sum",
    "ReduceMax": "max",
    "ReduceProd": "prod",
    "ReduceL1": "l1",
    "ReduceL2": "l2",
    "ReduceSumSquare": "sum_square",
}
_OTHER_NORMS = ("LRN", "ImageScaler", "ReduceL1", "ReduceL2")
_OTHER_DOMAINS = {"com.microsoft": norms.CONTRIB, scikit.DOMAIN: scikit.OPERATORS}
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


def translate(call: Call) -> Meaning:
    name = call.node.op_type
    if call.node.domain == library.DOMAIN and name in library.FRAMES.values():
        return KernelCall()
    table = _STANDARD if call.is_standard else _OTHER_DOMAINS.get(call.node.domain, {})
    meaning = table[name](call) if name in table and call.input(0) and call.node.outputs else None
    is_norm = name.endswith(("Normalization", "Norm")) or name in _OTHER_NORMS
    is_random, recurs = name.startswith(_RANDOM), name in ("LSTM", "GRU", "RNN")
    return meaning or ops.Opaque(
        is_random, layers.UNREAD * is_norm, _framing(call), recurrent=recurs
    )


def _framing(call: Call) -> str:
    match call.node.op_type if call.is_standard else None:
        case "Slice" if min(call.ints(4, default=[1]) or [0]) > 0:
            return "crop"
        case "Pad" if call.opset >= 11 and call.get("mode", "constant") == "constant":
            return "pad"
    return ""


def _elementwise(call: Call) -> Meaning | None:
    kind = ELEMENTWISE.get(call.node.op_type, "add")
    operands = 2 if kind in ("add", "sub", "mul", "div", "pow", "min", "max") else 1
    # Before opset 7, "axis" aligned the second operand some other way.
    if len(call.given) != operands or call.get("axis") is not None:
        return None
    return ops.Elementwise(kind), call.given


def _reduce(call: Call) -> Meaning | None:
    axes = call.ints(1, "axes", ())
    if axes == () and call.x.rank is not None and not call.get("noop_with_empty_axes"):
        axes = tuple(range(call.x.rank))
    kind = REDUCTIONS[call.node.op_type]
    return ops.Reduce(kind, axes, bool(call.get("keepdims", 1))) if axes else None


def _global_pool(call: Call) -> Meaning | None:
    kind = "max" if "Max" in call.node.op_type else "mean"
    return ops.Reduce(kind, tuple(range(2, call.x.rank))) if call.x.rank else None


def _pads(call: Call, kernel: tuple[int, ...]) -> bool:
    automatic = call.get("auto_pad", "NOTSET").startswith("SAME") and math.prod(kernel) > 1
    return automatic or any(call.get("pads", ()))


def _pool(call: Call) -> Meaning | None:
    kernel = call.get("kernel_shape", ())
    if call.node.op_type == "MaxPool":
        return ops.Pool("max_pool", len(kernel))
    border = call.get("count_include_pad") and (_pads(call, kernel) or call.get("ceil_mode"))
    return ops.Pool("average_pool", len(kernel), bool(border))


def _pad(call: Call) -> Meaning | None:
    pads = call.ints(1, "pads")
    axes = pads and call.ints(3, default=range(len(pads) // 2))
    fills = call.get("mode", "constant") == "constant"
    if (
        not axes
        or (fills and call.number(2, "value", 0) != 0)
        or (min(axes) < 0 and not call.x.rank)
    ):
        return None
    padded = (axis for at, axis in enumerate(axes) if any(pads[at :: len(axes)]))
    return ops.Extend(tuple(axis + (call.x.rank or 0) * (axis < 0) for axis in padded), fills)


def _slice(call: Call) -> Meaning | None:
    starts, ends = call.ints(1, "starts"), call.ints(2, "ends")
    count = (first.size(0) or 0) if (first := call.input(1)) else len(starts or ())
    axes, steps = call.ints(3, "axes", range(count)), call.ints(4, default=[1] * count)
    if not (axes and steps and all(steps)):
        return None
    if not (starts and ends):
        return ops.DynamicSlice(axes) if min(steps) > 0 else None
    return ops.Slice(tuple(zip(axes, map(slice, starts, ends, steps), strict=False)))


def _gather_nd(call: Call) -> Meaning | None:
    plain = len(call.given) == 2 and not call.get("batch_dims")
    return layers.gather_by_coordinates(*call.given) if plain else None


def _tile(call: Call) -> Meaning | None:
    repeats = call.ints(1) if call.opset >= 6 else None
    return ops.Tile(repeats) if repeats and len(repeats) == call.x.rank else None


def _clip(call: Call) -> Meaning | None:
    low, high = call.number(1, "min", -np.inf), call.number(2, "max", np.inf)
    return None if low is None or high is None else ops.Clip(low, high)


def _reshape(call: Call) -> Meaning | None:
    how: Any = "exact" if call.get("allowzero") else "target"
    return (ops.Reshape(how), call.given) if len(call.given) == 2 else None


def _squeeze(call: Call) -> Meaning | None:
    how: Any = call.node.op_type.lower()
    axes = call.ints(1, "axes")
    if axes is None and not call.input(1):
        return ops.Reshape("drop_ones")
    return ops.Reshape(how, axes) if axes else None


def _cast(call: Call) -> Meaning | None:
    if like := call.input(1):
        return None if like.dtype is None else ops.Cast(like.dtype)
    to = call.get("to")
    return ops.Cast(ir.DataType(to).numpy()) if isinstance(to, int) and to else None


def _linear(call: Call, op: ops.Linear, bias_gain: float = 1) -> Meaning | None:
    """Parameters that are not constants stay among the inputs."""
    bias = call.input(2)
    if bias and bias.constant:
        values = bias_gain * bias.constant.float64()
        op = replace(op, bias=along(values, op.output_axis) if op.convolution else values)
    op = replace(op, bias_is_fixed=not bias or bool(bias.constant), takes_bias=True)
    op = _counting_steps(call, op)
    return op, [call.x, *(value for value in call.given[1:] if not value.constant)]


def _counting_steps(call: Call, op: ops.Linear) -> ops.Linear:
    source = call.x.produced_by(ops.Dequantize)
    if source is None or source.op.scale.size > 1 or op.weights_slot != 1:
        return op
    return replace(op, input_step=source.op.scale.item())


def _convolution(call: Call) -> Meaning | None:
    filters, transposed = call.input(1), call.node.op_type == "ConvTranspose"
    rank = filters.rank or call.x.rank if filters else None
    if filters is None or rank is None or rank < 3:
        return None
    padded = _pads(call, tuple(filters.size(axis) or 2 for axis in range(2, rank)))
    op = layers.convolution(filters, rank, call.get("group", 1), transposed, padded)
    return _linear(call, op)


def _gemm(call: Call) -> Meaning | None:
    matrix = call.input(1)
    weights = layers.matrix_weights(matrix, not call.get("transB")) if matrix else None
    op = ops.Linear(weights, -2 if call.get("transA") else -1, -1, gain=call.get("alpha", 1.0))
    return _linear(call, op, call.get("beta", 1.0))


def _resize(call: Call) -> Meaning | None:
    """An axis is resampled unless its scale is one, or its size is asked for as it is."""
    x, old_style = call.x, call.node.op_type == "Upsample" or call.opset < 11
    mode = call.get("coordinate_transformation_mode", "")
    if x.rank is None or mode.startswith("tf_"):  # These fill in, or shift even at a scale of one.
        return None
    axes = [axis % x.rank for axis in call.get("axes", range(x.rank))]
    scales, sizes = call.input(1 if old_style else 2), None if old_style else call.input(3)
    factors = scales.constant.load().ravel() if scales and scales.constant else call.get("scales")
    if sizes and call.get("keep_aspect_ratio_policy", "stretch") == "stretch":
        return ops.Resample(layers.resized_axes(x, axes, sizes=sizes))
    return ops.Resample(layers.resized_axes(x, axes, factors=None if sizes else factors))


def _fill(call: Call) -> Meaning | None:
    value = call.get("value")
    number = np.zeros((), np.float32) if value is None else value.numpy().reshape(())
    return ops.Expand(), [constant_value(Constant.of(number)), call.x]


def _blocks(call: Call) -> Meaning | None:
    size, to_space = call.get("blocksize"), call.node.op_type == "DepthToSpace"
    return ops.Blocks(size, to_space, call.get("mode", "DCR") == "DCR") if size else None


def _matmul(call: Call) -> Meaning | None:
    if len(call.given) != 2:
        return None
    op, inputs = layers.matrix_product(call.x, call.given[1])
    return _counting_steps(call, op) if isinstance(op, ops.Linear) else op, inputs


_STANDARD: dict[str, Callable[[Call], Meaning | None]] = {
    **dict.fromkeys([*ELEMENTWISE, "Sum"], _elementwise),
    **dict.fromkeys(REDUCTIONS, _reduce),
    **dict.fromkeys(["GlobalAveragePool", "GlobalMaxPool"], _global_pool),
    **dict.fromkeys(["AveragePool", "MaxPool"], _pool),
    **dict.fromkeys(["Squeeze", "Unsqueeze"], _squeeze),
    **dict.fromkeys(["Cast", "CastLike"], _cast),
    **dict.fromkeys(["Conv", "ConvTranspose"], _convolution),
    **dict.fromkeys(["Resize", "Upsample"], _resize),
    **dict.fromkeys(["DepthToSpace", "SpaceToDepth"], _blocks),
    **dict.fromkeys(["QuantizeLinear", "DequantizeLinear"], quantizers.read),
    **norms.STANDARD,
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Relu": lambda c: ops.Clip(0),
    "LeakyRelu": lambda c: ops.Activation("leaky_relu", c.get("alpha", 0.01)),
    "PRelu": lambda c: (ops.Elementwise("prelu"), c.given) if c.opset >= 7 else None,
    "Gelu": lambda c: ops.Activation("tanh_gelu" if c.get("approximate") == "tanh" else "gelu"),
    "Clip": _clip,
    "HardSigmoid": lambda c: ops.HardSigmoid(c.get("alpha", 0.2), c.get("beta", 0.5)),
    "HardSwish": lambda c: ops.Activation("hard_swish"),
    "Identity": lambda c: ops.Identity(),
    "Reshape": _reshape,
    "Flatten": lambda c: ops.Reshape("flatten", (c.get("axis", 1),)),
    "Transpose": lambda c: (
        ops.Transpose(tuple(order))
        if (order := c.get("perm", range(c.x.rank or 0)[::-1]))
        else None
    ),
    "Concat": lambda c: (ops.Concat(c.get("axis", 1)), c.given),
    "Pad": _pad,
    "Slice": _slice,
    "Tile": _tile,
    "Split": lambda c: ops.Split(c.get("axis", 0), c.ints(1, "split") or ()),
    "Gather": lambda c: (ops.Gather(c.get("axis", 0)), c.given),
    "GatherND": _gather_nd,
    "Expand": lambda c: (ops.Expand(), c.given),
    "ConstantOfShape": _fill,
    "Range": lambda c: (ops.Range(), c.given),
    "Shape": lambda c: ops.ShapeOf(c.get("start", 0), c.get("end")),
}
