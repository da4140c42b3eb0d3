"""``diagnose`` with a geometry. The functions use Pillow and OpenCV themselves."""

import cv2
import numpy as np
import pytest
from PIL import Image

from normplugin import Geometry, NormpluginError, diagnose
from normplugin.pipeline.steps import Crop, Pad, Resize
from normplugin.pixels.sizes import Cover, Edges, Exactly
from tests.inputs.test_diagnosis import IMAGENET, chw, normalize

CROP = Geometry((Resize(Cover(72, 72), "pillow-bicubic"), Crop(Exactly(64, 64))))
LETTERBOX, STRETCH = Geometry.letterbox(96, 96), Geometry.stretch(64, 64)
LATE_PAD = Geometry((LETTERBOX.steps[0], Pad(Exactly(96, 96), "down", normalized=True)))


def pillow(kernel):
    return lambda x, size: np.asarray(Image.fromarray(x).resize(size, kernel))


def opencv(kernel):
    return lambda x, size: cv2.resize(x, size, interpolation=kernel)


BICUBIC, LINEAR = pillow(Image.BICUBIC), opencv(cv2.INTER_LINEAR)


def cropped(resize=BICUBIC, edge=72, side=64, offset=0):
    def function(x):
        height, width = (edge * size // min(x.shape[:2]) for size in x.shape[:2])
        top, left = (height - side) // 2, (width - side) // 2 + offset
        return resize(x, (width, height))[top : top + side, left : left + side]

    return function


def letterboxed(value=114, share=2):
    def function(x):
        height, width = (round(96 * size / max(x.shape[:2])) for size in x.shape[:2])
        top, left = (96 - height) // share, (96 - width) // share
        result = np.full((96, 96, 3), value, np.float32)
        result[top : top + height, left : left + width] = LINEAR(x, (width, height))
        return result

    return function


CASES = {
    "right crop": (CROP, cropped(), []),
    "right letterbox": (LETTERBOX, letterboxed(), []),
    "right late pad": (LATE_PAD, letterboxed([123.675, 116.28, 103.53]), []),
    "right in floats": (STRETCH.with_frame(64, 64), lambda x: x.astype(np.float32), []),
    "size": (CROP, cropped(edge=144, side=128), ["size: a 1600x900 frame becomes 128x128"]),
    "no margin": (CROP, cropped(edge=64), ["crop: the function keeps x 3"]),
    "a pixel off": (CROP, cropped(offset=1), ["Wrong crop"]),
    "stretched": (
        CROP,
        lambda x: LINEAR(x, (64, 64)),
        ["0.56 times as wide", "x 0 to 1600 and y 0 to 900", "with opencv-bilinear"],
    ),
    "not stretched": (
        STRETCH,
        cropped(pillow(Image.BILINEAR), 64),
        ["keep their proportions, but should come out 0.56", "Wrong crop"],
    ),
    "other library": (CROP, cropped(opencv(cv2.INTER_CUBIC)), ["with opencv-bicubic, but"]),
    "other kernel": (CROP, cropped(pillow(Image.BILINEAR)), ["with pillow-bilinear, but"]),
    "nearest": (CROP, cropped(opencv(cv2.INTER_NEAREST)), ["with opencv-nearest, but"]),
    "unknown filter": (CROP, cropped(opencv(cv2.INTER_AREA)), ["filter: the function filters"]),
    "no letterbox": (LETTERBOX, lambda x: LINEAR(x, (96, 96)), ["Wrong aspect", "Wrong padding"]),
    "top left": (LETTERBOX, letterboxed(share=999), ["y 0 to 54 of the result, not"]),
    "black bars": (LETTERBOX, letterboxed(0), ["pixel (0, 0, 0), not (114, 114, 114)"]),
    "padded early": (LATE_PAD, letterboxed(0), ["not (124, 116, 104)"]),
    "mirrored": (CROP, lambda x: cropped()(x)[:, ::-1], ["mirrors"]),
    "swapped too": (CROP, lambda x: cropped(LINEAR)(x)[..., ::-1], ["Swapped", "Wrong filter"]),
    "not resized": (
        Geometry((Resize(Edges(80, 133), "pillow-bilinear"),), (90, 160)),
        lambda x: x,
        ["becomes 160x90, but the model wants 133x75"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_fault_is_named_and_no_other(case):
    geometry, function, expected = CASES[case]
    diagnosis = diagnose(lambda x: chw(normalize(function(x))), IMAGENET, geometry=geometry)
    assert len(diagnosis.problems) == len(expected), diagnosis
    for words, problem in zip(expected, diagnosis.problems, strict=True):
        assert words in problem
    assert "geometry" in str(diagnosis)


def test_channels_last():
    def function(x):
        return normalize(cropped()(x))

    assert diagnose(function, IMAGENET, layout="nhwc", geometry=CROP).ok


def test_a_word_is_no_geometry():
    with pytest.raises(NormpluginError, match="must be a Geometry"):
        diagnose(chw, IMAGENET, geometry="crop")
