"""Moves a model to another opset."""

from __future__ import annotations

import onnx
import onnx_ir as ir

from normplugin.document import first_line
from normplugin.errors import NormpluginError
from ort_transforms import storage

OLDEST, NEWEST = 7, 28
# The opset from which each kind's operator has its present meaning.
_SINCE = {"layer": 17, "rms": 23, "group": 21, "mean_variance": 9}


def check(opset: int) -> None:
    if not OLDEST <= opset <= NEWEST:
        raise NormpluginError(f"ONNX Runtime runs no opset {opset}; use {OLDEST} to {NEWEST}")


def survives(kind: str, source: int, target: int) -> bool:
    since = _SINCE.get(kind, 1)
    return target >= since and (kind != "group" or source >= since or source < 18)


def convert(model: ir.Model, opset: int) -> ir.Model:
    """Weights stay behind during the conversion, and are put back by name."""
    held = {v.name: t for v, t in storage.weights(model) if not storage.is_small(t)}
    proto = storage.serialize(
        model, lambda t: t if storage.is_small(t) else storage.reference(t, "held", 0)
    )
    try:
        converted = ir.from_proto(onnx.version_converter.convert_version(proto, opset))
    except (
        RuntimeError,
        onnx.shape_inference.InferenceError,
        onnx.version_converter.ConvertError,
    ) as error:
        cause = first_line(error).rpartition("failed: ")[2]
        raise NormpluginError(f"cannot reach opset {opset}: {cause}; try a nearer one") from error
    for value, tensor in list(storage.weights(converted)):
        value.const_value = held.get(value.name, tensor)
    converted.metadata_props.update(model.metadata_props)
    return converted
