"""The Hugging Face config beside a baked model."""

import json

import numpy as np
import pytest

from normplugin import Normalization
from normplugin.readers import load_steps
from tests.configs.test_configs import hf
from tests.support.users import command, image_model, refused, saved

NAME, KEPT = "preprocessor_config.json", "preprocessor_config.original.json"
VIT = hf("ViT", size=[8, 10])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(image_model(declared=[1, 3, "h", "w"]), tmp_path / "m.onnx")
    (tmp_path / NAME).write_text(json.dumps(VIT))
    return tmp_path


def bake(*flags, model="m.onnx", output="baked.onnx"):
    return command("bake", model, "-o", output, "--no-verify", *flags).out


def is_neutral(path, std=1):
    found = Normalization.load(path).in_input_units()
    return not any(found.mean) and np.allclose(found.std, std)


@pytest.mark.parametrize("output", ["m.onnx", "baked.xml", "onnx/m.onnx"])
def test_baking_beside_a_config_warns(folder, output):
    assert "normalizes a second time; add --write-config" in bake("--config", ".", output=output)
    assert json.loads((folder / NAME).read_text()) == VIT


def test_no_warning_where_nothing_is_done_twice(folder):
    assert "Warning" not in bake("--config", ".", output="elsewhere/m.onnx")
    assert "Warning" not in bake("--dtype", "f16")


CONFIGS = {
    "plain": VIT,
    "divides again": hf("EfficientNet", rescale_offset=True, do_center_crop=True),
    "flips": hf("MobileViT"),
    "pads": hf("Sam"),
    "thumbnail": hf("Donut", size={"height": 64, "width": 32}),
}


@pytest.mark.parametrize("resize", [(), ("--resize", "config", "--color", "rgb")])
@pytest.mark.parametrize("case", CONFIGS)
def test_the_written_config_does_only_what_is_left(folder, case, resize):
    (folder / NAME).write_text(text := json.dumps(CONFIGS[case]))
    steps, color = load_steps(folder), Normalization.load(folder).color
    out = bake("--config", ".", "--write-config", *resize)
    assert ("pads with a value" in out) == ("Warning" in out) == (case == "pads" and not resize)
    assert (folder / KEPT).read_text() == text
    assert is_neutral(folder)
    assert load_steps(folder) == (() if resize else steps)
    assert Normalization.load(folder).color == ("rgb" if resize else color)


def test_an_offset_goes_with_the_rescale_that_it_needs(folder):
    (folder / NAME).write_text(json.dumps(hf("Vivit")))
    bake("--config", ".", "--write-config")
    assert json.loads((folder / NAME).read_text())["offset"] is False


def test_detr_keeps_its_mask(folder):
    (folder / NAME).write_text(json.dumps(hf("Detr", do_pad=True)))
    bake("--config", ".", "--resize", "config", "--write-config")
    assert json.loads((folder / NAME).read_text())["do_pad"] is True


def test_a_rescale_that_was_not_baked_stays(folder):
    bake("--mean", "0.5", "--std", "0.5", "--write-config")
    assert is_neutral(folder, std=255)


def test_what_no_processor_can_give_is_named(folder):
    out = bake("--config", ".", "--write-config", "--color", "bgr", "--layout", "nhwc")
    assert "gives rgb where the model takes bgr and gives channels first" in out


def test_a_second_bake_starts_from_the_original(folder):
    bake("--config", ".", "--write-config", "--resize", "config")
    assert "std [0.5," in bake("--config", ".", "--write-config", "--verbose", output="second.onnx")
    assert json.loads((folder / KEPT).read_text()) == VIT
    assert load_steps(folder) == load_steps(folder / KEPT)
    assert "Warning" not in bake("--config", NAME, output="third.onnx")

    (folder / NAME).write_text(json.dumps(hf("CLIP")))
    bake("--config", ".", "--write-config")
    assert json.loads((folder / KEPT).read_text()) == VIT
    assert json.loads((folder / "preprocessor_config.original2.json").read_text()) == hf("CLIP")


def test_a_nested_config(folder):
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": VIT, "a": 1}))
    bake("--config", ".", "--write-config")
    assert is_neutral(folder / "processor_config.json") and is_neutral(folder / NAME)
    assert json.loads((folder / "processor_config.json").read_text())["a"] == 1


def test_another_folder_leaves_the_source_alone(folder):
    bake("--config", ".", "--write-config", output="out/m.onnx")
    assert is_neutral(folder / "out") and json.loads((folder / NAME).read_text()) == VIT


@pytest.mark.parametrize("place", ["", "onnx"])
def test_a_whole_folder(folder, place):
    (folder / "hub" / place).mkdir(parents=True)
    (folder / NAME).rename(folder / "hub" / NAME)
    for name in ("a.onnx", "b.onnx"):
        saved(image_model(), folder / "hub" / place / name)
    assert "--write-config" in bake("--config", "hub", model="hub", output="warned")
    for output in ("out", "hub"):
        bake("--config", "hub", "--write-config", model="hub", output=output)
        assert is_neutral(folder / output)
        assert "std [0.5," in command("inspect", folder / output / place / "b.onnx").out


def test_a_folder_warns_of_the_config_that_it_copies_over_a_suited_one(folder):
    bake("--config", ".", "--write-config", model=".", output="out")
    assert "--write-config" in bake("--config", ".", model=".", output="out")


def test_refused_without_a_config(folder):
    (folder / NAME).unlink()
    arguments = "bake", "m.onnx", "-o", "out.onnx", "--preset", "unit", "--write-config"
    assert "name it with --config" in refused(folder, *arguments)
