"""The record: as it is stored, as the first release stored it, and once it no longer fits."""

import json

import numpy as np
import onnx
import openvino as ov
import pytest

import ort_transforms
from normplugin import InputFormat, Normalization, NormpluginError
from normplugin.pipeline import record
from tests.support.checks import refused
from tests.support.nets import Net
from tests.support.runtimes import ORT, OV, error
from tests.support.users import FRAMES, IMAGENET, expected, image_model, normalized, normalizing

# Copied from files that release 0.1.0 wrote. They are the same for both runtimes.
FORMAT_1 = {
    "frames": '{"format": 1, "inputs": {"image": {"state": "baked", "mean": [0.485, 0.456, 0.406], '
    '"std": [0.229, 0.224, 0.225], "rescale": 0.00392156862745098, "color": "rgb", '
    '"dtype": "f32", "fed_dtype": "u8", "rank": 4, "channel_axis": 1, "fed_axis": 3, '
    '"fed_color": "bgr", "swap": true}}}',
    "floats": '{"format": 1, "inputs": {"image": {"state": "baked", "mean": [127.5], '
    '"std": [127.5], "rescale": null, "color": null, "dtype": "f32", "fed_dtype": "f32", '
    '"rank": 4, "channel_axis": 1, "fed_axis": 1, "fed_color": null, "swap": false}}}',
    "reversed": '{"format": 1, "inputs": {"image": {"state": "baked", "mean": [1.0, 2.0, 3.0], '
    '"std": [4.0, 5.0, 6.0], "rescale": 1.0, "color": null, "dtype": "f32", "fed_dtype": "f32", '
    '"rank": 4, "channel_axis": 1, "fed_axis": 1, "fed_color": null, "swap": true}}}',
    "type alone": '{"format": 1, "inputs": {"image": {"state": "baked", "mean": [0.0], '
    '"std": [1.0], "rescale": null, "color": null, "dtype": "f32", "fed_dtype": "u8", '
    '"rank": 4, "channel_axis": 1, "fed_axis": 1, "fed_color": null, "swap": false}}}',
    "moved": '{"format": 1, "inputs": {"image": {"state": "moved", '
    '"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375], "rescale": 1.0, '
    '"color": null, "dtype": "f32", "fed_dtype": "f32", "rank": 4, "channel_axis": 1, '
    '"fed_axis": 1, "fed_color": null, "swap": false}}}',
}
BAKES = {
    "frames": {"normalization": IMAGENET, "input_format": FRAMES},
    "floats": {"normalization": Normalization(127.5, 127.5)},
    "reversed": {"normalization": Normalization((1, 2, 3), (4, 5, 6), 1), "reverse_channels": True},
    "type alone": {"input_format": InputFormat("u8")},
}
ENTRY = json.loads(FORMAT_1["frames"])["inputs"]["image"]
# What is stored today must open in every later release, so a change here needs a new format.
LETTERBOXED = ENTRY | {
    "steps": [
        {
            "step": "resize",
            "size": {"rule": "Fit", "height": 8, "width": 10, "rounding": "even"},
            "filter": "opencv-bilinear",
        },
        {
            "step": "pad",
            "size": {"rule": "Exactly", "height": 8, "width": 10},
            "split": "down",
            "value": [114],
            "normalized": False,
        },
        {"step": "cast", "to": "f32"},
        {"step": "transpose", "order": [0, 3, 1, 2]},
        {"step": "swap"},
        {"step": "normalize", "mean": ENTRY["mean"], "std": ENTRY["std"], "rescale": 1 / 255},
    ],
    "front": {"frame": None, "batch": None, "shape": [1, 3, 8, 10]},
}


def stored(runtime, model):
    if runtime is OV:
        return model.get_rt_info(["normplugin"]).astype(str)
    return {entry.key: entry.value for entry in model.metadata_props}["normplugin"]


def holding(runtime, model, text):
    if runtime is OV:
        model.set_rt_info(text, ["normplugin"])
    else:
        onnx.helper.set_model_props(model, {"normplugin": text})
    return model


def baked(runtime, **arguments):
    return runtime.verbs.bake(runtime.load(image_model()), **(arguments or BAKES["frames"])).model


def text_of(entry, format=1):
    return json.dumps({"format": format, "inputs": {"image": entry}})


def test_format_3_as_stored(runtime):
    model = baked(runtime, **BAKES["frames"], geometry="letterbox")
    entry = LETTERBOXED | {"white": 255, "levels": True}
    assert json.loads(stored(runtime, model)) == {"format": 3, "inputs": {"image": entry}}
    assert record.decode(text_of(LETTERBOXED, 2)) == record.decode(stored(runtime, model))


