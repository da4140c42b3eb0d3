"""Every image processor of transformers, against what normplugin reads from its config.

Each class is saved with its defaults, and the steps that are read back run in NumPy. It is right
if on every frame the size is the processor's, and 99.9% of the values are within 2 gray levels.
"""

import argparse
import json
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import transformers
from PIL import Image

from benchmarks.libraries import echo
from benchmarks.photos import baked, frame, gray_levels
from normplugin import Geometry, Normalization, NormpluginError, readers

SIZES = ((100, 333), (333, 100), (480, 640), (701, 523))
# timm's wrapper has no defaults. benchmarks.libraries compares timm itself.
_LEFT_OUT = {"BaseImageProcessor", "TimmWrapperImageProcessor"}
_MATCHERS = ("EfficientLoFTR", "LightGlue", "SuperGlue")  # They take pairs of images.


def variants(kind, switches):
    """The file that the class saves, one that only names the class, and the turned switches."""
    saved = json.loads(kind().to_json_string())
    yield "defaults", saved
    if switches:
        yield "name only", {"image_processor_type": kind.__name__}
        common = dict.fromkeys(("do_center_crop", "do_pad"))
        for key, value in (common | saved).items():
            if key.startswith("do_") and key != "do_convert_rgb":
                yield f"{key}={not value}", saved | {key: not value}
        yield "bare size", {"image_processor_type": kind.__name__, "size": 256}
        for square in (None, True, False):
            yield f"bare size, square={square}", saved | {"size": 256, "default_to_square": square}


def runners(path, on_runtimes):
    normalization, geometry = Normalization.load(path), Geometry(readers.load_steps(path))
    if on_runtimes and geometry.steps:
        shape = 1, len(normalization.mean), "rows", "columns"
        return baked(echo(path.with_name("echo.onnx"), shape), path)
    order = -1 if normalization.color == "bgr" else 1

    def twin(rgb):
        return [geometry.apply(rgb[None, ..., ::order], normalization).transpose(0, 3, 1, 2)]

    return {"NumPy": twin}


def judge(kind, keys, folder, on_runtimes):
    """The verdict and its detail. It is "unusable" if transformers cannot run the file itself."""
    path = Path(folder, "preprocessor_config.json")
    path.write_text(json.dumps(keys))
    try:
        normalization, _ = Normalization.load(path), readers.load_steps(path)
    except NormpluginError as refusal:
        return "refused", str(refusal).removeprefix(f"{path}: ").partition(", which")[0]
    ways = runners(path, on_runtimes)
    for size in SIZES:
        rgb, image = frame(*size), Image.fromarray(frame(*size))
        try:
            images = [image] * (2 if kind.__name__.startswith(_MATCHERS) else 1)
            result = kind.from_pretrained(folder, apply_ocr=False)(images)
            if isinstance(result, Mapping):
                result = next(result[key] for key in result if key.startswith("pixel_values"))
            expected = np.asarray(result[0])
        except Exception as error:
            return "unusable", repr(error)[:100]
        expected = expected.reshape(-1, *expected.shape[-2:])[: len(normalization.mean)]
        if normalization.color == "gray":  # It is for the caller to convert.
            rgb = np.asarray(image.convert("L"))[..., None]
        for way, run in ways.items():
            found = run(rgb)[0][0]
            if (error := gray_levels(found, expected, normalization)) > 2:
                return "wrong", f"{way}, {size}: {found.shape}, {expected.shape}, {error} levels"
    return "right", ""


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.processors", description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""], help="such as ViT; by default all")
    parser.add_argument("--switches", action="store_true", help="also turn over each flag")
    parser.add_argument("--runtimes", action="store_true", help="bake the steps, and run those")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    classes = (name for name in dir(transformers) if name.endswith("ImageProcessor"))
    names = [name for name in classes if name.startswith(tuple(options.prefixes))]

    results = defaultdict(list)
    for name in sorted(set(names) - _LEFT_OUT):
        kind = getattr(transformers, name)
        if not issubclass(kind, transformers.BaseImageProcessor):
            continue
        for variant, keys in variants(kind, options.switches):
            with tempfile.TemporaryDirectory() as folder:
                verdict, detail = judge(kind, keys, folder, options.runtimes)
            results[verdict].append(name)
            print(f"{name:44} {variant:28} {verdict} {detail}", flush=True)
    counts = ", ".join(f"{len(found)} {verdict}" for verdict, found in sorted(results.items()))
    print(f"transformers {transformers.__version__}: {counts}")
    sys.exit("wrong" in results)


if __name__ == "__main__":
    main()
