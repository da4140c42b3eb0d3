"""The steps inside a model, against Pillow, OpenCV and the NumPy twins."""

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

from normplugin import Geometry, InputFormat, Normalization, NormpluginError
from normplugin.pipeline.steps import Crop, Pad, Resize
from normplugin.pixels.filters import FILTERS
from normplugin.pixels.sizes import Cover, Edges, Exactly, Fit, Multiple, Square, Zoom
from tests.support.checks import table
from tests.support.nets import Net
from tests.support.runtimes import ORT, OV
from tests.support.users import IMAGENET, pixels

RGB = InputFormat("u8", "nhwc", "rgb")
SIZES = [(100, 333), (333, 100), (17, 23), (1, 1), (2, 301)]
GEOMETRIES = {
    "stretch": Geometry.stretch(40, 56),
    "crop": Geometry((Resize(Cover(56, 56), "pillow-bicubic"), Crop(Exactly(48, 48)))),
    "letterbox": Geometry.letterbox(64, 48),
    "coloured letterbox": Geometry.letterbox(64, 48, "opencv-bicubic", (1, 20.5, 250)),
    "opencv crop": Geometry.crop(30, 35, "opencv-bilinear"),
    "edges": Geometry((Resize(Edges(50, 83), "pillow-bilinear"),)),
    "pad to a multiple": Geometry((Resize(Fit(70, 70), "pillow-lanczos"), Pad(Multiple(32)))),
    "pad first": Geometry((Pad(Square(), "down", (7,)), Resize(Exactly(33, 33), "pillow-bicubic"))),
    "crop alone": Geometry((Crop(Exactly(40, 41), "up"),)),
}
USUAL = ("stretch", "crop", "letterbox")


def passing(*declared, opset=17):
    """A network that shows what it is given."""
    net = Net(opset=opset)
    x = net.feed(np.zeros(1), declared or ("n", 3, "h", "w"), "x")
    return net.model([net.op("Identity", x)])


def in_openvino(model, precision):
    run = OV.core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": precision})
    if run.get_property("INFERENCE_PRECISION_HINT").get_type_name() != precision:
        pytest.skip(f"this processor cannot compute in {precision}")
    return lambda x: run(x)[0]


def fronted(route, geometry, fed=RGB, normalization=None, network=None):
    """A function from frames to the network's input. A route is a form, and where it runs."""
    writer, reader, precision = ROUTES[route]
    network = writer.load(network or passing())
    model = writer.verbs.bake(network, normalization, fed, geometry=geometry).model
    if writer is ORT:
        onnx.checker.check_model(model, full_check=True)
    if reader is ORT:
        return lambda x: ORT.run(model, {"x": x}, optimized=True)[0]
    return in_openvino(OV.load(model) if writer is ORT else model, precision)


ROUTES = {
    "onnxruntime": (ORT, ORT, "f32"),
    "openvino": (OV, OV, "f32"),
    "imported": (ORT, OV, "f32"),
    "openvino bf16": (OV, OV, "bf16"),
    "imported bf16": (ORT, OV, "bf16"),
}
routes = pytest.mark.parametrize("route", ROUTES)


def assert_close(route, found, expected):
    """Noise is the hardest picture, as any error of position or weight shows in full."""
    found = np.moveaxis(found, -3, -1)
    assert found.shape == expected.shape
    gaps, is_narrow = np.abs(found - expected.astype(float)), "bf16" in route
    assert np.quantile(gaps, 0.999) <= 5 and gaps.max() <= 8 if is_narrow else gaps.max() <= 2
    assert gaps.size < 100 or gaps.mean() <= (1 if is_narrow else 0.5)


@pytest.mark.parametrize(
    ("route", "name"),
    [(route, name) for name in GEOMETRIES for route in list(ROUTES)[: 5 if name in USUAL else 2]],
)
def test_frames_of_any_size(route, name):
    run = fronted(route, geometry := GEOMETRIES[name])
    for size in SIZES:
        frames = pixels(2, *size, 3)
        assert_close(route, run(frames), geometry.apply(frames))


