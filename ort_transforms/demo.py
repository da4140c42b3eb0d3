"""Writes the demo's network as an exporter would."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from normplugin.graph.tensors import Array


def write(path: Path, size: int, stages: Sequence[Sequence[Array]], epsilon: float) -> None:
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def add(operator: str, *inputs: str | Array | float, **attributes: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.asarray(value, np.float32)
                constants.append(numpy_helper.from_array(array, f"constant_{len(constants)}"))
            names.append(value if isinstance(value, str) else constants[-1].name)
        name = f"{operator}_{len(nodes)}"
        nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    x = "image"
    for filters, *statistics in stages:
        x = add("Conv", x, filters, strides=[2, 2], pads=[1] * 4)
        x = add("BatchNormalization", x, *statistics, epsilon=epsilon)
        x = add("Div", add("Mul", x, add("Clip", add("Add", x, 3), 0, 6)), 6)
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, size, size])
    features = helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [1, None, None, None])
    graph = helper.make_graph(nodes, "demo", [image], [features], constants)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), path
    )
