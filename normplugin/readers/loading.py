"""Finds a model's config, and the reader for its kind."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from normplugin.base.errors import NormpluginError
from normplugin.base.sniff import open_problem
from normplugin.readers import (
    albumentations,
    arrays,
    cmvn,
    deepstream,
    embedded,
    folders,
    huggingface,
    mmdeploy,
    model_zoo,
    monai,
    nnunet,
    open_clip,
    own,
    paddle,
    tflite,
    timm,
    ultralytics,
)
from normplugin.readers.hub import fetched
from normplugin.readers.parsing import parse, section_if_good
from normplugin.readers.reading import Found, Reading, Steps
from normplugin.readers.section import TYPE_THEM, Section

# A reader returns None for a file of another kind, and raises for a bad file of its own.
_Reader = Callable[[Section], Found | None]
_READERS: tuple[_Reader, ...] = (
    paddle.read,
    mmdeploy.read,
    ultralytics.read,
    open_clip.read,
    model_zoo.read,
    deepstream.read,
    tflite.read,
    albumentations.read,
    cmvn.read,
    nnunet.read,
    monai.read,
    own.read,
)


def load_steps(path: str | os.PathLike[str]) -> Steps:
    """How a config resizes, crops and pads. Empty if it does none of that."""
    found = read(path)
    first, *others = (
        each.geometry() for each in (found.values() if isinstance(found, dict) else [found])
    )
    if any(other != first for other in others):
        raise NormpluginError(f"{path} sizes its inputs in different ways; give each its geometry")
    return first


def read(path: str | os.PathLike[str]) -> Found:
    """What a config file says, or the config that a model or its folder holds."""
    if found := _read(fetched(path)):
        return found
    raise NormpluginError(
        f"{path} holds no config of a known kind with a normalization (docs/formats.md lists "
        f"them); name the file that has the model's preprocessing, or {TYPE_THEM}"
    )


def find(model: str | os.PathLike[str]) -> Path | None:
    """The model itself or a folder around it, if ``read`` finds a config there. Never raises."""
    for place in (Path(model), *folders.around(Path(model))):
        with suppress(NormpluginError, OSError):
            if _read(place):
                return place
    return None


def _read(path: Path) -> Found | None:
    is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises if it cannot reach a path)
    return _read_folder(path) if is_folder else _read_file(path)


def _read_folder(folder: Path) -> Found | None:
    answers: dict[str, Found] = {}
    for name in folders.FILE_NAMES:
        if answers and name not in folders.AGREEING_NAMES:
            continue
        if os.path.lexists(folder / name) and (found := _read_file(folder / name)):
            answers[name] = found
    if not answers:
        return None
    first, *others = answers.values()
    if not all(_agree(first, other) for other in others):
        raise NormpluginError(
            f"the configs in {folder} disagree ({', '.join(answers)}); name the file that you mean"
        )
    if isinstance(first, dict) or not others:
        return first

    def geometry() -> Steps:
        found = {each.geometry() for each in answers.values() if isinstance(each, Reading)} - {()}
        if len(found) > 1:
            raise NormpluginError(
                f"the configs in {folder} size the image differently ({', '.join(answers)}); "
                "name the file that you mean"
            )
        return found.pop() if found else ()

    return replace(first, geometry=geometry)


def _read_file(path: Path) -> Found | None:
    if problem := open_problem(path):
        raise NormpluginError(problem)
    with _blaming(path):
        is_model = path.suffix.lower() in embedded.MODEL_SUFFIXES
        found = embedded.read(path) if is_model else _recognised(path)
    if isinstance(found, dict):
        return {name: _from_file(path, each) for name, each in found.items()}
    return found and _from_file(path, found)


def _recognised(path: Path) -> Found | None:
    with path.open("rb") as file:
        head = file.read(1024)
    if found := arrays.read_file(path, head) or cmvn.read_file(path, head):
        return found
    config = Section.of(tflite.parse(path) if tflite.is_model(head) else parse(path))
    hub = partial(huggingface.read, model_type=partial(model_type, path))
    readers: tuple[_Reader, ...] = (timm.read, hub, *_READERS)
    return next(filter(None, (reader(config) for reader in readers)), None)


def model_type(path: Path) -> str:
    """From the ``config.json`` beside a Hugging Face config, if there is a good one."""
    with suppress(NormpluginError):
        return section_if_good(path.with_name("config.json")).text("model_type")
    return ""


def _from_file(path: Path, found: Reading) -> Reading:
    def geometry() -> Steps:
        with _blaming(path):
            return found.steps()

    return replace(found, origin=f"{path.name} {found.origin}", geometry=geometry)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except NormpluginError as error:
        raise NormpluginError(f"{path}: {error}") from None


def _agree(a: Found, b: Found) -> bool:
    if isinstance(a, dict) or isinstance(b, dict):
        return False
    if len({(each.color, len(each.mean), each.before, each.after) for each in (a, b)}) > 1:
        return False
    in_pixels = [np.divide([each.mean, each.std], each.rescale or 1) for each in (a, b)]
    return np.allclose(in_pixels[0], in_pixels[1], rtol=1e-5)  # Some files round 1/255.
