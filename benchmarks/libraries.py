"""What a model baked from a config computes from a frame, against that config's own library.

The model only returns its input. Each cell is the error in gray levels that 99.9% of the values
keep to, on the worst frame. It may be 2, or 5 in bf16, and every size must be the library's.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from benchmarks.photos import baked, frame, gray_levels
from normplugin import Normalization

WIDE = ((100, 333), (224, 224), (375, 500), (480, 640), (523, 701), (720, 1280), (1080, 1920))
SIZES = sorted({*WIDE, *(size[::-1] for size in WIDE)})
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def transformers_processor(name, **keys):
    def make(folder):
        import transformers

        processor = getattr(transformers, name)(**keys)
        processor.save_pretrained(folder)
        return folder, lambda rgb: processor(Image.fromarray(rgb))["pixel_values"][0]

    return make


def timm_transform(**keys):
    def make(folder):
        import timm.data

        config = {"input_size": (3, 224, 224), "interpolation": "bicubic"} | IMAGENET | keys
        (folder / "config.json").write_text(json.dumps({"pretrained_cfg": config}))
        transform = timm.data.create_transform(**timm.data.resolve_data_config({}, config))
        return folder, lambda rgb: transform(Image.fromarray(rgb))

    return make


def open_clip_transform(mode):
    def make(folder):
        from open_clip.transform import image_transform

        keys = IMAGENET | {"resize_mode": mode, "interpolation": "bicubic"}
        config = {"model_cfg": {"vision_cfg": {"image_size": 224}}, "preprocess_cfg": keys}
        (folder / "open_clip_config.json").write_text(json.dumps(config))
        transform = image_transform(224, is_train=False, **keys)
        return folder, lambda rgb: transform(Image.fromarray(rgb))

    return make


def ultralytics_export(architecture, **keys):
    """The config is the metadata of a real export, which has random weights."""

    def make(folder):
        os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0")
        from ultralytics import YOLO

        model = YOLO(f"{architecture}.yaml")
        model.save(folder / "weights.pt")
        path = YOLO(folder / "weights.pt").export(format="onnx", simplify=False, **keys)
        exported = YOLO(path, task=model.task)
        exported.predict(frame(64, 64), imgsz=keys["imgsz"])
        return path, lambda rgb: exported.predictor.preprocess([rgb[..., ::-1].copy()])[0]

    return make


CASES = {
    "ViT": transformers_processor("ViTImageProcessor"),
    "ViT, Pillow backend": transformers_processor("ViTImageProcessorPil"),
    "ConvNeXt": transformers_processor("ConvNextImageProcessor", size={"shortest_edge": 224}),
    "BiT": transformers_processor("BitImageProcessor", size={"shortest_edge": 256}),
    "CLIP": transformers_processor("CLIPImageProcessor"),
    "CLIP, Pillow backend": transformers_processor("CLIPImageProcessorPil"),
    "DETR": transformers_processor("DetrImageProcessor"),
    "timm": timm_transform(crop_pct=0.95),
    "timm, squash": timm_transform(crop_pct=0.9, crop_mode="squash"),
    "timm, border": timm_transform(crop_pct=0.9, crop_mode="border"),
    "open_clip": open_clip_transform("shortest"),
    "open_clip, longest": open_clip_transform("longest"),
    "Ultralytics": ultralytics_export("yolo11n", imgsz=640),
    "Ultralytics, dynamic": ultralytics_export("yolo11n", imgsz=640, dynamic=True),
    "Ultralytics, classifier": ultralytics_export("yolo11n-cls", imgsz=224),
}


def echo(path, shape=(1, 3, "rows", "columns")):
    """Write a model that returns its input."""
    helper = onnx.helper
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "echo", [x], [y])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path
    )
    return path


def errors(make):
    """The worst error for each way of running. A wrong size counts as infinite."""
    with tempfile.TemporaryDirectory() as folder:
        config, library = make(Path(folder))
        normalization = Normalization.load(config)
        runners = baked(echo(Path(folder, "echo.onnx")), config, bf16=True)
        worst = dict.fromkeys(runners, 0.0)
        for size in SIZES:
            expected = np.asarray(library(frame(*size)))
            for name, run in runners.items():
                error = gray_levels(run(frame(*size))[0][0], expected, normalization)
                worst[name] = max(worst[name], error)
    return worst


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.libraries", description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""], help="such as timm; by default all")
    prefixes, failed = tuple(parser.parse_args().prefixes), False
    for row, name in enumerate(name for name in CASES if name.startswith(prefixes)):
        worst = errors(CASES[name])
        if not row:
            print(f"| Pipeline | {' | '.join(worst)} |\n|---|{'--:|' * len(worst)}")
        print(f"| {name} | {' | '.join(f'{error:.1f}' for error in worst.values())} |", flush=True)
        failed |= any(error > (5 if "bf16" in way else 2) for way, error in worst.items())
    sys.exit(failed)


if __name__ == "__main__":
    main()
