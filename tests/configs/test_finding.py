"""Configs in or beside a model, and on Hugging Face, for which a mock stands in."""

import json
import sys
from fnmatch import fnmatch
from pathlib import Path
from types import SimpleNamespace

import pytest

from normplugin import Geometry, Normalization, NormpluginError
from normplugin.readers import find
from tests.configs.test_configs import hf
from tests.configs.test_geometry import YOLO, model_with
from tests.support.users import command, image_model, refused, saved

NAME = "preprocessor_config.json"
FILES = {
    NAME: json.dumps(hf("ViT", size=[8, 10])),
    f"vision/{NAME}": json.dumps(hf("CLIP")),
    "odd[1].json": json.dumps(hf("Detr")),
    "model.safetensors": "weights",
}


def test_a_models_own_config_comes_first(save, tmp_path):
    save(hf("ViT"), NAME)
    path = model_with(tmp_path, ".onnx", {key: str(value) for key, value in YOLO.items()})
    assert find(path) == path


@pytest.mark.parametrize(("place", "is_found"), [(".", True), ("onnx", True), ("other", False)])
def test_a_config_around_a_model(save, tmp_path, monkeypatch, place, is_found):
    save(hf("ViT"), NAME)
    (folder := tmp_path / place).mkdir(exist_ok=True)
    assert find(saved(image_model(), folder / "m.onnx")) == (tmp_path if is_found else None)
    monkeypatch.chdir(folder)
    found = find("m.onnx")
    assert (found and found.resolve()) == (tmp_path.resolve() if is_found else None)


@pytest.mark.parametrize("content", ["{", b"\0\1", hf("Pix2Struct"), {"model_type": "bert"}])
def test_finding_never_raises(save, tmp_path, content):
    save(content, NAME)
    assert find(save("no model", "m.onnx")) is None
    assert find(tmp_path / "absent" / "m.xml") is None


@pytest.fixture
def hub(save, tmp_path, monkeypatch):
    """What was asked for, and which files that downloaded."""
    asked = SimpleNamespace(models=[], files=set())

    def snapshot_download(repo_id, *, revision, allow_patterns):
        asked.models.append((repo_id, revision))
        if repo_id == "owner/absent":
            raise OSError("404 Client Error")
        for name, text in FILES.items() if repo_id == "owner/name" else ():
            if any(fnmatch(name, pattern) for pattern in allow_patterns):
                save(text, f"snapshot/{name}")
                asked.files.add(name)
        return str(tmp_path / "snapshot")

    mock = SimpleNamespace(snapshot_download=snapshot_download)
    monkeypatch.setitem(sys.modules, "huggingface_hub", mock)
    return asked


@pytest.mark.parametrize(
    ("address", "preset", "revision", "file"),
    [
        ("hf://owner/name", "inception", None, NAME),
        (Path("hf://owner/name@v2"), "inception", "v2", NAME),
        ("hf://owner/name/vision", "clip", None, f"vision/{NAME}"),
        ("hf://owner/name/odd[1].json", "imagenet", None, "odd[1].json"),
    ],
)
def test_only_configs_are_fetched(hub, address, preset, revision, file):
    assert Normalization.load(address) == Normalization.preset(preset)
    assert (hub.models, hub.files) == ([("owner/name", revision)], {file})


def test_bake_fetches_once(hub, runtime, tmp_path):
    source, out = saved(image_model(), tmp_path / "m.onnx"), tmp_path / f"out{runtime.suffix}"
    flags = "--config", "hf://owner/name", "--resize", "config", "--no-verify"
    command("bake", source, "-o", out, *flags)
    assert len(hub.models) == 1
    assert Geometry.load(out) == Geometry.load("hf://owner/name") == Geometry.stretch(8, 10)


def test_a_plain_name_is_no_address(hub, tmp_path):
    source = saved(image_model(), tmp_path / "m.onnx")
    words = "bake", source, "-o", tmp_path / "out.onnx", "--config", "owner/name"
    assert "does not exist" in refused(tmp_path, *words)
    assert not hub.models


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("hf://name", "names no model"),
        ("hf://owner/name/../..", "names no model"),
        ("hf://owner/absent", r"hf://owner/absent cannot be fetched \(404"),
        ("hf://owner/empty", "hf://owner/empty holds no config"),
    ],
)
def test_refused_addresses(hub, address, cause):
    with pytest.raises(NormpluginError, match=cause):
        Normalization.load(address)


def test_without_the_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(NormpluginError, match="needs the package huggingface_hub"):
        Normalization.load("hf://owner/name")
