"""A fixed scale and shift disappears into its neighbours, or stays and says why."""

import numpy as np
import pytest
from onnx import helper

from tests.support.activations import ACTIVATIONS
from tests.support.checks import assert_gone, folded, norms, refused, rewrite, table
from tests.support.nets import EPSILON, Net
from tests.support.runtimes import ORT, OV


def gemm(n, x, *shape, **attributes):
    return n.op("Gemm", x, *(n.normal(*s) for s in shape), **attributes)


def deconv(n, x, *shape, group=1, **attributes):
    bias = n.normal(shape[1] * group)
    return n.op("ConvTranspose", x, n.normal(*shape), bias, group=group, **attributes)


# The input's shape, the layer, and the shapes of constants along its input and output channels.
LAYERS = {
    "conv1d": ((2, 4, 7), lambda n, x: n.conv(x, 6, 4, 3), (4, 1), (6, 1)),
    "conv2d": ((2, 4, 4, 4), lambda n, x: n.conv(x, 4, 4, 2, 2), (4, 1, 1), (1, 4, 1, 1)),
    "conv3d": ((1, 2, 3, 3, 3), lambda n, x: n.conv(x, 3, 2, 2, 2, 2), (2, 1, 1, 1), (3, 1, 1, 1)),
    "no bias": ((2, 4, 5), lambda n, x: n.op("Conv", x, n.normal(3, 4, 2)), (4, 1), (3, 1)),
    "grouped": ((2, 4, 5, 5), lambda n, x: n.conv(x, 6, 2, 3, 3, group=2), (4, 1, 1), (6, 1, 1)),
    "depthwise": ((2, 4, 5, 5), lambda n, x: n.conv(x, 8, 1, 3, 3, group=4), (4, 1, 1), (8, 1, 1)),
    "one channel": ((2, 1, 5, 5), lambda n, x: n.conv(x, 1, 1, 3, 3), (1, 1, 1), (1, 1, 1)),
    "same 1x1": ((2, 4, 5), lambda n, x: n.conv(x, 3, 4, 1, auto_pad="SAME_UPPER"), (4, 1), (3, 1)),
    "gemm": ((4, 4), lambda n, x: gemm(n, x, (4, 4), (4,)), (4,), (4,)),
    "gemm, no bias": ((4, 4), lambda n, x: gemm(n, x, (4, 4), transB=1), (4,), (1, 4)),
    "gemm, scalar bias": ((4, 4), lambda n, x: gemm(n, x, (4, 4), ()), (4,), (4,)),
    "gemm, all attributes": (
        (4, 4),
        lambda n, x: gemm(n, x, (4, 4), (4,), transA=1, transB=1, alpha=0.5, beta=-2.0),
        (4, 1),
        (4,),
    ),
    "matmul": ((2, 4, 4), lambda n, x: n.op("MatMul", x, n.normal(4, 4)), (4,), (4,)),
    "matmul of a vector": ((4,), lambda n, x: n.op("MatMul", x, n.normal(4, 3)), (4,), (3,)),
    "matmul from the left": (
        (2, 4, 4),
        lambda n, x: n.op("MatMul", n.normal(4, 4), x),
        (4, 1),
        (4, 1),
    ),
}
# These pad with zeros, so that only a scale can enter them from the front.
BORDERED = {
    "padded": ((2, 4, 5), lambda n, x: n.conv(x, 6, 4, 3, pads=[1, 0]), (4, 1), (6, 1)),
    "deconv": ((2, 4, 3, 3), lambda n, x: deconv(n, x, 4, 4, 2, 2), (4, 1, 1), (4, 1, 1)),
    "grouped deconv": (
        (2, 4, 3),
        lambda n, x: deconv(n, x, 4, 3, 3, group=2, strides=[2], pads=[1, 1]),
        (4, 1),
        (6, 1),
    ),
}


@table("layer", LAYERS | BORDERED)
def test_into_the_layer_before(runtime, layer):
    n, (shape, build, _, channels) = Net(), layer
    assert_gone(runtime, rewrite(runtime, n, n.affine(build(n, n.input(*shape)), *channels)))


@table("layer", LAYERS)
def test_into_the_layer_after(runtime, layer):
    n, (shape, build, channels, _) = Net(), layer
    assert_gone(runtime, rewrite(runtime, n, build(n, n.standardize(n.input(*shape), *channels))))


@table("layer", BORDERED)
def test_only_the_scale_enters_a_padded_layer(runtime, layer):
    n, (shape, build, channels, _) = Net(), layer
    result = rewrite(runtime, n, build(n, n.affine(n.input(*shape), *channels)))
    assert folded(result) == ["scale folded into the layer after it"]
    assert refused(result, "zero padding")


