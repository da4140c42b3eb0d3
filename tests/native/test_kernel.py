"""The frame kernel against Pillow, OpenCV and the NumPy steps, on noise."""

import numpy as np
import pytest
from PIL import Image

from normplugin.native import library, plan, twin
from normplugin.native.finishing import Finish
from normplugin.native.kernel import FrameKernel
from normplugin.pipeline.framing import Framing
from normplugin.pipeline.steps import Crop, Pad, Resize
from normplugin.pixels import sizes
from normplugin.pixels.colours import FORMATS, MATRICES
from normplugin.pixels.filters import FILTERS
from normplugin.pixels.sizes import Cover, Exactly, Fit

cv2 = pytest.importorskip("cv2")

# Ratios such as 3/2 and 6 put many values exactly between two levels.
SIZES = [
    ((270, 480), (56, 56)),
    ((100, 150), (150, 225)),
    ((180, 360), (30, 60)),
    ((96, 128), (48, 64)),
    ((37, 53), (201, 97)),
    ((64, 900), (64, 7)),
    ((40, 1920), (20, 224)),
    ((1, 1), (5, 9)),
    ((3, 2), (1, 1)),
]


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def frame_in(source, height, width):
    return noise(FORMATS[source].rows(height), width, FORMATS[source].depth)


def framing(*steps, source="rgb", target=None, **more):
    target = target or FORMATS[source].order
    channels = 1 if target == "gray" else 3
    return Framing(steps, channels, True, source, target, **{"gives_planes": False} | more)


def run(op, frame, instruction_set=0, finish=Finish(), **more):  # noqa: B008
    return FrameKernel(op, finish, instruction_set)([frame], **more)


def resized(image, height, width, filter):
    source, kind = filter.split("-")
    if source == "opencv":
        flag = getattr(cv2, f"INTER_{kind.removeprefix('bi').upper()}")
        image = np.atleast_3d(image)
        # On ARM, other libraries take over for up to four channels, and round differently.
        # Halving has code of its own, but only for so few.
        halves = image.shape[:2] == (2 * height, 2 * width)
        copies = 5 if "KleidiCV" in cv2.getBuildInformation() and not halves else 1
        wide = cv2.resize(np.tile(image, copies), (width, height), interpolation=flag)
        return wide.reshape(height, width, -1)[..., : image.shape[2]]
    # In two calls, as Pillow 13 resizes some images vertically first.
    how, picture = Image.Resampling[kind.upper()], Image.fromarray(image)
    picture = picture.resize((width, picture.height), how).resize((width, height), how)
    return np.asarray(picture).reshape(height, width, -1)


def assert_close(ours, theirs, share=0.005):
    assert ours.shape == theirs.shape
    assert np.abs(ours - theirs).max() <= 1 and np.mean(ours != theirs) <= share


@pytest.mark.parametrize("filter", FILTERS)
def test_each_filter_gives_what_its_library_gives(filter, instruction_set):
    if filter == "opencv-bicubic" and not cv2.ipp.useIPP():
        pytest.skip("without IPP, OpenCV rounds its bicubic weights to 11 bits")
    is_exact = library.available() and filter != "opencv-bicubic"
    for (frame, size), source in zip(SIZES * 2, ["rgb"] * 9 + ["gray"] * 9, strict=True):
        image = frame_in(source, *frame)
        (ours,) = run(
            framing(Resize(Exactly(*size), filter), source=source), image, instruction_set
        )
        assert_close(ours, resized(image.squeeze(2) if source == "gray" else image, *size, filter),
                     0 if is_exact else 0.005)  # fmt: skip


@pytest.mark.parametrize("source", FORMATS)
def test_each_format_is_decoded_as_opencv_decodes_it(source, instruction_set):
    frame = frame_in(source, 54, 98)
    name = f"YUV2RGB_{source.upper()}" if FORMATS[source].is_yuv else f"{source.upper()}2RGB"
    rgb = frame if source == "rgb" else cv2.cvtColor(frame, getattr(cv2, f"COLOR_{name}"))
    finish = Finish(swap=FORMATS[source].order == "bgr")
    target = "rgb" if source == "gray" else None
    for steps in ([], ["opencv-bilinear"], ["pillow-bicubic"]):
        op = framing(
            *(Resize(Exactly(40, 33), each) for each in steps), source=source, target=target
        )
        (ours,) = run(op, frame, instruction_set, finish)
        theirs = resized(rgb, 40, 33, *steps) if steps else rgb
        assert_close(ours, theirs, 0 if library.available() else 0.005)
    (gray,) = run(framing(source=source, target="gray"), frame, instruction_set)
    assert_close(gray[..., 0], np.asarray(Image.fromarray(rgb).convert("L")))


