"""The ``preprocessing`` of a MONAI bundle. References are followed, and expressions refused."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from normplugin.base.errors import NormpluginError
from normplugin.pipeline.steps import ZScore
from normplugin.readers import limits
from normplugin.readers.nnunet import whole_volume
from normplugin.readers.reading import Reading
from normplugin.readers.scaling import Scaling
from normplugin.readers.section import TYPE_THEM, Section, origin

_NEUTRAL = re.compile(
    "LoadImage|(Ensure|As)ChannelFirst|AddChannel|EnsureType|CastToType|To(Tensor|Device|Numpy)"
    "|SqueezeDim|Identity"
)
_SPATIAL = re.compile("Orientation|Spacing|Transpose|Flip|Rotate90|Resize.*|.*(Crop|Pad).*")
_NO_IMAGE = re.compile("label|seg|mask|box|meta")
# NormalizeIntensity has no epsilon, and turns a constant image into zeros. So does this.
_EPSILON = 1e-12
_MOST_STEPS = 1000


def read(config: Section) -> Reading | None:
    if "_target_" not in config.at("preprocessing"):
        return None
    steps = [step for step in _on_the_image(config) if not _is_neutral(step)]
    scaling_at = [at for at, step in enumerate(steps) if not _SPATIAL.fullmatch(step.name)]
    if not scaling_at:
        raise NormpluginError(f"none of its transforms changes the intensities; {TYPE_THEM}")
    scaling, after = Scaling(), list[ZScore]()
    for at in scaling_at:
        step = _resolved(steps[at], config)
        if step.name == "NormalizeIntensity" and not ("subtrahend" in step or "divisor" in step):
            after.append(_standardizing(step, config))
            if steps[at + 1 :]:
                raise _left_out(f"{steps[at + 1].name[:40]!r} follows the image's own statistics")
        else:
            scaling = _scaled(scaling, step, config)
    source = " and ".join(steps[at].name for at in scaling_at)
    where = origin("MONAI", mean=source, std=source)
    duties = tuple(_duties(steps, scaling_at[0], config))
    return scaling.reading(None, where, after=tuple(after), channel_axis=1, duties=duties)


def _is_neutral(step: Section) -> bool:
    return bool(_NEUTRAL.fullmatch(step.name)) and not _rounds(step)


def _rounds(step: Section) -> bool:
    """With a type for each key, the image's is taken to be the first."""
    return "int" in str((step.entries("dtype") or [step.data.get("dtype")])[0])


def _duties(steps: list[Section], first_scaling: int, config: Section) -> Iterator[str]:
    def spatial(part: list[Section]) -> str:
        return ", ".join(step.name[:40] for step in part if _SPATIAL.fullmatch(step.name))

    if names := spatial(steps):
        yield f"Apply the bundle's {names}."
    if names := spatial(steps[first_scaling:]):
        yield (
            f"The bundle has {names} after it normalizes, so convert any pad value or threshold "
            "there to the units that you feed."
        )
    if _sees_patches(config):
        yield "Cut the patches as the bundle's inferer does."


def _on_the_image(config: Section) -> list[Section]:
    """The transforms that act on the image, or make it."""
    steps = [*_transforms(config.data["preprocessing"], config, iter(range(_MOST_STEPS)), 0)]
    keys = [_keys(step, config) for step in steps]
    images = {key for each in keys for key in each if not _NO_IMAGE.search(key)}
    images = {"image"} & images or images
    if any(images & each and images - each for each in keys):
        raise NormpluginError(f"it prepares several images in different ways; {TYPE_THEM}")
    return [step for step, each in zip(steps, keys, strict=True) if not each or images & each]


def _transforms(
    entry: Any, config: Section, budget: Iterator[int], depth: int
) -> Iterator[Section]:
    if depth > limits.MAX_DEPTH or next(budget, None) is None:  # References can multiply them.
        raise NormpluginError(f"its transforms refer to each other without end; {limits.REMEDY}")
    entry = _followed(entry, "a transform", config)
    if isinstance(entry, list):
        for inner in entry:
            yield from _transforms(inner, config, budget, depth + 1)
        return
    step = Section.of(entry)
    name = re.sub("(?<!Pa)(?<!Foregroun)(d|D|Dict)$", "", step.text("_target_").rpartition(".")[2])
    disabled = _followed(step.data.get("_disabled_"), f"{name[:40]}._disabled_", config)
    if str(disabled).lower() == "true":
        return
    if name == "Compose":
        yield from _transforms(step.data.get("transforms") or [], config, budget, depth + 1)
    else:
        yield Section(step.data, name)


def _keys(step: Section, config: Section) -> set[str]:
    """Those that it reads, and those that it copies or joins them to."""
    found = set()
    for field in ("keys", "names", "name"):
        value = _followed(step.data.get(field), step.label(field), config) or []
        for key in value if isinstance(value, list) else [value]:
            found.add(str(_followed(key, step.label(field), config)))
    return found


