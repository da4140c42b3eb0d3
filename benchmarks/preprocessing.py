"""From a frame to the normalized tensor: the native kernel, in turns with the libraries.

python -m benchmarks.preprocessing [--sizes 1080] [--threads 1] [--parts kernel hooks]
python -m benchmarks.preprocessing --detector yolov8n.onnx [--side 320] [--video clip.mp4]
"""

import argparse
import os
import tempfile
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import openvino as ov
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

import ort_transforms
import ov_normplugin
from normplugin import Geometry, InputFormat, Normalization, Preprocessor
from normplugin.measure.timing import race
from normplugin.native import library

IMAGENET, UNIT = Normalization.preset("imagenet"), Normalization.preset("unit")
BGR, NV12 = InputFormat("u8", "nhwc", "bgr"), InputFormat(color="nv12")
CROPS = "32 crops to 224"
WORK = {
    "Bicubic to 256, crop 224": (
        IMAGENET,
        BGR,
        Geometry.crop(224, 224, "pillow-bicubic", crop_from=256),
    ),
    "Bilinear to 224": (IMAGENET, BGR, Geometry.stretch(224, 224)),
    "Letterbox to 640": (UNIT, BGR, Geometry.letterbox(640, 640)),
    "Letterbox from NV12": (UNIT, NV12, Geometry.letterbox(640, 640)),
    CROPS: (IMAGENET, BGR, Geometry.stretch(224, 224, "opencv-bilinear")),
}
LIBRARIES = ("Pillow", "torch", "cykooz.resizer", "OpenCV")


def frame_for(fed, height):
    """Noise, on which the kernel takes longest."""
    shape = (height * 3 // 2, height * 16 // 9, 1) if fed is NV12 else (height, height * 16 // 9, 3)
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def normalizer(normalization, order=-1):
    """Plane by plane into a kept array, so that nothing is allocated or transposed."""
    plain = normalization.in_input_units()
    scales = np.broadcast_to(np.divide(1, plain.std), 3).astype("f")
    shifts = (-scales * plain.mean).astype("f")

    def normalize(pixels, out):
        planes = cv2.split(pixels)[::order]
        for plane, scale, shift, place in zip(planes, scales, shifts, out, strict=True):
            np.multiply(plane, scale, out=place)
            if shift:
                place += shift

    return normalize


def letterbox(frame, side):
    height, width = (round(each * side / max(frame.shape[:2])) for each in frame.shape[:2])
    top, left = (side - height) // 2, (side - width) // 2
    margins = top, side - height - top, left, side - width - left
    small = cv2.resize(frame, (width, height))
    return cv2.copyMakeBorder(small, *margins, cv2.BORDER_CONSTANT, value=(114,) * 3)


def with_pillows_filters(frame, crops, threads):
    """Each gives 224x224 bytes, from a frame that is already in the library's own container."""
    import cykooz_resizer as fast
    import torch

    torch.set_num_threads(threads)
    height, width, _ = frame.shape
    rows, columns = (256, 256 * width // height) if crops else (224, 224)
    top, left = (rows - 224) // 2, round((columns - 224) / 2)
    window, kind = np.s_[top : top + 224, left : left + 224], "bicubic" if crops else "bilinear"
    picture, tensor = Image.fromarray(frame), torch.from_numpy(frame).permute(2, 0, 1)[None]
    source = fast.ImageData(width, height, fast.PixelType.U8x3, frame.tobytes())
    target, resizer = fast.ImageData(224, 224, fast.PixelType.U8x3), fast.Resizer()
    across, down = width / columns, height / rows
    options = fast.ResizeOptions(
        resize_alg=fast.ResizeAlg.convolution(
            fast.FilterType.catmull_rom if crops else fast.FilterType.bilinear
        ),
        crop_box=fast.CropBox(left * across, top * down, 224 * across, 224 * down)
        if crops
        else None,
        thread_pool=fast.ResizerThreadPool(threads) if threads > 1 else None,
    )

    def by_pillow():
        return np.asarray(picture.resize((columns, rows), Image.Resampling[kind.upper()]))[window]

    def by_torch():
        x = torch.nn.functional.interpolate(tensor, (rows, columns), mode=kind, antialias=True)
        return x[0].permute(1, 2, 0).numpy()[window]

    def by_cykooz():
        resizer.resize(source, target, options)
        return np.frombuffer(target.get_buffer(), np.uint8).reshape(224, 224, 3)

    return {"Pillow": by_pillow, "torch": by_torch, "cykooz.resizer": by_cykooz}


def routes(name, height, threads):
    normalization, fed, geometry = steps = WORK[name]
    frame, pre, boxes = frame_for(fed, height), Preprocessor(*steps), None
    normalize = normalizer(normalization, 1 if fed is NV12 else -1)
    cv2.setNumThreads(threads)
    if name == CROPS:
        rng = np.random.default_rng(0)
        corners = rng.uniform(0, (1.4, 0.62), (32, 2))
        ends = corners + rng.uniform(0.06, 0.37, (32, 2))
        boxes = (np.hstack([corners, ends]) * height).astype(int)
    want = pre(frame, boxes)
    out = np.empty_like(want)

    def crop_by_opencv():
        for (left, top, right, bottom), place in zip(boxes.tolist(), out, strict=True):
            normalize(cv2.resize(frame[top:bottom, left:right], (224, 224)), place)

    def box_by_opencv():
        pixels = cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12) if fed is NV12 else frame
        normalize(letterbox(pixels, 640), out[0])

    if name == CROPS or geometry.size == (640, 640):
        peers = {"OpenCV": crop_by_opencv if name == CROPS else box_by_opencv}
    else:
        resizes = with_pillows_filters(frame, len(geometry.steps) > 1, threads)
        peers = {key: lambda run=run: normalize(run(), out[0]) for key, run in resizes.items()}
    for key, run in peers.items():
        run()
        assert np.abs(out - want).mean() < 0.02, f"{key} does other work"
    return {"ours": lambda: pre(frame, boxes, out=out, threads=threads)} | peers


def raced(runs, loads=3, seconds=0.1):
    return race({key: lambda run=run: run for key, run in runs.items()}, loads, seconds).timings


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*heads, labels=1):
    row(*heads)
    print("|" + "---|" * labels + "--:|" * (len(heads) - labels))


