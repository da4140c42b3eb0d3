"""What each ONNX operator means in the core's terms."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from normplugin.graph import layers, ops
from normplugin.graph.lifting import Meaning
from normplugin.graph.nodes import Value
from normplugin.graph.tensors import F32, along, is_float, tiniest

STANDARD_DOMAINS = ("", "ai.onnx")
ELEMENTWISE = {
    name: name.lower()
    for name in "Add Sub Mul Div Pow Min Max Sqrt Neg Abs Reciprocal Erf Tanh Sigmoid".split()  # noqa: SIM905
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
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_EPSILON = float(np.float32(1e-5))


@dataclass(frozen=True)
class Call:
    node: ir.Node
    inputs: list[Value | None]
    opset: int

    @property
    def is_standard(self) -> bool:
        refers = any(attribute.is_ref() for attribute in self.node.attributes.values())
        return self.node.domain in STANDARD_DOMAINS and not refers

    @property
    def x(self) -> Value:
        return self.given[0]

    @property
    def given(self) -> list[Value]:
        return [value for value in self.inputs if value is not None]

    def get(self, name: str, default: Any = None) -> Any:
        attribute = self.node.attributes.get(name)
        return default if attribute is None else attribute.value

    def input(self, at: int) -> Value | None:
        return self.inputs[at] if at < len(self.inputs) else None

    def ints(self, at: int, name: str = "", default: Any = None) -> Any:
        """A list that newer opsets take as an input. None if it is not constant."""
        value = self.input(at)
        listed = self.get(name, default) if value is None else value.ints()
        return None if listed is None else tuple(listed)

    def number(self, at: int, name: str, default: float) -> float | None:
        value = self.input(at)
        return self.get(name, default) if value is None else value.number()


def translate(call: Call) -> Meaning:
    name = call.node.op_type
    table = (
        _STANDARD if call.is_standard else _CONTRIB if call.node.domain == "com.microsoft" else {}
    )
    meaning = table[name](call) if name in table and call.input(0) and call.node.outputs else None
    return meaning or ops.Opaque(name.startswith(_RANDOM), name.endswith("Normalization"))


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
    return ops.Pad(tuple(axis + (call.x.rank or 0) * (axis < 0) for axis in padded), fills)


def _slice(call: Call) -> Meaning | None:
    starts, ends = call.ints(1, "starts"), call.ints(2, "ends")
    axes = starts and call.ints(3, "axes", range(len(starts)))
    steps = starts and call.ints(4, default=[1] * len(starts))
    if not (starts and ends and axes and steps and all(steps)):
        return None
    return ops.Slice(tuple(zip(axes, map(slice, starts, ends, steps), strict=False)))


def _clip(call: Call) -> Meaning | None:
    low, high = call.number(1, "min", -np.inf), call.number(2, "max", np.inf)
    return None if low is None or high is None else ops.Clip(low, high)


def _reshape(call: Call) -> Meaning | None:
    how: Any = "exact" if call.get("allowzero") else "target"
    return (ops.Reshape(how), call.given) if len(call.given) == 2 else None


def _squeeze(call: Call) -> Meaning | None:
    how: Any = call.node.op_type.lower()
    axes = call.ints(1, "axes")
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
    return op, [call.x, *(value for value in call.given[1:] if not value.constant)]


def _convolution(call: Call) -> Meaning | None:
    filters, transposed = call.input(1), call.node.op_type == "ConvTranspose"
    rank = filters.rank or call.x.rank if filters else None
    if filters is None or rank is None or rank < 3:
        return None
    padded = _pads(call, filters.constant.shape[2:] if filters.constant else (2,))
    op = layers.convolution(filters, rank, call.get("group", 1), transposed, padded)
    return _linear(call, op)


def _gemm(call: Call) -> Meaning | None:
    matrix = call.input(1)
    weights = layers.matrix_weights(matrix, not call.get("transB")) if matrix else None
    op = ops.Linear(weights, -2 if call.get("transA") else -1, -1, gain=call.get("alpha", 1.0))
    return _linear(call, op, call.get("beta", 1.0))


def _image_scaler(call: Call) -> Meaning | None:
    return ops.Affine(np.array(float(call.get("scale", 1))), along(call.get("bias", [0.0]), -3))


def _batch_norm(call: Call) -> Meaning | None:
    if call.opset < 7:
        training = not call.get("is_test")
    else:
        # Until opset 14, asking for the statistics selected training, even if none is read.
        asked = any(value.name for value in call.node.outputs[1:])
        training = call.get("training_mode", call.opset < 14 and asked)
    op = ops.BatchNorm(call.get("epsilon", _EPSILON), bool(call.get("spatial", 1)), bool(training))
    return (op, call.given) if len(call.given) == 5 else None


def _norm(
    call: Call, axes: Any, roles: tuple[str, ...] = ("scale", "bias"), **fields: Any
) -> Meaning | None:
    extras = tuple(role for role, value in zip(roles, call.inputs[1:], strict=False) if value)
    axes = None if axes is None else call.x.axes(axes)
    fields.setdefault("epsilon", call.get("epsilon", _EPSILON))
    op = ops.Norm(axes, extras=extras, operator=call.node.op_type, **fields)
    return op, call.given[: len(extras) + 1]


def _spatial(call: Call) -> range | None:
    return range(2, call.x.rank) if call.x.rank else None


def _layer_norm(call: Call) -> Meaning | None:
    axis, rank = call.get("axis", -1), call.x.rank
    if axis >= 0 and rank is None:
        return None  # The scale may broadcast, so that its rank does not tell.
    axes = range(axis, rank if rank and axis >= 0 else 0)
    return _norm(call, axes, centred=call.node.op_type == "LayerNormalization")


def _group_norm(call: Call) -> Meaning | None:
    per = "group" if call.opset < 21 else "channel"
    return _norm(call, _spatial(call), groups=call.get("num_groups"), per=per)


def _lp_norm(call: Call) -> Meaning | None:
    # A vector of zeros stays one.
    floor = tiniest(F32) if is_float(call.x.dtype) else 0
    fields = {"centred": False, "lp": call.get("p", 2), "guard": "floor", "epsilon": floor}
    return _norm(call, [call.get("axis", -1)], (), **fields)


def _mean_variance_norm(call: Call) -> Meaning | None:
    axes = call.get("axes", (0, 2, 3)) or range(call.x.rank or 0)
    epsilon = call.get("epsilon", 1e-9)
    return _norm(call, axes, (), guard="outside", epsilon=epsilon) if axes else None


def _skip_norm(call: Call) -> Meaning | None:
    centred = "Simplified" not in call.node.op_type
    roles = ("skip", "scale", *["bias"] * centred, "skip_bias")
    return _norm(call, [-1], roles, centred=centred, epsilon=call.get("epsilon", 1e-12))


def _contrib_group_norm(call: Call) -> Meaning | None:
    last, skips = call.get("channels_last", 1), call.node.op_type == "SkipGroupNorm"
    fields = {"groups": call.get("groups"), "then_silu": bool(call.get("activation"))}
    axes, channel = ((1, 2), 3) if last else ((2, 3), 1)
    meaning = _norm(call, axes, per="channel", channel_axis=channel, **fields)
    assert isinstance(meaning, tuple) and isinstance(meaning[0], ops.Norm)
    return (replace(meaning[0], fused_with="a skip connection"), call.given) if skips else meaning


def _embedding_norm(call: Call) -> Meaning | None:
    epsilon, name = call.get("epsilon", 1e-12), call.node.op_type
    return ops.Norm((-1,), epsilon, operator=name, fused_with="embeddings"), call.given


def _matmul(call: Call) -> Meaning | None:
    return layers.matrix_product(call.x, call.given[1]) if len(call.given) == 2 else None


_STANDARD: dict[str, Callable[[Call], Meaning | None]] = {
    **dict.fromkeys([*ELEMENTWISE, "Sum"], _elementwise),
    **dict.fromkeys(REDUCTIONS, _reduce),
    **dict.fromkeys(["GlobalAveragePool", "GlobalMaxPool"], _global_pool),
    **dict.fromkeys(["AveragePool", "MaxPool"], _pool),
    **dict.fromkeys(["Squeeze", "Unsqueeze"], _squeeze),
    **dict.fromkeys(["Cast", "CastLike"], _cast),
    **dict.fromkeys(["Conv", "ConvTranspose"], _convolution),
    **dict.fromkeys(
        ["LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"], _layer_norm
    ),
    "Gemm": _gemm,
    "MatMul": _matmul,
    "ImageScaler": _image_scaler,
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": lambda c: _norm(c, _spatial(c), per="channel"),
    "GroupNormalization": _group_norm,
    "LpNormalization": _lp_norm,
    "MeanVarianceNormalization": _mean_variance_norm,
    "Relu": lambda c: ops.Clip(0),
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
    "Gather": lambda c: (ops.Gather(c.get("axis", 0)), c.given),
    "Expand": lambda c: (ops.Expand(), c.given),
    "Range": lambda c: (ops.Range(), c.given),
    "Shape": lambda c: ops.ShapeOf(c.get("start", 0), c.get("end")),
}
_CONTRIB: dict[str, Callable[[Call], Meaning | None]] = {
    "SkipLayerNormalization": _skip_norm,
    "SkipSimplifiedLayerNormalization": _skip_norm,
    "GroupNorm": _contrib_group_norm,
    "SkipGroupNorm": _contrib_group_norm,
    "EmbedLayerNormalization": _embedding_norm,
}
