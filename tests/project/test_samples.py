"""Runs the samples. The Hugging Face one needs torch and a download, so it is left out."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.nets import Net
from tests.support.runtimes import ORT, OV, error
from tests.support.users import classifier, expected, normalized, saved

SAMPLES = Path(__file__).parents[2] / "samples"
FRAMES = np.full((1, 224, 224, 3), (200, 120, 40), np.uint8)
PLAIN = normalized(FRAMES).astype(np.float32)
WANT = expected(classifier(), PLAIN)


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(name, *arguments):
        source = saved(classifier(), tmp_path / "model.onnx")
        monkeypatch.setattr(sys, "argv", [name, *map(str, (source, *arguments))])
        return runpy.run_path(str(SAMPLES / name))

    return run


@pytest.mark.parametrize("name", ["openvino_hook.py", "session_hook.py", "own_preprocessor.py"])
def test_inference(run, name):
    # As in an application, OpenVINO is free to use bf16 here.
    assert error(WANT, [run(name)["output"]]) < 2e-2


def test_passes(run, runtime, tmp_path):
    out = tmp_path / f"out{runtime.suffix}"
    run("openvino_pass.py" if runtime is OV else "onnx_ir_pass.py", out)
    assert error(WANT, runtime.run(str(out), {"image": FRAMES})) < 1e-4


def test_quantize(run, tmp_path):
    run("quantize.py", out := tmp_path / "out.onnx")
    assert b"BatchNormalization" not in out.read_bytes()
    x = np.random.default_rng(1).standard_normal(PLAIN.shape, np.float32)
    assert error(expected(classifier(), x), ORT.run(str(out), {"image": x})) < 5e-2


def test_detector(tmp_path, monkeypatch, capsys):
    """A stand-in for DETR, which sees a cat in the middle of anything bright."""
    monkeypatch.chdir(tmp_path)
    net = Net()
    x = net.feed(np.zeros(1), [1, 3, "height", "width"], "image")
    bright = net.op("Reshape", net.mean(x, 1, 2, 3), net.ints(1, 1, 1))
    outputs = {"logits": ([9, 0], [0, 0]), "boxes": ([0] * 4, [0.5, 0.5, 0.5, 0.2])}
    for name, (scale, shift) in outputs.items():
        net.op("Add", net.op("Mul", bright, net.const(scale)), net.const(shift))
        net.nodes[-1].output[0] = name
    Path("detr").mkdir()
    saved(net.model(list(outputs)), "detr/model.onnx")
    Path("detr/preprocessor_config.json").write_text(
        '{"image_processor_type": "DetrImageProcessor"}'
    )
    Path("detr/config.json").write_text('{"id2label": {"0": "cat"}}')
    Image.new("RGB", (200, 100), "white").save("photo.png")
    monkeypatch.setattr(sys, "argv", ["detector.py", "photo.png", "boxes.png"])
    runpy.run_path(str(SAMPLES / "detector.py"))
    assert capsys.readouterr().out == "cat 1.00 [50, 40, 150, 60]\n"
    assert Image.open("boxes.png").getpixel((150, 60)) == (255, 0, 0)


def test_read_text(tmp_path, monkeypatch, capsys):
    """Stand-ins that mark what is bright, and read a green line as "a" and a red one as "b"."""
    pytest.importorskip("cv2")
    monkeypatch.chdir(tmp_path)
    net = Net()
    x = net.feed(np.zeros(1), [1, 3, "height", "width"], "x")
    saved(net.model([net.mean(x, 1)]), "det.onnx")
    net = Net()
    x = net.feed(np.zeros(1), ["n", 3, 48, 960], "x")
    reader = net.model([net.op("Reshape", net.mean(x, 2, 3), net.ints(-1, 1, 3))])
    reader.metadata_props.add(key="character", value="a\nb")
    saved(reader, "rec.onnx")
    photo = Image.new("RGB", (1920, 1080))
    photo.paste((170, 255, 170), (200, 100, 800, 140))
    photo.paste((255, 170, 170), (400, 600, 900, 640))
    photo.save("photo.png")
    monkeypatch.setattr(sys, "argv", ["read_text.py", "det.onnx", "rec.onnx", "photo.png"])
    runpy.run_path(str(SAMPLES / "read_text.py"))
    assert capsys.readouterr().out == "[168, 68, 832, 172] a\n[368, 568, 932, 672] b\n"
