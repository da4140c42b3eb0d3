"""Verification must catch wrong rewrites, and pass right ones."""

import numpy as np
import onnx
import pytest
from PIL import Image

import ort_transforms
from normplugin import NormpluginError
from normplugin.pipeline.steps import Normalize
from ov_normplugin.document import OpenVinoDocument
from tests.support.nets import Net
from tests.support.runtimes import OV
from tests.support.users import (
    BAKE_FRAMES,
    FRAMES,
    IMAGENET,
    command,
    contents,
    image_model,
    pixels,
    refused,
    saved,
)


def network(fault=None, dtype=np.float32, end=None):
    net = Net(dtype=dtype)
    x, weights = net.feed(np.zeros((1, 3, 12, 12)), name="x"), net.normal(8, 3, 3, 3)
    if fault == "swapped channels":
        x = net.op("Gather", x, net.ints(2, 1, 0), axis=1)
    if fault == "factor 255":
        x = net.op("Mul", x, net.const(255))
    mode = "edge" if fault == "wrong border" else "constant"
    x = net.op("Conv", net.op("Pad", x, net.ints(0, 0, 1, 1, 0, 0, 1, 1), mode=mode), weights)
    ones, epsilon = net.const(np.ones(8)), 1e-12 if fault == "dropped epsilon" else 1e-5
    x = net.op("InstanceNormalization", x, ones, ones, epsilon=epsilon)
    if fault == "NaN":
        x = net.op("Mul", x, net.const(np.array([np.nan, *[1] * 7]).reshape(8, 1, 1)))
    if fault == "half a per cent":
        x = net.op("Mul", x, net.const(1.005))
    if fault == "shape":
        x = net.op("Concat", x, x, axis=0)
    return net.model(end(net, x) if end else [x])


def verify(runtime, folder, original, rewritten, *flags, status):
    second = saved(rewritten, folder / "b.onnx")
    if runtime is OV:
        OpenVinoDocument(OV.load(rewritten)).save(second := folder / "b.xml")
    return command("verify", saved(original, folder / "a.onnx"), second, *flags, status=status)


FAULTS = ["swapped channels", "factor 255", "dropped epsilon", "wrong border", "NaN", "shape"]


@pytest.mark.parametrize("fault", [None, *FAULTS, "half a per cent"])
def test_planted_faults(runtime, tmp_path, fault):
    verify(runtime, tmp_path, network(), network(fault), status=int(bool(fault)))


@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_planted_faults_in_f16(runtime, tmp_path, fault):
    models = (network(kind, np.float16) for kind in (None, fault))
    verify(runtime, tmp_path, *models, status=int(bool(fault)))


@pytest.mark.parametrize("fault", [None, "swapped channels", "NaN"])
def test_a_random_output_excuses_no_other(runtime, tmp_path, fault):
    def end(net, x):
        return [x, net.op("Add", x, net.op("RandomUniformLike", x))]

    models = (network(kind, end=end) for kind in (None, fault))
    outcome = verify(runtime, tmp_path, *models, status=1 if fault else 3)
    assert ("new NaN" if fault == "NaN" else "is random") in outcome.out


