"""What a hook adds to a new process that loads one model: in time, and in memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import onnx.parser

from benchmarks import models

X = "\N{MULTIPLICATION SIGN}"
MODELS = ("tiny", "magika", "ocr_rec", "minilm", "resnet50")
TINY = """<ir_version: 8, opset_import: ["": 17]>
tiny (float[1, 1, 8, 8] x) => (float[1, 1, 8, 8] y) <float[1, 1, 1, 1] w = {2}> { y = Conv(x, w) }
"""
# The runtime's import, the hook's line, the load, and a run.
PROGRAMS = {
    "ONNX Runtime": (
        "import onnxruntime",
        "import ort_transforms; ort_transforms.register()",
        "model = onnxruntime.InferenceSession(path)",
        "model.run(None, feeds)",
    ),
    "OpenVINO": (
        "import openvino",
        "import ov_normplugin; ov_normplugin.register()",
        "model = openvino.Core().compile_model(path, 'CPU')",
        "model(feeds)",
    ),
    "OpenVINO, read first": (
        "import openvino",
        "import ov_normplugin; ov_normplugin.register()",
        "core = openvino.Core(); model = core.compile_model(core.read_model(path), 'CPU')",
        "model(feeds)",
    ),
}
SCRIPT = """
import ctypes, gc, os, sys, time
def resident():
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
path = sys.argv[1]
{setup}
imported = time.monotonic()
before, start = resident(), time.monotonic()
{hook}
{load}
load = time.monotonic() - start
import numpy  # Only now, as reading the feeds imports modules that the hook must pay for.
feeds = dict(numpy.load(path.removesuffix(".onnx") + ".npz"))
{run}
print([imported + load, resident() - before], flush=True)
os._exit(0)
"""


def in_new_process(script, cache, *arguments):
    """When it was started, and what it printed last, as JSON."""
    environment = os.environ | {"NORMPLUGIN_CACHE_DIR": cache}
    # An installed package has its bytecode, so ours is written too.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, "-c", script, *map(str, arguments)]
    start = time.monotonic()
    output = subprocess.check_output(command, env=environment)
    return start, json.loads(output.splitlines()[-1])


def in_turns(plain, hooked, turns):
    """Pairs of results. Which of the two goes first alternates."""
    for turn in range(turns):
        yield (plain(), hooked()) if turn % 2 else (hooked(), plain())[::-1]


def ratio(pairs, key):
    return median(hooked[key] / plain[key] for plain, hooked in pairs)


def model_path(name, folder):
    if name != "tiny":
        return models.build(name)[0]
    onnx.save(onnx.parser.parse_model(TINY), path := Path(folder, "tiny.onnx"))
    np.savez(path.with_suffix(".npz"), x=models.noise(1, 1, 8, 8))
    return path


def measure(name, runtime, turns):
    setup, hook, load, run = PROGRAMS[runtime]

    def start(hook, cache=0):
        script = SCRIPT.format(setup=setup, hook=hook, load=load, run=run)
        started, (ready, held) = in_new_process(script, f"{folder}/{cache}", path)
        return {"ready": ready - started, "held": held}

    with tempfile.TemporaryDirectory() as folder:
        path = model_path(name, folder)
        first = median(start(hook, cache)["ready"] for cache in range(1 + turns // 4))
        pairs = list(in_turns(lambda: start(""), lambda: start(hook), turns))
    ready, held = (median(plain[key] for plain, _ in pairs) for key in ("ready", "held"))
    return (
        f"| {name} | {runtime} | {ready:.2f} | {first / ready:.1f} "
        f"| {ratio(pairs, 'ready'):.2f} | {held / 1e6:.0f} | {ratio(pairs, 'held'):.2f} |"
    )


def run():
    print(
        f"| Model | Runtime | Plain start, s | First start, {X} | Second start, {X} "
        f"| Plain memory, MB | Memory, {X} |\n|---|---|" + "--:|" * 5
    )
    for name in MODELS:
        print(measure(name, "ONNX Runtime", 9), flush=True)
    for runtime in ("OpenVINO", "OpenVINO, read first"):
        for name in ("magika", "ocr_rec", "resnet50"):
            print(measure(name, runtime, 3), flush=True)
