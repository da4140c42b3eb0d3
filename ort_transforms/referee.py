"""A copy of a model whose arithmetic runs in float64, to tell which of two results is right.

Layers stay in their own type: ONNX Runtime has no float64 Conv, and norms lose their digits in the
sums and differences between the layers.
"""

from __future__ import annotations

from pathlib import Path

import onnx
import onnx_ir as ir

from ort_transforms import maps
from ort_transforms.calls import STANDARD_DOMAINS

# Those that have a float64 kernel, and whose float inputs all share the output's type.
_WIDENED = frozenset(
    {
        *("Abs", "Add", "Div", "Max", "Min", "Mul", "Neg", "Pow", "Reciprocal", "Sqrt", "Sub"),
        *("ReduceMean", "ReduceSum", "ReduceSumSquare", "GroupNormalization"),
        *("Expand", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"),
    }
)
_NARROW = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.BFLOAT16)


def widened(path: Path) -> bytes:
    """External weights stay where they are."""
    model = maps.deserialize(original := onnx.load(path, load_external_data=False))
    model.graph.sort()  # Converters to f16 append their Casts, which would end type inference.
    model = maps.deserialize(onnx.shape_inference.infer_shapes(ir.to_proto(model)))
    _widen(model.graph)
    return bytes(maps.restore(ir.to_proto(model), original).SerializeToString())


def _widen(graph: ir.Graph) -> None:
    """Each widened node gets a float64 twin. A Cast of that takes its place for other readers."""
    twins: dict[ir.Value, ir.Value] = {}
    for at, node in enumerate(list(graph)):
        output = node.outputs[0]
        if node.op_type not in _WIDENED or node.domain not in STANDARD_DOMAINS:
            continue
        if output.dtype not in _NARROW or any(v and v.dtype is None for v in node.inputs):
            continue
        for slot, value in enumerate(node.inputs):
            if value is not None and value.dtype in _NARROW:
                if value not in twins:
                    cast = ir.node("Cast", [value], {"to": int(ir.DataType.DOUBLE)})
                    graph.insert_before(node, cast)
                    twins[value] = cast.outputs[0]
                    twins[value].name = f"normplugin/wide/{at}/{slot}"
                node.replace_input_with(slot, twins[value])
        attributes = dict(node.attributes)
        if node.op_type == "GroupNormalization" and graph.opset_imports.get("", 0) >= 21:
            attributes["stash_type"] = ir.AttrInt64("stash_type", int(ir.DataType.DOUBLE))
        twin = ir.Node(node.domain, node.op_type, node.inputs, attributes.values())
        graph.insert_before(node, twin)
        twins[output] = twin.outputs[0]
        twins[output].name = f"normplugin/wide/{at}"
        node.op_type = "Cast"
        node.resize_inputs(1)
        node.replace_input_with(0, twins[output])
        node.attributes.clear()
        node.attributes.add(ir.AttrInt64("to", int(output.dtype)))
