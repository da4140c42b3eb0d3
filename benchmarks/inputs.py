"""Baked preprocessing beside the usual ways: with a network behind it, and from 1080p alone."""

import sys
from functools import partial

import cv2
import numpy as np
import onnx.parser
import openvino as ov
from PIL import Image

from benchmarks import models
from benchmarks.speed import RUNTIMES
from benchmarks.starting import X
from normplugin import Geometry, InputFormat, Normalization, verbs
from normplugin.measure.timing import race
from normplugin.pipeline.steps import Crop, Resize
from normplugin.pixels.sizes import Cover, Edges, Exactly
from normplugin.verify.distance import difference
from ort_transforms.document import OnnxDocument
from ov_normplugin.document import OpenVinoDocument

MODELS = ("ocr_cls", "convnext_dynamo", "resnet50")
NUMBERS = Normalization.preset("imagenet")
MEAN, STD = np.float32(NUMBERS.in_input_units().mean), np.float32(NUMBERS.in_input_units().std)
COLUMNS = ("bare", "original", "baked", "NumPy", "OpenCV", "PrePostProcessor")
HEADER = (
    "| Model | Runtime | Bare, ms | Unoptimized, × | Baked, × | NumPy, × | OpenCV, × "  # noqa: RUF001
    "| PrePostProcessor, × |\n"  # noqa: RUF001
    "|---|---|--:|--:|--:|--:|--:|--:|"
)


def with_numpy(frames):
    return np.ascontiguousarray(((frames[..., ::-1] - MEAN) / STD).transpose(0, 3, 1, 2))


def with_opencv(frames):
    settings = cv2.dnn.Image2BlobParams()
    settings.mean, settings.scalefactor, settings.swapRB = MEAN.tolist(), (1 / STD).tolist(), True
    return cv2.dnn.blobFromImagesWithParams(list(frames), settings)


def with_prepostprocessor(document):
    ppp = ov.preprocess.PrePostProcessor(document.model().clone())
    ppp.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    ppp.input().model().set_layout(ov.Layout("NCHW"))
    steps = ppp.input().preprocess().convert_element_type().reverse_channels()
    steps.mean(MEAN.tolist()).scale(STD.tolist())
    return OpenVinoDocument(ppp.build())


def measure(name, load, loads):
    """Every route runs the optimized network, so that only the preprocessing differs."""
    path, feeds = models.build(name)
    shape = feeds["x"].transpose(0, 2, 3, 1).shape
    frames = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    ready = with_numpy(frames)
    original, bare, baked = load(path), load(path), load(path)
    verbs.optimize(bare)
    verbs.bake(baked, verbs.BakeOrder(NUMBERS, InputFormat("u8", "nhwc", "bgr")))
    routes = {
        "bare": (bare, lambda: ready),
        "original": (original, lambda: ready),
        "baked": (baked, lambda: frames),
        "NumPy": (bare, partial(with_numpy, frames)),
        "OpenCV": (bare, partial(with_opencv, frames)),
    }
    if load is OpenVinoDocument:
        routes["PrePostProcessor"] = with_prepostprocessor(bare), lambda: frames

    def loaded(document, prepare):
        run = document.runner()
        return lambda: list(run({"x": prepare()}).values())

    expected = loaded(*routes["original"])()
    for key, route in routes.items():
        if (error := difference(expected, loaded(*route)())) > 1e-4:
            sys.exit(f"{name} on {load.runtime}: {key} differs by {error:.1e}")
    timings = race({key: partial(loaded, *route) for key, route in routes.items()}, loads).timings
    times = [f"{1 / timings[key].speedup:.3f}" if key in timings else "" for key in COLUMNS[1:]]
    return (
        f"| {name} | {load.runtime} | {timings['bare'].seconds * 1000:.2f} | {' | '.join(times)} |"
    )


def run(loads):
    print(HEADER)
    for name in MODELS:
        for load in RUNTIMES:
            print(measure(name, load, 2 * loads), flush=True)


FRAME = (1080, 1920)
CROPPED = Geometry((Resize(Cover(256, 256), "pillow-bicubic"), Crop(Exactly(224, 224), "even")))
# The network only hands its input on, so that the steps alone are timed.
NOTHING = """<ir_version: 8, opset_import: ["": 17]>
nothing (float[1, 3, h, w] x) => (float[1, 3, h, w] y) {y = Identity(x)}"""
FRAMES_HEADER = (
    f"| Steps | Library, ms | ONNX Runtime, {X} | with `--shape`, {X} | OpenVINO, {X} "
    f"| with `--shape`, {X} | PrePostProcessor, {X} |\n"
    "|---|--:|--:|--:|--:|--:|--:|"
)


