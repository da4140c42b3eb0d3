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
from normplugin.inputs import feeding
from normplugin.inputs.channels import image_axis
from normplugin.inputs.planning import default_input
from normplugin.inputs.record import Step
from normplugin.pixels.colours import FORMATS
from normplugin.verify.pairing import Side
from normplugin.verify.probes import Probes, Shapes, find_probes

Sample: TypeAlias = Path | Feeds | Array

_IMAGE_TYPES = (".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp")


def read_samples(
    samples: Sequence[Sample], side: Side, steps: Mapping[str, Step], shapes: Shapes, run: Runner
) -> Iterator[Feeds]:
    """An image or one array feeds the main input, and named arrays the inputs they name.

    Nothing is guessed for a complete sample, so it serves where no guess would.
    """
    inputs = side.inputs

    def image(path: Path) -> Array:
        return _image(path, default_input(inputs, steps), probes())

    @cache
    def probes(*known: tuple[str, tuple[int, ...]]) -> Probes:
        return find_probes(side, steps, {**dict(known), **shapes}, run)

    for sample in _expanded(samples):
        named = _read(sample, image) if isinstance(sample, Path) else sample
        if isinstance(named, np.ndarray):
            named = {default_input(inputs, steps): named}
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
        typed = np.asarray(array, x.dtype, order="C")
    except (TypeError, ValueError) as error:
        raise NormpluginError(f"the sample for input {name!r} must hold numbers") from error
    if x.rank not in (None, typed.ndim) or any(
        x.size(axis) not in (None, size) for axis, size in enumerate(typed.shape)
    ):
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

    x, step, shape = probes.inputs[name], probes.steps.get(name), probes.shapes[name]
    axis = step.fed_axis if step else image_axis(x, None)
    if axis is None or len(shape) not in (3, 4) or shape[axis] not in (1, 3):
        raise NormpluginError(f"input {name!r} {shape_text(x)} takes no image; give arrays")
    is_nv12 = bool(step and step.is_nv12)
    image = Image.open(path).convert("RGB" if shape[axis] == 3 or is_nv12 else "L")
    if step and step.front:
        even = [side + side % 2 * is_nv12 for side in image.size]
        shape = probes.shape_for(name, (even[1], even[0]))
        height, width = feeding.frame_of(step, shape)
    else:
        height, width = [size for at, size in enumerate(shape) if at != axis][-2:]
    pixels = np.asarray(image.resize((width, height)), np.float64).reshape(height, width, -1)
    if is_nv12:
        pixels = FORMATS["nv12"].encode(pixels)
    elif step and step.fed_color == "bgr":
        pixels = pixels[..., ::-1]
    if is_float(x.dtype) and not step:
        pixels = pixels / 127.5 - 1  # Any usual range serves, since both models get the same.
    planes = pixels if axis == len(shape) - 1 else pixels.transpose(2, 0, 1)
    return np.broadcast_to(planes, shape).copy()


def _expanded(samples: Sequence[Sample]) -> Iterator[Sample]:
    for path in samples:
        if not isinstance(path, Path) or not path.is_dir():
            yield path
            continue
        files = sorted(
            f for f in path.iterdir() if f.suffix.lower() in (*_IMAGE_TYPES, ".npy", ".npz")
        )
        if not files:
            raise NormpluginError(f"{path} holds no images or arrays; name a folder that does")
        yield from files