def _resolved(step: Section, config: Section) -> Section:
    """With the references followed in the keys that hold its numbers."""
    if _rounds(step):
        raise _left_out(f"its {step.name[:40]!r} rounds to whole numbers")
    data = {
        key: _followed(value, step.label(str(key)[:40]), config)
        for key, value in step.data.items()
        if key not in ("dtype", "func")
    }
    return Section(data, step.name)


def _followed(value: Any, label: str, config: Section) -> Any:
    """What ``@name#key`` or ``%name::key`` stands for."""
    for _ in range(limits.MAX_DEPTH):
        if not isinstance(value, str) or not value.startswith(("@", "%", "$")):
            return value
        if value[0] == "$":
            raise NormpluginError(
                f"{label} is a Python expression, which normplugin never evaluates; "
                "write its value in its place"
            )
        parts, value = re.split("#|::", value[1:]), config.data
        for part in parts:
            items = dict(enumerate(value)) if isinstance(value, list) else Section.of(value).data
            if (key := int(part) if re.fullmatch("[0-9]{1,9}", part) else part) not in items:
                raise NormpluginError(f"{label} refers to nothing in this file; write its value")
            value = items[key]
    raise NormpluginError(f"{label} refers to itself; write its value")


def _scaled(scaling: Scaling, step: Section, config: Section) -> Scaling:
    if step.name == "ScaleIntensityRange":
        return _windowed(scaling, step)
    if step.name == "ShiftIntensity":
        return scaling.then(-step.numbers("offset")[0])
    if step.name == "ThresholdIntensity":
        if (bound := step.numbers("threshold")[0]) != step.number("cval", 0):
            raise _left_out("its ThresholdIntensity is no clip, as cval is not the threshold")
        return (
            scaling.clipped(low=bound) if step.flag("above", True) else scaling.clipped(high=bound)
        )
    if step.name == "NormalizeIntensity" and "subtrahend" in step and "divisor" in step:
        _refuse_nonzero(step)
        mean, std = step.numbers("subtrahend"), step.numbers("divisor")
        if max(len(mean), len(std)) > 1 and not step.flag("channel_wise", False):
            raise _left_out("without channel_wise its lists run along the image's last axis")
        return scaling.then(mean, [each or 1 for each in std])
    # Only an explicit null turns off the image's own minimum and maximum.
    if step.name == "ScaleIntensity" and all(step.data.get(k, 0) is None for k in ("minv", "maxv")):
        return scaling.then(rescale=1 + step.number("factor", 0))
    if step.name in ("NormalizeIntensity", "ScaleIntensity", "ScaleIntensityRangePercentiles"):
        if _sees_patches(config):
            raise whole_volume(step.name)
        raise _left_out(f"its {step.name} scales by statistics of each image")
    raise NormpluginError(f"{step.name[:40]!r} is unknown and may change intensities; {TYPE_THEM}")


def _windowed(scaling: Scaling, step: Section) -> Scaling:
    first, last = step.numbers("a_min")[0], step.numbers("a_max")[0]
    low, high = step.number("b_min", -np.inf), step.number("b_max", np.inf)
    if first == last or low == high:
        raise NormpluginError(f"{step.name} has a range without width; correct it")
    scaling = scaling.then(first, last - first)
    if np.isfinite(high - low):
        scaling = scaling.then(-low / (high - low), 1 / (high - low))
    if step.flag("clip", False) and low > high:
        raise NormpluginError(f"{step.name} clips to a b_min above its b_max; correct it")
    return scaling.clipped(low, high) if step.flag("clip", False) else scaling


def _standardizing(step: Section, config: Section) -> ZScore:
    if _sees_patches(config):
        raise whole_volume(step.name)
    _refuse_nonzero(step)
    rank = _followed(config.at("network_def").data.get("spatial_dims"), "spatial_dims", config)
    if not _inferer(config).endswith("SimpleInferer") or str(rank) not in ("1", "2", "3"):
        raise _left_out(
            f"{step.name} takes the whole image's statistics, and no SimpleInferer and "
            "network_def.spatial_dims say that the model sees the whole image"
        )
    count = int(rank) + (not step.flag("channel_wise", False))
    return ZScore(tuple(range(-count, 0)), _EPSILON)


def _refuse_nonzero(step: Section) -> None:
    if step.flag("nonzero", False):
        raise _left_out(f"with {step.label('nonzero')} it skips the values that are 0")


def _inferer(config: Section) -> str:
    return str(config.at("inferer").data.get("_target_"))


def _sees_patches(config: Section) -> bool:
    return bool(re.search("SlidingWindow|Patch|Slice", _inferer(config)))


def _left_out(reason: str) -> NormpluginError:
    return NormpluginError(f"{reason}, so it cannot be baked; keep this step in the application")
