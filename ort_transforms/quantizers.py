"""QuantizeLinear and DequantizeLinear, as they are read and written."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from normplugin.graph import ops
from normplugin.graph.lifting import Meaning
from normplugin.graph.nodes import Node
from normplugin.graph.quantizers import is_levels
from normplugin.graph.tensors import along, compact, is_float, varying_axes
from ort_transforms.builder import Builder
from ort_transforms.calls import Call


def read(call: Call) -> Meaning | None:
    """Those with constant parameters, whole bytes, and at most one scale for each channel."""
    x, scale, zero, axis = call.x, call.input(1), call.input(2), call.get("axis", 1)
    if not (scale and scale.constant) or (zero and not zero.constant) or call.get("block_size"):
        return None
    arrays = [v.constant.float64() if v and v.constant else np.zeros(1) for v in (scale, zero)]
    if max(array.size for array in arrays) == 1:
        arrays = [array.reshape(()) for array in arrays]
    elif x.rank and all(array.size in (1, x.size(axis)) for array in arrays) and x.size(axis):
        arrays = [compact(along(array, axis % x.rank - x.rank)) for array in arrays]
    else:
        return None
    floats, named = scale.constant.stored if scale.dtype is None else scale.dtype, None
    if code := call.get("output_dtype"):
        named = ir.DataType(code).numpy()
    if not is_float(floats) or call.get("precision"):
        return None
    if call.node.op_type == "DequantizeLinear":
        is_whole = (
            x.dtype is not None and x.dtype.kind in "iu" and (named is None or named == floats)
        )
        return ops.Dequantize(arrays[0], arrays[1], floats, call.opset >= 13) if is_whole else None
    levels = zero.dtype if zero else np.dtype(np.uint8) if named is None else named
    if levels is None or not is_levels(levels) or x.dtype not in (None, floats):
        return None
    return ops.Quantize(arrays[0], arrays[1], levels)


def write(builder: Builder, node: Node[ops.Quantize | ops.Dequantize], x: ir.Value) -> ir.Value:
    op, types = node.op, [node.input.dtype, node.output.dtype]
    floats, levels = types if isinstance(op, ops.Quantize) else types[::-1]
    scale, zero = np.broadcast_arrays(op.scale, op.zero)
    axes = [axis + (node.input.rank or 0) for axis in varying_axes(scale)]
    shape, attributes = ((-1,), {"axis": axes[0]}) if axes else ((), {})
    parameters = scale.astype(floats).reshape(shape), zero.astype(levels).reshape(shape)
    inputs = [x, *map(builder.array, parameters)]
    return builder.add(f"{type(op).__name__}Linear", inputs, **attributes)
