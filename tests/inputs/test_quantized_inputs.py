"""Baking into models that take levels, or that quantize their input at once."""

import numpy as np
import onnx
import openvino as ov
import pytest
from openvino import opset13 as opset

from normplugin import InputFormat, Normalization
from tests.support.checks import table
from tests.support.nets import Net
from tests.support.quantized import integer_kernels, requantized, weights
from tests.support.runtimes import ORT, OV, error
from tests.support.users import command

UNIT, HALF = Normalization(0, 1, 1 / 255, "rgb"), Normalization(0.5, 0.5, 1 / 255, "rgb")
IMAGENET = Normalization([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], 1 / 255, "rgb")
FRAME = (
    np.random.default_rng(0).permutation(np.arange(768) % 256).astype("u1").reshape(1, 16, 16, 3)
)
QUANTIZERS = {"QuantizeLinear", "FakeQuantize"}

# The numbers, the model's scale, zero point and type, and whether the two cancel.
CASES = {
    "int8": (UNIT, 1 / 255, -128, np.int8, True),
    "uint8": (UNIT, 1 / 255, 0, np.uint8, True),
    "halves, int8": (HALF, 2 / 255, 0, np.int8, True),
    "halves, uint8": (HALF, 2 / 255, 127, np.uint8, True),
    "nearly": (HALF, 1 / 128, 128, np.uint8, False),
    "by channel": (IMAGENET, 0.0187, -14, np.int8, False),
}


def network(scale, zero, dtype, takes_floats=False, requantizes=False):
    n = Net(opset=13)
    x = n.feed(np.zeros((1, 3, 16, 16), np.float32 if takes_floats else dtype), name="x")
    if takes_floats:
        x = requantized(n, x, scale, zero, dtype)
    else:
        x = n.op("DequantizeLinear", x, n.const(scale), n.const(zero, dtype))
    y = n.op("Conv", x, weights(n, (8, 3, 3, 3))[0])
    return n.model([requantized(n, y) if requantizes else y])


def normalized(numbers):
    return ((FRAME / 255 - numbers.mean) / numbers.std).transpose(0, 3, 1, 2)


@table("case", CASES)
@pytest.mark.parametrize("color", ["rgb", "bgr"])
def test_a_model_that_takes_levels(runtime, case, color):
    numbers, scale, zero, dtype, cancels = case
    model, limits = network(scale, zero, dtype), np.iinfo(dtype)
    levels = np.rint(normalized(numbers) / scale) + zero
    levels = FRAME.transpose(0, 3, 1, 2).astype(int) + limits.min if cancels else levels
    feeds = {"x": levels.clip(limits.min, limits.max).astype(dtype)}
    baked = runtime.verbs.bake(runtime.load(model), numbers, InputFormat("u8", "nhwc", color))
    frame = FRAME[..., ::-1].copy() if color == "bgr" else FRAME
    assert error(ORT.run(model, feeds), runtime.run(baked.model, {"x": frame})) < 1e-5
    assert bool(QUANTIZERS & {*runtime.operators(baked.model)}) != cancels
    back = runtime.verbs.extract(baked.model)
    assert "quantize to" in str(back.report)
    assert error(runtime.run(runtime.load(model), feeds), runtime.run(back.model, feeds)) < 1e-5


@pytest.mark.parametrize("name", ["int8", "uint8", "by channel"])
def test_a_model_that_quantizes_its_input(runtime, name):
    numbers, scale, zero, dtype, cancels = CASES[name]
    model, feeds = network(scale, zero, dtype, True), {"x": normalized(numbers).astype("f4")}
    baked = runtime.verbs.bake(runtime.load(model), numbers, InputFormat("u8", "nhwc", "bgr"))
    expected = ORT.run(model, feeds)
    assert error(expected, runtime.run(baked.model, {"x": FRAME[..., ::-1].copy()})) < 1e-5
    assert bool(QUANTIZERS & {*runtime.operators(baked.model)}) != cancels
    assert error(expected, runtime.run(runtime.verbs.extract(baked.model).model, feeds)) < 1e-5


def test_halves_that_the_models_own_quantizer_rounds_do_not_cancel(runtime):
    model = runtime.load(network(2 / 255, 128, np.uint8, takes_floats=True))
    assert QUANTIZERS & {
        *runtime.operators(runtime.verbs.bake(model, HALF, InputFormat("u8")).model)
    }


@pytest.mark.parametrize("name", ["int8", "uint8", "by channel"])
@pytest.mark.parametrize("takes_floats", [False, True])
def test_the_first_layer_runs_in_integers(runtime, name, takes_floats, tmp_path):
    numbers, *quantizer, _ = CASES[name]
    model = runtime.load(network(*quantizer, takes_floats, requantizes=True))
    baked = runtime.verbs.bake(model, numbers, InputFormat("u8", "nhwc", "bgr"))
    assert integer_kernels(runtime, baked.model, tmp_path) == 1


def test_a_fake_quantize_cancels_too():
    x = opset.parameter([1, 3, 16, 16], np.float32, name="x")
    y = opset.fake_quantize(x, *(opset.constant(np.float32(b)) for b in (0, 1, 0, 1)), 256)
    baked = OV.verbs.bake(ov.Model([opset.tanh(y)], [x]), UNIT, InputFormat("u8", "nhwc")).model
    assert "FakeQuantize" not in OV.operators(baked)
    assert error([np.tanh(normalized(UNIT))], OV.run(baked, {"x": FRAME})) < 1e-5


def test_frames_of_any_size_are_verified(runtime, tmp_path):
    onnx.save(network(0.0187, -14, np.int8), source := tmp_path / "in.onnx")
    flags = "--preset", "imagenet", "--dtype", "u8", "--layout", "nhwc", "--resize", "letterbox"
    ran = command("bake", source, "-o", tmp_path / f"out{runtime.suffix}", *flags, "--verbose")
    assert "Outputs match" in ran.out and "quantize to int8" in ran.out