@pytest.mark.parametrize("numbers", ["--preset inception", "--preset imagenet --color bgr"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_right_bake_passes_where_rounding_is_magnified(runtime, tmp_path, numbers, dtype):
    net = Net(dtype=dtype)
    x = net.op("Conv", net.feed(np.zeros((1, 3, 12, 12))), net.normal(8, 3, 3, 3))
    source, out = saved(net.model([x]), tmp_path / "m.onnx"), tmp_path / f"out{runtime.suffix}"
    assert "Outputs match" in command("bake", source, "-o", out, *numbers.split()).out


@pytest.mark.parametrize("fault", [False, True])
def test_saturated_probabilities_are_no_difference(runtime, tmp_path, fault):
    def detector(shift):
        net = Net()
        x = net.op("Mul", net.op("Cast", net.feed(pixels(1, 64)), to=1), net.const(0.01))
        return net.model([net.op("Sigmoid", net.op("Add", x, net.const(shift)))])

    verify(runtime, tmp_path, detector(-12), detector(-11 if fault else -12.0001), status=fault)


@pytest.mark.parametrize("fault", [False, True])
def test_integer_inputs_get_valid_and_varied_values(runtime, tmp_path, fault):
    def embedding(wrong):
        net = Net()
        table = net.rng.normal(0, 1, (50, 4))
        table[2:] *= 1.1 if wrong else 1
        tokens, mask = (net.feed(np.ones((1, 9), np.int64), ["n", "length"]) for _ in range(2))
        mask = net.op("Unsqueeze", net.op("Cast", mask, to=1), net.ints(2))
        return net.model([net.op("Mul", net.op("Gather", net.const(table), tokens), mask)])

    verify(runtime, tmp_path, embedding(False), embedding(fault), status=int(fault))


def test_a_noisy_baked_model_can_be_extracted(runtime, tmp_path):
    net = Net()
    x = net.conv(net.feed(np.zeros((1, 3, 8, 8))), 4, 3, 3, 3)
    source = saved(
        net.model([net.op("Sin", net.op("Exp", net.op("Mul", net.op("Tanh", x), net.const(7))))]),
        tmp_path / "m.onnx",
    )
    out = tmp_path / f"out{runtime.suffix}"
    command("bake", source, "-o", out, *BAKE_FRAMES)
    command("extract", out, "-o", out)


def test_f64(runtime, tmp_path):
    net = Net(dtype=np.float64)
    source = saved(
        net.model([net.op("MatMul", net.input(2, 3), net.normal(3, 4))]), tmp_path / "m.onnx"
    )
    out = tmp_path / f"out{runtime.suffix}"
    assert "Outputs match" in command("bake", source, "-o", out, "--mean", "1,2,3").out


def test_uint8_is_used_to_its_ends(runtime, tmp_path):
    def clipped(high):
        net = Net()
        x = net.op("Cast", net.feed(pixels(1, 4)), to=1)
        return net.model([net.op("Min", x, net.const(high))])

    verify(runtime, tmp_path, clipped(255), clipped(254), status=1)


def test_a_failed_verification_writes_nothing(runtime, tmp_path, monkeypatch):
    source, out = saved(image_model(), tmp_path / "m.onnx"), tmp_path / f"out{runtime.suffix}"
    out.write_text("the old one")
    before, real = contents(tmp_path), Normalize.affine
    monkeypatch.setattr(Normalize, "affine", lambda *given: real(*given).flipped(-3))
    assert "Outputs differ" in command("bake", source, "-o", out, *BAKE_FRAMES, status=1).out
    assert contents(tmp_path) == before
    command("bake", source, "-o", out, *BAKE_FRAMES, "--no-verify")
    command("verify", source, out, status=1)


def test_an_original_that_cannot_run_is_still_written(tmp_path):
    proto = image_model()
    proto.graph.node[-1].domain = "custom"
    proto.opset_import.append(onnx.helper.make_opsetid("custom", 1))
    source, out = saved(proto, tmp_path / "m.onnx"), tmp_path / "out.onnx"
    assert "Not verified" in command("optimize", source, "-o", out).err
    assert "cannot be run" in command("verify", source, out, status=3).out


def test_an_input_that_nothing_reads(runtime, tmp_path):
    proto = image_model()
    proto.graph.input.append(onnx.helper.make_tensor_value_info("unused", 7, [1]))
    source, out = saved(proto, tmp_path / "m.onnx"), tmp_path / f"out{runtime.suffix}"
    assert "Outputs match" in command("bake", source, "-o", out, *BAKE_FRAMES).out


def test_real_images_and_arrays(runtime, tmp_path):
    source = saved(image_model(declared=["n", 3, "h", "w"]), tmp_path / "m.onnx")
    out, samples = tmp_path / f"out{runtime.suffix}", tmp_path / "samples"
    command("bake", source, "-o", out, *BAKE_FRAMES)
    samples.mkdir()
    assert "no images" in refused(tmp_path, "verify", source, out, "--images", samples)
    Image.fromarray(pixels(30, 20, 3)).save(samples / "a.jpg")
    Image.fromarray(pixels(30, 20)).save(samples / "b.png")
    np.save(samples / "c.npy", pixels())
    np.savez(samples / "d.npz", image=pixels())
    assert "relu" in command("verify", source, out, "--images", samples).out
    command("verify", out, source, "--images", *samples.iterdir())
    command("verify", source, source, "--images", samples / "a.jpg")
    (samples / "e.png").write_text("no image")
    assert "e.png" in refused(tmp_path, "verify", source, out, "--images", samples)


def test_samples_are_never_cast_into_other_values(runtime):
    original = runtime.load(image_model())
    baked = runtime.verbs.bake(original, IMAGENET, FRAMES)
    assert runtime.verbs.verify(original, baked, samples=pixels(dtype=float)).ok
    for sample in (pixels() / 255, pixels(dtype=int) - 128, np.full((1, 8, 10, 3), np.nan)):
        with pytest.raises(NormpluginError, match="takes uint8, which cannot hold"):
            runtime.verbs.verify(original, baked, samples=sample)


@pytest.mark.parametrize(
    ("name", "dtype", "unit"), [("a.png", "u2", 16), ("a.tif", "i4", 99), ("a.tif", "f4", 1e-3)]
)
def test_a_deep_scan_is_no_blank_picture(tmp_path, name, dtype, unit):
    """The two agree on a picture of one colour."""
    Image.fromarray(((pixels(8, 10, dtype=float) + 20) * unit).astype(dtype)).save(tmp_path / name)
    (tmp_path / f"._{name}").write_bytes(b"what macOS keeps about it")
    flipped = image_model(lambda net, x: net.op("Gather", x, net.ints(*range(7, -1, -1)), axis=2))
    found = ort_transforms.verify(image_model(), flipped, samples=tmp_path)
    assert found.status == "differ"
    assert ort_transforms.verify(flipped, flipped, samples=tmp_path).ok


def test_an_image_keeps_its_order_of_levels_in_int8(tmp_path):
    Image.fromarray(pixels(8, 10, 3) // 2 + 128).save(tmp_path / "bright.png")
    net = Net()
    x = net.op("Cast", net.feed(np.zeros((1, 3, 8, 10), np.int8)), to=1)
    models = net.model([net.op("Identity", x)]), net.model([net.op("Relu", x)])
    found = ort_transforms.verify(*models, samples=tmp_path)
    assert found.ok, found


def test_models_that_were_baked_differently_are_not_compared(tmp_path):
    source, first, second = saved(image_model(), tmp_path / "m.onnx"), "1.onnx", "2.onnx"
    command("bake", source, "-o", tmp_path / first, *BAKE_FRAMES)
    command("bake", source, "-o", tmp_path / second, "--preset", "imagenet")
    assert "with their original" in refused(tmp_path, "verify", tmp_path / first, tmp_path / second)


def test_an_output_that_is_listed_twice(runtime, tmp_path):
    model = network(end=lambda net, x: [x, x])
    verify(runtime, tmp_path, model, model, status=0)
