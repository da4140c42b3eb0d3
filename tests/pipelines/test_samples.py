"""The samples for optimum, NNCF and onnxslim, on miniature models with random weights."""

import json
import logging
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import onnxslim
import pytest
import torch
from optimum.exporters.onnx import main_export
from optimum.intel import OVModelForImageClassification
from PIL import Image
from transformers import AutoModelForImageClassification, ConvNextImageProcessor, PoolFormerConfig

import ort_transforms
import ov_normplugin
from tests.support.runtimes import ORT, OV, error
from tests.support.users import (
    FRAMES,
    IMAGENET,
    classifier,
    command,
    expected,
    image_model,
    normalized,
    pixels,
    saved,
)

SAMPLES = Path(__file__).parents[2] / "samples"
FRAME = pixels(1, 224, 224, 3)
PLAIN = normalized(FRAME).astype(np.float32)
WANT = expected(classifier(), PLAIN)


@pytest.fixture
def run(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(SAMPLES / name))

    return run


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """A folder with the network as transformers saves it, and a photo."""
    folder = tmp_path_factory.mktemp("hub")
    torch.manual_seed(0)
    sizes = {"hidden_sizes": [16, 16, 32, 32], "depths": [1] * 4}
    config = PoolFormerConfig(**sizes, layer_scale_init_value=1.0, num_labels=10)
    AutoModelForImageClassification.from_config(config).save_pretrained(folder)
    ConvNextImageProcessor(size={"shortest_edge": 224}).save_pretrained(folder)
    Image.fromarray(pixels(240, 320, 3)).save(folder / "photo.png")
    return folder


def assert_as_in_torch(hub, names):
    network = AutoModelForImageClassification.from_pretrained(hub).eval()
    assert error([network(**names["inputs"]).logits.detach()], [names["logits"]]) < 1e-4


def assert_rewritten(caplog):
    lines = [record.getMessage() for record in caplog.records if record.name == "normplugin"]
    assert any(re.search(r"[1-9]\d* change", line) for line in lines), lines


def assert_optimizes(exported, fast):
    result = json.loads(command("optimize", exported, "-o", fast, "--strict", "--json").out)
    assert [bool(model["changes"]) for model in result["models"].values()] == [True]


def test_optimum_onnx(run, hub, tmp_path, caplog):
    exported, fast = tmp_path / "exported", tmp_path / "fast"
    main_export(str(hub), exported, task="image-classification")
    with caplog.at_level(logging.INFO, "normplugin"):
        names = run("with_optimum_onnx.py", exported, hub / "photo.png")
    assert_rewritten(caplog)
    assert_as_in_torch(hub, names)
    assert type(names["model"].session) is onnxruntime.InferenceSession
    names["model"].save_pretrained(tmp_path / "saved")
    assert (tmp_path / "saved/model.onnx").read_bytes() == (exported / "model.onnx").read_bytes()
    assert_optimizes(exported, fast)
    assert_as_in_torch(hub, run("with_optimum_onnx.py", fast, hub / "photo.png"))


def test_optimum_intel(run, hub, tmp_path, caplog):
    exported, fast = tmp_path / "exported", tmp_path / "fast"
    OVModelForImageClassification.from_pretrained(hub, export=True).save_pretrained(exported)
    ConvNextImageProcessor.from_pretrained(hub).save_pretrained(exported)
    with caplog.at_level(logging.INFO, "normplugin"):
        names = run("with_optimum_intel.py", exported, hub / "photo.png")
    assert_rewritten(caplog)
    assert_as_in_torch(hub, names)
    assert_optimizes(exported, fast)
    assert_as_in_torch(hub, run("with_optimum_intel.py", fast, hub / "photo.png"))


def test_nncf(run, tmp_path):
    # With random weights, the classifier's LayerNorm would magnify any quantizer's rounding.
    proto, frames = image_model(size=(224, 224)), pixels(4, 224, 224, 3)
    photos = [tmp_path / f"{at}.png" for at in range(len(frames))]
    for photo, frame in zip(photos, frames, strict=True):
        Image.fromarray(frame).save(photo)
    run("with_nncf.py", saved(proto, tmp_path / "m.onnx"), out := tmp_path / "int8.xml", *photos)
    assert "FakeQuantize" in OV.operators(OV.core.read_model(out))
    assert ov_normplugin.inspect(out).inputs["image"]["record"]
    wanted = expected(proto, normalized(frames[:1, ..., ::-1]))
    assert error(wanted, OV.run(str(out), {"image": frames[:1]})) < 0.05


def test_onnxslim_first(run, tmp_path):
    run("with_onnxslim.py", saved(classifier(), tmp_path / "m.onnx"), out := tmp_path / "out.onnx")
    assert "BatchNormalization" not in ORT.operators(onnx.load(out))
    assert error(WANT, ORT.run(str(out), {"image": PLAIN})) < 1e-4


def test_onnxslim_last_keeps_the_record():
    slimmed = onnxslim.slim(ort_transforms.bake(classifier(), IMAGENET, FRAMES).model)
    assert ort_transforms.inspect(slimmed).inputs["image"]["record"]
    assert ort_transforms.verify(classifier(), slimmed).ok
