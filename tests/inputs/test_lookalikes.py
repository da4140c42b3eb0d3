"""Inputs that resemble a colour picture or a padded waveform, and are none."""

import numpy as np
import pytest

from normplugin import InputFormat, Normalization
from normplugin.pipeline import record
from tests.support.nets import Net
from tests.support.runtimes import ORT, error
from tests.support.users import (
    FRAMES,
    baked_by_flags,
    command,
    copying,
    hooked,
    image_model,
    normalizing,
    pixels,
    refused,
    saved,
)

UNIT = Normalization.preset("unit")


def masked(shape, *others):
    net = Net()
    x = net.feed(np.zeros(1), shape, "x")
    names = ("attention_mask", *others)
    rest = [net.feed(np.zeros(1, np.int64), ["n", "t"], name) for name in names]
    return net.model([net.op("Neg", x), *(net.op("Cast", each, to=1) for each in rest)])


def test_the_mask_of_a_text_is_not_laid_on_a_picture(runtime):
    model = runtime.load(masked(["n", "c", "h", "w"], "input_ids"))
    baked = runtime.verbs.bake(model, {"x": Normalization(standardize=(1, 2, 3))})
    x, ids = pixels(1, 3, 4, 4, dtype=np.float32), np.array([[1, 1, 0]])
    got = runtime.run(baked.model, {"x": x, "attention_mask": ids, "input_ids": ids})[0]
    assert error([(x.mean() - x) / x.std()], [got]) < 1e-5


def test_a_mask_that_cannot_be_used_is_warned_of(runtime):
    with pytest.warns(RuntimeWarning, match="padding counts in the statistics"):
        runtime.verbs.bake(runtime.load(masked(["n", 80, "t"])), Normalization(standardize=(1, 2)))


def test_an_axis_that_is_named_twice_counts_once():
    baked, x = ORT.verbs.bake(copying(2, 9), Normalization(standardize=(-1, 1))), pixels(2, 9)
    want = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    (pipeline,) = record.decode(baked.model.metadata_props[0].value).inputs.values()
    assert error([want], ORT.run(baked.model, {"x": x.astype(np.float32)})) < 1e-5
    assert error([want], [pipeline.apply(x)]) < 1e-5


def test_a_bias_is_no_denormalization(runtime):
    net = Net()
    y = net.op("Conv", net.input(1, 3, 8, 8), net.normal(3, 3, 1, 1))
    model = runtime.load(net.model([net.op("Add", y, net.normal(3, 1, 1))]))
    assert "de-normalize" not in str(runtime.verbs.inspect(model))


def test_statistics_come_out_of_a_model_of_unknown_rank():
    proto, x = image_model(), pixels(1, 3, 8, 10, dtype=np.float32)
    proto.graph.input[0].type.tensor_type.ClearField("shape")
    bare = ORT.verbs.extract(ORT.verbs.bake(proto, Normalization(standardize=(2, 3))).model).model
    assert error(ORT.run(proto, {"image": x}), ORT.run(bare, {"image": x})) < 1e-5


@pytest.mark.parametrize(
    ("shape", "flags"),
    [
        (("n", 16, 3), "--mean 30,40,50 --std 9"),
        ((1, 1, 8, 8), "--mean 93 --std 141 --clip -1000,1000"),
        ((1, 1, 8, 8, 8), "--mean 93 --std 141"),
        ((1, 16), "--preset unit --dtype u8"),
        ((1, 16), "--out-preset unit"),
    ],
)
def test_measurements_get_no_range_or_colour(tmp_path, shape, flags):
    file, said = baked_by_flags(ORT, tmp_path, copying(*shape), flags)
    said += command("inspect", file).out
    assert "0..255" not in said and " rgb" not in said


@pytest.mark.parametrize("fed", [FRAMES, InputFormat("u8", "nhwc")])
def test_a_preset_of_equal_numbers_serves_a_gray_model_once(runtime, tmp_path, fed):
    source = saved(copying(1, 1, 8, 10), tmp_path / "m.onnx")
    arguments = {"normalization": UNIT, "input_format": fed}
    runtime.verbs.bake(source, **arguments).save(path := tmp_path / f"b{runtime.suffix}")
    model, gray = hooked(runtime, path, **arguments), pixels(1, 8, 10, 1)
    x = gray.repeat(3 if fed.color else 1, -1)
    got = model.run(None, {"x": x})[0] if runtime is ORT else model(x)[0]
    assert error([gray.transpose(0, 3, 1, 2) / 255], [got]) < 1e-5


