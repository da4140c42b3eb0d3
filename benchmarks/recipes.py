"""Trained models from raw data, baked by the command line, against their library's own results.

A ResNet must give torchvision's top class, wav2vec2 the logits of transformers within 1e-3, and a
YOLO that is fed I420 frames the objects of Ultralytics, with each box within a pixel.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import warnings
import wave
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import openvino
import torch
from huggingface_hub import hf_hub_download, snapshot_download
from PIL import Image

from benchmarks.photos import NAMES, photo
from normplugin import Geometry


def baked(model, flags):
    """For each runtime, the baked file and a function from the feeds to the first output."""
    for suffix in (".onnx", ".xml"):
        path = Path(f"baked{suffix}")
        words = ["bake", model, "-o", path, *flags.split(), "--no-verify"]
        subprocess.run(
            [sys.executable, "-m", "normplugin", *words], check=True, capture_output=True
        )
        if suffix == ".onnx":
            session = onnxruntime.InferenceSession(path)
            yield "ONNX Runtime", path, lambda feeds, own=session: own.run(None, feeds)[0]
        else:
            compiled = openvino.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
            yield "OpenVINO", path, lambda feeds, own=compiled: own(feeds)[0]


def resnet(_):
    import safetensors.torch
    import torchvision

    net = torchvision.models.resnet18().eval()
    weights = hf_hub_download("timm/resnet18.tv_in1k", "model.safetensors")
    net.load_state_dict(safetensors.torch.load_file(weights))
    transform = torchvision.models.ResNet18_Weights.IMAGENET1K_V1.transforms()
    inputs = [transform(Image.fromarray(photo(name)))[None] for name in NAMES]
    expected = np.vstack([net(x).numpy() for x in inputs])
    torch.onnx.export(net, (inputs[0],), "resnet.onnx", input_names=["x"], dynamo=False)
    flags = "--preset imagenet --resize crop --crop-from 256 --dtype u8 --layout nhwc"
    for runtime, _, run in baked("resnet.onnx", flags):
        found = np.vstack([run({"x": photo(name)[None]}) for name in NAMES])
        same, gap = (found.argmax(1) == expected.argmax(1)).sum(), np.abs(found - expected).max()
        text = f"same top class on {same} of {len(NAMES)}, logits within {gap:.2g}"
        text += f"; the closest two classes are {np.diff(np.sort(expected))[:, -1].min():.2g} apart"
        yield runtime, same == len(NAMES), text


def wav2vec2(options):
    import transformers

    folder = snapshot_download("facebook/wav2vec2-base-960h", allow_patterns="*config.json")
    net = transformers.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h").eval()
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    clip = _sound(options.sound)
    for names, clips in (["x"], [clip]), (["x", "attention_mask"], [clip, clip[: len(clip) // 2]]):
        floats, masked = [each / np.float32(32768) for each in clips], len(names) > 1
        ready = extractor(floats, sampling_rate=16000, padding=True, return_attention_mask=masked)
        given = tuple(torch.tensor(np.array(each)) for each in ready.values())
        expected = net(*given).logits.numpy()
        axes = {name: {0: "batch", 1: "samples"} for name in names}
        torch.onnx.export(net, given, "w.onnx", input_names=names, dynamic_axes=axes, dynamo=False)
        plain = {name: each.numpy() for name, each in zip(names, given, strict=True)}
        own = np.abs(onnxruntime.InferenceSession("w.onnx").run(None, plain)[0] - expected).max()
        fed = np.stack([np.pad(each, (0, len(clip) - len(each))) for each in clips])
        feeds = dict(zip(names, [fed, *(each.numpy() for each in given[1:])], strict=True))
        for runtime, _, run in baked("w.onnx", f"--config {folder} --dtype i16"):
            gap, top = np.abs(run(feeds) - expected).max(), np.abs(expected).max()
            what = "a padded batch with a mask" if masked else "one clip"
            text = f"{what}: logits of up to {top:.0f} within {gap:.2g}, unbaked {own:.2g}"
            yield runtime, gap <= 1e-3, text


def _sound(path):
    """A 16 kHz clip of int16 samples, or without one a chirp in noise."""
    if path:
        with wave.open(str(path)) as file:
            return np.frombuffer(file.readframes(48000), np.int16)
    seconds, noise = np.arange(32000) / 16000, np.random.default_rng(0).normal(0, 300, 32000)
    return (4000 * np.sin(1500 * seconds**2) + noise).astype(np.int16)


def yolo(options):
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0")
    from ultralytics import YOLO
    from ultralytics.utils.nms import non_max_suppression

    even = (each[: len(each) // 2 * 2, : each.shape[1] // 2 * 2] for each in map(photo, NAMES))
    frames, library = (
        [cv2.cvtColor(each, cv2.COLOR_RGB2YUV_I420) for each in even],
        YOLO(options.yolo),
    )
    decoded = [cv2.cvtColor(frame, cv2.COLOR_YUV2BGR_I420) for frame in frames]
    # For a dynamic export, the library would take its default size and not the model's own.
    size = Geometry.load(options.yolo).size_for(1024, 1024)
    expected = [library(each, conf=0.1, imgsz=size)[0].boxes.data.numpy() for each in decoded]
    flags = f"--config {options.yolo} --resize config --color i420"
    for runtime, path, run in baked(options.yolo, flags):
        same, shift, geometry = 0, 0.0, Geometry.load(path)
        for frame, picture, theirs in zip(frames, decoded, expected, strict=True):
            raw = torch.tensor(run({"images": frame[None, ..., None]}))
            rows = non_max_suppression(raw, 0.1, 0.7)[0].numpy()
            ours = geometry.boxes_to_frame(rows, *picture.shape[:2])
            if ours[:, 5].tolist() == theirs[:, 5].tolist():
                same, shift = same + 1, max(shift, np.abs(ours - theirs)[:, :4].max(initial=0))
        count = sum(map(len, expected))
        text = f"same objects on {same} of {len(frames)} ({count} in all), within {shift:.2f} px"
        yield runtime, same == len(frames) and count > 0 and shift <= 1, text


@torch.no_grad()
def main():
    parts = {part.__name__: part for part in (resnet, wav2vec2, yolo)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recipes", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--yolo", type=lambda text: Path(text).absolute(), help="an ONNX export")
    parser.add_argument("--sound", type=lambda text: Path(text).absolute(), help="a 16 kHz .wav")
    options, failed = parser.parse_args(), False
    if "yolo" in options.parts and not options.yolo:
        parser.error("give a trained detector with --yolo, or choose other --parts")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in options.parts:
            for runtime, is_right, text in parts[name](options):
                print(f"{name:10} {runtime:14} {text}", flush=True)
                failed |= not is_right
    sys.exit(failed)


if __name__ == "__main__":
    main()
