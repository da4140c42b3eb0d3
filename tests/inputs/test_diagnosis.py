import cv2
import numpy as np
import pytest

from normplugin.base.errors import NormpluginError
from normplugin.diagnosis.values import diagnose
from normplugin.inputs.normalization import PRESET_NAMES, Normalization

IMAGENET = Normalization.preset("imagenet")


def normalize(image, preset="imagenet", factor=1.0):
    numbers = Normalization.preset(preset)
    scaled = image.astype(np.float32) * np.float32(numbers.rescale * factor)
    return (scaled - np.float32(numbers.mean)) / np.float32(numbers.std)


def chw(image):
    return image.transpose(2, 0, 1)


def small(preprocess):
    return lambda image: preprocess(cv2.resize(image, (40, 32)))


class Tensor:
    """Like torch's, it gives no array until it is detached."""

    def __init__(self, array):
        self.array = array

    def detach(self):
        return self.array


CORRECT = {
    "cropped": lambda x: chw(normalize(x[4:20, 8:24]))[None],
    "letterboxed": lambda x: chw(normalize(np.pad(x, ((40, 40), (0, 0), (0, 0))))),
    "padded after": lambda x: np.pad(chw(normalize(x)), ((0, 0), (0, 0), (0, 200))),
    "half precision": lambda x: chw(normalize(x)).astype(np.float16),
    "tensor": lambda x: Tensor(chw(normalize(x))[None]),
    "processor": lambda x: {"pixel_values": [chw(normalize(x))]},
}
FAULTY = {
    "swap": (lambda x: chw(normalize(x[..., ::-1])), ["gives BGR, but the model wants RGB"]),
    "late swap": (lambda x: chw(normalize(x)[..., ::-1]), ["Swapped channels"]),
    "reversed lists": (lambda x: chw(normalize(x[..., ::-1])[..., ::-1]), ["reversed"]),
    "missing": (lambda x: chw(normalize(x, factor=255)), ["1/255 is missing"]),
    "doubled": (lambda x: chw(normalize(x, factor=1 / 255)), ["1/255 is doubled"]),
    "doubled last": (lambda x: chw(normalize(x) / 255), ["1/255 is doubled"]),
    "preset": (lambda x: chw(normalize(x, "clip")), ["of clip"]),
    "raw": (chw, ["No mean or std", "1/255 is missing"]),
    "layout": (normalize, ["channels last (32, 40, 3)"]),
    "reshape": (lambda x: normalize(x).reshape(3, 32, 40), ["scrambled"]),
    "transpose": (lambda x: normalize(x).T, ["height and width"]),
    "all at once": (
        lambda x: normalize(x[..., ::-1], "inception", 255),
        ["Wrong layout", "Swapped", "of inception", "missing"],
    ),
    "other numbers": (
        lambda x: chw((x - 100.0) / [50, 60, 70]),
        ["mean [100, 100, 100] and std [50, 60, 70]"],
    ),
    "overflow": (lambda x: chw((x - np.uint8(128)) / 128), ["no fixed scale"]),
    "per image": (lambda x: chw((x - x.mean()) / (x.std() + 1e-6)), ["no fixed scale"]),
    "gray": (lambda x: x.mean(axis=2)[None], ["model takes 3"]),
}


@pytest.mark.parametrize("case", CORRECT)
def test_correct_functions_pass(case):
    diagnosis = diagnose(small(CORRECT[case]), IMAGENET)
    assert diagnosis.problems == ()
    assert diagnosis.ok and "matches" in str(diagnosis)


@pytest.mark.parametrize("case", FAULTY)
def test_mistakes_are_named(case):
    preprocess, expected = FAULTY[case]
    diagnosis = diagnose(small(preprocess), IMAGENET)
    assert not diagnosis.ok
    assert len(diagnosis.problems) == len(expected), diagnosis
    for words, problem in zip(expected, diagnosis.problems, strict=True):
        assert words in problem and problem in str(diagnosis)


@pytest.mark.parametrize("name", PRESET_NAMES)
def test_color_and_layout_say_what_is_given_and_wanted(name):
    preset, preprocess = Normalization.preset(name), small(lambda x: normalize(x, name))
    assert diagnose(preprocess, preset, color=preset.color, layout="nhwc").ok
    (problem,) = diagnose(preprocess, preset, color=preset.color[::-1], layout="nhwc").problems
    assert "Swapped" in problem


def test_128_is_not_127_and_a_half():
    diagnosis = diagnose(small(lambda x: chw(x / 128 - 1)), Normalization.preset("inception"))
    assert "std [128, 128, 128]" in str(diagnosis)


def test_gray_models():
    gray = Normalization(0.5, 0.5, 1 / 255, "gray")
    assert diagnose(small(lambda x: cv2.cvtColor(x, cv2.COLOR_RGB2GRAY) / 127.5 - 1), gray).ok
    assert diagnose(small(lambda x: x[None, None] / 127.5 - 1), gray, color="gray").ok


def test_an_unlabelled_model_is_assumed_rgb():
    diagnosis = diagnose(small(lambda x: chw(x[..., ::-1])), Normalization())
    assert "assumed to want RGB" in str(diagnosis)


@pytest.mark.parametrize("preprocess", [lambda x: None, lambda x: (x, 1.0), np.ravel])
def test_a_result_that_is_no_image_is_refused(preprocess):
    with pytest.raises(NormpluginError, match="does not return one image"):
        diagnose(preprocess, IMAGENET)
