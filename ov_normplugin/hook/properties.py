"""Reads the device and the properties that a model is compiled with."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

# These would point OpenVINO's cache at the original, or at another rewrite of it.
_ORIGINALS = {"CACHE_BLOB_ID", "CACHE_MODEL_PATH", "WEIGHTS_PATH"}


def by_name(config: Mapping[Any, Any] | None) -> dict[str, Any]:
    """A key may also be one of the functions in ``openvino.properties``."""
    return {key() if callable(key) else key: value for key, value in (config or {}).items()}


def runs_on_cpu(core: Any, device: Any, config: Mapping[str, Any]) -> bool:
    """Whether nothing else can get the model. A remote context is never the CPU's."""
    if not isinstance(device, str | None):
        return False
    kind, _, listed = (device or "AUTO").partition(":")
    if kind not in ("AUTO", "MULTI", "HETERO", "BATCH"):
        return _is_cpu(kind)
    listed = listed or str(config.get("MULTI_DEVICE_PRIORITIES", ""))
    names = [name.strip() for name in listed.split(",") if name.strip()]
    wanted = [name for name in names if not name.startswith("-")] or [
        name for name in core.available_devices if not {f"-{name}", f"-{_kind(name)}"} & set(names)
    ]
    return all(map(_is_cpu, wanted))


def for_reading(config: Mapping[Any, Any] | None, source: Any) -> dict[str, Any]:
    """Mapped weights are read-only, which a program expects only of an .xml file."""
    is_mapped = isinstance(source, str | os.PathLike) and os.fspath(source).endswith(".xml")
    return by_name(config) | ({} if is_mapped else {"ENABLE_MMAP": False})


def for_rewritten(device: Any, config: Mapping[str, Any], is_in_file: bool) -> dict[str, Any]:
    """OPTIMIZE_SIZE leaves the weights out of OpenVINO's cache, and seeks them in the model's file.

    It finds that file only if the mode is given with the call. A Core's own cannot be asked for.
    """
    config = {key: value for key, value in config.items() if key not in _ORIGINALS}
    if (not is_in_file) if "CACHE_MODE" in config else device == "CPU":
        config["CACHE_MODE"] = "OPTIMIZE_SPEED"
    return config


def _kind(device: str) -> str:
    return re.split(r"[.(]", device)[0]


def _is_cpu(device: str) -> bool:
    return _kind(device) == "CPU"
