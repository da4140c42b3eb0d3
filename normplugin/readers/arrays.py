"""NumPy's files: a mean with a std or variance, or ESPnet's sums. No pickle in them is loaded."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from normplugin.base.errors import NormpluginError, first_line
from normplugin.graph.tensors import Array
from normplugin.readers import cmvn, limits
from normplugin.readers.reading import Reading
from normplugin.readers.section import origin

_MAGIC = re.compile(rb"\x93NUMPY|PK\x03\x04.{26}[^\0]*\.npy", re.DOTALL)
# "scale" is left out, as it multiplies in some libraries and divides in others.
_NAMES = {
    **dict.fromkeys(("mean", "means", "mean_", "mu"), "mean"),
    **dict.fromkeys(("std", "stds", "stddev", "sigma"), "std"),
    **dict.fromkeys(("var", "var_", "variance"), "var"),
    **dict.fromkeys(("eps", "epsilon"), "epsilon"),
    **{name: name for name in ("rescale", "count", "sum", "sum_square")},
}
_SAVE_THEM = "save them with numpy.savez(path, mean=mean, std=std)"


def read_file(path: Path, head: bytes) -> Reading | None:
    if not _MAGIC.match(head):
        return None
    arrays = _loaded(path)
    if isinstance(arrays, np.ndarray):
        return cmvn.from_matrix("ESPnet", arrays)
    if "mean" in arrays and arrays.keys() & {"std", "var"}:
        return _moments(arrays)
    if arrays.keys() >= {"count", "sum", "sum_square"}:
        return cmvn.from_sums("ESPnet", arrays["sum"], arrays["sum_square"], _one(arrays, "count"))
    raise NormpluginError(f"it has no arrays named mean and std, or mean and var; {_SAVE_THEM}")


def _loaded(path: Path) -> Array | dict[str, Array]:
    """Only the arrays whose names we know are unpacked."""
    try:
        with path.open("rb") as file:
            if file.read(2) != b"PK":
                limits.check_size(path.stat().st_size)
            file.seek(0)
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return content.astype(np.float64, casting="same_kind")
            names = [name for name in content.files if name.lower() in _NAMES]
            limits.check_size(sum(content.zip.getinfo(f"{name}.npy").file_size for name in names))
            return {
                _NAMES[name.lower()]: content[name].astype(np.float64, casting="same_kind")
                for name in names
            }
    except NormpluginError:
        raise
    except Exception as error:  # Those of zipfile and zlib, and NumPy's for a pickled object.
        raise NormpluginError(
            f"it cannot be read as arrays of numbers ({first_line(error)}); {_SAVE_THEM}"
        ) from None


def _moments(arrays: Mapping[str, Array]) -> Reading:
    mean, key = arrays["mean"], "std" if "std" in arrays else "var"
    if key == "std" and "epsilon" in arrays:
        raise NormpluginError("it does not say where its epsilon applies; put that into the std")
    if (arrays[key] < 0).any():
        raise NormpluginError(f"{key} holds a negative value; compute it again")
    std = arrays["std"] if key == "std" else np.sqrt(arrays["var"] + _one(arrays, "epsilon"))
    axes = {at - x.ndim for x in (mean, std) for at, size in enumerate(x.shape) if size > 1}
    if len(axes) > 1:
        raise NormpluginError(
            f"its mean of shape {list(mean.shape)} and {key} of shape {list(std.shape)} vary along "
            "several axes, and normplugin bakes one value per channel; keep this in the application"
        )
    rescale = _one(arrays, "rescale") if "rescale" in arrays else None
    means, stds = mean.ravel().tolist(), std.ravel().tolist()
    return Reading(means, stds, rescale, None, origin("NumPy", mean="mean", std=key))


def _one(arrays: Mapping[str, Array], key: str) -> float:
    if (value := np.ravel(arrays.get(key, 0))).size != 1:
        raise NormpluginError(f"{key} must be one number; correct it")
    return float(value[0])
