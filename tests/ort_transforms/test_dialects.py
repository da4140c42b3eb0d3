"""A converted model keeps to the specification, also where ONNX Runtime would tolerate more."""

import numpy as np
import onnx
import pytest

from normplugin import NormpluginError
from tests.support.checks import table
from tests.support.nets import Net
from tests.support.runtimes import ORT, error


def converted(source, target, build):
    n = Net(opset=source)
    model = n.model([build(n, n.input(2, 3, 5, 4))])
    result = ORT.verbs.lower(model, opset=target).model
    onnx.checker.check_model(result, full_check=True)
    assert result.opset_import[0].version == target
    assert error(ORT.run(model, n.feeds), ORT.run(result, n.feeds)) <= 1e-6
    return result, n.feeds


def operand(model, feeds, operator, at):
    """What the last such node reads when the model runs."""
    name = [node for node in model.graph.node if node.op_type == operator][-1].input[at]
    model.graph.output.add(name=name)
    return ORT.run(model, feeds)[-1].tolist()


def quantized(n, x, scale):
    parameters = n.const(scale), n.const(np.zeros_like(scale), np.int8)
    return n.op("DequantizeLinear", n.op("QuantizeLinear", x, *parameters), *parameters)


def resized(n, x, **attributes):
    roi = n.const([]) if n.opset < 13 else ""
    return n.op("Resize", x, roi, n.const([1, 1, 1.5, 0.6]), **attributes)


def masked(n, x):
    n.op("Dropout", x)
    return n.op("Cast", n.outputs(2)[1], to=onnx.TensorProto.FLOAT)


def scattered(n, x):
    indices, updates = n.const([[0]], np.int64), n.normal(1, 3, 5, 4)
    return n.op("ScatterND", x, indices, updates, reduction="max")


# The source's opset, the target, the node, and what the refusal says.
REFUSED = {
    "scale per axis": (13, 11, lambda n, x: quantized(n, x, [0.1, 0.2, 0.3]), "one per axis"),
    "symmetric resize": (
        19,
        13,
        lambda n, x: resized(n, x, coordinate_transformation_mode="half_pixel_symmetric"),
        "Resize takes no coordinate_transformation_mode='half_pixel_symmetric'",
    ),
    "smoothed resize": (18, 13, lambda n, x: resized(n, x, antialias=1), "no antialias=1"),
    "first resize": (11, 10, resized, "Resize means something else"),
    "retired resize": (
        11,
        13,
        lambda n, x: resized(n, x, coordinate_transformation_mode="tf_half_pixel_for_nn"),
        "tf_half_pixel_for_nn",
    ),
    "wrapped pad": (
        19,
        18,
        lambda n, x: n.op("Pad", x, n.ints(0, 0, 1, 1, 0, 0, 1, 1), mode="wrap"),
        "Pad takes no mode='wrap'",
    ),
    "scattered maximum": (18, 16, scattered, "ScatterND takes no reduction='max'"),
    "dropout mask": (13, 11, masked, "Dropout gives another mask"),
    "window past the end": (
        22,
        21,
        lambda n, x: n.op("MaxPool", x, kernel_shape=[1, 1], strides=[2, 2], ceil_mode=1),
        "another number of windows",
    ),
    "fed axes": (
        13,
        10,
        lambda n, x: n.op("Slice", x, n.ints(1), n.ints(3), n.feed(np.int64([-1]))),
        "Slice needs constant axes",
    ),
}


@table("case", REFUSED)
def test_what_an_opset_cannot_say_is_refused_by_name(case):
    source, target, build, cause = case
    with pytest.raises(NormpluginError, match=f"cannot reach opset {target}: .*{cause}"):
        converted(source, target, build)


def test_one_scale_in_a_list_becomes_a_scalar():
    model, feeds = converted(13, 10, lambda n, x: quantized(n, x, [0.25]))
    assert operand(model, feeds, "DequantizeLinear", 1) == 0.25


@pytest.mark.parametrize("target", [7, 9, 10])
@pytest.mark.parametrize("fed", [False, True])
def test_gathered_indices_count_from_the_front(target, fed):
    def gather(n, x):
        indices = np.int64([-1, 0, -5])
        return n.op("Gather", x, n.feed(indices) if fed else n.const(indices, np.int64), axis=-2)

    assert operand(*converted(13, target, gather), "Gather", 1) == [4, 0, 0]