@pytest.mark.parametrize("yuv", MATRICES)
def test_each_matrix(yuv, instruction_set):
    op, frame = framing(source="nv12", yuv=yuv), frame_in("nv12", 64, 96)
    assert_close(run(op, frame, instruction_set)[0], op.apply(frame))


RULES = [
    Exactly(20, 31),
    Cover(24, 24, multiple=4),
    Fit(32, 40),
    sizes.Multiple(16),
    *(sizes.Scaled(30, 50, to, "down", 60) for to in ("fit", "shrink", "grow", "turn", "near")),
    sizes.Edges(21, 35),
    sizes.Zoom(21, 35),
    sizes.Refit(19),
    sizes.Line(12, 40, 90),
    sizes.Square(),
]


def test_the_rules_above_are_all_there_are():
    assert {type(rule) for rule in RULES} == set(sizes.RULES.values())


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_each_size_rule_is_evaluated_in_the_kernel(native, rule):
    op = framing(Resize(rule, "pillow-bilinear"))
    kernel = FrameKernel(op, Finish())
    for height, width in np.random.default_rng(0).integers(1, 120, (25, 2)).tolist():
        frame = noise(height, width, 3)
        assert np.abs(kernel([frame])[0] - op.apply(frame)).max() <= 2


def random_step(rng):
    size = Exactly(*rng.integers(1, 70, 2).tolist())
    split = str(rng.choice(sizes.SPLITS))
    return [
        Resize(size, str(rng.choice([each for each in FILTERS if each != "opencv-bicubic"]))),
        Crop(size, split),
        Pad(size, split, (int(rng.integers(256)),)),
    ][rng.integers(3)]


def with_spare_bytes(frame, rng):
    rows, width, depth = frame.shape
    whole = noise(rows, width * depth + int(rng.integers(40)))
    view = whole[:: rng.choice([1, -1]), : width * depth].reshape(frame.shape)
    view[...] = frame
    return view


@pytest.mark.parametrize("source", FORMATS)
def test_any_steps_on_any_box_of_rows_with_spare_bytes(native, source):
    rng = np.random.default_rng(list(source.encode()))
    finish = Finish(True, (0.5, 2, 4), (1, -2, 3), (5,), (900,))
    for _ in range(40):
        steps = [random_step(rng) for _ in range(rng.integers(5))]
        op = framing(*steps, source=source, target="rgb" if source == "gray" else None)
        height, width = (2 * rng.integers(1, 45, 2)).tolist()
        frame = frame_in(source, height, width)
        corner = rng.integers(0, (width, height))
        box = np.array([*corner, *rng.integers(corner + 1, (width + 1, height + 1))])
        # Decoded by the kernel, as the twin breaks the ties of a matrix differently.
        (decoded,) = run(framing(source=source, target=op.target), frame)
        expected = finish.apply(twin.framed(framing(*steps), decoded, box))
        for place in range(len(library.instruction_sets(for_frames=True))):
            spaced, threads = with_spare_bytes(frame, rng), int(rng.integers(1, 4))
            (ours,) = run(op, spaced, place, finish, boxes=[box], threads=threads)
            assert np.array_equal(ours, expected), (steps, box)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("takes_planes", [False, True])
@pytest.mark.parametrize("gives_planes", [False, True])
@pytest.mark.parametrize("dtype", ["f32", "u8"])
def test_layouts_and_types(instruction_set, channels, takes_planes, gives_planes, dtype):
    value = tuple(range(7, 7 + channels))
    steps = Pad(sizes.Square(), "down", value), Resize(Fit(16, 16), "pillow-bilinear")
    steps += (Pad(Exactly(20, 21), "up", value[::-1]),)
    op = Framing(
        steps, channels, True, None, None, "bt601", None, True, takes_planes, gives_planes, dtype
    )
    frame = noise(channels, 50, 64) if takes_planes else noise(50, 64, channels)
    (ours,) = run(op, frame, instruction_set)
    assert ours.dtype.itemsize == (1 if dtype == "u8" else 4)
    assert_close(ours, op.apply(frame))


@pytest.mark.parametrize(
    "view",
    [np.s_[..., 2::-1], np.s_[..., :3], np.s_[..., 1:], np.s_[::2, ::-1, :3], np.s_[5:, 3::2, :3]],
    ids=str,
)
def test_views_are_read_as_they_lie(instruction_set, view):
    frame = noise(60, 80, 4)[view]
    for op in (framing(), framing(Resize(Exactly(17, 19), "pillow-bilinear"))):
        assert np.array_equal(
            run(op, frame, instruction_set), run(op, frame.copy(), instruction_set)
        )


def test_what_the_kernel_cannot_resize_goes_through_numpy():
    op = framing(Pad(sizes.Square(), value=(127.25,)), Resize(Exactly(9, 9), "pillow-bilinear"))
    frame = noise(20, 30, 3)
    assert not plan.is_plannable(op)
    assert_close(run(op, frame)[0], op.apply(frame))
