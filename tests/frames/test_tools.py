"""A baked model in the runtimes' own tools. tests/pipelines has every tool, filter and format."""

import numpy as np
import pytest
from onnxruntime import quantization

from normplugin import Geometry
from normplugin.pipeline.steps import Resize
from normplugin.pixels.sizes import Edges
from tests.support.frames import Camera, copier, cropping
from tests.support.runtimes import ORT, OV
from tests.support.tools import BUILT_IN, Frames, check_survival, halved, with_qdq

CAMERAS = {
    "bytes": Camera("nv12", cropping("pillow-bicubic")),
    "floats": Camera("bgr", Geometry.letterbox(48, 64, "opencv-bicubic"), channels=1),
}


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("tool", BUILT_IN)
def test_the_steps_survive(tool, camera, tmp_path):
    check_survival(CAMERAS[camera], *BUILT_IN[tool], tmp_path)


@pytest.mark.parametrize(
    "geometry",
    [
        Geometry((Resize(Edges(50, 83), "pillow-bilinear"),)),
        Geometry.letterbox(48, 64, value=(0, 128, 255)),
        cropping("pillow-lanczos").with_frame(100, 150),
        Geometry.stretch(72, 90, "opencv-bicubic"),
    ],
    ids=["free size", "coloured border", "one size", "slabs of floats"],
)
def test_other_geometries_survive_quantization(geometry, tmp_path):
    check_survival(Camera("rgb", geometry), *BUILT_IN["quant_pre_process, then QDQ"], tmp_path)


@pytest.mark.parametrize("tool", [with_qdq, halved])
def test_the_oldest_opset_survives(tool, tmp_path):
    check_survival(CAMERAS["bytes"], ORT, tool, ORT, tmp_path, opset=11)


@pytest.mark.parametrize("filter", ["opencv-bilinear", "pillow-bilinear", "pillow-bicubic"])
@pytest.mark.parametrize("frame", [(), (102, 150)], ids=["any size", "one size"])
def test_openvino_rounds_an_onnx_files_bytes_alike(filter, frame):
    camera = Camera("rgb", cropping(filter).with_frame(*frame) if frame else cropping(filter))
    model, frames = camera.baked(ORT), camera.noise(102, 150)
    frames[:, :40] = 255  # A level too much would turn it black.
    (expected,), (found,) = ORT.run(model, {"x": frames}), OV.run(OV.load(model), {"x": frames})
    assert np.abs(found - expected).max() <= 1 and (found != expected).mean() < 0.01


@pytest.mark.parametrize("filter", ["opencv-bilinear", "pillow-bilinear", "pillow-bicubic"])
def test_a_dull_calibration_costs_no_more_than_without_baking(filter, tmp_path):
    """Either way, the network's own quantizer clips what its calibration never reached."""
    camera = Camera("rgb", cropping(filter))
    dull, small = camera.noise(240, 320) // 2 + 60, camera.noise(20, 14)
    results = []
    for model, ready in ((camera.baked(ORT), np.copy), (copier(), camera.expected)):
        dtype = np.uint8 if ready is np.copy else np.float32
        reader = Frames([{"x": ready(dull).astype(dtype)}])
        quantization.quantize_static(model, path := tmp_path / "int8.onnx", reader)
        results += ORT.run(str(path), {"x": ready(small).astype(dtype)}, optimized=True)
    assert results[1].max() < 200 and np.abs(results[0] - results[1]).max() <= 3
