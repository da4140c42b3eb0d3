"""Metadata inside a .tflite file. benchmarks.readers reads what TFLite's own classes write."""

import json
import zipfile

import flatbuffers
import numpy as np
import pytest

from normplugin import Normalization, NormpluginError
from normplugin.configs import load_by_input

RGB, GRAY = 1, 2


def packed(fields, identifier):
    """A FlatBuffers file, from tables given as dicts by the place of each field."""
    builder = flatbuffers.Builder(0)

    def offset_of(value):
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, list):
            offsets = [*map(offset_of, value)]
            builder.StartVector(4, len(offsets), 4)
            for offset in reversed(offsets):
                builder.PrependUOffsetTRelative(offset)
            return builder.EndVector()
        offsets = {at: offset_of(v) for at, v in value.items() if not isinstance(v, int)}
        builder.StartObject(8)
        for at, each in value.items():
            if at in offsets:
                builder.PrependUOffsetTRelativeSlot(at, offsets[at], 0)
            else:
                builder.PrependUint32Slot(at, each, 0)  # Its first byte also serves as a byte.
        return builder.EndObject()

    builder.Finish(offset_of(fields), identifier)
    return bytes(builder.Output())


def tensor(name, mean, std, color=RGB):
    options = {0: np.float32(mean), 1: np.float32(std)}
    return {0: name, 3: {0: 2, 1: {0: color}}, 4: [{0: 1, 1: options}]}


def model(*tensors):
    metadata = np.frombuffer(packed({3: [{2: list(tensors)}]}, b"M001"), np.uint8)
    entries = [{0: "min_runtime_version", 1: 1}, {0: "TFLITE_METADATA", 1: 2}]
    return packed({4: [{}, {}, {0: metadata}], 6: entries}, b"TFL3")


def test_one_value_serves_every_channel(save):
    path = save(model({0: "ids"}, tensor("image", [127.5], [128])), "m.tflite")
    with zipfile.ZipFile(path, "a") as appended:
        appended.writestr("labels.txt", "cat")
    assert Normalization.load(path) == Normalization([127.5] * 3, 128, 1, "rgb")


def test_several_inputs_and_numbers_as_they_were_typed(save):
    left, right = (
        tensor("left", [123.675, 116.28, 103.53], [58.395]),
        tensor("right", [1], [2], GRAY),
    )
    assert load_by_input(save(model(left, right))) == {
        "left": Normalization([123.675, 116.28, 103.53], 58.395, 1, "rgb"),
        "right": Normalization(1, 2, 1, "gray"),
    }


def test_what_ultralytics_appends(save):
    path = save(packed({}, b"TFL3"))
    with zipfile.ZipFile(path, "a") as appended:
        appended.writestr("metadata.json", json.dumps({"author": "Ultralytics", "stride": 32}))
    assert Normalization.load(path) == Normalization.preset("unit")


@pytest.mark.parametrize(
    ("cause", "content"),
    [
        ("without metadata", packed({}, b"TFL3")),
        ("no input any NormalizationOptions", model({0: "image"})),
        ("damaged TFLite model", model(tensor("image", [1], [2]))[:90]),
    ],
    ids=["bare", "quantized", "cut"],
)
def test_refusals(save, cause, content):
    with pytest.raises(NormpluginError, match=cause):
        Normalization.load(save(content))