def kernel(sizes, thread_counts):
    peers = (f"{name}, ms" for name in LIBRARIES)
    table("Work", "Frame", "Threads", "Preprocessor, ms", *peers, "Speed-up, times", labels=2)
    for name in WORK:
        for height in sizes:
            for threads in thread_counts:
                times = {
                    k: t.seconds * 1e3 for k, t in raced(routes(name, height, threads)).items()
                }
                ours = times.pop("ours")
                cells = (f"{times[key]:.2f}" if key in times else "" for key in LIBRARIES)
                gain = f"{min(times.values()) / ours:.1f}"
                row(name, f"{height}p", threads, f"{ours:.2f}", *cells, gain)


def idle_model(side):
    """It returns one row of its input, so that all the time is the hook's."""
    bounds = [numpy_helper.from_array(np.array([n]), key) for n, key in enumerate("abc")]
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, side, side])
    result = helper.make_tensor_value_info("row", TensorProto.FLOAT, [1, 3, 1, side])
    node = helper.make_node("Slice", ["image", "a", "b", "c"], ["row"])
    graph = helper.make_graph([node], "idle", [image], [result], bounds)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return model.SerializeToString()


def on_onnx_runtime(model, threads, **steps):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = (ort_transforms if steps else onnxruntime).InferenceSession(model, options, **steps)
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x})[0]


def on_openvino(model, threads, **steps):
    core, settings = (
        ov.Core(),
        {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"},
    )
    if steps:
        ov_normplugin.register(core, **steps)
    compiled = core.compile_model(core.read_model(model), "CPU", settings)
    return lambda x: compiled(x)[0]


RUNTIMES = {"ONNX Runtime": on_onnx_runtime, "OpenVINO": on_openvino}


def named(steps):
    return dict(zip(("normalization", "input_format", "geometry"), steps, strict=True))


def hooks():
    table("Work, at 1080p on one thread", "Preprocessor, ms", *(f"{k} hook, ms" for k in RUNTIMES))
    for name, steps in list(WORK.items())[:-1]:
        frames, model = frame_for(steps[1], 1080)[None], idle_model(steps[2].size[0])
        calls = {"ours": Preprocessor(*steps)}
        calls |= {key: start(model, 1, **named(steps)) for key, start in RUNTIMES.items()}
        times = raced({key: lambda call=call, x=frames: call(x) for key, call in calls.items()})
        row(name, *(f"{each.seconds * 1e3:.2f}" for each in times.values()))


def panning_video(path):
    noise = np.random.default_rng(0).integers(0, 256, (70, 130, 3), np.uint8)
    scene = cv2.resize(noise, (2080, 1120), interpolation=cv2.INTER_CUBIC)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), 30, (1920, 1080))
    for at in range(20):
        writer.write(scene[at : at + 1080, 4 * at : 4 * at + 1920])
    writer.release()
    return path


def detector(model, side, video, threads):
    """Reading, decoding, preprocessing and the network, against the lines of a YOLO tutorial."""
    steps = UNIT, BGR, Geometry.letterbox(side, side)
    pre = Preprocessor(*steps)
    cv2.setNumThreads(threads)

    def usual(frame):
        x = letterbox(frame, side)[..., ::-1].transpose(2, 0, 1)[None]
        return np.ascontiguousarray(x).astype(np.float32) / 255

    def watching(prepare, infer):
        def watch():
            capture, results = cv2.VideoCapture(str(video)), []
            while len(results) < 20 and (frame := capture.read()[1]) is not None:
                results.append(infer(prepare(frame)))
            return results

        return watch

    units = (f"{route}, frames/s" for route in ("OpenCV code", "Preprocessor", "Hook"))
    table(f"{Path(model).stem} at {side}x{side}, {threads} thread(s)", *units)
    for name, start in RUNTIMES.items():
        plain, hooked = start(model, threads), start(model, threads, **named(steps))
        runs = {
            "usual": watching(usual, plain),
            "ours": watching(pre, plain),
            "hook": watching(lambda frame: frame[None], hooked),
        }
        want, *others = (np.array(run()) for run in runs.values())
        assert all(np.abs(each - want).max() < 1e-3 * np.abs(want).max() for each in others)
        row(name, *(f"{len(want) / each.seconds:.1f}" for each in raced(runs, 1).values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["kernel", "hooks"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[720, 1080, 2160])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--detector", help="an .onnx file that takes RGB in 0..1, as YOLO does")
    parser.add_argument("--side", type=int, default=320, help="of the detector's input")
    parser.add_argument("--video", help="by default, one of 1080p is made")
    options = parser.parse_args()
    print(library.status(), end="\n\n")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NORMPLUGIN_CACHE_DIR"] = str(Path(folder, "cache"))
        if options.detector:
            video = options.video or panning_video(Path(folder, "video.mp4"))
            return detector(options.detector, options.side, video, max(options.threads))
        if "kernel" in options.parts:
            kernel(options.sizes, options.threads)
            print()
        if "hooks" in options.parts:
            hooks()


if __name__ == "__main__":
    main()
