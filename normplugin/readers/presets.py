"""The numbers that libraries share, for pixels in 0..255."""

from typing import NamedTuple


class Preset(NamedTuple):
    mean: tuple[float, ...]
    std: tuple[float, ...]
    rescale: float = 1 / 255
    color: str = "rgb"


PRESETS = {
    "imagenet": Preset((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "clip": Preset((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)),
    "inception": Preset((0.5,) * 3, (0.5,) * 3),
    "unit": Preset((0,) * 3, (1,) * 3),
    "caffe": Preset((103.939, 116.779, 123.68), (1,) * 3, 1, "bgr"),
}
