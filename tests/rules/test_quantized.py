"""Folds into quantized layers are exact, and keep the runtimes' integer kernels."""

import numpy as np
import openvino as ov
import pytest
from onnx import numpy_helper
from openvino import opset13 as opset

from normplugin import Normalization
from tests.support.checks import folded, refused, rewrite, table
from tests.support.nets import Net
from tests.support.quantized import STEP, integer_kernels, requantized, weights, whole_bias
from tests.support.runtimes import ORT, OV, error

# The operator, its attributes, the shapes of x and of the weights, and their axis of outputs.
LAYERS = {
    "conv": ("Conv", {"pads": [1] * 4}, (1, 8, 4, 4), (8, 8, 3, 3), 0),
    "grouped": ("Conv", {"group": 2}, (1, 8, 4, 4), (8, 4, 3, 3), 0),
    "depthwise": ("Conv", {"group": 8}, (1, 8, 4, 4), (8, 1, 3, 3), 0),
    "deconv": ("ConvTranspose", {}, (1, 4, 3, 3), (4, 8, 2, 2), 1),
    "gemm": ("Gemm", {"transB": 1}, (2, 16), (8, 16), 0),
    "matmul": ("MatMul", {}, (2, 16), (16, 8), 1),
}
STORAGE = {
    "int8": {},
    "one scale": {"axis": None},
    "floats": {"stored": False},
    "uint8": {"dtype": np.uint8},
    "own zeros": {"dtype": np.uint8, "zeros": np.arange(100, 140, 5)},
}


def layer(n, kind, bias="float", x=None, **storage):
    operator, attributes, shape, size, axis = LAYERS[kind]
    x = x or requantized(n, n.input(*shape))
    w, scale = weights(n, size, **{"axis": axis} | storage)
    b = [] if bias is None else [n.normal(8) if bias == "float" else whole_bias(n, scale, 8)]
    if operator == "MatMul" and b:
        return n.op("Add", n.op(operator, x, w), *b)
    return n.op(operator, x, w, *b, **attributes)


def batch_norms(runtime, result):
    return {"BatchNormalization", "BatchNormInference"} & set(runtime.operators(result.model))


def assert_keeps_kernels(runtime, n, y, result, folder):
    before = integer_kernels(runtime, runtime.load(n.model([y])), folder)
    assert integer_kernels(runtime, result.model, folder) >= before


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("bias", [None, "float", "whole"])
@table("storage", STORAGE)
def test_a_batch_norm_with_scales_of_both_signs(runtime, kind, bias, storage, tmp_path):
    n = Net(opset=13)
    y = n.op("Relu", n.bn(layer(n, kind, bias, **storage), 8))
    result = rewrite(runtime, n, y)
    assert folded(result) and not batch_norms(runtime, result)
    assert_keeps_kernels(runtime, n, y, result, tmp_path)
    if runtime is ORT:
        constants = {t.name: numpy_helper.to_array(t) for t in result.model.graph.initializer}
        nodes = [node for node in result.model.graph.node if "Linear" in node.op_type]
        assert "Mul" not in ORT.operators(result.model)
        assert all((constants[node.input[1]] > 0).all() for node in nodes)
        assert sum(node.op_type == "QuantizeLinear" for node in nodes) == 1 + ("stored" in storage)


@pytest.mark.parametrize("kind", ["conv", "depthwise", "gemm", "matmul"])
@pytest.mark.parametrize("bias", [None, "whole"])
@pytest.mark.parametrize("relu", [False, True])
def test_between_quantizers_the_layer_runs_in_integers(runtime, kind, bias, relu, tmp_path):
    n = Net(opset=13)
    y = n.bn(layer(n, kind, bias), 8)
    y = requantized(n, n.op("Relu", y), 0.25, 0) if relu else requantized(n, y, 0.25)
    result = rewrite(runtime, n, y)
    assert folded(result) and not result.report.refusals
    assert integer_kernels(runtime, result.model, tmp_path) == 1
    fused = runtime.run(result.model, n.feeds, optimized=True)
    assert np.abs(fused[0] - ORT.run(n.model([y]), n.feeds)[0]).max() <= 0.25


