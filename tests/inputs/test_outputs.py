"""Steps at an output, against the original followed by NumPy."""

import json

import numpy as np
import onnx
import pytest

from normplugin import InputFormat, Normalization, NormpluginError
from normplugin.pipeline.steps import Denormalize
from tests.support.nets import Net
from tests.support.runtimes import ORT, OV, error
from tests.support.users import (
    BAKE_FRAMES,
    FRAMES,
    IMAGENET,
    MEAN,
    STD,
    baked_by_flags,
    command,
    copying,
    expected,
    hooked,
    normalized,
    pixels,
    refused,
    saved,
)

BOTH_ENDS = " ".join([*BAKE_FRAMES, *(word.replace("--", "--out-") for word in BAKE_FRAMES)])
X = normalized(pixels()).astype(np.float32)


def upscaler(end=None, declared=("n", 3, "h", "w"), **options):
    net = Net(**options)
    weights = net.const(net.rng.normal(0, 0.2, (12, 3, 3, 3)))
    y = net.op("Conv", net.feed(X, declared, "image"), weights, pads=[1] * 4)
    y = net.op("DepthToSpace", y, blocksize=2)
    return net.model(end(net, y) if end else [y])


def as_frames(y, top=255):
    return (y.transpose(0, 2, 3, 1) * STD + MEAN).clip(0, top)[..., ::-1]


def assert_rounded(got, want, dtype=np.uint8):
    assert got.dtype == dtype and got.shape == want.shape
    assert np.abs(got - want).max() <= 0.51


def test_frames_in_and_frames_out(runtime, tmp_path):
    file, said = baked_by_flags(runtime, tmp_path, upscaler(), BOTH_ENDS, checked=True)
    name = upscaler().graph.output[0].name
    assert f"Output {name!r} gives u8 [?, ?, ?, 3] bgr in 0..255." in said
    assert_rounded(runtime.run(file, {"image": pixels()})[0], as_frames(expected(upscaler(), X)[0]))
    assert "baked: de-normalize with rescale 1/255" in command("inspect", file).out
    assert "already baked" in refused(tmp_path, "bake", file, "-o", file, "--out-mean", "1")

    bare = tmp_path / f"bare{runtime.suffix}"
    settings = json.loads(command("extract", file, "-o", bare, "--strict").out)
    assert settings["outputs"][name]["given"] == {"dtype": "u8", "layout": "nhwc", "color": "bgr"}
    assert error(expected(upscaler(), X), runtime.run(str(bare), {"image": X})) < 1e-5
    assert runtime.verbs.verify(tmp_path / "in.onnx", runtime.verbs.extract(file)).ok


ENDS = {
    "a layer": None,
    "a clip of its own": lambda net, y: [net.op("Clip", y, net.const(-1), net.const(1))],
    "an activation": lambda net, y: [net.op("Tanh", y)],
    "another reader": lambda net, y: [y, net.op("Flatten", net.op("Relu", y))],
}


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("dtype", ["u8", "u16", "f16", None])
@pytest.mark.parametrize("layout", ["nhwc", None])
@pytest.mark.parametrize("opset", [9, 17])
def test_any_format_there_and_back(runtime, end, dtype, layout, opset):
    proto = upscaler(ENDS[end] if opset > 9 or "clip" not in end else None, opset=opset)
    (y, *others), wanted = expected(proto, X), InputFormat(dtype, layout, "bgr")
    baked = runtime.verbs.bake(
        runtime.load(proto), output_normalization=IMAGENET, output_format=wanted
    )
    got, *rest = runtime.run(baked.model, {"image": X})
    got = got if layout else got.transpose(0, 2, 3, 1)
    if dtype in ("u8", "u16"):
        kind = np.uint8 if dtype == "u8" else np.uint16
        assert_rounded(got, as_frames(y, np.iinfo(kind).max), kind)
    else:
        want = (y.transpose(0, 2, 3, 1) * STD + MEAN)[..., ::-1]
        assert error([want], [got]) < (1e-3 if dtype else 1e-5)
    assert error(others, rest) < 1e-5

    bare = runtime.verbs.extract(baked.model)
    assert list(bare.output_normalizations.values()) == [IMAGENET.in_input_units()]
    assert error([y, *others], runtime.run(bare.model, {"image": X})) < 1e-5
    if runtime is ORT:
        onnx.checker.check_model(baked.model, full_check=True)
        assert bare.model.graph.output == proto.graph.output
    else:
        names = [{each.name} for each in proto.graph.output]
        assert [port.names for port in bare.model.outputs] == names
        assert [port.names for port in baked.model.outputs] == names


