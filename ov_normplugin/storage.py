"""Reads and writes model files through OpenVINO, with errors that name the cause."""

from __future__ import annotations

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import openvino as ov

from normplugin.adapter import discovery
from normplugin.base.errors import NormpluginError, first_line
from normplugin.base.folders import Scratch
from normplugin.base.requirements import is_before
from normplugin.base.sniff import open_problem

_NOT_CONVERTED = re.compile(
    r"(?=.*OpConversionFailure)(?:.*Summary:)?(?P<summary>.+)"
    r"|.*?(?P<older>(?:OpenVINO does not support|Errors during ONNX translation"
    r"|Unsupported value_info type).*)",
    re.S,
)


@cache
def own_core() -> Any:
    """Ours alone, which no hook covers."""
    core = ov.Core()
    core.is_normplugins_own = True
    return core


def read(path: Path) -> Any:
    if is_before(ov.__version__, "2026.2"):
        # These versions follow an ONNX model's data out of its folder. The ONNX adapter refuses.
        weight_files(path)
    try:
        return own_core().read_model(path)
    except (RuntimeError, ov.frontend.GeneralFailure, ov.frontend.OpConversionFailure) as error:
        if (model := read_through_copy(path)) is not None:
            return model
        weights = path.with_suffix(".bin")
        if path.suffix.lower() == ".xml" and "weights" in str(error).lower():
            problem = (
                open_problem(weights) or f"{weights} is truncated; download or export it again"
            )
            raise NormpluginError(f"the model's weights cannot be read: {problem}") from error
        if cause := _NOT_CONVERTED.match(str(error)):
            missing = first_line(cause["summary"] or cause["older"])
            lower = ", or convert it with `normplugin lower`" * ("Norm" in missing)
            raise NormpluginError(
                f"OpenVINO cannot convert {path} ({missing}); keep it as ONNX{lower}"
            ) from error
        problem = f"is not a model that OpenVINO can read, or is truncated ({first_line(error)})"
        if "not in graph" in str(error) or "Loop detected" in str(error):
            problem = "has a cycle, or an edge to a missing layer"
        raise NormpluginError(f"{path} {problem}; download or export it again") from error


def write(model: Any, path: Path) -> None:
    try:
        ov.save_model(model, path, compress_to_fp16=False)
    except RuntimeError as error:
        raise OSError(first_line(error)) from error
    # These versions say nothing when the disk is full.
    if is_before(ov.__version__, "2026.2") and not _is_whole(path):
        raise OSError("only part of the model was written")


def _is_whole(path: Path) -> bool:
    """OpenVINO writes characters in names that an XML parser would refuse."""
    text = path.read_bytes()
    spans = re.findall(rb' offset="(\d+)" size="(\d+)"', text)
    end = max((int(offset) + int(size) for offset, size in spans), default=0)
    return text.rstrip().endswith(b"</net>") and end <= path.with_suffix(".bin").stat().st_size


def weight_files(path: Path) -> list[Path]:
    if path.suffix.lower() == ".onnx" and find_spec("onnx_ir"):
        return discovery.for_path(path)(path).weight_files()
    return [path.with_suffix(".bin")]


def read_through_copy(path: Path) -> Any:
    """OpenVINO refuses the links in a Hugging Face cache, so it is given a plain copy.

    The ONNX adapter also names what is wrong with a file better than the importer does.
    """
    if path.suffix.lower() != ".onnx" or not find_spec("onnx_ir"):
        return None
    document = discovery.for_path(path)(path)
    if not any(file.is_symlink() for file in [path, *document.weight_files()]):
        return None
    with Scratch() as folder:
        document.dump(copy := folder / path.name)
        return read(copy)
