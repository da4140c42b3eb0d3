"""What the releases stored, in ``tests/stored``, still opens whole."""

import json
from pathlib import Path

import numpy as np
import pytest

from normplugin import Geometry, InputFormat, Normalization
from normplugin.pipeline.steps import Pad
from normplugin.pixels.sizes import Exactly
from tests.inputs.test_record import holding
from tests.support.runtimes import error
from tests.support.users import FRAMES, IMAGENET, expected, image_model

STORED = Path(__file__).parents[1] / "stored"
LETTERBOX = Geometry.letterbox(8, 10)
LATE_PAD = Geometry((LETTERBOX.steps[0], Pad(Exactly(8, 10), normalized=True)))
CROP = Geometry.crop(8, 10, "pillow-bicubic").with_frame(20, 30)
# The arguments with which each record was made.
RECORDS = {
    "1_frames": (IMAGENET, FRAMES, None),
    "2_frames": (IMAGENET, FRAMES, None),
    "2_letterbox": (IMAGENET, FRAMES, LETTERBOX),
    "2_late_pad": (IMAGENET, FRAMES, LATE_PAD),
    "2_nv12": (Normalization.preset("caffe"), InputFormat(color="nv12"), CROP),
    "2_floats": (Normalization(0.5, 0.25, 1 / 255), None, Geometry.stretch(8, 10)),
}


@pytest.mark.parametrize("name", RECORDS)
def test_a_record(runtime, name):
    (numbers, fed, geometry), text = RECORDS[name], (STORED / f"record_{name}.json").read_bytes()
    model = runtime.verbs.bake(runtime.load(image_model()), numbers, fed, geometry=geometry).model
    today = runtime.verbs.inspect(model).inputs["image"]
    model = holding(runtime, model, text.decode())
    assert runtime.verbs.inspect(model).inputs["image"] == today
    kept = json.loads(text)["inputs"]["image"]
    kept.pop("steps", None)
    assert kept.items() <= json.loads(json.dumps(today["record"])).items()

    bare = runtime.verbs.extract(model)
    assert bare.normalizations == {"image": numbers.in_input_units()}
    assert bare.geometries.get("image") == geometry
    x = np.random.default_rng(0).standard_normal((1, 3, 8, 10), np.float32)
    assert error(expected(image_model(), x), runtime.run(bare.model, {"image": x})) < 1e-4


@pytest.mark.parametrize("name", ["frames", "letterbox"])
def test_settings(name):
    found, plain = Normalization.load(STORED / f"settings_1_{name}.json"), IMAGENET.in_input_units()
    assert [*found.mean, *found.std] == pytest.approx([*plain.mean, *plain.std])
    assert (found.rescale, found.color) == (1, "rgb")


def test_the_geometry_in_settings():
    assert Geometry.load(STORED / "settings_1_letterbox.json") == LETTERBOX
