"""What scripts rely on: one JSON object on standard output, and the exit status."""

import json
import re
import subprocess
import sys
import threading
import time

import onnx_ir
import openvino
import pytest

from normplugin.base import progress
from normplugin.native import library
from tests.support.nets import Net
from tests.support.users import BAKE_FRAMES, command, image_model, normalizing, refused, saved

WRITTEN = "model output written verification runtime changes refusals notes"
# Each command's arguments, and the fields that it promises.
COMMANDS = {
    "inspect": ("m.onnx", "runtime norms layers inputs changes refusals"),
    "optimize": ("m.onnx -o new/out.onnx", WRITTEN),
    "bake": (f"m.onnx -o out.xml {' '.join(BAKE_FRAMES)}", WRITTEN),
    "extract": ("m.onnx -o out.onnx", f"{WRITTEN} settings"),
    "lower": ("m.onnx -o out.onnx", WRITTEN),
    "fuse": ("m.onnx -o out.onnx", WRITTEN),
    "verify": ("m.onnx m.onnx", "original rewritten verification"),
    "bench": ("m.onnx m.onnx", "runtime original rewritten speedup speedup_range noise"),
    "demo": ("", "runtimes"),
    "cache": ("", ""),
    "library": ("", "library"),
}


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch, hasty):
    monkeypatch.chdir(tmp_path)
    return saved(image_model(normalizing), tmp_path / "m.onnx")


def as_json(*words, status=0):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    result = json.loads(command(*words, "--json", status=status).out, parse_constant=refuse)
    assert (result["format"], result["exit_status"], result["ok"]) == (1, status, not status)
    return result


def test_every_command_is_listed_here():
    listed = re.findall(r"^  (\w+)  ", command("--help").out.partition("Commands:")[2], re.M)
    assert set(listed) == set(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_json(name):
    words, fields = COMMANDS[name]
    if name == "library" and not library.available():
        pytest.skip("the kernels are not built")
    result = as_json(name, *words.split())
    assert (result["command"], result["error"]) == (name, None)
    assert set(result) >= set(fields.split())
    assert "--wrong" in as_json(name, *words.split(), "--wrong", status=2)["error"]
    if words:
        missing = words.replace("m.onnx", "missing.onnx").split()
        assert "does not exist" in as_json(name, *missing, status=2)["error"]


def test_an_infinite_difference_is_null(tmp_path):
    saved(image_model(normalizing, width=4), tmp_path / "other.onnx")
    verdict = as_json("verify", "m.onnx", "other.onnx", status=1)["verification"]
    (output,) = verdict["outputs"].values()
    assert (verdict["verdict"], output["difference"]) == ("differ", None)


def test_an_infinite_epsilon_is_null(tmp_path):
    net = Net()
    ones = net.const([1, 1])
    y = net.op("InstanceNormalization", net.input(1, 2, 3), ones, ones, epsilon=float("inf"))
    (layer,) = as_json("inspect", saved(net.model([y]), tmp_path / "inf.onnx"))["layers"]
    assert layer["epsilon"] is None


@pytest.mark.parametrize(("words", "error"), [("optimise m.onnx", "optimise"), ("", "a command")])
def test_no_such_command(words, error):
    result = as_json(*words.split(), status=2)
    assert result["command"] is None
    assert error in result["error"]


def broken_module():
    exec("None.attribute")


def failing(error):
    def fail():
        raise error

    return fail


@pytest.mark.parametrize(
    ("fail", "words"),
    [
        (failing(MemoryError()), "not enough memory"),
        (failing(RuntimeError("std::bad_alloc")), "not enough memory"),
        (failing(ImportError("DLL load failed")), "does not load (DLL load failed)"),
        (broken_module, "a package does not load"),
    ],
)
def test_the_machine_s_trouble_is_not_the_model_s(runtime, monkeypatch, fail, words):
    monkeypatch.setattr(onnx_ir.serde, "deserialize_model", lambda *_: fail())
    monkeypatch.setattr(openvino.Core, "read_model", lambda *_: fail())
    error = as_json("inspect", "m.onnx", "--runtime", runtime.name, status=2)["error"]
    assert words in error
    assert "invalid" not in error


def test_a_command_line_that_cannot_be_imported(monkeypatch):
    monkeypatch.setitem(sys.modules, "normplugin.cli.inspect", None)
    assert "does not load" in as_json("inspect", "m.onnx", status=2)["error"]


LOSING_A_SIGNAL = """
import contextlib, signal, time, typer
from normplugin.cli import main

def importing(*_, **__):
    with contextlib.suppress(BaseException):
        signal.raise_signal(signal.SIGTERM)
    for _ in range({naps}):
        time.sleep(0.1)
    {end}

typer.Typer.__call__ = importing
main()
"""


@pytest.mark.parametrize(("naps", "end"), [(0, "raise ImportError"), (600, "pass")])
def test_a_signal_that_native_code_replaces_or_drops(naps, end):
    script = LOSING_A_SIGNAL.format(naps=naps, end=end)
    ended = subprocess.run([sys.executable, "-c", script, "--json"], capture_output=True)
    assert ended.returncode == 143 and "interrupted" in json.loads(ended.stdout)["error"]


def test_version():
    text = command("--version").out
    assert re.match(r"normplugin \d", text)
    result = as_json("--version")
    assert f"onnx {result['packages']['onnx']}" in text
    assert result["version"] in text


def test_flags_that_contradict(tmp_path):
    words = ("optimize", "m.onnx", "-o", "out.onnx", "--no-verify")
    assert "--no-verify" in refused(tmp_path, *words, "--strict")
    assert as_json(*words)["verification"] is None
    assert "--seconds" in refused(tmp_path, "bench", "m.onnx", "m.onnx", "--seconds", "0")


def test_the_ratio_agrees_with_the_times():
    outcome = command("bench", "m.onnx", "m.onnx", "--seconds", "0.1")
    before, after = map(float, re.findall(r"([\d.]+) ms", outcome.out))
    (ratio,) = set(re.findall(r"([\d.]+)x", outcome.out))
    assert before / after == pytest.approx(float(ratio), abs=0.008 * max(1, float(ratio)))
    assert outcome.err.startswith("Timing: 0 of 5\n")


def test_only_a_long_step_shows_progress(monkeypatch, capsys):
    with progress.step("Short"):
        pass
    wait = threading.Event.wait
    monkeypatch.setattr(
        threading.Event, "wait", lambda event, most=None: wait(event, most and 0.01)
    )
    with progress.step("Long\x1b"):
        while not (shown := capsys.readouterr().err):
            time.sleep(0.01)
    assert shown.startswith("Long\\x1b: ")
