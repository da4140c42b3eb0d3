"""Has ONNX's own converter raise one node, as it would refuse or spoil others of the model."""

from __future__ import annotations

import onnx.version_converter
import onnx_ir as ir

from normplugin.base.errors import first_line
from ort_transforms.dialects.site import Impossible, Site


def convert(site: Site, source: int) -> None:
    node, builder = site.node, site.builder
    # Hardmax changed as Softmax did, but older versions of the converter pass it by.
    own = node.op_type
    node.op_type = alias = "Softmax" if own == "Hardmax" else own
    known = {value.name: value for value in node.inputs if value}
    ins, outs = ([*map(ir.serde.serialize_value, each)] for each in (known.values(), node.outputs))
    graph = onnx.helper.make_graph([ir.serde.serialize_node(node)], "alone", ins, outs)
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", source)])
    try:
        new = ir.from_proto(onnx.version_converter.convert_version(model, site.target)).graph
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        raise Impossible(f"cannot be converted ({first_line(error)})") from error
    for name, value in new.initializers.items():
        assert value.const_value is not None
        known[name] = builder.array(value.const_value.numpy())
    for step in new:
        step.op_type = own if step.op_type == alias else step.op_type
    *before, last = new
    for step in before:
        inputs = [known[value.name] for value in step.inputs if value]
        known[step.outputs[0].name] = builder.add(step.op_type, inputs, **step.attributes)
    site.become(last.op_type, [v and known[v.name] for v in last.inputs], **last.attributes)
