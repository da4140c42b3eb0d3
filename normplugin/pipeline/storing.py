"""Resize, crop and pad steps as JSON. Stored models hold these names, so none may change."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from normplugin.base.errors import NormpluginError
from normplugin.pipeline.steps import Crop, Pad, Resize, Spatial
from normplugin.pixels.sizes import RULES

# Under this a model holds its record.
KEY = "normplugin"
_NOT_SPATIAL = ("decode_nv12", "cast", "transpose", "swap", "normalize")
_KINDS: dict[str, type[Spatial]] = {"resize": Resize, "crop": Crop, "pad": Pad}


def as_json(step: Spatial) -> dict[str, Any]:
    entry = {"step": type(step).__name__.lower(), **asdict(step)}
    entry["size"] = {"rule": type(step.size).__name__, **entry["size"]}
    return entry | ({"value": list(step.value)} if isinstance(step, Pad) else {})


def listed(entries: Any) -> tuple[Spatial, ...]:
    """The resize, crop and pad steps in a list, which may hold others too."""
    if not (isinstance(entries, list) and all(isinstance(each, Mapping) for each in entries)):
        raise NormpluginError("the steps must be a list of objects")
    return tuple(_from_json(each) for each in entries if each.get("step") not in _NOT_SPATIAL)


def _from_json(entry: Mapping[str, Any]) -> Spatial:
    try:
        fields, size = dict(entry), dict(entry["size"])
        fields["size"] = RULES[size.pop("rule")](**size)
        if "value" in fields:
            fields["value"] = tuple(map(float, fields["value"]))
        return _KINDS[fields.pop("step")](**fields)
    except (KeyError, TypeError, ValueError) as error:
        raise NormpluginError(f"a step cannot be read: {error}") from error
