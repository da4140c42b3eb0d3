"""Each model on both runtimes: the original, our file, our hook, the limit and the peers."""

import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

import onnxruntime

import ort_transforms
from benchmarks import models
from normplugin import verbs
from normplugin.measure import profiling
from normplugin.measure.timing import race
from normplugin.verify.distance import difference
from ort_transforms.document import OnnxDocument
from ov_normplugin.document import OpenVinoDocument

RUNTIMES = (OnnxDocument, OpenVinoDocument)
OURS = ("optimize", "hook")
TOLERANCE = 1e-4
# One rounding of its input changes its wave by 80%, so only the wave's length is compared.
CHAOTIC = ("kokoro",)
# Without its norms it would predict other durations, and so do other work.
WITHOUT_LIMIT = ("kokoro",)
# They overrun their share of the time, so they go first and the others share what is left.
SLOW = ("sd_vae", "kokoro", "wav2vec2", "bit")


def by_peer(peer, path):
    """The peer's output, made once. None if the peer fails."""
    output = path.with_suffix(f".{peer}.onnx")
    if not output.exists():
        subprocess.run([sys.executable, "-m", peer, path, output], capture_output=True)
    return output if output.exists() else None


def hooked(source):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = ort_transforms.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(None, feeds), strict=True))


def candidates(load, path, peers):
    """Each loads a model. On OpenVINO the hook compiles the very model that optimize writes."""
    documents = {name: load(path) for name in ("original", "optimize")}
    verbs.optimize(documents["optimize"])
    if path.stem not in WITHOUT_LIMIT:
        profiling.strip(documents.setdefault("limit", load(path)))
    documents |= {peer: load(file) for peer in peers if (file := by_peer(peer, path))}
    loaders = {key: document.runner for key, document in documents.items()}
    return loaders | ({"hook": partial(hooked, path)} if load is OnnxDocument else {})


def measure(name, load, peers, loads, deadline):
    """At least one load, and more while they fit before the deadline."""
    path, feeds = models.build(name)
    outputs, races = {}, []

    def loaded(key, loader):
        run = partial(loader(), feeds)
        return lambda: outputs.__setitem__(key, list(run().values()))

    loaders = {key: partial(loaded, key, c) for key, c in candidates(load, path, peers).items()}
    took = 0
    while not races or (len(races) < loads and time.monotonic() + took < deadline):
        start = time.monotonic()
        races.append(race(loaders, 1, 0.2, seed=len(races)))
        took = time.monotonic() - start
    errors = {key: difference(outputs["original"], outputs[key]) for key in loaders}
    error = max(errors.get(key, 0) for key in OURS)
    return {
        "model": name,
        "runtime": load.runtime,
        "milliseconds": median(r.timings["original"].seconds for r in races) * 1000,
        "speedups": {key: median(r.timings[key].speedup for r in races) for key in loaders},
        "noise": max(r.noise for r in races),
        "loads": len(races),
        "error": None if name in CHAOTIC and math.isfinite(error) else error,
    }


def rows(names, peers, loads, minutes):
    """A row for each model and runtime. Building models and the peers' files is not counted."""
    paths = [models.build(name)[0] for name in names]
    with ThreadPoolExecutor(2) as pool:
        for peer in peers:
            list(pool.map(partial(by_peer, peer), paths))
    jobs = [
        (name, load) for name in sorted(names, key=lambda n: n not in SLOW) for load in RUNTIMES
    ]
    end, done = time.monotonic() + 60 * minutes, {}
    for at, (name, load) in enumerate(jobs):
        deadline = time.monotonic() + (end - time.monotonic()) / (len(jobs) - at)
        with tempfile.TemporaryDirectory() as os.environ["NORMPLUGIN_CACHE_DIR"]:
            try:
                done[name, load] = row = measure(name, load, peers, loads, deadline)
            except Exception as error:  # The other rows are worth keeping.
                print(f"{name} FAILED on {load.runtime}: {error}", file=sys.stderr)
                continue
        print(line([row], peers), load.runtime, file=sys.stderr, flush=True)
    return [done[name, load] for load in RUNTIMES for name in names if (name, load) in done]


def line(rows, peers):
    """One model's rows, one for each runtime, side by side."""
    cells = [f"`{rows[0]['model']}`"]
    for row in rows:
        cells.append(f"{row['milliseconds']:.1f}")
        speedups = (row["speedups"].get(key) for key in columns(row["runtime"], peers))
        cells += [f"{speedup:.2f}" if speedup else "" for speedup in speedups]
    cells += [f"{100 * max(r['noise'] for r in rows):.0f}", str(min(r["loads"] for r in rows))]
    errors = [row["error"] for row in rows if row["error"] is not None]
    differs = " (differs)" * (not all(error <= TOLERANCE for error in errors))
    return f"| {' | '.join(cells)} | {f'{max(errors):.0e}{differs}' if errors else ''} |"


def columns(runtime, peers):
    return [*(OURS if runtime == OnnxDocument.runtime else OURS[:1]), "limit", *peers]


def run(names, peers, loads, minutes, chart_path):
    found, header = rows(names, peers, loads, minutes), ["Model"]
    for runtime in (load.runtime for load in RUNTIMES):
        speedups = (f"{key}, \N{MULTIPLICATION SIGN}" for key in columns(runtime, peers))
        header += [f"{runtime}, ms", *speedups]
    header += ["Noise, %", "Loads", "Relative error"]
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for name in names:
        if len(both := [row for row in found if row["model"] == name]) == len(RUNTIMES):
            print(line(both, peers))
    if chart_path:
        from benchmarks import chart

        chart.draw(found, chart_path)