@pytest.mark.parametrize(("name", "dtype"), [("u16", np.uint16), ("i16", np.int16)])
def test_an_overshoot_of_deep_pixels_does_not_wrap(runtime, name, dtype):
    geometry, limits = Geometry.stretch(40, 56, "pillow-bicubic"), np.iinfo(dtype)
    frames = np.where(pixels(1, 17, 23, 3) < 128, limits.min, limits.max).astype(dtype)
    found = fronted(runtime.name, geometry, InputFormat(name, "nhwc", "rgb"))(frames)
    assert np.abs(np.moveaxis(found, 1, -1) - geometry.apply(frames)).max() < 0.5


@table("geometry", GEOMETRIES)
def test_a_fixed_frame(runtime, geometry):
    route = runtime.name
    frames = pixels(1, 101, 150, 3)
    found = fronted(route, geometry.with_frame(101, 150))(frames)
    assert_close(route, found, geometry.apply(frames))


@pytest.mark.parametrize("is_fixed", [False, True])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_a_batch_large_enough_for_several_slabs(runtime, layout, is_fixed):
    geometry, frames = Geometry.crop(37, 50), pixels(2, 481, 639, 3)
    baked = geometry.with_frame(481, 639) if is_fixed else geometry
    run = fronted(runtime.name, baked, InputFormat("u8", layout, "rgb"))
    found = run(np.ascontiguousarray(np.moveaxis(frames, -1, 1)) if layout == "nchw" else frames)
    assert_close(runtime.name, found, geometry.apply(frames))


def by_library(filter, frame, height, width):
    library, kernel = filter.upper().split("-")
    if library == "PILLOW":
        return np.asarray(Image.fromarray(frame).resize((width, height), Image.Resampling[kernel]))
    how = getattr(cv2, f"INTER_{kernel.removeprefix('BI')}")
    return cv2.resize(frame, (width, height), interpolation=how)


@pytest.mark.parametrize("filter", FILTERS)
def test_each_filter_is_its_librarys(runtime, filter):
    run = fronted(runtime.name, Geometry.stretch(61, 83, filter))
    # With odd sides no sample lies just between two pixels, where nearest is a matter of chance.
    for size in [(101, 333), (21, 31), (61, 83)]:
        frame = pixels(*size, 3)
        assert_close(runtime.name, run(frame[None])[0], by_library(filter, frame, 61, 83))


@pytest.mark.parametrize("filter", ["pillow-bilinear", "pillow-bicubic"])
@pytest.mark.parametrize("size", [(46, 62), (270, 480)])
def test_black_next_to_white_everywhere(runtime, size, filter):
    frame = (pixels(*size, 3) > 127).astype(np.uint8) * 255
    found = fronted(runtime.name, Geometry.stretch(384, 384, filter))(frame[None])[0]
    assert_close(runtime.name, found, by_library(filter, frame, 384, 384))


@pytest.mark.parametrize("size", [(47, 67), (270, 480)])
def test_openvino_rounds_after_the_horizontal_pass(size):
    """Rounding only once would leave one value in six a level off. Exact halves go either way."""
    frame = pixels(*size, 3)
    found = fronted("openvino", Geometry.stretch(75, 101))(frame[None])[0].transpose(1, 2, 0)
    assert np.mean(found != by_library("pillow-bilinear", frame, 75, 101)) < 0.01


@routes
@pytest.mark.parametrize("filter", ["pillow-bilinear", "pillow-bicubic"])
def test_a_flat_frame_stays_flat_however_far_it_shrinks(route, filter):
    run = fronted(route, Geometry.stretch(3, 5, filter))
    found = run(np.full((1, 9, 16000, 3), 201, np.uint8))
    assert np.abs(found - 201).max() <= (2 if "bf16" in route else 0)


@routes
@pytest.mark.parametrize("filter", ["pillow-bilinear", "pillow-bicubic", "opencv-bilinear"])
def test_positions_stay_exact_in_a_very_wide_frame(route, filter):
    frame = pixels(2, 7680, 3)
    found = fronted(route, Geometry.stretch(2, 4001, filter))(frame[None])[0]
    assert_close(route, found, by_library(filter, frame, 2, 4001))


@pytest.mark.parametrize("name", [*USUAL, "none"])
def test_nv12(runtime, name):
    route, geometry = runtime.name, GEOMETRIES.get(name)
    run = fronted(route, geometry, InputFormat(color="nv12"))
    for height, width in [(100, 334), (54, 38)]:
        frame = pixels(height * 3 // 2, width, 1)
        rgb = cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12)
        assert_close(route, run(frame[None])[0], geometry.apply(rgb) if geometry else rgb)


