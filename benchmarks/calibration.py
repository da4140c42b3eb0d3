"""A trained classifier in int8, baked before or after: ``python -m benchmarks.calibration``.

Both are calibrated on large photos with ONNX Runtime's defaults, and are compared with the float
model on the same photos, large and small. Baking first may cost a cosine of 0.005 and one photo.
"""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from PIL import Image

import ort_transforms
from benchmarks.photos import NAMES, photo
from normplugin import Geometry, InputFormat, Normalization
from normplugin.pipeline.steps import Crop, Resize
from normplugin.pixels.sizes import Cover, Exactly

NUMBERS = Normalization.preset("imagenet")
GEOMETRY = Geometry((Resize(Cover(256, 256), "pillow-bilinear"), Crop(Exactly(224, 224), "even")))


class Samples(CalibrationDataReader):
    def __init__(self, name, arrays):
        self.left = ({name: array} for array in arrays)

    def get_next(self):
        return next(self.left, None)


def photos(width):
    images = (Image.fromarray(photo(name)) for name in NAMES)
    return [np.array(x.resize((width, x.height * width // x.width)))[None] for x in images]


def by_hand(frames):
    return [np.moveaxis(GEOMETRY.apply(x, NUMBERS), -1, 1).astype(np.float32) for x in frames]


def logits(path, arrays):
    session = onnxruntime.InferenceSession(path)
    return np.vstack([session.run(None, {session.get_inputs()[0].name: x})[0] for x in arrays])


def agreement(found, expected):
    lengths = np.linalg.norm(found, axis=1) * np.linalg.norm(expected, axis=1)
    same = (found.argmax(1) == expected.argmax(1)).sum()
    return same, ((found * expected).sum(1) / lengths).mean()


def compare(model, folder):
    name = onnxruntime.InferenceSession(model).get_inputs()[0].name
    sets = photos(800), photos(160)
    plain, baked, first, last = (folder / f"{stem}.onnx" for stem in "abcd")
    ort_transforms.optimize(model).save(plain)
    ort_transforms.bake(model, NUMBERS, InputFormat("u8", "nhwc"), geometry=GEOMETRY).save(baked)
    quantize_static(plain, first, Samples(name, by_hand(sets[0])), per_channel=True)
    quantize_static(baked, last, Samples(name, sets[0]), per_channel=True)
    print("| Photos | Quantized first: same class | cosine | Baked first: same class | cosine |")
    print("|---|--:|--:|--:|--:|")
    for frames in sets:
        expected = logits(model, ready := by_hand(frames))
        theirs = agreement(logits(first, ready), expected)
        ours = agreement(logits(last, frames), expected)
        cells = (f"{same} of {len(frames)} | {cosine:.4f}" for same, cosine in (theirs, ours))
        print(f"| {frames[0].shape[2]} pixels wide | {' | '.join(cells)} |", flush=True)
        yield ours[0] >= theirs[0] - 1 and ours[1] >= theirs[1] - 0.005


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("model", type=Path, help="An ImageNet classifier of 224x224, as .onnx.")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not all([*compare(parser.parse_args().model, Path(folder))]))


if __name__ == "__main__":
    main()