@pytest.mark.parametrize("name", FORMAT_1)
def test_format_1_opens_whole(runtime, name):
    text = FORMAT_1[name]
    if name == "moved":
        original = runtime.load(image_model(normalizing))
        model = runtime.verbs.move_to_preprocess(original).model
    else:
        original, model = runtime.load(image_model()), baked(runtime, **BAKES[name])
    assert record.decode(text) == record.decode(stored(runtime, model))
    model = holding(runtime, model, text)
    shown = json.loads(json.dumps(runtime.verbs.inspect(model).inputs["image"]["record"]))
    assert json.loads(text)["inputs"]["image"].items() <= shown.items()
    assert stored(runtime, runtime.verbs.optimize(model).model) == text
    assert runtime.verbs.verify(original, model).ok
    x = np.random.default_rng(0).standard_normal((1, 3, 8, 10), np.float32)
    bare = runtime.verbs.extract(model).model
    assert error(expected(image_model(), x), runtime.run(bare, {"image": x})) < 1e-4
    if name != "moved":
        with pytest.raises(NormpluginError, match="already baked"):
            runtime.verbs.bake(model, IMAGENET)


def with_step(**fields):
    first, *others = LETTERBOXED["steps"]
    return text_of(LETTERBOXED | {"steps": [first | fields, *others]}, 2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (FORMAT_1["frames"][:40], "damaged"),
        ("[]", "damaged"),
        (text_of(ENTRY, 4), "upgrade"),
        (text_of(ENTRY | {"std": [0, 1, 1]}), "damaged"),
        (text_of(ENTRY | {"rank": 10**12}), "damaged"),
        (text_of(ENTRY | {"fed_axis": 7}), "damaged"),
        (text_of(LETTERBOXED | {"swap": False}, 2), "damaged"),
        (
            text_of(LETTERBOXED | {"front": {"frame": None, "batch": None, "shape": [1]}}, 2),
            "damaged",
        ),
        (with_step(step="rotate"), "damaged"),
        (with_step(filter="sharp"), "damaged"),
        (with_step(size={"rule": "Fit", "height": 10**9, "width": 1}), "damaged"),
    ],
    ids=range(11),
)
def test_a_bad_record_is_refused(runtime, text, words):
    model = holding(runtime, baked(runtime), text)
    for verb in (runtime.verbs.inspect, runtime.verbs.extract):
        with pytest.raises(NormpluginError, match=words):
            verb(model)


def assert_only_dependents_stop(runtime, model):
    assert refused(runtime.verbs.inspect(model), "contradicts the model")
    for verb in (runtime.verbs.optimize, runtime.verbs.lower):
        result = verb(model).model
        assert stored(runtime, result) == stored(runtime, model)
        assert runtime.verbs.verify(model, result).ok
    with pytest.raises(NormpluginError, match="edited after baking"):
        runtime.verbs.extract(model)
    with pytest.raises(NormpluginError, match="already baked"):
        runtime.verbs.bake(model, IMAGENET)


@pytest.mark.parametrize("fields", [{"fed_dtype": "f32"}, {"fed_axis": 1}, {"rank": 5}], ids=str)
def test_a_record_that_contradicts_its_input(runtime, fields):
    model = holding(runtime, baked(runtime), text_of(ENTRY | fields))
    assert_only_dependents_stop(runtime, model)
    with pytest.raises(NormpluginError, match="contradicts"):
        runtime.verbs.verify(runtime.load(image_model()), model)


def test_a_later_preprocessor():
    ppp = ov.preprocess.PrePostProcessor(baked(OV))
    ppp.input().tensor().set_color_format(ov.preprocess.ColorFormat.NV12_SINGLE_PLANE)
    ppp.input().preprocess().convert_color(ov.preprocess.ColorFormat.BGR)
    assert_only_dependents_stop(OV, ppp.build())


def test_the_record_follows_a_renamed_input(runtime):
    model = runtime.load(onnx.compose.add_prefix(baked(ORT), "my/"))
    assert runtime.verbs.inspect(model).inputs["my/image"]["record"]["state"] == "baked"
    with pytest.raises(NormpluginError, match="already baked"):
        runtime.verbs.bake(model, IMAGENET)
    x = normalized(np.full((1, 8, 10, 3), 9)).astype(np.float32)
    bare = runtime.verbs.extract(model).model
    assert error(expected(image_model(), x), runtime.run(bare, {"my/image": x})) < 1e-5


def test_another_input_is_still_baked_and_extracted(runtime):
    net = Net()
    parts = [net.feed(np.zeros((1, 3, 8, 10)), name=name) for name in ("image", "other")]
    proto = net.model([net.op("Add", *(net.conv(x, 4, 3, 1, 1) for x in parts))])
    first = ort_transforms.bake(proto, {"image": IMAGENET}).model
    model = runtime.load(holding(ORT, first, FORMAT_1["frames"]))
    both = runtime.verbs.bake(model, {"other": Normalization(1, 2)}).model
    result = runtime.verbs.extract(both)
    assert list(result.normalizations) == ["other"] and refused(result, "contradicts")
    assert list(json.loads(stored(runtime, result.model))["inputs"]) == ["image"]