def test_sliced_axes_count_from_the_front():
    def sliced(n, x):
        return n.op("Slice", x, n.ints(1, 0), n.ints(3, 5), n.ints(-1, -2), n.ints(1, 2))

    assert operand(*converted(13, 10, sliced), "Slice", 3) == [3, 2]


# The source's opset, and a node whose spelling or meaning changes later.
RAISED = {
    "softmax over several axes": (11, lambda n, x: n.op("Softmax", x)),
    "upsample": (7, lambda n, x: n.op("Upsample", x, scales=[1.0, 1.0, 2.0, 1.5])),
    "linear upsample": (9, lambda n, x: n.op("Upsample", x, n.const([1, 1, 2, 2]), mode="linear")),
    "first resize": (10, lambda n, x: n.op("Resize", x, n.const([1, 1, 1.5, 0.6]))),
    "clip": (9, lambda n, x: n.op("Clip", x, max=1.0)),
    "pad": (9, lambda n, x: n.op("Pad", x, pads=[0, 0, 1, 1, 0, 0, 1, 1], value=2.0)),
    "slice": (9, lambda n, x: n.op("Slice", x, starts=[1], ends=[3], axes=[2])),
    "reduce": (11, lambda n, x: n.op("Squeeze", n.mean(x, -1), axes=[-1])),
    "split": (11, lambda n, x: (n.op("Split", x, axis=3), n.outputs(2))[1][1]),
    "dropout": (9, lambda n, x: n.op("Dropout", x, ratio=0.2)),
    "listed split": (11, lambda n, x: (n.op("Split", x, axis=3, split=[1, 3]), n.outputs(2))[1][1]),
    "hardmax": (11, lambda n, x: n.op("Hardmax", x, axis=2)),
    "scatter": (
        9,
        lambda n, x: n.op("Scatter", x, n.const([[[[1]]]], np.int64), n.normal(1, 1, 1, 1)),
    ),
    "regions": (10, lambda n, x: n.op("RoiAlign", x, n.const([[0, 0, 2, 3]]), n.ints(1))),
}


@pytest.mark.parametrize("target", [13, 17, 21])
@table("case", RAISED)
def test_a_node_keeps_its_meaning_at_a_later_opset(case, target):
    converted(case[0], target, case[1])


LATER = {
    "grid": lambda n, x: n.op("GridSample", x, n.normal(2, 3, 3, 2), mode="bicubic"),
    "default grid": lambda n, x: n.op("GridSample", x, n.normal(2, 3, 3, 2)),
    "fourier": lambda n, x: n.op("DFT", n.op("Reshape", x, n.ints(2, 3, 10, 2))),
}


@table("build", LATER)
def test_a_recent_node_keeps_its_meaning(build):
    converted(17, 21, build)


def test_a_softmax_of_unknown_type_and_rank_keeps_its_meaning():
    def build(n, x):
        y = n.op("Softmax", n.op("Gelu", x, domain="com.microsoft"))
        return n.op("Reshape", n.op("Add", x, y), n.ints(120))

    n = Net(opset=11)
    model = n.model([n.op("Relu", x := n.input(2, 3, 5, 4))])
    model.graph.output.add(name=build(n, x))
    model.graph.ClearField("node")
    model.graph.node.extend(n.nodes)
    model.graph.initializer.extend(n.initializers)
    model.opset_import.add(domain="com.microsoft", version=1)
    result = ORT.verbs.lower(model, opset=17).model
    assert error(ORT.run(model, n.feeds), ORT.run(result, n.feeds)) <= 1e-6


def test_weights_of_the_oldest_files_do_not_become_inputs():
    n = Net(opset=7, ir_version=3)
    model = n.model([n.conv(n.input(1, 3, 20, 20), 16, 3, 3, 3)])
    result = ORT.verbs.lower(model, opset=17).model
    assert [x.name for x in result.graph.input] == list(n.feeds)
    assert error(ORT.run(model, n.feeds), ORT.run(result, n.feeds)) == 0


def test_the_file_format_is_one_that_a_runtime_of_that_opset_reads():
    assert converted(17, 11, lambda n, x: n.op("Relu", x))[0].ir_version == 6


def test_an_opset_that_onnx_does_not_know_yet_is_refused(monkeypatch):
    monkeypatch.setattr(onnx.defs, "onnx_opset_version", lambda: 20)
    with pytest.raises(NormpluginError, match="too old for opset 21"):
        converted(13, 21, lambda n, x: n.op("Relu", x))