@pytest.mark.parametrize(
    ("channels", "flags", "words"),
    [
        (1, "--reverse_input_channels --resize stretch", "does not have 3 channels"),
        (3, "--model-color gray --color gray", "is not gray"),
        (3, "--resize letterbox --stride 0", "stride must be"),
        (3, "--resize crop --crop-from 0", "crop_from must be"),
    ],
)
def test_flags_that_cannot_hold(tmp_path, channels, flags, words):
    net = Net()
    proto = net.model([net.conv(net.input(1, channels, 8, 8), 2, channels, 1, 1)])
    source = saved(proto, tmp_path / "m.onnx")
    assert words in refused(tmp_path, "bake", source, "-o", tmp_path / "o.onnx", *flags.split())


def test_flags_describe_the_output_if_no_input_is_baked(runtime, tmp_path):
    flags, x = "--model-color bgr --channel-axis 2 --out-color rgb", pixels(1, 3, 3, dtype="f4")
    file, _ = baked_by_flags(runtime, tmp_path, copying(1, 3, 3), flags)
    assert error([x[..., ::-1]], runtime.run(file, {"x": x})) == 0


def test_a_normalization_behind_a_max_pool_is_found(runtime):
    model = image_model(lambda net, x: normalizing(net, net.op("MaxPool", x, kernel_shape=[2, 2])))
    assert "behind resampling" in str(runtime.verbs.inspect(runtime.load(model)))


def framed_sequence(how, mean):
    net = Net()
    x, ints = net.feed(np.zeros((2, 5, 6)), name="x"), lambda *v: net.const(v, np.int64)
    rest = [ints(0, 1, 0, 0, 2, 0)] if how == "Pad" else [ints(0), ints(4), ints(1)]
    x = net.op("Div", net.op("Sub", net.op(how, x, *rest), net.const(mean)), net.const(300))
    return net.model([net.op("MatMul", net.op("Tanh", x), net.normal(6, 4))])


@pytest.mark.parametrize(("how", "mean"), [("Pad", 7), ("Pad", range(6)), ("Slice", range(6))])
def test_a_sequence_is_normalized_behind_padding_or_a_crop(runtime, how, mean):
    proto, x = framed_sequence(how, np.array(mean)), pixels(2, 5, 6, dtype=np.float32)
    assert "found in the graph behind" in str(runtime.verbs.inspect(runtime.load(proto)))
    bare, plain = runtime.verbs.extract(runtime.load(proto)).model, (x - np.float32(mean)) / 300
    assert error(ORT.run(proto, {"x": x}), runtime.run(bare, {"x": plain})) < 1e-5


def test_a_scale_on_a_part_of_a_sequence_is_not_denied(runtime):
    assert "cannot tell" in str(runtime.verbs.inspect(runtime.load(framed_sequence("Slice", 7))))


def test_the_snippet_for_a_sequence_keeps_its_batch(tmp_path):
    file, _ = baked_by_flags(ORT, tmp_path, copying("n", 16, 3), "--mean 1,2,3 --layout nchw")
    scope, x = {}, pixels(3, 3, 16)
    exec(command("extract", file, "-o", file, "--no-verify", "--format", "numpy").out, scope)
    assert error([x.transpose(0, 2, 1) - [1, 2, 3]], [scope["preprocess"](x)]) == 0


@pytest.mark.parametrize("flags", ["--dtype u16 --std 9", "--color gray --preset imagenet"])
def test_ovms_is_refused_what_its_flags_do_not_convert(tmp_path, flags):
    file, _ = baked_by_flags(ORT, tmp_path, image_model(), flags)
    words = ("extract", file, "-o", tmp_path / "bare.onnx", "--no-verify", "--format", "ovms")
    assert "cannot convert" in refused(tmp_path, *words)


def test_the_snippet_for_a_network_of_bytes(tmp_path):
    proto = image_model(lambda net, x: net.op("Cast", x, to=1))
    proto.graph.input[0].type.tensor_type.elem_type = 2
    file, _ = baked_by_flags(ORT, tmp_path, proto, "--layout nhwc --color bgr")
    scope, x = {}, pixels()
    exec(command("extract", file, "-o", file, "--no-verify", "--format", "numpy").out, scope)
    np.testing.assert_array_equal(
        scope["preprocess"](x), x[..., ::-1].transpose(0, 3, 1, 2), strict=True
    )