@pytest.mark.parametrize("kind", ["gemm", "matmul"])
def test_an_integer_bias_takes_a_scale_but_no_shift(kind, tmp_path):
    n = Net(opset=13)
    result = rewrite(ORT, n, n.bn(layer(n, kind, "whole"), 8))
    assert refused(result, "integer bias") and "Mul" not in ORT.operators(result.model)
    assert integer_kernels(ORT, result.model, tmp_path) == 1


def test_a_scale_of_zero(runtime):
    n = Net(opset=13)
    y = n.op("Mul", layer(n, "conv"), n.const(np.arange(8).reshape(8, 1, 1)))
    assert folded(rewrite(runtime, n, y)) == ["folded into the layer before it"]


@pytest.mark.parametrize(("kind", "shape"), [("gemm", ()), ("depthwise", (8, 1, 1))])
def test_into_the_layer_after(runtime, kind, shape):
    n = Net(opset=13)
    x = n.affine(n.op("Tanh", n.input(*LAYERS[kind][2])), *shape)
    assert "folded into the layer after it" in folded(rewrite(runtime, n, layer(n, kind, x=x)))


@pytest.mark.parametrize("stored", [True, False])
def test_a_channel_swap_crosses_the_quantizer(runtime, stored, tmp_path):
    n = Net(opset=13)
    x = requantized(n, n.op("Gather", n.input(1, 3, 4, 4), n.ints(2, 1, 0), axis=1))
    y = requantized(n, n.op("Conv", x, weights(n, (8, 3, 3, 3), stored=stored)[0]))
    result = rewrite(runtime, n, y)
    assert "Gather" not in runtime.operators(result.model)
    assert integer_kernels(runtime, result.model, tmp_path) == 1


def test_weights_that_are_transposed_after_their_quantizer(runtime):
    n = Net(opset=13)
    w = n.op("Transpose", weights(n, (8, 16))[0])
    assert folded(rewrite(runtime, n, n.op("Mul", n.op("MatMul", n.input(2, 16), w), n.signed(8))))


def test_tied_levels_keep_their_scales(runtime):
    n = Net(opset=13)
    w = weights(n, (16, 80), axis=1)[0]
    ends = [n.op("Mul", n.op("MatMul", n.input(2, 16), w), s(80)) for s in (n.positive, n.signed)]
    result = rewrite(runtime, n, *ends)
    assert not folded(result) and refused(result, "stored twice")


SCALES = {
    "scale": lambda n, y: n.op("Mul", y, n.signed(8)),
    "bias and division": lambda n, y: n.op("Div", n.op("Add", y, n.normal(8)), n.signed(8)),
    "batch norm": lambda n, y: n.bn(y, 8),
    "before a float layer": lambda n, y: n.op("MatMul", n.bn(y, 8), n.normal(8, 8)),
}


@table("scaled", SCALES)
def test_no_fold_makes_a_layer_round_its_input(runtime, scaled):
    n = Net(opset=13)
    y = n.op("MatMul", n.input(2, 64), weights(n, (64, 8), axis=1)[0])
    result = rewrite(runtime, n, scaled(n, y))
    assert refused(result, "to 8 bits") if runtime is OV else folded(result)


def test_a_baked_scale_leaves_the_layer_its_kernel():
    n = Net(opset=13)
    model = OV.load(n.model([n.op("MatMul", n.input(2, 64), weights(n, (64, 8), axis=1)[0])]))
    baked = OV.verbs.bake(model, output_normalization=Normalization(0, 3))
    assert folded(baked)
    assert error([3 * OV.run(model, n.feeds)[0]], OV.run(baked.model, n.feeds)) < 1e-5


def blocks(n):
    levels, scale = n.const(n.rng.integers(-9, 9, (16, 8)), np.int8), n.positive(2, 8)
    w = n.op("DequantizeLinear", levels, scale, axis=0, block_size=8)
    return n.op("Mul", n.op("MatMul", n.input(2, 16), w), n.signed(8))


def by_inputs(n):
    return layer(n, "gemm", x=n.op("Mul", n.op("Tanh", n.input(2, 16)), n.signed(16)))


def tiny_scale(n):
    return n.op("Add", n.op("Mul", layer(n, "conv"), n.const(1e-9)), n.const(1))


