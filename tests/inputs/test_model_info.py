"""The keys that Model API reads. tests/pipelines runs Model API itself."""

import onnx
import pytest

from normplugin import InputFormat, Normalization
from normplugin.readers import model_metadata
from tests.support.runtimes import ORT
from tests.support.users import FRAMES, IMAGENET, command, image_model, saved

LISTS = {"mean_values": "1 2 3", "scale_values": "4 5 6"}
NEUTRAL = {"mean_values": "0 0 0", "scale_values": "1 1 1"}
GETI = {"otx_version": "2.6.0"}
FRACTIONS = Normalization(0.5, 0.5, 1)
TO_UNIT, WINDOW = {"intensity_mode": "scale_to_unit"}, {"intensity_mode": "window"}


def reverse(value):
    return {"reverse_input_channels": str(value)}


def with_keys(runtime, keys):
    model = runtime.load(image_model())
    for key, value in keys.items():
        if runtime is ORT:
            model.metadata_props.add(key=f"model_info {key}", value=value)
        else:
            model.set_rt_info(value, ["model_info", key])
    return model


def keys_of(path, prefix="model_info "):
    entries = model_metadata(path).items()
    return {key.removeprefix(prefix): value for key, value in entries if key.startswith(prefix)}


CASES = {
    "fed bgr": (LISTS | reverse(True), IMAGENET, FRAMES, NEUTRAL | reverse(False)),
    "fed rgb": (LISTS, IMAGENET, InputFormat(color="rgb"), NEUTRAL | reverse(True)),
    "an rgb model": (LISTS, IMAGENET, None, NEUTRAL | reverse(True)),
    "a bgr model": (LISTS, Normalization.preset("caffe"), None, NEUTRAL | reverse(False)),
    "geti feeds rgb": (LISTS | GETI, IMAGENET, None, NEUTRAL | GETI | reverse(False)),
    "geti into bgr": (LISTS | GETI, IMAGENET, FRAMES, NEUTRAL | GETI | reverse(True)),
    "unknown colour": (LISTS, Normalization(127.5, 127.5), None, NEUTRAL),
    "scaled": (TO_UNIT, Normalization(0, 255), None, NEUTRAL | {"intensity_mode": "none"}),
    "still to scale": (TO_UNIT, FRACTIONS, None, NEUTRAL | TO_UNIT),
    "clipped": (
        WINDOW,
        Normalization(0, 1, 1 / 255),
        None,
        NEUTRAL | WINDOW | {"scale_values": " ".join([str(1 / 255)] * 3)},
    ),
    "only a swap": (
        LISTS | reverse(True),
        None,
        InputFormat(color="bgr"),
        {"mean_values": "3 2 1", "scale_values": "6 5 4"} | reverse(False),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_bake_neutralizes_and_extract_restores(runtime, tmp_path, case):
    before, numbers, fed, after = CASES[case]
    path = tmp_path / f"m{runtime.suffix}"
    runtime.verbs.bake(with_keys(runtime, before), numbers, fed).save(path)
    assert keys_of(path) == after
    runtime.verbs.extract(path).save(path)
    assert keys_of(path) == before
    assert "normplugin_model_info" not in model_metadata(path)


def test_only_onnx_files_for_model_api_gain_keys():
    def baked(**metadata):
        onnx.helper.set_model_props(model := image_model(), metadata)
        return {entry.key for entry in ORT.verbs.bake(model, IMAGENET).model.metadata_props}

    assert baked(author="someone") == {"author", "normplugin"}
    assert "model_info scale_values" in baked(author="Ultralytics")


def test_keys_that_came_through_the_onnx_importer(tmp_path):
    source = saved(with_keys(ORT, LISTS), tmp_path / "m.onnx")
    command("bake", source, "-o", tmp_path / "m.xml", "--config", source, "--no-verify")
    assert keys_of(tmp_path / "m.xml") == NEUTRAL | reverse(False)
    assert keys_of(tmp_path / "m.xml", "framework model_info ") == NEUTRAL
