"""From the model's input back to the frame."""

import numpy as np
import pytest

from normplugin import Geometry, NormpluginError
from normplugin.pipeline.steps import Pad, Resize
from normplugin.pixels.sizes import Edges, Multiple, Zoom
from tests.support.checks import table

GEOMETRIES = {
    "stretch": Geometry.stretch(200, 150),
    "crop": Geometry.crop(200, 200),
    "letterbox": Geometry.letterbox(320, 320, value=0),
    "padded below": Geometry((Resize(Edges(200, 333), "pillow-bilinear"), Pad(Multiple(64)))),
    "one factor": Geometry((Resize(Zoom(200, 333), "opencv-bilinear"),)),
}


@table("geometry", GEOMETRIES)
@pytest.mark.parametrize("size", [(120, 201), (201, 120)])
def test_a_box_comes_back_where_it_was_drawn(geometry, size):
    frame, box = np.zeros((*size, 1), np.uint8), (50, 45, 90, 100)
    frame[45:100, 50:90] = 255
    rows, columns = np.nonzero(geometry.apply(frame)[..., 0] > 127)
    found = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert np.abs(geometry.to_frame(found, *size) - box).max() < 0.7


def test_points_boxes_and_clipping():
    geometry = Geometry.letterbox(640, 640)
    assert geometry.to_frame([320, 320], 1080, 1920).tolist() == [960, 540]
    assert geometry.to_frame([[[0, 0, 640, 640]]], 1080, 1920).tolist() == [[[0, 0, 1920, 1080]]]
    assert geometry.to_frame([0, 0], 1080, 1920, clip=False).tolist() == [0, -420]
    assert geometry.to_frame(np.zeros((0, 4)), 1080, 1920).shape == (0, 4)


@pytest.mark.parametrize("name", ["stretch", "crop", "letterbox", "padded below"])
def test_the_mask_is_zero_on_the_padding(name):
    geometry, white = GEOMETRIES[name], np.full((120, 201, 1), 255, np.uint8)
    assert np.array_equal(geometry.mask(120, 201), geometry.apply(white)[..., 0] > 0)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Geometry("crop"), "Geometry.load"),
        (lambda: Geometry.load(3), "a path"),
        (lambda: Geometry.crop(0, 5), "from 1 to"),
        (lambda: Geometry.crop(5, 5, "bicubic"), "pillow-bicubic"),
        (lambda: Geometry.letterbox(5, 5, value=np.nan), "finite"),
        (lambda: Geometry.letterbox(5, 5, value="gray"), "numbers"),
        (lambda: Geometry.crop(5, 5).with_frame(1.5, 2), "whole height"),
        (lambda: Geometry.crop(5, 5).apply(np.zeros((4, 4))), "channels"),
        (lambda: Geometry.crop(5, 5).to_frame(np.zeros((2, 5)), 9, 9), "leave scores"),
    ],
)
def test_bad_arguments(call, words):
    with pytest.raises(NormpluginError, match=words):
        call()
