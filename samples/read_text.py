"""Finds the lines of text in a photo with one network, and reads all of them with another.

    python read_text.py det.onnx rec.onnx photo.png

The networks are PP-OCR's detector and recogniser, as the rapidocr package has them.
"""

import sys

import cv2
import numpy as np
import onnxruntime

from normplugin import Geometry, InputFormat, Normalization, Preprocessor

detector, recogniser = map(onnxruntime.InferenceSession, sys.argv[1:3])
frame = cv2.imread(sys.argv[3])

normalization, bgr = Normalization(0.5, 0.5, 1 / 255, "bgr"), InputFormat(color="bgr")
whole = Preprocessor(normalization, bgr, Geometry.letterbox(960, 960, stride=32))
lines = Preprocessor(normalization, bgr, Geometry.letterbox(48, 960, value=127.5, align="corner"))

# The detector marks the core of each line, so each box is widened by a part of its height.
(marks,) = detector.run(None, {detector.get_inputs()[0].name: whole(frame)})
_, _, found, _ = cv2.connectedComponentsWithStats((marks[0, 0] > 0.3).astype(np.uint8))
cores = [(x, y, w, h) for x, y, w, h, _ in found[1:] if h > 2]
boxes = [(x - 0.8 * h, y - 0.8 * h, x + w + 0.8 * h, y + 1.8 * h) for x, y, w, h in cores]
boxes = whole.geometry.to_frame(boxes, *frame.shape[:2])

if len(boxes):
    # One call crops, resizes, pads and normalizes every line.
    (scores,) = recogniser.run(None, {recogniser.get_inputs()[0].name: lines(frame, boxes=boxes)})
    alphabet = ["", *recogniser.get_modelmeta().custom_metadata_map["character"].splitlines(), " "]
    for box, best in zip(boxes, scores.argmax(-1), strict=True):
        letters = best[np.diff(best, prepend=0) != 0]  # A letter lasts for several columns.
        print(box.round().astype(int).tolist(), "".join(alphabet[at] for at in letters))
