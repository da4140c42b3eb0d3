"""Portable files in runtimes that we have no adapter for. Each runs in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.frames import PORTABLE
from tests.support.runtimes import ORT

# The Makefile installs both OpenCVs and onnxruntime-web here.
HOME = Path(os.environ.get("NORMPLUGIN_TEST_RUNTIMES", sys.prefix))
# Each program turns NAME.in into NAME.out with NAME.onnx, for the names and shapes in its argument.
PYTHON = """
import json, sys, numpy
sys.path.insert(0, {!r})
for name, shape in json.loads(sys.argv[1]).items():
    x = numpy.fromfile(name + ".in", "u1").reshape(shape)
    {}
    y.tofile(name + ".out")
"""
OPENCV = (
    "import cv2; assert cv2.__version__[0] == '{}'; net = cv2.dnn.readNetFromONNX(name + '.onnx'); "
    "net.setInput(x); y = net.forward()"
)
TRACT = (
    "import tract; net = tract.onnx().load(name + '.onnx'); "
    # Its Resize needs to know the size of the batch.
    "net.set_input_fact(0, ','.join(map(str, shape)) + ',u8'); net.set_output_fact(0, None); "
    "y = net.into_model().into_runnable().run([x])[0].to_numpy()"
)
WEB = f"""
const fs = require("fs"), ort = require({json.dumps(str(HOME / "node_modules/onnxruntime-web"))});
ort.env.wasm.numThreads = 1;
(async () => {{
  for (const [name, shape] of Object.entries(JSON.parse(process.argv[1]))) {{
    const session = await ort.InferenceSession.create(fs.readFileSync(name + ".onnx"));
    const x = new ort.Tensor("uint8", new Uint8Array(fs.readFileSync(name + ".in")), shape);
    fs.writeFileSync(name + ".out", Object.values(await session.run({{x}}))[0].data);
  }}
}})();
"""
PROGRAMS = {
    "OpenCV 4": (sys.executable, "-c", PYTHON.format(str(HOME / "opencv4"), OPENCV.format(4))),
    "OpenCV 5": (sys.executable, "-c", PYTHON.format(str(HOME / "opencv5"), OPENCV.format(5))),
    "tract": (sys.executable, "-c", PYTHON.format(str(HOME), TRACT)),
    "onnxruntime-web": ("node", "-e", WEB),
}


@pytest.fixture(scope="module")
def models():
    return {name: camera.baked(ORT, portable=True) for name, camera in PORTABLE.items()}


@pytest.mark.parametrize("program", PROGRAMS)
def test_within_two_levels(program, models, tmp_path):
    frames = {name: camera.noise(*camera.geometry.frame) for name, camera in PORTABLE.items()}
    for name, x in frames.items():
        onnx.save(models[name], tmp_path / f"{name}.onnx")
        x.tofile(tmp_path / f"{name}.in")
    shapes = json.dumps({name: x.shape for name, x in frames.items()})
    subprocess.run([*PROGRAMS[program], shapes], cwd=tmp_path, check=True)
    gaps = {
        name: np.abs(np.fromfile(tmp_path / f"{name}.out", "f4") - PORTABLE[name].expected(x).flat)
        for name, x in frames.items()
    }
    assert not {name: gap.max() for name, gap in gaps.items() if not gap.max() <= 2}