def pillow(size, kind, box=None):
    def resize(frame):
        image = Image.fromarray(frame).resize(size, kind)
        return np.asarray(image.crop(box) if box else image)

    return resize


def letterboxed(frame):
    small = cv2.resize(frame, (640, 360))
    return cv2.copyMakeBorder(small, 140, 140, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)


cropped = pillow((455, 256), Image.BICUBIC, (116, 16, 340, 240))
# The geometry, what is fed, and the same steps in their library.
STEPS = {
    "Bicubic to 256, crop to 224": (CROPPED, "rgb", cropped),
    "Bilinear to 224x224": (Geometry.stretch(224, 224), "rgb", pillow((224, 224), Image.BILINEAR)),
    "Bilinear to 1333x750": (
        Geometry((Resize(Edges(800, 1333), "pillow-bilinear"),)),
        "rgb",
        pillow((1333, 750), Image.BILINEAR),
    ),
    "NV12, bicubic, crop to 224": (
        CROPPED,
        "nv12",
        lambda frame: cropped(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12)),
    ),
    "Letterbox to 640 (OpenCV)": (Geometry.letterbox(640, 640), "rgb", letterboxed),
}


def with_pillow_mode(geometry):
    """PrePostProcessor resizes to the network's size. It is spared any crop."""
    resize, modes = geometry.steps[0], ov.preprocess.ResizeAlgorithm
    model = nothing_for_openvino()
    model.reshape([1, 3, *resize.sizes(*FRAME)])
    ppp = ov.preprocess.PrePostProcessor(model)
    tensor = ppp.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    tensor.set_spatial_static_shape(*FRAME)
    ppp.input().model().set_layout(ov.Layout("NCHW"))
    mode = getattr(modes, f"RESIZE_{resize.filter.removeprefix('pillow-').upper()}_PILLOW")
    steps = ppp.input().preprocess().resize(mode).convert_element_type(ov.Type.f32)
    steps.mean(MEAN.tolist()).scale(STD.tolist())
    return OpenVinoDocument(ppp.build())


def nothing_for_openvino():
    return ov.Core().read_model(onnx.parser.parse_model(NOTHING).SerializeToString())


def measure_steps(name, geometry, color, resize, loads):
    shape = (1, FRAME[0] * 3 // 2, FRAME[1], 1) if color == "nv12" else (1, *FRAME, 3)
    frames = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    mean, std = MEAN[:, None, None], STD[:, None, None]

    def in_library():
        planes = resize(frames[0]).transpose(2, 0, 1).astype(np.float32, order="C")
        planes -= mean
        planes /= std
        return planes[None]

    def loaded(document):
        run = document.runner()
        return lambda: next(iter(run({"x": frames}).values()))

    loaders = {"library": lambda: in_library}
    for kind, source in (
        (OnnxDocument, onnx.parser.parse_model(NOTHING)),
        (OpenVinoDocument, nothing_for_openvino()),
    ):
        for own in (geometry, geometry.with_frame(*FRAME)):
            fed = InputFormat("u8", "nhwc", color)
            verbs.bake(document := kind(source), verbs.BakeOrder(NUMBERS, fed, geometry=own))
            if (levels := np.abs((loaded(document)() - in_library()) * std).max()) > 2.01:
                sys.exit(f"{name} on {kind.runtime} is off by {levels:.0f} gray levels")
            loaders[f"{kind.runtime} {own.frame}"] = partial(loaded, document)
    if color == "rgb" and "pillow" in geometry.steps[0].filter:
        loaders["PrePostProcessor"] = partial(loaded, with_pillow_mode(geometry))
    library, *others = race(loaders, loads, seconds=0).timings.values()
    cells = [f"{each.speedup:.2g}" for each in others] + [""]
    return f"| {name} | {library.seconds * 1000:.1f} | {' | '.join(cells[:5])} |"


def run_frames(loads):
    print(FRAMES_HEADER)
    for name, steps in STEPS.items():
        print(measure_steps(name, *steps, loads), flush=True)
