"""Packages that are missing or too old are named, and the lower bounds agree everywhere."""

import importlib
import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

import ort_transforms
import ov_normplugin
from normplugin import NormpluginError
from normplugin.base.requirements import OLDEST, too_old
from tests.support.users import command, image_model, refused, saved

ROOT = Path(__file__).parents[2]
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


def test_the_bounds_are_those_of_the_project():
    for needs in OLDEST.values():
        assert {f"{name.replace('_', '-')}>={v}" for name, v in needs.items()} <= {*DEPENDENCIES}


def test_the_list_without_runtimes_lacks_only_those():
    lines = (ROOT / "requirements-without-runtimes.txt").read_text().splitlines()
    wanted = [entry for entry in DEPENDENCIES if not re.match("(onnxruntime|openvino)>", entry)]
    assert [line for line in lines if not line.startswith("#")] == wanted


def test_the_manual_lists_the_bounds():
    page = (ROOT / "docs" / "installation.md").read_text(encoding="utf-8")
    for name, version in (re.split("(?:!=.*)?>=", entry) for entry in DEPENDENCIES):
        assert re.search(rf"\s{name}\s{re.escape(version)}[,. ]", page)


@pytest.mark.parametrize(
    ("name", "version", "is_old"),
    [
        ("onnxruntime", "1.9.0", True),
        ("onnxruntime", "1.23.0.dev20250101", False),
        ("onnxruntime", "1.100.0+cu13", False),
        ("onnxruntime", "custom", False),
        ("openvino", "2024.6.0-17404-4c0f47d2335-releases/2024/6", True),
        ("openvino", "2025.4.0-19140-c01cd93e24d-releases/2025/4", False),
        ("onnx_ir", "0.1.9", True),
    ],
)
def test_versions_compare_as_numbers(name, version, is_old):
    assert bool(too_old(name, version)) == is_old


@pytest.mark.parametrize(
    ("name", "suffix"), [("onnxruntime", ".onnx"), ("onnx", ".onnx"), ("openvino", ".xml")]
)
def test_an_old_version_is_named(tmp_path, monkeypatch, name, suffix):
    source, words = saved(image_model(), tmp_path / "m.onnx"), f"{name} 1.2.0 is too old; upgrade"
    monkeypatch.setattr(importlib.import_module(name), "__version__", "1.2.0")
    assert words in refused(tmp_path, "optimize", source, "-o", tmp_path / f"out{suffix}")
    adapter, other = (ort_transforms, ov_normplugin)[:: 1 if suffix == ".onnx" else -1]
    for attribute in adapter.__all__:
        with pytest.raises(NormpluginError, match=words):
            getattr(adapter, attribute)
    assert callable(other.register)


def test_version_names_old_and_clashing_builds(monkeypatch):
    builds = {"onnxruntime": ["onnxruntime-gpu", "onnxruntime"]}
    monkeypatch.setattr(metadata, "packages_distributions", lambda: builds)
    monkeypatch.setattr(metadata, "version", lambda name: "1.17.0" if "gpu" in name else "1.30.0")
    text = command("--version").out
    assert "onnxruntime 1.17.0 is too old" in text
    assert "onnxruntime and onnxruntime-gpu overwrite each other's files" in text


def python(setup, code, *arguments):
    words = [sys.executable, "-c", f"import sys, types\n{setup}\n{code}", *arguments]
    return subprocess.run(words, capture_output=True, text=True, timeout=120)


MAIN = "from normplugin.cli import main; main()"


@pytest.mark.parametrize(("name", "suffix"), [("onnxruntime", ".onnx"), ("openvino", ".xml")])
@pytest.mark.parametrize(
    ("stand_in", "words"),
    [
        ("None", "needs the package {}"),
        ("types.SimpleNamespace(__version__='1.2')", "{} 1.2 is too"),
    ],
    ids=["missing", "too old to import"],
)
def test_a_runtime_that_cannot_be_imported(tmp_path, name, suffix, stand_in, words):
    source, out = saved(image_model(), tmp_path / "m.onnx"), tmp_path / f"out{suffix}"
    done = python(f"sys.modules[{name!r}] = {stand_in}", MAIN, "optimize", source, "-o", out)
    assert (done.returncode, out.exists()) == (2, False)
    assert words.format(name) in done.stderr


def test_a_missing_runtime_is_still_an_import_error():
    code = "try:\n from ov_normplugin import bake\nexcept ImportError as error:\n print(error)"
    assert "needs the package openvino" in python("sys.modules['openvino'] = None", code).stdout
