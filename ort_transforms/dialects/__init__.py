"""Respells one ONNX node for another opset, exactly or not at all.

Comparing the operator's two schemas shows most of what changed. The rest is only in the
specification's prose, and is listed in the other modules.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx.defs import OpSchema

from ort_transforms.dialects import converter, indices, newer, older
from ort_transforms.dialects.site import Impossible, Site

__all__ = ["REVIEWED", "Impossible", "Site", "respell", "schema"]

# The newest opset whose changes are listed here.
REVIEWED = 29
# Inputs that were attributes of another name.
_FORMERLY = {"constant_value": "value", "K": "k"}
# These affect no result at an opset that lacks them, given that the types fit there.
_IDLE = {"consumed_inputs", "broadcast", "is_test", "output_sequence", "saturate", "round_mode"}
_OLDER = older.CHANGES | indices.CHANGES


def schema(operator: str, opset: int) -> OpSchema | None:
    return onnx.defs.get_schema(operator, opset) if onnx.defs.has(operator, opset) else None


def respell(site: Site, source: int) -> None:
    node, target = site.node, site.target
    # ONNX Runtime has some operators before their time. They mean what they came to mean.
    born = next((at for at in range(source, REVIEWED + 1) if schema(node.op_type, at)), None)
    if born is None:
        raise Impossible("is not a standard operator")
    if node.op_type in newer.BY_ONNX and born < target:
        return converter.convert(site, born)
    for opset in range(born, target, -1):
        if change := _OLDER.get((node.op_type, opset)):
            change(site)
    for opset in range(born + 1, target + 1):
        if change := newer.CHANGES.get((node.op_type, opset)):
            change(site)
    new = schema(node.op_type, target)
    if new is None or new.deprecated:
        raise Impossible("does not exist there")
    old = schema(node.op_type, born) or new
    if old.since_version != new.since_version:
        _inputs_to_attributes(site, old, new)
        _attributes_to_inputs(site, new)
        _drop_attributes(site, old, new)
    if target < min(source, indices.NEGATIVE_SINCE):
        indices.count_axes_from_front(site)
    _check_signature(site, new)


def _inputs_to_attributes(site: Site, old: OpSchema, new: OpSchema) -> None:
    if len(old.inputs) <= len(new.inputs):
        return
    for at, formal in list(enumerate(old.inputs))[len(new.inputs) :]:
        if site.input(at) is None:
            continue
        name = _FORMERLY.get(formal.name, formal.name)
        if name not in new.attributes:
            raise Impossible(f"takes no {formal.name} there")
        if (array := site.known(at)) is None:
            raise Impossible(f"needs a constant {formal.name} there")
        kind = new.attributes[name].type
        if kind == OpSchema.AttrType.FLOAT:
            if not np.array_equal(array.astype(np.float32), array, equal_nan=True):
                raise Impossible(f"holds its {formal.name} as a 32-bit float there")
            site.set(**{name: float(array.item())})
        elif array.size:
            site.set(**{name: array.item() if kind == OpSchema.AttrType.INT else array.tolist()})
    site.node.resize_inputs(min(len(site.node.inputs), len(new.inputs)))


def _attributes_to_inputs(site: Site, new: OpSchema) -> None:
    for at, formal in enumerate(new.inputs):
        name = _FORMERLY.get(formal.name, formal.name)
        if name in new.attributes or (value := site.pop(name)) is None:
            continue
        dtype: Any = np.int64 if "tensor(int64)" in formal.types else np.float32
        if formal.type_str == new.inputs[0].type_str:
            dtype = site.dtype().numpy()
        with np.errstate(over="ignore"):  # A bound past f16's range is no bound.
            site[at] = site.builder.array(np.array([value] if name == "k" else value, dtype))


def _drop_attributes(site: Site, old: OpSchema, new: OpSchema) -> None:
    """An attribute that the target lacks may go if it says nothing."""
    for name in [name for name in site.node.attributes if name not in new.attributes]:
        value = site.pop(name)
        default = old.attributes[name].default_value if name in old.attributes else None
        usual = onnx.helper.get_attribute_value(default) if default and default.type else None
        usual = usual.decode() if isinstance(usual, bytes) else usual
        idle = name in _IDLE or (name == "dilations" and set(value) == {1})
        idle |= name == "noop_with_empty_axes" and "axes" in site.node.attributes
        if not (idle or value == usual):
            raise Impossible(f"takes no {name}={value!r} there")


def _check_signature(site: Site, new: OpSchema) -> None:
    node = site.node
    if len(node.inputs) < new.min_input:
        raise Impossible("needs more inputs there")
    if len(node.outputs) > new.max_output:
        raise Impossible("has fewer outputs there")
    for name, attribute in new.attributes.items():
        if attribute.required and name not in node.attributes:
            raise Impossible(f"needs its {name} there")
    bound: dict[str, str] = {}
    for formals, values in ((new.inputs, node.inputs), (new.outputs, node.outputs)):
        for at, value in enumerate(values if formals else ()):
            formal = formals[min(at, len(formals) - 1)]
            if value is None or value.type is None:
                continue
            name = _type_name(value.type)
            if name not in formal.types:
                raise Impossible(f"takes no {name} there")
            if formal.is_homogeneous and bound.setdefault(formal.type_str, name) != name:
                raise Impossible(f"cannot mix {bound[formal.type_str]} and {name} there")


def _type_name(of: Any) -> str:
    """As the schemas write it."""
    if isinstance(of, ir.SequenceType | ir.OptionalType):
        wrapper = "seq" if isinstance(of, ir.SequenceType) else "optional"
        return f"{wrapper}({_type_name(of.elem_type)})"
    return f"tensor({of.dtype.name.lower()})"