@table("layer", LAYERS)
def test_from_both_sides_with_dynamic_sizes(runtime, layer):
    n, (shape, build, before, after) = Net(), layer
    axis = len(shape) - len(before)
    x = n.input(*shape, declared=[s if at == axis else "?" for at, s in enumerate(shape)])
    assert_gone(runtime, rewrite(runtime, n, n.affine(build(n, n.affine(x, *before)), *after)))


def test_a_gemm_bias_that_varies_by_row(runtime):
    n = Net()
    y = gemm(n, n.affine(n.input(4, 4), 4), (4, 4), (4, 1), beta=2.0)
    assert folded(rewrite(runtime, n, n.affine(y, 4)))


SPELLINGS = {
    "batch norm": lambda n, x: n.bn(x, 3),
    "constant first": lambda n, x: n.op("Add", n.normal(3, 1, 1), n.op("Mul", n.signed(), x)),
    "reflected": lambda n, x: n.op("Sub", n.normal(3, 1, 1), x),
    "negation": lambda n, x: n.op("Neg", n.affine(x, 3, 1, 1)),
    "chain": lambda n, x: n.affine(n.bn(n.standardize(n.affine(x), 3, 1, 1), 3), 1, 3, 1, 1),
    "unsqueezed": lambda n, x: n.op("Mul", x, n.op("Unsqueeze", n.signed(3), n.ints(1, 2))),
    "computed": lambda n, x: n.op(
        "Div", x, n.op("Sqrt", n.op("Add", n.positive(3, 1, 1), n.const(1)))
    ),
}


@table("spelling", SPELLINGS)
def test_spellings(runtime, spelling):
    n = Net()
    y = spelling(n, n.op("Relu", n.conv(spelling(n, n.input(2, 3, 5, 5)), 3, 3, 2, 2)))
    assert_gone(runtime, rewrite(runtime, n, n.conv(y, 3, 3, 2, 2)))


@pytest.mark.parametrize("alone", [False, True])
def test_image_scaler(runtime, alone):
    n = Net(opset=8, ir_version=3)
    y = n.op("Identity", n.input(2, 3, 5, 5))
    model = n.model([y if alone else n.conv(y, 3, 3, 2, 2)])
    # The operator has left the standard, so the model is built without it.
    scaler = helper.make_node(
        "ImageScaler", n.nodes[0].input, [y], scale=0.5, bias=[1.0, -2.0, 3.0]
    )
    model.graph.node[0].CopyFrom(scaler)
    result = rewrite(runtime, n, model)
    assert alone or folded(result)


def test_a_chain_becomes_one_step(runtime):
    n = Net()
    result = rewrite(runtime, n, n.affine(n.standardize(n.affine(n.input(2, 3), 3), 3), 2, 1))
    assert folded(result) == ["merged with the one before"] * 2


@pytest.mark.parametrize("place", ["between", "last"])
def test_an_identity_disappears(runtime, place):
    n = Net()
    y = n.op("Mul", n.op("Tanh", n.input(2, 3)), n.const(np.ones(3)))
    y = n.op("Add", y, n.const(0))
    assert_gone(runtime, rewrite(runtime, n, n.op("Abs", y) if place == "between" else y))


def test_a_shift_of_zero_goes_where_the_scale_stays(runtime):
    n = Net()
    y = n.op("Mul", n.op("Tanh", n.input(2, 3)), n.signed(3))
    result = rewrite(runtime, n, n.op("Add", y, n.const(np.zeros((2, 3)))))
    assert folded(result) == ["a shift of zero removed"]
    assert "Add" not in runtime.operators(result.model)


VIEWS = {
    "nothing": lambda n, x: x,
    "cast": lambda n, x: n.op("Cast", x, to=1),
    "identity": lambda n, x: n.op("Identity", x),
    "reshape": lambda n, x: n.op("Reshape", x, n.ints(-1, 432)),
}


@pytest.mark.parametrize("factors", [[1], [2, 0.5]])
@table("view", VIEWS)
def test_an_output_never_shares_an_inputs_memory(runtime, view, factors):
    """On OpenVINO that gives wrong values once the batch changes, and corrupts the heap."""
    n = Net()
    other, x = (n.input(2, 432, declared=["n", 432]) for _ in range(2))
    y = view(n, x)
    for factor in factors:
        y = n.op("Mul", y, n.const(factor))
    result = rewrite(runtime, n, n.op("Relu", other), y)
    assert refused(result, "copy that an output needs") or "reduced to a copy" in folded(result)
    model = result.model if runtime is OV else OV.load(result.model)
    compiled = OV.core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    for batch in (2, 1, 3, 1, 2):
        values = n.rng.normal(batch, 1, (batch, 432)).astype(np.float32)
        assert np.array_equal(compiled([values.copy(), values.copy()])[1], values)


