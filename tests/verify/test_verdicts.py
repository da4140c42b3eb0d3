"""A verdict claims only what was compared, and blames the side that is at fault."""

import json
import os

import numpy as np
import openvino
import pytest
from onnx import numpy_helper

import ort_transforms
import ov_normplugin
from normplugin import NormpluginError
from ort_transforms import run as ort_run
from ort_transforms.document import OnnxDocument
from ov_normplugin.document import OpenVinoDocument
from tests.support.nets import Net
from tests.support.runtimes import OV
from tests.support.users import (
    FRAMES,
    IMAGENET,
    command,
    contents,
    image_model,
    normalizing,
    refused,
    saved,
)

FAULTS = {
    "zeroed": np.zeros_like,
    "halved": lambda weights: weights / 2,
    "negated": np.negative,
    "swapped": lambda weights: weights[:, ::-1],
}


def detector(dtype=np.float32, bias=-4):
    """Conv, BatchNorm and Relu three times, and a map of probabilities that are mostly low."""
    net = Net(dtype=dtype)
    x = net.feed(np.zeros((1, 3, 16, 16)), ["n", 3, "h", "w"], "image")
    for before in (3, 8, 8):
        weights = net.const(net.rng.normal(0, (9 * before) ** -0.5, (8, before, 3, 3)))
        x = net.op("Relu", net.bn(net.op("Conv", x, weights, pads=[1] * 4), 8))
    x = net.op("Conv", x, net.const(net.rng.normal(0, 0.3, (1, 8, 1, 1))), net.const([bias]))
    return net.model([net.op("Sigmoid", x)])


def planted(model, fault, layer):
    name = [node.input[1] for node in model.graph.node if node.op_type == "Conv"][layer]
    (tensor,) = (each for each in model.graph.initializer if each.name == name)
    tensor.CopyFrom(numpy_helper.from_array(FAULTS[fault](numpy_helper.to_array(tensor)), name))
    return model


