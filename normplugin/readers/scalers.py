"""Fitted objects of scikit-learn and Stable-Baselines3, read without importing either."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from normplugin.base.errors import NormpluginError
from normplugin.readers.reading import Reading
from normplugin.readers.scaling import Scaling


def read(scaler: object) -> Reading:
    scaling, names = Scaling(), []
    for each in _in_order(scaler):
        names.append(name := _class_of(each))
        if name not in _STEPS:
            raise NormpluginError(
                f"a {name[:40]} is no fixed scale and shift; pass a fitted {', '.join(_STEPS)}, "
                "or a Pipeline of only those, such as pipeline[:-1]"
            )
        try:
            scaling = _STEPS[name](scaling, each)
        except AttributeError:
            raise NormpluginError(f"the {name} is not fitted; fit it first") from None
    return scaling.reading(None, " and ".join(names), channel_axis=-1)


def _class_of(scaler: object) -> str:
    return type(scaler).__name__  # A subclass may compute something else.


def _in_order(scaler: Any) -> Iterator[Any]:
    if _class_of(scaler) != "Pipeline":
        yield scaler
        return
    for _, step in scaler.steps:
        if step not in (None, "passthrough"):
            yield from _in_order(step)


def _or(values: Any, default: float) -> Any:
    return default if values is None else values


def _min_max(scaling: Scaling, scaler: Any) -> Scaling:
    scaling = scaling.then(-scaler.min_ / scaler.scale_, 1 / scaler.scale_)
    return scaling.clipped(*scaler.feature_range) if scaler.clip else scaling


def _max_abs(scaling: Scaling, scaler: Any) -> Scaling:
    scaling = scaling.then(0, scaler.scale_)
    return scaling.clipped(-1, 1) if getattr(scaler, "clip", False) else scaling


def _observations(scaling: Scaling, wrapper: Any) -> Scaling:
    if not wrapper.norm_obs:
        return scaling
    if isinstance(running := wrapper.obs_rms, dict):
        raise NormpluginError("its observations are a dict; give each input its own Normalization")
    scaling = scaling.then(running.mean, np.sqrt(running.var + wrapper.epsilon))
    return scaling.clipped(-wrapper.clip_obs, wrapper.clip_obs)


_STEPS: dict[str, Callable[[Scaling, Any], Scaling]] = {
    # Its mean_ is there even where it is not subtracted.
    "StandardScaler": lambda s, x: s.then(x.mean_ if x.with_mean else 0, _or(x.scale_, 1)),
    "MinMaxScaler": _min_max,
    "MaxAbsScaler": _max_abs,
    "RobustScaler": lambda s, x: s.then(_or(x.center_, 0), _or(x.scale_, 1)),
    "VecNormalize": _observations,
}
