"""The operators of ``ai.onnx.ml`` in which scikit-learn's scalers and classifiers are exported."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from normplugin.graph import ops
from normplugin.graph.lifting import Meaning, partway
from normplugin.graph.tensors import F32, tiniest
from ort_transforms.builder import Builder, Names
from ort_transforms.calls import Call

DOMAIN = "ai.onnx.ml"
_POWERS = {"L1": 1, "L2": 2, "MAX": math.inf}
_NO_TABLE = ops.Opaque(norm="its input is not known to be a row or a table of its width")


def _scaler(call: Call) -> Meaning | None:
    offset, scale = np.array(call.get("offset", ())), np.array(call.get("scale", ()))
    if not (offset.size == scale.size > 0 and np.isfinite([offset, scale]).all()):
        return ops.Opaque(norm="it needs as many finite offsets as scales")
    if scale.size == 1:
        offset, scale = offset.reshape(()), scale.reshape(())
    elif call.x.rank in (1, 2) and call.x.shape and call.x.size(-1) in (None, scale.size):
        call.x.shape = (*call.x.shape[:-1], scale.size)
    else:
        return _NO_TABLE
    return _giving_f32(call, ops.Affine(scale, np.asarray(-offset * scale)))


def _normalizer(call: Call) -> Meaning | None:
    power = _POWERS.get(call.get("norm", "MAX"))
    if power is None or call.x.rank not in (1, 2):
        return _NO_TABLE
    # A row of zeros stays one.
    return _giving_f32(call, ops.LengthNorm(call.x.axes([-1]), tiniest(F32), power, "floor"))


def _giving_f32(call: Call, op: ops.Op) -> Meaning | None:
    """Both take integers and f64 as well. Only a Scaler computes in the latter."""
    x = call.x
    if x.dtype is None or x.dtype == F32:
        return op
    if x.dtype == np.float64 and isinstance(op, ops.Affine):
        return ops.Cast(F32), [partway(op, x)]
    return op, [partway(ops.Cast(F32), x)]


_ENDS = ("ZipMap", "ArrayFeatureExtractor")
OPERATORS: dict[str, Callable[[Call], Meaning | None]] = {
    "Scaler": _scaler,
    "Normalizer": _normalizer,
}


def spell_out_labels(model: ir.Model, names: Names) -> list[str] | None:
    """Write the ends of a classifier in standard operators. None if there are none, else notes."""
    graph, notes = model.graph, []
    builder = Builder(model, graph, names)
    nodes = [node for node in graph if node.domain == DOMAIN and node.op_type in _ENDS]
    for node in nodes:
        x, y = node.inputs[0], node.outputs[0]
        assert x is not None
        if node.op_type == "ZipMap":
            operator, inputs = "Identity", [x]
            y.type, y.shape = ir.TensorType(ir.DataType.FLOAT), ir.Shape([None, None])
            notes.append(f"Output {y.name!r} is now a tensor with a column for each class.")
        else:
            assert node.inputs[1] is not None
            indices = builder.add("Reshape", [node.inputs[1], builder.ints(-1)])
            picked = builder.add("Gather", [x, indices], axis=-1)
            operator, inputs = "Expand", [picked, builder.ints(1, 1)]  # It gives at least a row.
        node.domain, node.op_type = "", operator
        node.attributes.clear()
        for at, value in enumerate(inputs):
            node.replace_input_with(at, value)
    return notes if nodes else None
