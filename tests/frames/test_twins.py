"""The NumPy twins, against the libraries that they stand for."""

import numpy as np
import pytest
from PIL import Image

from normplugin.pipeline.steps import Crop, Pad, Resize
from normplugin.pixels.sizes import ROUNDINGS, Cover, Exactly, Fit


@pytest.mark.parametrize("kernel", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("size", [(24, 31), (150, 200), (90, 17)])
def test_pillow_filters(kernel, size):
    frame = np.random.default_rng(0).integers(0, 256, (90, 133, 3), np.uint8)
    expected = Image.fromarray(frame).resize(size[::-1], Image.Resampling[kernel.upper()])
    found = Resize(Exactly(*size), f"pillow-{kernel}").apply(frame)
    assert np.abs(found.astype(int) - np.asarray(expected)).max() <= 1


def test_rounding_to_even_is_pythons():
    pairs = [(a, b) for a in range(60) for b in range(1, 13)]
    assert [ROUNDINGS["even"](a, b) for a, b in pairs] == [round(a / b) for a, b in pairs]


def test_sizes_keep_the_aspect():
    assert Cover(256, 256)(1080, 1920) == (256, 455)
    assert Fit(640, 640)(1920, 1080) == (640, 360)


def test_a_crop_never_grows_and_a_pad_never_shrinks():
    image = np.arange(1, 11).reshape(2, 5, 1)
    cropped = Crop(Exactly(3, 2)).apply(image)
    assert Pad(Exactly(3, 1), "up", (9,)).apply(cropped)[..., 0].tolist() == [
        [9, 9],
        [2, 3],
        [7, 8],
    ]
