"""Verification ends in bounded time and memory, and leaves nothing behind."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import psutil
import pytest

import ort_transforms
from normplugin import NormpluginError
from ort_transforms.document import OnnxDocument
from tests.support.nets import Net
from tests.support.users import command, image_model, refused, saved

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signal")


def looping(turns=2**62):
    return onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
    g (float[1,2] x) => (float[1,2] y) <int64 n = {{{turns}}}, bool t = {{1}}> {{
        y = Loop(n, t, x) <body = step (int64 i, bool c, float[1,2] v) => (bool d, float[1,2] u) {{
            d = Identity(c) u = Neg(v) }}> }}""")


def voice(frames, divides=False):
    """As in speech synthesis, one small input sets how much the model computes."""
    net = Net()
    tokens, speed = net.input(1, 20), net.feed(np.ones(1), name="speed")
    length = net.op("Div" if divides else "Mul", net.const([frames]), net.op("Abs", speed))
    length = net.op("Cast", net.op("Ceil", length), to=7)
    sound = net.op("Expand", tokens, net.op("Concat", length, net.ints(20), axis=0))
    return net.model([net.op("ReduceMax", net.op("CumSum", sound, net.const(1, int)), axes=[0])])


def test_a_run_that_never_ends(runtime, tmp_path):
    source = saved(looping(), tmp_path / "m.onnx")
    words = ("optimize", source, "-o", tmp_path / f"out{runtime.suffix}", "--timeout", 1)
    assert "more than 1 s; the samples were generated" in command(*words, "--strict", status=3).err
    models = runtime.load(looping(2)), runtime.load(looping())
    found = runtime.verbs.verify(*models, timeout=1, samples=np.ones((1, 2)))
    assert (found.status, found.reason) == (
        "not verified",
        "a run took more than 1 s; give smaller samples, or raise --timeout",
    )
    assert runtime.verbs.verify(models[0], models[0]).ok


def test_a_run_that_takes_too_much_memory(runtime):
    small, large = runtime.load(voice(10)), runtime.load(voice(1e7))
    for models in ((large, small), (small, large)):
        found = runtime.verbs.verify(*models, memory=0.4)
        assert found.status == "not verified"
        assert "more than 0.4 GB of memory; the samples were generated" in found.reason
        assert "raise --memory" in found.reason


def test_a_lack_of_memory_is_no_difference():
    found = ort_transforms.verify(voice(10), voice(1e15))
    assert found.status == "not verified"
    assert "more memory than there is" in found.reason


def test_an_output_too_large_to_compare():
    net = Net()
    model = net.model([net.op("Expand", net.input(1, 20), net.ints(500_000, 20))])
    assert "comparing an output" in ort_transforms.verify(model, model, memory=0.4).reason


def killed(path, mode):
    os.kill(os.getpid(), signal.SIGKILL)


@posix
def test_a_kill_by_the_system_is_no_crash(monkeypatch):
    monkeypatch.setattr(OnnxDocument, "opener", lambda _: killed)
    assert "the system killed" in ort_transforms.verify(image_model(), image_model()).reason


@pytest.mark.parametrize("divides", [False, True])
def test_small_inputs_get_tame_values(runtime, divides):
    model = runtime.load(voice(2e4, divides))
    assert runtime.verbs.verify(model, model, memory=0.5).ok


@pytest.mark.parametrize("name", ["timeout", "memory"])
@pytest.mark.parametrize("value", [0, -1, float("nan")])
def test_bad_limits(tmp_path, name, value):
    source = saved(image_model(), tmp_path / "m.onnx")
    assert f"--{name} must be" in refused(tmp_path, "verify", source, source, f"--{name}", value)
    with pytest.raises(NormpluginError, match=f"{name} must be"):
        ort_transforms.verify(source, source, **{name: value})


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def is_at_work(process):
    """Under Wine, a process that is still being created already looks large."""
    return process.memory_info().rss > 45e6 and process.num_threads() > 1


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    "end", ["kill", *(pytest.param(name, marks=posix) for name in ("SIGINT", "SIGTERM"))]
)
def test_nothing_outlives_a_command(tmp_path, end):
    source = saved(looping(), tmp_path / "m.onnx")
    words = ["-m", "normplugin", "optimize", source, "-o", tmp_path / "new/out.onnx", "--json"]
    # A test runner in the background hands down an ignored SIGINT.
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = psutil.Popen([sys.executable, *words], stdout=subprocess.PIPE)
    signal.signal(signal.SIGINT, former)
    try:
        until(lambda: any(map(is_at_work, process.children(True))))
        until(lambda: list(tmp_path.glob("new/.normplugin-*/out.onnx")))
        children = process.children(recursive=True)
        process.kill() if end == "kill" else process.send_signal(getattr(signal, end))
        printed, _ = process.communicate(timeout=60)
    finally:
        if process.poll() is None:
            process.kill()
    until(lambda: all(map(has_ended, children)))
    assert list(tmp_path.iterdir()) == [source]
    if end != "kill":
        result = json.loads(printed)
        assert result["exit_status"] == process.returncode == 128 + getattr(signal, end)
        assert (result["error"], result["written"]) == ("the command was interrupted", False)