@pytest.mark.parametrize("route", list(ROUTES)[:3])
@pytest.mark.parametrize(
    ("fed", "good", "bad"),
    [
        (RGB, (9, 8, 3), [(0, 0, 3), (0, 8, 3), (9, 0, 3)]),
        (InputFormat(color="nv12"), (9, 8, 1), [(10, 8, 1), (11, 8, 1), (9, 7, 1), (0, 0, 1)]),
    ],
)
def test_what_is_no_frame_fails_at_once(route, fed, good, bad):
    run = fronted(route, GEOMETRIES["edges"], fed)
    for shape in bad:
        with pytest.raises(Exception, match=r"empty_or_impossible|incompatible"):
            run(pixels(1, *shape))
    assert run(pixels(1, *good)).shape[:2] == (1, 3)


def test_samples_lie_by_one_factor(runtime):
    run = fronted(runtime.name, geometry := Geometry((Resize(Zoom(40, 90), "opencv-bilinear"),)))
    frame = pixels(70, 101, 3)
    expected = cv2.resize(frame, None, fx=40 / 70, fy=40 / 70)
    assert_close(runtime.name, run(frame[None])[0], expected)
    assert np.abs(geometry.apply(frame) - expected.astype(int)).max() <= 1


def test_a_gray_level_cannot_pad_fractions():
    with pytest.raises(NormpluginError, match=r"takes pixels in 0\.\.1,"):
        fronted("onnxruntime", GEOMETRIES["letterbox"], InputFormat(), Normalization(0.5, 0.25))


def test_padding_after_normalizing(runtime):
    pad = Pad(Exactly(40, 40), normalized=True)
    geometry = Geometry((Resize(Fit(40, 40), "pillow-bilinear"), pad))
    frames = pixels(1, 50, 100, 3)
    run = fronted(runtime.name, geometry, InputFormat("u8", "nhwc", "bgr"), IMAGENET)
    found = np.moveaxis(run(frames), 1, -1)
    assert np.abs(found[:, 20:]).max() < 1e-6
    assert np.abs(found - geometry.apply(frames[..., ::-1], IMAGENET)).max() < 1.01 / 57


@pytest.mark.parametrize(
    "geometry",
    [
        GEOMETRIES["crop"],
        Geometry.letterbox(64, 48, value=0.4),
        Geometry.letterbox(64, 48, "opencv-bicubic", (0, 0.1, 1)),
    ],
)
def test_fractions_are_not_rounded(runtime, geometry):
    frames = pixels(1, 90, 70, 3).astype(np.float32) / 255
    run = fronted(runtime.name, geometry, InputFormat(layout="nhwc"), Normalization(0.5, 0.25))
    expected = (geometry.apply(frames) - 0.5) / 0.25
    assert np.allclose(np.moveaxis(run(frames), 1, -1), expected, 1e-5, 1e-4)


@pytest.mark.parametrize("fed", ["nchw", "nhwc"])
@pytest.mark.parametrize(
    ("declared", "axis"),
    [
        ((1, 3, 30, 35), 1),
        ((1, 30, 35, 3), 3),
        ((3, 30, 35), 0),
        ((30, 35, 1), 2),
        ((1, 1, 30, 35), 1),
    ],
)
def test_layouts_ranks_and_gray(runtime, declared, axis, fed):
    geometry = Geometry.crop(30, 35, "pillow-bicubic").with_frame(60, 90)
    frames = pixels(*(1, 60, 90, declared[axis])[-len(declared) :])
    run = fronted(runtime.name, geometry, InputFormat("u8", fed), network=passing(*declared))
    found = run(np.ascontiguousarray(np.moveaxis(frames, -1, -3)) if fed == "nchw" else frames)
    assert_close(runtime.name, np.moveaxis(found, axis, -3), geometry.apply(frames))


@pytest.mark.parametrize(
    ("route", "opset"),
    [
        *(("onnxruntime", n) for n in (7, 11, 12, 13, 18, 21)),
        ("imported", 11),
        ("imported bf16", 21),
    ],
)
def test_every_opset(route, opset):
    geometry, frame = GEOMETRIES["letterbox"], pixels(90, 100, 1)
    run = fronted(route, geometry, InputFormat(color="nv12"), network=passing(opset=opset))
    expected = geometry.apply(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12))
    assert_close(route, run(frame[None])[0], expected)
