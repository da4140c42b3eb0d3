"""Names a package that is missing or too old.

pip cannot vouch for a runtime that came under another name, such as a build for GPUs, so the
modules themselves are asked. Only those already imported are, which keeps a hook's start short.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from normplugin.base.errors import NormpluginError

# By adapter, the lower bounds of pyproject.toml. They admit runtimes with these faults.
#
# ONNX Runtime
# - Before 1.27, LayerNormalization loses digits at a large mean, so group norms keep away from it.
# - Before 1.25 it cannot run LpNormalization from opset 22 and, before 1.24, a LayerNormalization
#   over one value. `fuse` may write both, which verification reports.
# OpenVINO
# - 2025.4 says nothing when the disk fills while it saves, so we check that the files are whole.
# - 2025.4 reads an ONNX model's weights from outside its folder. Commands and verbs refuse such a
#   model; the hook sees it only afterwards.
# - 2025.4 cannot import RMSNormalization, or GroupNormalization of opset 21; `lower` converts them.
# - 2025.4 misreads ReduceL1, and a saved Clamp with an infinite bound. Only an upgrade helps.
# - 2025.4 drops an ONNX input that nothing reads, so verification says that the inputs differ.
# - 2025.4 rounds the input of even a narrow layer with quantized weights, which a fold can bring
#   about. Verification reports it.
# - Before 2026.3 it crashes on an RMS norm over fewer than 16 values, with AVX-512. The model is
#   then not verified.
OLDEST = {
    "ort_transforms": {"onnxruntime": "1.23", "onnx": "1.19", "onnx_ir": "0.1.16", "numpy": "2.0"},
    "ov_normplugin": {"openvino": "2025.4", "numpy": "2.0"},
}


class UnusablePackage(NormpluginError, ImportError):
    """Also an ImportError, which is what a program that treats us as optional catches."""


def _needs(module: str) -> dict[str, str]:
    return OLDEST.get(module.partition(".")[0], {})


def is_before(version: str, other: str) -> bool:
    """A version without a number is before none."""
    first, second = ([*map(int, re.findall(r"\d+", text)[:3])] for text in (version, other))
    return bool(first) and first < second


def too_old(name: str, version: str) -> str:
    """The message for a version that is below its bound, else nothing."""
    oldest = next((needs[name] for needs in OLDEST.values() if name in needs), "")
    if not is_before(version, oldest):
        return ""
    return f"{name} {version} is too old; upgrade it to {oldest} or later"


def check(module: str) -> None:
    """Refuse an old version of anything that the adapter which holds ``module`` has imported."""
    for name in _needs(module):
        if problem := too_old(name, getattr(sys.modules.get(name), "__version__", "")):
            raise UnusablePackage(problem)


@contextmanager
def importing(module: str) -> Iterator[None]:
    """Around the import of an adapter's ``module``, which an old package can break in any way."""
    try:
        yield
    except Exception as error:
        check(module)
        if isinstance(error, ModuleNotFoundError) and (name := error.name or "") in _needs(module):
            raise UnusablePackage(
                f"this needs the package {name}; install version {_needs(module)[name]} or later"
            ) from error
        raise
    check(module)