def pad(mode):
    return lambda n, x: n.op("Pad", x, n.ints(0, 0, 1, 2, 0, 0, 2, 1), mode=mode)


def pool(kind, **attributes):
    return lambda n, x: n.op(kind, x, kernel_shape=[2, 2], **attributes)


# From [2, 4, 4, 4], with the number of axes that follow the channels afterwards.
PASSAGES = {
    "identity": (lambda n, x: n.op("Identity", x), 2),
    "transpose": (lambda n, x: n.op("Transpose", x, perm=[0, 2, 3, 1]), 0),
    "reshape": (lambda n, x: n.op("Reshape", x, n.ints(0, 4, -1)), 1),
    "tokens": (
        lambda n, x: n.op("Transpose", n.op("Reshape", x, n.ints(0, 0, 16)), perm=[0, 2, 1]),
        0,
    ),
    "unsqueeze": (lambda n, x: n.op("Unsqueeze", x, n.ints(2)), 3),
    "average pool": (pool("AveragePool", pads=[1] * 4), 2),
    "max pool": (pool("MaxPool", pads=[1] * 4), 2),
    "global pool": (lambda n, x: n.op("Flatten", n.op("GlobalAveragePool", x)), 0),
    "mean": (lambda n, x: n.mean(x, 2, -1, keepdims=0), 0),
    "reflect": (pad("reflect"), 2),
    "edge": (pad("edge"), 2),
    "wrap": (pad("wrap"), 2),
}
ZEROS = {
    "zero pad": pad("constant"),
    "counted padding": pool("AveragePool", pads=[1] * 4, count_include_pad=1),
}


def positive_affine(n, x, *shape):
    return n.op("Add", n.op("Mul", x, n.positive(*shape)), n.normal(*shape))


@pytest.mark.parametrize("batch", [2, "batch"])
@pytest.mark.parametrize("forward", [False, True])
@pytest.mark.parametrize("name", PASSAGES)
def test_across(runtime, name, forward, batch):
    if (runtime, name) == (OV, "wrap"):
        pytest.skip("OpenVINO has no wrap mode")
    n, (passage, trailing) = Net(opset=19, ir_version=9), PASSAGES[name]
    x, ones = n.input(2, 4, 4, 4, declared=[batch, 4, 4, 4]), [1] * trailing
    if forward:
        y = passage(n, positive_affine(n, x, 4, 1, 1))
        y = n.conv(y, 3, 4, *ones) if trailing else n.op("MatMul", y, n.normal(4, 3))
    else:
        y = positive_affine(n, passage(n, n.conv(x, 4, 4, 1, 1)), 4, *ones)
    assert_gone(runtime, rewrite(runtime, n, y))


@pytest.mark.parametrize("forward", [False, True])
@table("passage", ZEROS)
def test_only_the_scale_crosses_zeros(runtime, passage, forward):
    n = Net()
    x = n.input(2, 4, 4, 4)
    if forward:
        y = n.conv(passage(n, n.affine(x, 4, 1, 1)), 3, 4, 1, 1)
    else:
        y = n.affine(passage(n, n.conv(x, 4, 4, 1, 1)), 4, 1, 1)
    result = rewrite(runtime, n, y)
    assert folded(result) == [f"scale folded into the layer {'after' if forward else 'before'} it"]
    assert refused(result, "zero padding")


@pytest.mark.parametrize("axis", [1, -1])
def test_back_across_concat(runtime, axis):
    n = Net()
    x = n.input(2, 3, 4, 4)
    y = n.op("Concat", n.conv(x, 2, 3, 1, 1), n.conv(x, 2, 3, 1, 1), axis=axis)
    assert_gone(runtime, rewrite(runtime, n, n.bn(y, 4 if axis == 1 else 2)))


def test_forward_across_concat(runtime):
    n = Net()
    a = n.bn(n.input(2, 2, 4, 4), 2)
    y = n.op("Concat", a, n.input(2, 1, 4, 4), a, n.affine(n.input(2, 3, 4, 4)), axis=1)
    assert_gone(runtime, rewrite(runtime, n, n.conv(y, 3, 8, 2, 2)))


def test_forward_into_every_reader(runtime):
    n = Net()
    y, weights = n.bn(n.input(2, 3, 4, 4), 3), n.normal(3, 3, 1, 1)
    outputs = (
        n.op("Conv", y, weights),
        n.conv(y, 2, 3, 3, 3),
        n.op("Conv", n.input(1, 3, 2, 2), weights),
    )
    assert_gone(runtime, rewrite(runtime, n, *outputs))