def test_the_scale_and_shift_fold_into_the_last_layer(runtime, tmp_path):
    net = Net()
    proto = net.model([net.op("Gemm", net.input(4, 3), net.normal(3, 2), net.normal(2))])
    file, _ = baked_by_flags(runtime, tmp_path, proto, "--out-mean 20,100 --out-std 5,40")
    want = ORT.run(proto, net.feeds)[0] * [5, 40] + [20, 100]
    assert error([want], runtime.run(file, net.feeds)) < 1e-6
    model = onnx.load(file) if runtime is ORT else OV.core.read_model(file)
    layer = ["Gemm"] if runtime is ORT else ["Parameter", "MatMul", "Add", "Result"]
    assert [each for each in runtime.operators(model) if each != "Constant"] == layer


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_they_and_the_swap_fold_through_a_pixel_shuffle(runtime, mode):
    proto = upscaler()
    proto.graph.node[-1].attribute.append(onnx.helper.make_attribute("mode", mode))
    model = runtime.load(proto)
    baked = runtime.verbs.bake(model, output_normalization=IMAGENET, output_format=FRAMES)
    gone = {"Mul", "Multiply", "BatchNormalization", "Gather"}
    assert not gone & set(runtime.operators(baked.model))
    assert_rounded(runtime.run(baked.model, {"image": X})[0], as_frames(expected(proto, X)[0]))


def test_a_clip_in_the_units_that_are_given(runtime, tmp_path):
    flags = "--out-std 10 --out-clip -5,5 --out-dtype f16"
    file, _ = baked_by_flags(runtime, tmp_path, copying(*X.shape), flags, checked=True)
    assert error([(X * 10).clip(-5, 5)], runtime.run(file, {"x": X})) < 1e-3
    assert error([X], runtime.run(runtime.verbs.extract(file).model, {"x": X})) < 1e-6


def test_openvino_extracts_what_was_baked_in_onnx(tmp_path):
    """Its importer spells a clip as a maximum and a minimum."""
    flags = f"{BOTH_ENDS} --clip 9,99 --out-clip 20,200"
    bare = OV.verbs.extract(baked_by_flags(ORT, tmp_path, upscaler(), flags)[0]).model
    assert error(expected(upscaler(), X), OV.run(bare, {"image": X})) < 1e-5


def test_clips_on_both_sides_of_the_numbers(runtime):
    bounds = {"clip": ([0, 10, 20], [200, 210, 220]), "clip_normalized": (-1, 1.5)}
    numbers, (y,) = Normalization(MEAN, STD, color="rgb", **bounds), expected(upscaler(), X)
    original, wanted = runtime.load(upscaler()), InputFormat("f32", "nhwc", "bgr")
    baked = runtime.verbs.bake(original, output_normalization=numbers, output_format=wanted).model
    want = (y.clip(-1, 1.5).transpose(0, 2, 3, 1) * STD + MEAN).clip(*bounds["clip"])[..., ::-1]
    assert error([want], runtime.run(baked, {"image": X})) < 1e-5
    assert error([y], runtime.run(runtime.verbs.extract(baked).model, {"image": X})) < 1e-5


def test_verification_sees_a_level_too_much(tmp_path, monkeypatch):
    real = Denormalize.write
    monkeypatch.setattr(Denormalize, "write", lambda *given: real(*given) + 0.7)
    source, out = saved(upscaler(), tmp_path / "m.onnx"), tmp_path / "out.onnx"
    assert "differ" in command("bake", source, "-o", out, *BOTH_ENDS.split(), status=1).out


def test_hooks_bake_an_output_once(runtime, tmp_path):
    source, path = saved(upscaler(), tmp_path / "m.onnx"), tmp_path / f"b{runtime.suffix}"
    arguments = {"output_normalization": IMAGENET, "output_format": FRAMES}
    runtime.verbs.bake(source, **arguments).save(path)
    for each in (source, path):
        model = hooked(runtime, each, **arguments)
        got = model.run(None, {"image": X})[0] if runtime is ORT else model(X)[0]
        assert_rounded(got, as_frames(expected(upscaler(), X)[0]))
    with pytest.raises(NormpluginError, match="already baked"):
        hooked(runtime, path, output_normalization=IMAGENET)


def test_a_models_own_denormalization_is_shown_and_warned_of(runtime):
    def end(net, y):
        y = net.op("Mul", net.op("Tanh", y), net.const(127.5))
        return [net.op("Clip", net.op("Add", y, net.const(127.5)), net.const(0), net.const(255))]

    model = runtime.load(upscaler(end))
    assert "de-normalize with mean [127.5], std [127.5]" in str(runtime.verbs.inspect(model))
    with pytest.warns(RuntimeWarning, match="already ends in a scale or shift"):
        runtime.verbs.bake(model, output_normalization=IMAGENET)
    assert "Outputs:" not in str(runtime.verbs.inspect(runtime.load(upscaler())))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--out-mean 1,2", "but 2 values"),
        ("--out-mean 1 --out-name other", "no output 'other'"),
        ("--out-preset unit --out-std 2", "not both"),
        ("--out-color nv12", "cannot be given as nv12"),
        ("--out-mean 0.5 --out-std 0.5 --out-dtype u8", "--out-rescale 1/255"),
        ("--preset unit --out-name y", "no flag says what to do"),
    ],
)
def test_bad_flags(tmp_path, flags, words):
    source = saved(upscaler(), tmp_path / "m.onnx")
    assert words in refused(tmp_path, "bake", source, "-o", tmp_path / "out.onnx", *flags.split())
