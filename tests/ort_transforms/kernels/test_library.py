"""Whether the library is there, and what is said when it is not."""

import importlib.util

import onnxruntime
import pytest

from normplugin.native import build, library
from ort_transforms import kernels
from tests.support.users import image_model


def test_status_names_the_fastest_instruction_set():
    names = library.instruction_sets()
    assert names[-1] == "portable" and f"kernels: {names[0]} for norms" in library.status()


def test_the_switch(monkeypatch):
    monkeypatch.setenv(library.SWITCH, "0")
    assert not library.available()
    assert "NORMPLUGIN_KERNELS is 0" in library.status()


@pytest.mark.parametrize(("content", "words"), [(None, "not compiled"), (b"text", "do not load")])
def test_a_missing_or_damaged_library(tmp_path, content, words):
    library = importlib.util.module_from_spec(importlib.util.find_spec("normplugin.native.library"))
    library.__loader__.exec_module(library)  # A copy of the module, which has loaded nothing yet.
    library.LIBRARY = tmp_path / "library.so"
    if content:
        library.LIBRARY.write_bytes(content)
    assert not library.available()
    assert words in library.status() and "python -m normplugin.native.build" in library.status()


@pytest.mark.parametrize(
    ("compiler", "words"), [("no-such-cc", "GCC or Clang"), ("false", "failed")]
)
def test_a_failed_build_keeps_the_old_library(monkeypatch, tmp_path, compiler, words):
    monkeypatch.setenv("CC", compiler)
    (old := tmp_path / "library.so").write_bytes(b"old")
    with pytest.raises(build.BuildError, match=words):
        build.build(old)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_options_and_their_copies_can_be_registered_again():
    options, model = onnxruntime.SessionOptions(), image_model().SerializeToString()
    for _ in range(3):
        kernels.register(options)
        kernels.register(options)
        session = onnxruntime.InferenceSession(model, options)
        options = session.get_session_options()
    assert options.get_session_config_entry("normplugin.kernels") == "1"
