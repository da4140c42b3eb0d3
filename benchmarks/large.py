"""Time and memory on large models: ``python -m benchmarks.large [--folder DIR] [MB ...]``.

Each model is a chain of Gemm and BatchNormalization with external data, so every weight is
rewritten. Memory is the peak of the anonymous pages, polled from Linux's /proc: mapped files do
not count, as the system can drop them at will.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 4096
TOLERANCE = 1e-4
LIMIT_MB = 1000

SESSION = """
import numpy, ort_transforms
session = ort_transforms.InferenceSession("model.onnx")
numpy.save("y.npy", session.run(None, {"x": numpy.load("x.npy")})[0])
"""
COMPILED = """
import numpy, openvino, ov_normplugin
ov_normplugin.register(core := openvino.Core())
compiled = core.compile_model("model.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
numpy.save("y.npy", compiled(numpy.load("x.npy"))[0])
"""


def generate(folder: Path, megabytes: int) -> np.ndarray:
    """Write model.onnx and x.npy, a layer at a time, and give the output in float64."""
    rng, nodes, constants, name = np.random.default_rng(0), [], [], "x"
    np.save(folder / "x.npy", y := rng.standard_normal((1, WIDTH), np.float32))
    with (folder / "weights").open("wb") as file:
        for at in range(-(-megabytes * 10**6 // (4 * WIDTH**2))):
            weights = (rng.random((WIDTH, WIDTH), np.float32) - 0.5) * (12 / WIDTH) ** 0.5
            tensor = TensorProto(name=f"w{at}", data_type=TensorProto.FLOAT, dims=weights.shape)
            tensor.data_location = TensorProto.EXTERNAL
            place = {"location": "weights", "offset": file.tell(), "length": weights.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            file.write(weights.data)
            statistics = rng.uniform(0.8, 1.2, (4, WIDTH)).astype(np.float32)
            names = [f"{role}{at}" for role in ("scale", "bias", "mean", "variance")]
            constants += [tensor, *map(numpy_helper.from_array, statistics, names)]
            nodes += [
                helper.make_node("Gemm", [name, tensor.name], [f"gemm{at}"], transB=1),
                helper.make_node("BatchNormalization", [f"gemm{at}", *names], [name := f"y{at}"]),
            ]
            scale, bias, mean, variance = statistics.astype(np.float64)
            y = (y @ weights.T.astype(np.float64) - mean) / np.sqrt(variance + 1e-5) * scale + bias
    ends = [[helper.make_tensor_value_info(n, TensorProto.FLOAT, y.shape)] for n in ("x", name)]
    graph, opsets = (
        helper.make_graph(nodes, "large", *ends, constants),
        [helper.make_opsetid("", 17)],
    )
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), folder / "model.onnx")
    return y


def measure(folder: Path, *arguments: str) -> tuple[float, float, str]:
    """Seconds, peak anonymous megabytes and output of one Python process."""
    start, peak = time.perf_counter(), 0
    # A hook that gives up only warns.
    command = [sys.executable, "-Werror::RuntimeWarning", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) if found else 0)
            time.sleep(0.01)
        output = process.stdout.read()
    if process.returncode:
        sys.exit(f"{' '.join(arguments)} failed")
    return time.perf_counter() - start, peak * 1024 / 1e6, output


def run(folder: Path, megabytes: int) -> bool:
    expected, ok = generate(folder, megabytes), True
    size = f"{(folder / 'weights').stat().st_size / 1e6:.0f} MB"
    for name in ("out.onnx", "out.xml"):
        arguments = ("-m", "normplugin", "optimize", "model.onnx", "-o", name, "--no-verify")
        seconds, peak, report = measure(folder, *arguments)
        ok &= peak < LIMIT_MB and "folded" in report and "Left alone" not in report
        print(f"| {size} | optimize to {name} | {seconds:.1f} s | {peak:.0f} MB | |", flush=True)
        for file in folder.glob("out.*"):
            file.unlink()
    for runtime, code in (("ONNX Runtime", SESSION), ("OpenVINO", COMPILED)):
        seconds, peak, _ = measure(folder, "-c", code)
        error = np.abs(np.load(folder / "y.npy") - expected).max() / np.abs(expected).max()
        ok &= error <= TOLERANCE
        figures = f"{seconds:.1f} s | {peak:.0f} MB | {error:.1e}"
        print(f"| {size} | {runtime} hook, load and run | {figures} |", flush=True)
    return ok


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", type=int, nargs="*", default=[250, 2500])
    parser.add_argument("--folder", help="for temporary files, three times a model's size")
    arguments, results = parser.parse_args(), []
    os.environ |= {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1"}
    print("| Weights | Job | Time | Peak private memory | Error |\n|---|---|---|---|---|")
    for megabytes in arguments.megabytes:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            os.environ["TMPDIR"] = str(Path(folder).resolve())
            results.append(run(Path(folder), megabytes))
            del os.environ["TMPDIR"]
    sys.exit(0 if all(results) else "A model was not folded, took too much memory or ran wrong.")


if __name__ == "__main__":
    main()
