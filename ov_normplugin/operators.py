"""What each OpenVINO operation means in the core's terms."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from normplugin.graph import layers, ops
from normplugin.graph.lifting import Meaning
from normplugin.graph.nodes import Value
from normplugin.graph.tensors import broadcasts_within, compact
from ov_normplugin.types import to_numpy

ELEMENTWISE = {
    "Add": "add",
    "Subtract": "sub",
    "Multiply": "mul",
    "Divide": "div",
    "Power": "pow",
    "Minimum": "min",
    "Maximum": "max",
    "SquaredDifference": "squared_difference",
    "FloorMod": "floor_mod",
    "Sqrt": "sqrt",
    "Negative": "neg",
    "Abs": "abs",
    "Erf": "erf",
    "Round": "round",
    "Floor": "floor",
    "Tanh": "tanh",
    "Sigmoid": "sigmoid",
}
REDUCTIONS = {f"Reduce{kind.title()}": kind for kind in ("mean", "sum", "max", "prod", "l1", "l2")}
_VARYING = ("RandomUniform", "Multinomial", "ReadValue", "If", "Loop")


@dataclass
class Operation:
    node: Any
    kind: str
    inputs: list[Value]

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return dict(self.node.get_attributes())

    @property
    def x(self) -> Value:
        return self.inputs[0]

    def ints(self, at: int) -> tuple[int, ...] | None:
        return self.inputs[at].ints() if at < len(self.inputs) else None

    def text(self, name: str) -> str:
        return str(self.attributes.get(name, "")).lower()

    def pads(self, kernel: Iterable[int | None]) -> bool:
        if self.text("auto_pad").startswith("same"):
            return any(size != 1 for size in kernel)
        return any(self.attributes["pads_begin"]) or any(self.attributes["pads_end"])


def translate(call: Operation) -> Meaning:
    meaning = _OPERATIONS[call.kind](call) if call.kind in _OPERATIONS and call.inputs else None
    is_norm = call.kind in ("MVN", "NormalizeL2", "LRN", "GRN", "ReduceL1", "ReduceL2")
    varies, recurs = call.kind in _VARYING, call.kind.startswith(("LSTM", "GRU", "RNN"))
    return meaning or ops.Opaque(varies, layers.UNREAD * is_norm, _framing(call), recurrent=recurs)


def _framing(call: Operation) -> str:
    match call.kind:
        case "Slice" if min(call.ints(3) or [0]) > 0:
            return "crop"
        case "Pad" if call.text("pad_mode") == "constant":
            return "pad"
        case "NV12toRGB" | "NV12toBGR" | "I420toRGB" | "I420toBGR":
            return "colour"
    return ""


def _elementwise(call: Operation) -> Meaning | None:
    if len(call.inputs) == 2 and call.text("auto_broadcast") == "pdpd":
        return None
    return ops.Elementwise(ELEMENTWISE[call.kind]), call.inputs


def _reduce(call: Operation) -> Meaning | None:
    axes = call.ints(1)
    return ops.Reduce(REDUCTIONS[call.kind], axes, call.attributes["keep_dims"]) if axes else None


def _pool(call: Operation) -> Meaning | None:
    rank = len(call.attributes["kernel"])
    if call.kind == "MaxPool":
        return ops.Pool("max_pool", rank)
    overhangs = call.pads(call.attributes["kernel"]) or call.text("rounding_type") != "floor"
    return ops.Pool("average_pool", rank, overhangs and not call.attributes["exclude-pad"])


def _pad(call: Operation) -> Meaning | None:
    before, after, fills = call.ints(1), call.ints(2), call.text("pad_mode") == "constant"
    if before is None or after is None or (fills and any(v.number() != 0 for v in call.inputs[3:])):
        return None
    pads = enumerate(zip(before, after, strict=True))
    return ops.Extend(tuple(axis for axis, pair in pads if any(pair)), fills)


def _slice(call: Operation) -> Meaning | None:
    starts, stops, steps = call.ints(1), call.ints(2), call.ints(3)
    if not (steps and all(steps)):
        return None
    axes = call.ints(4) if len(call.inputs) > 4 else tuple(range(len(steps)))
    masks = call.attributes
    reshapes = (any(masks.get(f"{n}_mask", ())) for n in ("new_axis", "shrink_axis", "ellipsis"))
    if not axes or any(reshapes):
        return None
    if not (starts and stops):
        return ops.DynamicSlice(axes) if min(steps) > 0 else None
    cuts = list(map(slice, starts, stops, steps))
    if call.kind == "Slice":
        return ops.Slice(tuple(zip(axes, cuts, strict=True)))
    open_start, open_stop = ([*masks[f"{end}_mask"], *[0] * len(cuts)] for end in ("begin", "end"))
    return ops.Slice(
        tuple(
            (axis, slice(None if a else cut.start, None if b else cut.stop, cut.step))
            for axis, (cut, a, b) in enumerate(zip(cuts, open_start, open_stop, strict=False))
        )
    )


def _gather_nd(call: Operation) -> Meaning | None:
    return None if call.attributes["batch_dims"] else layers.gather_by_coordinates(*call.inputs)


def _tile(call: Operation) -> Meaning | None:
    repeats = call.ints(1)
    return ops.Tile(repeats) if repeats and len(repeats) == call.x.rank else None


def _gather(call: Operation) -> Meaning | None:
    axis = call.ints(2)
    plain = axis and not call.attributes.get("batch_dims")
    return (ops.Gather(axis[0]), call.inputs[:2]) if axis and plain else None


def _squeeze(call: Operation) -> Meaning | None:
    how: Any = call.kind.lower()
    axes = call.ints(1)
    if len(call.inputs) == 1:
        return ops.Reshape("drop_ones")
    # Squeeze passes over an axis that is longer than one.
    dropped = (1,) if call.attributes.get("allow_axis_skip") else (1, None)
    if not axes or (how == "squeeze" and any(call.x.size(a) not in dropped for a in axes)):
        return None
    return ops.Reshape(how, axes)


def _convert(call: Operation) -> Meaning | None:
    dtype = to_numpy(call.node.get_output_element_type(0))
    return None if dtype is None else ops.Cast(dtype)


def _fake_quantize(call: Operation) -> Meaning | None:
    bounds = [value.constant.float64() for value in call.inputs[1:] if value.constant]
    fit = all(broadcasts_within(compact(bound), call.x.shape) for bound in bounds)
    if len(bounds) < 4 or not fit or call.text("auto_broadcast") == "pdpd":
        return None
    low, high, new_low, new_high = map(compact, bounds)
    steps = call.attributes["levels"] - 1
    return ops.FakeQuantize(low, high, new_low, new_high, steps) if (low < high).all() else None


def _convolution(call: Operation) -> Meaning | None:
    filters, grouped = call.inputs[1], call.kind.startswith("Group")
    strides = call.attributes["strides"]
    groups = filters.size(0) or 1 if grouped else 1
    transposed = call.kind.endswith("BackpropData")
    padded = call.pads(map(filters.size, range(-len(strides), 0)))
    op = layers.convolution(filters, len(strides) + 2, groups, transposed, padded)
    return op, [call.x, *(value for value in call.inputs[1:] if not value.constant)]


def _matmul(call: Operation) -> Meaning | None:
    left, right = call.inputs
    op, inputs = layers.matrix_product(
        left, right, *(call.attributes[f"transpose_{s}"] for s in "ab")
    )
    if isinstance(op, ops.Linear) and left.rank == 2 and _leads_to_a_scale(call.node):
        op = replace(op, is_scaled=True)
    return op, inputs


def _leads_to_a_scale(node: Any) -> bool:
    while len(readers := list(node.output(0).get_target_inputs())) == 1:
        node = readers[0].get_node()
        if (kind := node.get_type_name()) not in ("Add", "Subtract"):
            return kind in ("Multiply", "Divide", "BatchNormInference")
    return False


def _mvn(call: Operation) -> Meaning | None:
    attributes = call.attributes
    axes: Any = call.ints(1) or attributes.get("reduction_axes")
    if len(call.inputs) == 1 and call.x.rank:
        axes = range(1 if attributes["across_channels"] else 2, call.x.rank)
    if not axes or not attributes["normalize_variance"]:
        return None
    outside = call.text("eps_mode") == "outside_sqrt"
    return ops.Standardize(call.x.axes(axes), attributes["eps"], outside=outside)


def _group_norm(call: Operation) -> Meaning | None:
    axes = tuple(range(2, call.x.rank)) if call.x.rank else None
    norm = ops.Standardize(axes, call.attributes["epsilon"], groups=call.attributes["num_groups"])
    return ops.NormOperator(norm, ("scale", "bias"), "channel"), call.inputs


def _normalize_l2(call: Operation) -> Meaning | None:
    axes, epsilon = call.ints(1), call.attributes["eps"]
    if not axes:
        return None
    if call.text("eps_mode") == "max":
        return ops.LengthNorm(call.x.axes(axes), epsilon**0.5, guard="floor")
    return ops.LengthNorm(call.x.axes(axes), epsilon)


def _local_norm(call: Operation) -> Meaning | None:
    """Implementations differ on where a window of even size lies."""
    size, alpha, beta, bias = map(call.attributes.get, ("size", "alpha", "beta", "bias"))
    if call.ints(1) != (1,) or not size or size % 2 == 0:
        return ops.Opaque(norm="its window is of even size, or does not run along the channels")
    return ops.LocalNorm(size // 2, size // 2, float(alpha or 0) / size, beta or 0, bias or 0)


def _interpolate(call: Operation) -> Meaning | None:
    """An axis is resampled unless its scale is one, or its size is asked for as it is."""
    x, version = call.x, call.node.get_type_info().version_id
    if x.rank is None or version == "opset1" or call.pads([]):
        return None
    if call.text("coordinate_transformation_mode").startswith("tf_"):
        return None  # It shifts even at a scale of one.
    last = 3 if version == "opset4" else 2
    listed = call.ints(last) if len(call.inputs) > last else range(x.rank)
    if listed is None:
        return ops.Resample(tuple(range(x.rank)))
    axes, scales = [axis % x.rank for axis in listed], call.inputs[last - 1].constant
    if call.text("shape_calculation_mode") == "sizes":
        return ops.Resample(layers.resized_axes(x, axes, sizes=call.inputs[1]))
    return ops.Resample(layers.resized_axes(x, axes, scales.load().ravel() if scales else None))


def _split(call: Operation) -> Meaning | None:
    return ops.Split(axis[0]) if (axis := call.ints(1)) else None


def _blocks(call: Operation) -> Meaning | None:
    first = call.text("mode") == "blocks_first"
    return ops.Blocks(call.attributes["block_size"], call.kind == "DepthToSpace", first)


def _batch_norm(call: Operation) -> Meaning | None:
    inputs = call.inputs
    if call.node.get_type_info().version_id == "opset1":
        inputs = [inputs[2], *inputs[:2], *inputs[3:]]
    return ops.BatchNorm(call.attributes["epsilon"]), inputs


def _hard_sigmoid(call: Operation) -> Meaning | None:
    alpha, beta = (value.number() for value in call.inputs[1:])
    return None if alpha is None or beta is None else ops.HardSigmoid(alpha, beta)


def _broadcast(call: Operation) -> Meaning | None:
    return (
        (ops.Expand(), call.inputs[:2]) if call.text("mode") in ("numpy", "bidirectional") else None
    )


def _transpose(call: Operation) -> Meaning | None:
    order = call.ints(1)
    order = tuple(range(call.x.rank or 0))[::-1] if order == () else order
    return ops.Transpose(order) if order else None


_OPERATIONS: dict[str, Callable[[Operation], Meaning | None]] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **dict.fromkeys(REDUCTIONS, _reduce),
    **dict.fromkeys(["AvgPool", "MaxPool"], _pool),
    **dict.fromkeys(["Squeeze", "Unsqueeze"], _squeeze),
    **dict.fromkeys(["Slice", "StridedSlice"], _slice),
    **dict.fromkeys(["Split", "VariadicSplit"], _split),
    **dict.fromkeys(["DepthToSpace", "SpaceToDepth"], _blocks),
    **dict.fromkeys(["Convert", "ConvertLike"], _convert),
    **{
        f"{group}Convolution{backward}": _convolution
        for group in ("", "Group")
        for backward in ("", "BackpropData")
    },
    "FakeQuantize": _fake_quantize,
    "MatMul": _matmul,
    "BatchNormInference": _batch_norm,
    "MVN": _mvn,
    "GroupNormalization": _group_norm,
    "NormalizeL2": _normalize_l2,
    "GRN": lambda c: ops.LengthNorm((1,), c.attributes["bias"]),
    "LRN": _local_norm,
    "Interpolate": _interpolate,
    "Relu": lambda c: ops.Clip(0),
    "Clamp": lambda c: ops.Clip(c.attributes["min"], c.attributes["max"]),
    "HardSigmoid": _hard_sigmoid,
    "HSigmoid": lambda c: ops.HardSigmoid(1 / 6, 0.5),
    "HSwish": lambda c: ops.Activation("hard_swish"),
    "Identity": lambda c: ops.Identity(),
    "Reshape": lambda c: (
        ops.Reshape("target" if c.attributes["special_zero"] else "exact"),
        c.inputs,
    ),
    "Transpose": _transpose,
    "Concat": lambda c: (ops.Concat(c.attributes["axis"]), c.inputs),
    "Pad": _pad,
    "Gather": _gather,
    "GatherND": _gather_nd,
    "Tile": _tile,
    "Broadcast": _broadcast,
    "Range": lambda c: (ops.Range(), c.inputs),
    "ShapeOf": lambda c: ops.ShapeOf(),
}
