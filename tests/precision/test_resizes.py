"""Every filter compiles and is right, whichever runtime it was baked for."""

import numpy as np
import pytest

from normplugin import Geometry, InputFormat
from normplugin.pixels.filters import FILTERS
from tests.support.frames import COLOURS, Camera, cropping
from tests.support.nets import Net
from tests.support.users import pixels

# Gray levels. bf16 holds 8 bits, so it rounds each weight by as much as a level.
LEVELS = {"f16": 2, "bf16": 8}
SIZES = [(101, 333), (21, 31)]


@pytest.mark.parametrize("form", ["any size", "one size", "portable"])
@pytest.mark.parametrize("filter", FILTERS)
def test_a_resize(narrow, precision, runtime, filter, form):
    net, geometry = Net(), Geometry.stretch(61, 83, filter)
    network = net.model([net.op("Identity", net.feed(np.zeros((1, 3, 61, 83))))])
    sizes = SIZES if form == "any size" else SIZES[:1]
    baked = runtime.verbs.bake(
        runtime.load(network),
        None,
        InputFormat("u8", "nhwc", "rgb"),
        geometry=geometry if form == "any size" else geometry.with_frame(*sizes[0]),
        portable=form == "portable",
    )
    run = narrow(baked.model)
    for size in sizes:
        frames = pixels(1, *size, 3)
        frames[:, :9] = 255  # A level too much would turn it black.
        gaps = np.moveaxis(run(frames)[0], 1, -1) - geometry.apply(frames)
        assert np.abs(gaps).max() <= LEVELS[precision] and np.abs(gaps).mean() <= 1
        assert abs(gaps.mean()) < 0.4


@pytest.mark.parametrize(("filter", "color"), [*zip(FILTERS, COLOURS[::-1], strict=True)])
def test_a_cameras_format(narrow, precision, runtime, filter, color):
    yuv = "bt709" if color in ("i420", "nv21") else None
    camera = Camera(color, cropping(filter), 1 if color == "bgra" else 3, yuv)
    run = narrow(camera.baked(runtime))
    # Decoding may be a level off as well.
    assert camera.levels_off(lambda frames: run(frames)[0]) <= LEVELS[precision] + 1