def verdict(runtime, original, other, **options):
    return runtime.verbs.verify(runtime.load(original), runtime.load(other), **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_each_planted_fault_is_caught(runtime, dtype):
    found = {
        (fault, layer): verdict(runtime, detector(dtype), planted(detector(dtype), fault, layer))
        for fault in FAULTS
        for layer in (0, -1)
    }
    assert {key: each.status for key, each in found.items()} == dict.fromkeys(found, "differ")
    original = runtime.load(detector(dtype))
    assert runtime.verbs.verify(original, runtime.verbs.optimize(original)).ok


def test_a_saturated_detector_is_not_verified(runtime, tmp_path):
    found = verdict(runtime, detector(bias=-1e4), planted(detector(bias=-1e4), "zeroed", 0))
    assert (found.status, found.ok, bool(found)) == ("not verified", False, False)
    assert str(found).startswith("Not verified")
    source, out = saved(detector(bias=-1e4), tmp_path / "m.onnx"), tmp_path / f"o{runtime.suffix}"
    before = contents(tmp_path)
    command("optimize", source, "-o", out, "--strict", status=3)
    assert contents(tmp_path) == before
    assert "saturated" in command("optimize", source, "-o", out).err
    command("verify", source, out, status=3)


def test_a_few_labels_do_not_agree_by_chance(runtime):
    def model(gain):
        net = Net()
        scores = net.op("MatMul", net.input(1, 16), net.const(net.rng.normal(0, gain, (16, 16))))
        label = net.op("ArgMax", net.op("Add", scores, net.normal(16)), axis=1)
        return net.model([net.op("Cast", label, to=1)])

    assert verdict(runtime, model(1), model(0.5)).status == "differ"
    assert "match on 36 samples" in str(verdict(runtime, model(1), model(1)))


def test_samples_lie_around_the_mean_that_a_model_subtracts(runtime):
    def model(std):
        net = Net()
        x = net.op("Sub", net.input(1, 4, declared=["n", 4]), net.const([900, 5000, -3000, 2000]))
        scores = net.op("MatMul", net.op("Div", x, net.const([std, 3, 5, 8])), net.normal(4, 3))
        return net.model([net.op("Cast", net.op("ArgMax", scores, axis=1), to=1)])

    assert verdict(runtime, model(2), model(2)).ok
    assert verdict(runtime, model(2), model(2.5)).status == "differ"


def test_a_constant_output_beside_a_live_one(runtime):
    def model(anchors):
        net = Net()
        return net.model([net.op("Relu", net.input(2, 9)), net.op("Abs", net.const(anchors))])

    assert verdict(runtime, model([1, 2]), model([1, 2])).ok
    assert verdict(runtime, model([1, 2]), model([1, 3])).status == "differ"


@pytest.mark.parametrize("mask", [-1e4, -1e9])
def test_a_mask_hides_nothing(runtime, mask):
    def model(name):
        net = Net(name)
        logits = net.op("MatMul", net.input(2, 8), net.normal(8, 4))
        return net.model([net.op("Where", net.const([1, 1, 1, 0], bool), logits, net.const(mask))])

    assert verdict(runtime, model("a"), model("b")).status == "differ"
    assert verdict(runtime, model("a"), model("a")).ok


@pytest.mark.parametrize("fault", [1, 1.05, 1.5])
def test_an_original_with_a_one_pass_variance_is_refereed(runtime, fault):
    def model(one_pass, gain=1):
        net = Net()
        table = net.const(net.rng.normal(300, 1, (256, 32)))
        x = net.op("Gather", table, net.feed(np.zeros((2, 40), np.int32)))
        mean = net.mean(x, -1)
        centred = net.op("Sub", x, mean)
        if one_pass:
            variance = net.op("Sub", net.mean(net.op("Mul", x, x), -1), net.op("Mul", mean, mean))
        else:
            variance = net.mean(net.op("Mul", centred, centred), -1)
        std = net.op("Sqrt", net.op("Add", variance, net.const(1e-5)))
        return net.model([net.op("Mul", net.op("Div", centred, std), net.const(gain))])

    # The original errs by some per cent, as would any right model that kept its spelling.
    found = verdict(runtime, model(True), model(False, fault))
    assert found.status == {1: "match", 1.05: "not verified", 1.5: "differ"}[fault]
    assert fault != 1 or "float64" in str(found)


@pytest.mark.parametrize("data", [None, "weights"])
def test_the_rewrite_of_an_inexact_group_normalization(runtime, tmp_path, data):
    net = Net(opset=21, ir_version=10)
    x = net.input(1, 8, 4, 4, declared=["n", 8, "h", "w"])
    x = net.op("GroupNormalization", x, net.positive(8), net.normal(8), num_groups=2)
    source = saved(net.model([x]), tmp_path / "m.onnx", data)
    np.save(sample := tmp_path / "far.npy", net.rng.normal(100, 1, (1, 8, 9, 9)))
    out = tmp_path / f"out{runtime.suffix}"
    assert "float64" in command("optimize", source, "-o", out, "--strict", "--arrays", sample).out


def scaled(gain=1.0, narrow_part=False):
    net = Net()
    x = net.op("MatMul", net.input(4, 16), net.const(net.rng.normal(0, gain, (16, 16))))
    if narrow_part:
        x = net.op("Add", x, net.op("Cast", net.const([0], np.float16), to=1))
    return net.model([x])


def test_a_narrow_part_widens_no_tolerance(runtime):
    found = verdict(runtime, scaled(), scaled(1.003, narrow_part=True))
    assert (found.status, found.tolerance) == ("differ", 1e-4)
    assert "The f32 tolerance" in str(found)


def test_an_f16_copy_gets_its_tolerance_unless_we_made_it(tmp_path, monkeypatch):
    source, narrow = saved(scaled(), tmp_path / "m.onnx"), tmp_path / "f16.xml"
    openvino.save_model(OV.load(scaled()), narrow, compress_to_fp16=True)
    assert "The f16 tolerance of 0.01 applied" in command("verify", source, narrow).out
    monkeypatch.setattr(
        OpenVinoDocument, "dump", lambda self, to: openvino.save_model(self.model(), to)
    )
    command("optimize", source, "-o", tmp_path / "out.xml", status=1)


def test_tolerance_cosine_and_top1(runtime, tmp_path):
    found = verdict(runtime, scaled(), scaled(1.03), tolerance=0.05)
    (output,) = found.outputs.values()
    assert found.ok
    assert (output["cosine"], output["top1"]) == pytest.approx((1, 1))
    assert output["difference"] == pytest.approx(0.03, rel=1e-3)
    assert not verdict(runtime, scaled(), scaled(1.03), tolerance=0.02).ok
    files = [saved(scaled(gain), tmp_path / f"{gain}.onnx") for gain in (1, 1.03)]
    assert "cosine 1.000000, top-1 agrees" in command("verify", *files, "--tolerance", 0.05).out
    for bad in ("-1", "nan", "inf"):
        assert "--tolerance" in refused(tmp_path, "verify", *files, "--tolerance", bad)


def test_results_are_verified_as_they_are(runtime):
    original = runtime.load(image_model())
    baked = runtime.verbs.bake(original, IMAGENET, FRAMES)
    assert runtime.verbs.verify(original, baked).ok
    assert runtime.verbs.verify(
        original, baked.model, samples=np.arange(240).reshape(1, 8, 10, 3)
    ).ok
    assert runtime.verbs.verify(baked, runtime.verbs.extract(baked.model)).ok


def test_python_agrees_with_the_command_line_after_extract(runtime, tmp_path):
    net = Net()
    x = net.feed(np.zeros((1, 3, 12, 14), np.uint8), name="image")
    x = net.op("Resize", x, "", "", net.ints(1, 3, 8, 10), mode="linear")
    x = net.conv(normalizing(net, net.op("Cast", x, to=1)), 4, 3, 3, 3)
    source = saved(net.model([x]), tmp_path / "m.onnx")
    printed = command("extract", source, "-o", tmp_path / f"out{runtime.suffix}", "--json").out
    assert "whole numbers" in printed
    found = runtime.verbs.verify(source, runtime.verbs.extract(source))
    assert found.ok
    assert found.as_dict() == json.loads(printed)["verification"]
    loaded = runtime.load(net.model([x]))
    assert runtime.verbs.verify(loaded, runtime.verbs.extract(loaded)).ok


def test_a_random_length_is_no_difference():
    def model(length):
        net = Net()
        x = net.op("Tile", net.input(4, declared=["n"]), net.ints(length))
        return net.model([net.op("Add", x, net.op("RandomUniformLike", x))])

    assert "it is random" in str(ort_transforms.verify(model(2), model(3)))


@pytest.mark.parametrize("bounds", [(120, 130), (2, 9), (100, -1)])
def test_guessed_sizes_respect_bounds(bounds):
    model = OV.load(image_model(declared=["n", 3, "h", "w"]))
    model.reshape([openvino.Dimension(3, 4), 3, *[openvino.Dimension(*bounds)] * 2])
    assert ov_normplugin.verify(model, ov_normplugin.optimize(model)).ok
    with pytest.raises(NormpluginError, match="bounds"):
        ov_normplugin.verify(model, model, shapes={"image": [3, 3, 1, 1]})


def test_a_complete_sample_serves_where_no_guess_does(runtime):
    net = Net()
    x = net.op("Reshape", net.input(1, 77, declared=["n", "length"]), net.ints(7, 11))
    model = net.model([net.op("Tanh", x)])
    assert "cannot be run" in str(verdict(runtime, model, model))
    assert verdict(runtime, model, model, samples=net.feeds).ok
    with pytest.raises(NormpluginError, match=r"a sample is \[77\]"):
        verdict(runtime, model, model, samples=np.ones(77))


def test_a_generated_mask_is_as_long_as_the_given_tokens(runtime):
    net = Net()
    tokens, mask = (net.feed(np.ones((1, 9), np.int64), ["n", "length"], name) for name in "tm")
    model = net.model([net.op("Cast", net.op("Mul", tokens, mask), to=1)])
    assert verdict(runtime, model, model, samples={"t": np.arange(9)[None]}).ok


def crashing(path, mode):
    """Stands in for a runtime. It dies on the models that hold the op which the folder names."""
    op, modes = json.loads((path.parent / "crash").read_text())
    if op.encode() in path.read_bytes() and mode in modes:
        os._exit(70)
    return ort_run.open_file(path, mode)


@pytest.mark.parametrize(
    ("op", "modes", "status", "words"),
    [
        ("Relu", ["plain"], 3, "the original cannot be run: ONNX Runtime crashed"),
        ("Relu", ["optimized"], 3, "the original fails in the same way: ONNX Runtime crashed"),
        ("Abs", ["optimized"], 1, "the other model does not: ONNX Runtime crashed"),
    ],
)
def test_a_crash_ends_in_a_message(tmp_path, monkeypatch, op, modes, status, words):
    monkeypatch.setattr(OnnxDocument, "opener", lambda _: crashing)
    (tmp_path / "crash").write_text(json.dumps([op, modes]))
    first = saved(image_model(), tmp_path / "a.onnx")
    second = saved(image_model(lambda net, x: net.op("Abs", x)), tmp_path / "b.onnx")
    assert words in command("verify", first, second, status=status).out
    monkeypatch.undo()
    assert ort_transforms.verify(first, first).ok


def test_a_second_size_suits_both_runtimes(tmp_path):
    """ONNX Runtime pools a picture that is lower than the window, and OpenVINO refuses it."""
    n = Net()
    x = n.input(1, 3, 96, 96, declared=(1, 3, "h", "w"))
    y = n.op("AveragePool", n.bn(n.conv(x, 4, 3, 1, 1), 4), kernel_shape=[3, 80], strides=[3, 80])
    source = saved(n.model([y]), tmp_path / "m.onnx")
    assert "Outputs match" in command("optimize", source, "-o", tmp_path / "out.xml").out