REFUSALS = {
    "a quantizer rounds": (13, lambda n: n.bn(requantized(n, layer(n, "conv")), 8)),
    "out of its range": (13, lambda n: n.bn(layer(n, "conv", peak=128), 8)),
    "no scale for each": (13, by_inputs),
    "cannot hold": (13, lambda n: n.op("Mul", layer(n, "conv", None), n.const(1e-37))),
    "in blocks": (21, blocks),
    "opset 13": (11, lambda n: n.bn(layer(n, "conv", axis=None), 8)),
    "32 bits": (13, tiny_scale),
}


@pytest.mark.parametrize(
    ("runtime", "reason"),
    [*((ORT, why) for why in REFUSALS), *((OV, why) for why in [*REFUSALS][:5])],
)
def test_refusals(runtime, reason):
    opset_version, build = REFUSALS[reason]
    n = Net(opset=opset_version, ir_version=10)
    model = runtime.load(n.model([build(n)]))
    result = runtime.verbs.optimize(model)
    assert refused(result, reason), result.report
    assert error(runtime.run(model, n.feeds), runtime.run(result.model, n.feeds)) < 1e-5


def fake_quantize(x, low, high, levels):
    bounds = (opset.constant(np.asarray(bound, np.float32)) for bound in (low, high) * 2)
    return opset.fake_quantize(x, *bounds, levels)


def as_trained(w):
    peak = 2.1 * np.abs(w).max(tuple(range(w.ndim - 3, w.ndim)), keepdims=True)
    return fake_quantize(opset.constant(w), -peak, peak, 255)


def as_compressed(w):
    """As NNCF stores them, in a file with f16 constants."""
    scale = np.abs(w).max(tuple(range(w.ndim - 3, w.ndim)), keepdims=True) / 63
    levels = opset.convert(opset.constant(np.rint(w / scale).astype(np.int8)), np.float32)
    return opset.multiply(levels, opset.convert(opset.constant(scale.astype("f2")), np.float32))


@pytest.mark.parametrize("quantize", [as_trained, as_compressed])
@pytest.mark.parametrize("groups", [(), (2,)])
def test_openvinos_own_spellings(quantize, groups, tmp_path):
    rng, x = np.random.default_rng(0), opset.parameter([1, 8, 4, 4], np.float32, name="x")
    w = rng.normal(0, 1, (*groups, 4, 4, 3, 3) if groups else (8, 8, 3, 3)).astype(np.float32)
    convolve = opset.group_convolution if groups else opset.convolution
    y = fake_quantize(x, -128 * STEP, 127 * STEP, 256)
    y = convolve(y, quantize(w), [1, 1], [0, 0], [0, 0], [1, 1])
    numbers = (rng.uniform(low, 2, 8).astype(np.float32) for low in (-2, -2, -2, 0.5))
    model = ov.Model([opset.batch_norm_inference(y, *numbers, 1e-3)], [x])
    result, feeds = OV.verbs.optimize(model), {"x": rng.normal(0, 1, (1, 8, 4, 4)).astype("f4")}
    assert folded(result) and not batch_norms(OV, result)
    assert error(OV.run(model, feeds), OV.run(result.model, feeds)) < 1e-5
    assert integer_kernels(OV, result.model, tmp_path) == 1
    ends = [op for op in result.model.get_ordered_ops() if op.get_type_name() == "FakeQuantize"]
    bounds = [[op.input_value(at).get_node().data for at in (3, 4)] for op in ends]
    assert all((low < high).all() for low, high in bounds)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_the_scale_of_a_quantized_input_stays(runtime, dtype):
    n = Net(opset=13)
    levels = n.feed(n.rng.integers(0, 127, (1, 8, 4, 4)).astype(dtype))
    x = n.op("DequantizeLinear", levels, n.const(STEP), n.const(0, dtype))
    model = runtime.load(n.model([requantized(n, layer(n, "conv", x=x))]))
    assert not runtime.verbs.optimize(model).report.changes


def test_levels_that_an_exact_fold_moves_by_chance_are_no_difference():
    def deep(gain):
        n = Net(opset=13)
        y = n.input(1, 8, 48, 48)
        for _ in range(6):
            y = n.op("Relu", n.bn(layer(n, "conv", x=requantized(n, y, 0.25)), 8))
            y = n.op("Mul", y, n.const(0.2))
        return n.model([n.op("Mul", y, n.const(gain))])

    result = ORT.verbs.optimize(deep(1))
    assert folded(result) and ORT.verbs.verify(deep(1), result).status != "differ"
    assert ORT.verbs.verify(deep(1), deep(1.5)).status == "differ"