def test_into_a_norm(runtime):
    n = Net()
    y = n.op("LayerNormalization", n.input(2, 3, 8), n.signed(8), n.normal(8), epsilon=EPSILON)
    result = rewrite(runtime, n, n.affine(y, 8))
    assert folded(result) == ["folded into the norm before it"]
    assert norms(runtime, result.model) == {"layer": 1}


def test_channel_swap(runtime):
    n = Net()
    y = n.op("Gather", n.input(2, 3, 4, 4), n.ints(2, 1, 0), axis=1)
    result = rewrite(runtime, n, n.conv(n.affine(y, 3, 1, 1), 4, 3, 2, 2))
    assert "Gather" not in runtime.operators(result.model)


def test_a_reader_of_the_shape_does_not_hinder(runtime):
    n = Net()
    y = n.conv(n.input(2, 3, 4, 4, declared=["n", 3, "h", "w"]), 4, 3, 1, 1)
    z = n.bn(y, 4)
    shaped = [n.op("Reshape", n.op("Tanh", z), n.op("Shape", source)) for source in (y, z)]
    assert_gone(runtime, rewrite(runtime, n, *shaped))


@table("activation", ACTIVATIONS)
def test_an_activation_keeps_its_constants(runtime, activation):
    n = Net()
    y = activation(n, n.bn(n.conv(n.input(2, 3, 4, 4), 4, 3, 1, 1), 4))
    result = rewrite(runtime, n, n.conv(n.affine(y, 4, 1, 1), 4, 4, 1, 1))
    assert sorted(folded(result)) == [
        f"folded into the layer {at} it" for at in ("after", "before")
    ]
    assert not result.report.refusals


@pytest.mark.parametrize("scaled", ["query", "scores"])
def test_attention_keeps_its_scale(runtime, scaled):
    n = Net()
    x = n.input(2, 4, 8)
    query, key = (n.op("MatMul", x, n.normal(8, 8)) for _ in range(2))
    query = n.op("Mul", query, n.const(0.35)) if scaled == "query" else query
    y = n.op("MatMul", query, n.op("Transpose", key, perm=[0, 2, 1]))
    result = rewrite(runtime, n, n.op("Div", y, n.const(2.8)) if scaled == "scores" else y)
    assert not folded(result) and refused(result, "scales attention")


def layer(n):
    return n.conv(n.input(2, 4, 4, 4), 4, 4, 1, 1)


REFUSALS = {
    "no Conv, Gemm or MatMul": lambda n: [n.bn(n.op("Relu", layer(n)), 4)],
    "also read elsewhere": lambda n: [y := layer(n), n.bn(y, 4)],
    "do not run along": lambda n: [n.affine(layer(n), 4)],
    "may widen": lambda n: [n.affine(layer(n), 3, 1, 1, 1, 1)],
    "not constant": lambda n: [n.bn(n.op("Conv", n.input(2, 4, 4, 4), n.input(4, 4, 1, 1)), 4)],
    "negative scale": lambda n: [n.op("Mul", pool("MaxPool")(n, layer(n)), n.signed(4, 1, 1))],
    "would lose precision": lambda n: [
        n.conv(n.op("Sub", n.offset_input(2, 4, 4, 4), n.const(1000)), 4, 4, 1, 1)
    ],
    "large shifts cancel": lambda n: [
        n.op("Sub", n.op("Relu", x := n.feed(np.arange(6.0))), x),
        n.op("Sub", n.op("Add", x, n.const(2**23)), n.const(2**23)),
    ],
    "do not fit the norm": lambda n: [
        n.affine(n.op("LayerNormalization", n.input(2, 4, 4), n.signed(4), n.normal(4)), 4, 1)
    ],
    "change at run time": lambda n: [
        n.op("BatchNormalization", layer(n), n.input(4), *n.bn_parameters(4)[1:])
    ],
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_refusals(runtime, reason):
    n = Net()
    result = rewrite(runtime, n, *REFUSALS[reason](n))
    assert refused(result, reason) and not folded(result)


def test_replaced_weights_leave_the_file():
    n = Net()
    result = rewrite(ORT, n, n.bn(layer(n), 4))
    assert len(result.model.graph.initializer) == 2


@pytest.mark.parametrize("batch", [2, "batch"])
def test_the_reshapes_around_a_folded_batch_norm_go_too(runtime, batch):
    net = Net()
    x = net.op("MatMul", net.input(2, 5, 4, declared=[batch, 5, 4]), net.normal(4, 6))
    y = net.op("Reshape", net.bn(net.op("Flatten", x, axis=2), 6), net.op("Shape", x))
    result = rewrite(runtime, net, net.op("Relu", y))
    assert not {"Flatten", "Reshape"} & set(runtime.operators(result.model))
