"""A detector's rows, masks and depth maps, back on the frame."""

import cv2
import numpy as np
import pytest

from normplugin import Geometry, NormpluginError

LETTERBOX = Geometry.letterbox(640, 640)
ROWS = np.array([[100, 200, 300, 400, 0.9, 2], [0, 0, 640, 640, 0.35, 0]])


def test_scores_and_classes_stay():
    assert LETTERBOX.boxes_to_frame(ROWS, 1080, 1920).tolist() == [
        [300, 180, 900, 780, 0.9, 2],
        [0, 0, 1920, 1080, 0.35, 0],
    ]
    assert ROWS[0, 0] == 100


@pytest.mark.parametrize(
    ("format", "box", "moved"),
    [
        ("xywh", [100, 200, 200, 200], [300, 180, 600, 600]),
        ("cxcywh", [200, 300, 200, 200], [600, 480, 600, 600]),
    ],
)
def test_other_formats_and_columns(format, box, moved):
    found = LETTERBOX.boxes_to_frame([[[7, *box, 0.5]]], 1080, 1920, format=format, column=1)
    assert found.tolist() == [[[7, *moved, 0.5]]]


@pytest.mark.parametrize("shape", [(0,), (0, 6)])
def test_no_detections(shape):
    assert LETTERBOX.boxes_to_frame(np.zeros(shape), 1080, 1920).shape == shape


@pytest.mark.parametrize("rows", [ROWS, ROWS[:, [0, 1, 2, 3, 5, 4]], ROWS[:, ::-1], ROWS[:, :5]])
def test_rows_are_not_taken_for_points(rows):
    with pytest.raises(NormpluginError, match="boxes_to_frame"):
        LETTERBOX.to_frame(rows, 1080, 1920)


def test_a_triangle_is_still_three_points():
    triangle = LETTERBOX.to_frame([0, 140, 640, 140, 0, 500], 1080, 1920)
    assert triangle.tolist() == [0, 0, 1920, 0, 0, 1080]


@pytest.mark.parametrize("side", [640, 160])
def test_a_depth_map_loses_its_padding(side):
    depth = np.random.default_rng(0).random((2, side, side), np.float32)
    inside = depth[1, side * 7 // 32 : side * 25 // 32]
    found = LETTERBOX.map_to_frame(depth, 360, 640)
    assert found.shape == (2, 360, 640) and found.dtype == np.float32
    np.testing.assert_allclose(found[1], cv2.resize(inside, (640, 360)), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, bool])
def test_labels_are_picked_and_what_was_cropped_is_filled(dtype):
    labels = np.array([[0, 5], [5, 0]]).astype(dtype)
    found = Geometry.crop(8, 8).map_to_frame(labels, 4, 8, fill=1)
    want = np.pad(labels.repeat(2, 0).repeat(2, 1), ((0, 0), (2, 2)), constant_values=1)
    assert found.dtype == dtype and np.array_equal(found, want)


@pytest.mark.parametrize(
    "call",
    [
        lambda: LETTERBOX.boxes_to_frame(ROWS, 9, 9, column=3),
        lambda: LETTERBOX.boxes_to_frame(ROWS, 9, 9, format="yxyx"),
        lambda: LETTERBOX.boxes_to_frame([["a"] * 4], 9, 9),
        lambda: LETTERBOX.map_to_frame(np.ones(9), 9, 9),
        lambda: LETTERBOX.map_to_frame(np.ones((9, 9)), 0, 9),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(NormpluginError):
        call()
