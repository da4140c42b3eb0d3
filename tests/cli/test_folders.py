"""A folder in gives a folder out."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from onnxruntime.quantization import QuantType, quantize_dynamic

import ov_normplugin
from normplugin.pipeline.steps import Normalize
from tests.support.nets import Net
from tests.support.runtimes import OV
from tests.support.systems import link
from tests.support.users import BAKE_FRAMES, command, contents, image_model, refused, saved

MODELS = ["text_encoder/model.onnx", "unet/model.onnx", "vae_decoder/model.onnx"]
OTHERS = ["model_index.json", "tokenizer/merges.txt", "tokenizer/notes.xml", "unet/config.json"]


def text_encoder():
    net = Net()
    tokens = net.feed(np.ones((1, 7), np.int64), ["n", "length"], "input_ids")
    x = net.affine(net.normalize(net.op("Gather", net.normal(99, 16), tokens), -1), 16)
    return net.model([net.op("MatMul", x, net.normal(16, 16))])


@pytest.fixture
def exported(tmp_path):
    folder = tmp_path / "exported"
    for name in [*MODELS, *OTHERS, ".git/HEAD"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    saved(text_encoder(), folder / MODELS[0])
    saved(image_model(declared=["n", 3, "h", "w"]), folder / MODELS[1], "model.onnx_data")
    saved(image_model(), folder / MODELS[2])
    return folder


def names(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def as_json(*words, status=0):
    return json.loads(command(*words, "--json", status=status).out)


def test_a_folder_is_mirrored(exported, tmp_path):
    before, out = contents(exported), tmp_path / "new" / "fast"
    outcome = command("optimize", exported, "-o", out)
    assert contents(exported) == before
    assert names(out) == {*MODELS, *OTHERS, "unet/model.onnx.data"}
    assert all((out / name).read_text() == name for name in OTHERS)
    assert b"BatchNormalization" not in (out / MODELS[2]).read_bytes()
    assert outcome.out.count("outputs match") == 3
    assert "Wrote 3 of 3 models" in outcome.out
    assert "Model 2 of 3" in outcome.err
    assert command("verify", exported, out).out.count("outputs match") == 3
    assert as_json("inspect", exported)["models"][MODELS[2]]["norms"]["batch"] == 1
    (out / MODELS[0]).unlink()
    found = as_json("verify", exported, out, status=2)["models"]
    assert [each["ok"] for each in found.values()] == [False, True, True]


def test_one_bad_model_stops_no_other(exported, tmp_path):
    (exported / MODELS[0]).write_text("version https://git-lfs.github.com/spec/v1")
    result = as_json("optimize", exported, "-o", out := tmp_path / "fast", status=2)
    assert [each["written"] for each in result["models"].values()] == [False, True, True]
    assert "git lfs pull" in result["models"][MODELS[0]]["error"]
    assert names(out) >= {*MODELS, *OTHERS}
    assert result["error"].startswith(f"{MODELS[0]} failed")
    outcome = command("optimize", exported, "-o", out, status=2)
    assert "Copied unchanged" in outcome.out
    assert "git lfs pull" in outcome.err


def test_the_summary_says_what_to_feed(exported, tmp_path):
    (exported / MODELS[0]).unlink()
    baked = command("bake", exported, "-o", raw := tmp_path / "raw", *BAKE_FRAMES, "--no-verify")
    assert f"{Path(MODELS[2])}: Feed 'image' raw values: u8 [1, 8, 10, 3] bgr" in baked.out
    assert f"{Path(MODELS[2])}: You must still resize" in baked.out
    bare = command("extract", raw, "-o", tmp_path / "bare", "--no-verify")
    assert f"{Path(MODELS[2])}: Now yours to do: reverse the channels" in bare.out
    assert "Changed:" not in bare.err


def test_nothing_is_written_if_every_model_fails(exported, tmp_path, monkeypatch):
    (exported / MODELS[0]).unlink()
    real = Normalize.affine
    monkeypatch.setattr(Normalize, "affine", lambda *given: real(*given).flipped(-3))
    command("bake", exported, "-o", out := tmp_path / "raw", *BAKE_FRAMES, status=1)
    assert not out.exists()


def test_a_model_that_fails_keeps_its_weights(exported, tmp_path):
    out, shape = tmp_path / "fast", "image=1,3,8,10"
    saved(image_model(size=(4, 4)), exported / MODELS[2], "weights.pb")
    result = as_json("optimize", exported, "-o", out, "--shape", shape, status=2)
    assert [each["written"] for each in result["models"].values()] == [True, True, False]
    command("verify", exported / MODELS[2], out / MODELS[2])


def test_the_layout_of_optimum_intel_in_the_hub_cache(tmp_path):
    (blobs := tmp_path / "blobs").mkdir()
    (snapshot := tmp_path / "snapshot").mkdir()
    ov_normplugin.lower(OV.load(image_model())).save(blobs / "openvino_model.xml")
    for name in ("openvino_tokenizer.xml", "openvino_tokenizer.bin", "config.json"):
        (blobs / name).write_text("<net >")
    for blob in blobs.iterdir():
        link(snapshot / blob.name, blob)
    link(snapshot / "loop", snapshot)
    assert list(as_json("optimize", snapshot, "-o", out := tmp_path / "fast")["models"]) == [
        "openvino_model.xml"
    ]
    assert names(out) == names(blobs)
    assert not any(path.is_symlink() for path in out.iterdir())


def test_in_place_and_inside_the_source(exported):
    for _ in range(2):
        assert list(as_json("lower", exported, "-o", exported / "plain")["models"]) == MODELS
    command("optimize", exported, "-o", exported)
    command("verify", exported, exported / "plain")


def test_bench(exported, hasty):
    assert all(m["speedup"] > 0 for m in as_json("bench", exported, exported)["models"].values())


def test_refusals(exported, tmp_path):
    (tmp_path / "empty").mkdir()
    out = tmp_path / "new" / "fast"
    assert "holds no" in refused(tmp_path, "optimize", tmp_path / "empty", "-o", out)
    assert "must name a folder" in refused(tmp_path, "optimize", exported, "-o", f"{out}.onnx")
    assert "of its own" in refused(tmp_path, "optimize", exported, "-o", tmp_path)
    assert "'x'" in refused(tmp_path, "optimize", exported, "-o", out, "--shape", "x=1")
    assert "with a folder" in refused(tmp_path, "verify", exported, exported / MODELS[0])
    refused(tmp_path, "optimize", exported / "missing.onnx", "-o", out / "m.onnx")
    (exported / "unet" / "twin.onnx").write_bytes((exported / MODELS[1]).read_bytes())
    assert "several models" in refused(tmp_path, "optimize", exported, "-o", exported)


def test_the_sample_script(exported, tmp_path, monkeypatch, capsys):
    model, int8, samples = exported / MODELS[0], tmp_path / "int8.onnx", tmp_path / "samples"
    quantize_dynamic(model, int8, weight_type=QuantType.QUInt8)
    samples.mkdir()
    for at, tokens in enumerate(np.random.default_rng(0).integers(0, 99, (3, 1, 20))):
        np.save(samples / f"{at}.npy", tokens)
    words = (exported, tmp_path / "fast", model, int8, samples)
    monkeypatch.setattr(sys, "argv", ["build_script.py", *map(str, words)])
    runpy.run_path(str(Path(__file__).parents[2] / "samples" / "build_script.py"))
    printed = capsys.readouterr().out
    assert printed.count(": match") == 3
    assert "cosine 0.999" in printed
    assert "quantized; judge it with --tolerance" in command("verify", model, int8, status=1).out
