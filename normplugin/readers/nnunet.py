"""nnU-Net v2's ``plans.json``, which has a scheme for each channel of a scan."""

from __future__ import annotations

from normplugin.base.errors import NormpluginError
from normplugin.readers.reading import Reading
from normplugin.readers.scaling import UNBOUNDED, Scaling
from normplugin.readers.section import TYPE_THEM, Section, origin

_SCHEMES = "normalization_schemes"
_PROPERTIES = "foreground_intensity_properties_per_channel"
_FORMER_PROPERTIES = "foreground_intensity_properties_by_modality"
_SIZING = "Transpose, crop to what is not zero, resample and cut patches as the plans say."
_ORDER = "nnU-Net clips before it resamples, so values near the bounds of the clip can differ."
_CASCADE = "The cascade's second stage also takes labels, which these numbers would spoil."


def read(config: Section) -> Reading | None:
    plans = [*map(Section.of, config.at("configurations").data.values())]
    # A configuration without the key inherits it from one of the others.
    listed = {tuple(map(str, each)) for plan in plans if (each := plan.entries(_SCHEMES))}
    if not listed:
        return None
    if len(listed) > 1:
        raise NormpluginError(
            f"its configurations differ in their {_SCHEMES}; remove those that you do not mean"
        )
    schemes = listed.pop()
    properties = config.at(_PROPERTIES if _PROPERTIES in config else _FORMER_PROPERTIES)
    channels = (_channel(scheme, properties.at(str(at))) for at, scheme in enumerate(schemes))
    mean, std, low, high = zip(*channels, strict=True)
    source = " and ".join(dict.fromkeys(schemes))
    duties = (_SIZING, *[_ORDER] * ("CTNormalization" in schemes))
    duties += (_CASCADE,) * any("previous_stage" in plan for plan in plans)
    where = origin("nnU-Net", mean=source, std=source)
    return Scaling(mean, std, 1, low, high).reading(None, where, channel_axis=1, duties=duties)


def _channel(scheme: str, properties: Section) -> tuple[float, float, float, float]:
    """The mean, the std, and the bounds of the clip before them."""
    if scheme == "CTNormalization":
        keys = "mean", "std", "percentile_00_5", "percentile_99_5"
        mean, std, low, high = (properties.numbers(key)[0] for key in keys)
        return mean, max(std, 1e-8), low, high
    if scheme in ("NoNormalization", "RGBTo01Normalization"):
        return 0, 1 if scheme == "NoNormalization" else 255, -UNBOUNDED, UNBOUNDED
    if scheme in ("ZScoreNormalization", "RescaleTo01Normalization"):
        raise whole_volume(scheme)
    raise NormpluginError(f"the scheme {scheme[:40]!r} is unknown; {TYPE_THEM}")


def whole_volume(step: str) -> NormpluginError:
    return NormpluginError(
        f"{step} takes its statistics from the whole volume, but the model sees patches, so a "
        "baked one would take them from each patch; keep this step in the application"
    )
