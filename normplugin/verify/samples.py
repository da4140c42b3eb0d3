"""The user's images and arrays, as inputs for a model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np

from normplugin.adapter.document import Feeds, Runner
from normplugin.base.errors import NormpluginError, check_choice, first_line
from normplugin.base.sniff import open_problem
from normplugin.graph.nodes import Value
from normplugin.graph.tensors import Array, is_float
from normplugin.graph.wording import shape_text
from normplugin.inputs.requests import default_port
from normplugin.pipeline.channels import image_axis
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pixels.colours import FORMATS, USUAL_MATRIX
from normplugin.verify.pairing import Side
from normplugin.verify.probes import Probes, Shapes, find_probes, fits

Sample: TypeAlias = Path | Feeds | Array

_FILE_TYPES = (".bmp", ".jpeg", ".jpg", ".npy", ".npz", ".png", ".ppm", ".tif", ".tiff", ".webp")


def read_samples(
    samples: Sequence[Sample],
    side: Side,
    pipelines: Mapping[str, Pipeline],
    shapes: Shapes,
    run: Runner,
) -> Iterator[Feeds]:
    """An image or one array feeds the main input, and named arrays the inputs they name.

    Nothing is guessed for a complete sample, so it serves where no guess would.
    """
    inputs = side.inputs

    def image(path: Path) -> Array:
        return _image(path, default_port(inputs, pipelines), probes())

    @cache
    def probes(*known: tuple[str, tuple[int, ...]]) -> Probes:
        return find_probes(side, pipelines, {**dict(known), **shapes}, run)

    for sample in _expanded(samples):
        named = _read(sample, image) if isinstance(sample, Path) else sample
        if isinstance(named, np.ndarray):
            named = {default_port(inputs, pipelines): named}
        feeds = {name: _typed(name, array, inputs) for name, array in named.items()}
        if feeds.keys() != inputs.keys():
            # A mask is as long as its tokens.
            alike = {_declared(inputs[name]): array.shape for name, array in feeds.items()}
            known = {n: alike[_declared(x)] for n, x in inputs.items() if _declared(x) in alike}
            known |= {name: array.shape for name, array in feeds.items()}
            feeds = probes(*known.items()).generate() | feeds
        yield feeds


def _declared(x: Value) -> tuple[int | None, ...] | None:
    return None if x.rank is None else tuple(map(x.size, range(x.rank)))


def _typed(name: str, array: Array, inputs: Mapping[str, Value]) -> Array:
    check_choice("input", name, inputs)
    x = inputs[name]
    try:
        with np.errstate(invalid="ignore"):
            typed = np.asarray(array, x.dtype, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise NormpluginError(f"the sample for input {name!r} must hold numbers") from error
    if typed.dtype.kind in "iub" and not np.array_equal(typed, array):
        raise NormpluginError(
            f"input {name!r} takes {typed.dtype}, which cannot hold the values of a sample; "
            "give the values that the model is fed, and raw ones if either model is baked"
        )
    if not fits(x, typed.shape):
        raise NormpluginError(
            f"input {name!r} is {shape_text(x)}, but a sample is {list(typed.shape)}; "
            "give samples that fit it"
        )
    return typed


def _read(path: Path, image: Callable[[Path], Array]) -> Feeds | Array:
    if problem := open_problem(path):
        raise NormpluginError(problem)
    try:
        if path.suffix.lower() == ".npz":
            return dict(np.load(path))
        return np.asarray(np.load(path)) if path.suffix.lower() == ".npy" else image(path)
    except NormpluginError:
        raise
    except Exception as error:
        raise NormpluginError(
            f"cannot read {path} ({first_line(error)}); give an image, .npy or .npz file"
        ) from error


def _image(path: Path, name: str, probes: Probes) -> Array:
    from PIL import Image

    x, pipeline, shape = probes.inputs[name], probes.pipelines.get(name), probes.shapes[name]
    axis = pipeline.outer.axis if pipeline else image_axis(x, None)
    format = pipeline.outer.format if pipeline else None
    if axis is None or len(shape) not in (3, 4) or not (format or shape[axis] in (1, 3)):
        raise NormpluginError(f"input {name!r} {shape_text(x)} takes no image; give arrays")
    if not format or (not (pipeline and pipeline.frames) and format.depth != shape[axis]):
        format = FORMATS["rgb" if shape[axis] == 3 else "gray"]
    with Image.open(path) as file:
        is_deep = file.mode.startswith(("I", "F"))
        image = (Image.fromarray(_in_bytes(np.asarray(file))) if is_deep else file).convert("RGB")
    if pipeline and pipeline.frames:
        sides = zip(image.size[::-1], format.unit, strict=True)
        height, width = (side + side % unit for side, unit in sides)
        shape = probes.shape_for(name, (height, width))
        height, width = pipeline.frame_of(shape)
    else:
        height, width = [size for at, size in enumerate(shape) if at != axis][-2:]
    yuv = pipeline.framing.yuv if pipeline and pipeline.framing else USUAL_MATRIX
    pixels = format.encode(np.asarray(image.resize((width, height))), yuv).astype(np.float64)
    if is_float(x.dtype) and not pipeline:
        pixels = pixels / 127.5 - 1  # Any usual range serves, since both models get the same.
    elif pipeline and pipeline.outer.white == 1:
        pixels = pixels / 255
    elif x.dtype == np.int8:
        pixels = pixels - 128
    planes = pixels if axis == len(shape) - 1 else pixels.transpose(2, 0, 1)
    return np.broadcast_to(planes, shape).copy()


def _in_bytes(gray: Array) -> Array:
    """Pillow would clip a scan of 16 bits to white. Its own range is spread over the levels."""
    gray = gray.astype(np.float64) - gray.min()
    return np.asarray(np.rint(gray * 255 / (gray.max() or 1)), np.uint8)


def _expanded(samples: Sequence[Sample]) -> Iterator[Sample]:
    for path in samples:
        if not isinstance(path, Path) or not path.is_dir():
            yield path
            continue
        # macOS leaves a hidden "._photo.jpg" beside each photo, which is no image.
        files = sorted(f for f in path.glob("[!.]*") if f.suffix.lower() in _FILE_TYPES)
        if not files:
            raise NormpluginError(f"{path} holds no images or arrays; name a folder that does")
        yield from files
