"""The record inside a model of what was baked or moved, per input."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from normplugin.base.errors import NormpluginError
from normplugin.graph import ops
from normplugin.graph.tensors import FLOAT_NAMES, Array, along, dtype_named
from normplugin.inputs.geometry import Geometry
from normplugin.inputs.normalization import InputFormat, Normalization
from normplugin.pipeline import storing
from normplugin.pipeline.framing import Framing
from normplugin.pipeline.steps import Pad, Spatial

KEY = storing.KEY
FORMAT = 2
_NUMBERS = ("mean", "std", "rescale", "color")
_PORTS = ("dtype", "fed_dtype", "rank", "channel_axis", "fed_axis", "fed_color", "swap")


@dataclass(frozen=True)
class Front:
    """The part of a model that decodes, resizes, crops and pads frames.

    ``batch`` is set if baking fixed it. ``shape`` is the one that the network declares.
    """

    geometry: Geometry
    batch: int | None = None
    shape: tuple[int | str | None, ...] = ()


@dataclass(frozen=True)
class Step:
    """From what the caller feeds to what the network expects: size, type, layout, colour, numbers.

    ``channel_axis`` is the network's and ``fed_axis`` the caller's; both are None where no axis
    matters. ``dtype`` is the network's input type, and ``fed_dtype`` the caller's.
    """

    state: str
    normalization: Normalization
    dtype: str
    fed_dtype: str
    rank: int | None
    channel_axis: int | None
    fed_axis: int | None
    fed_color: str | None = None
    swap: bool = False
    front: Front | None = None

    @property
    def geometry(self) -> Geometry | None:
        return self.front.geometry if self.front else None

    @property
    def is_nv12(self) -> bool:
        return self.fed_color == "nv12"

    @property
    def normalizes(self) -> bool:
        numbers = self.normalization
        return any(numbers.mean) or set(numbers.std) != {1} or numbers.rescale not in (None, 1)

    @property
    def takes_levels(self) -> bool:
        """Whether what is fed are 8-bit gray levels, as floats are that get divided by 255."""
        return self.fed_dtype == "u8" or abs((self.normalization.rescale or 1) * 255 - 1) < 1e-3

    @property
    def takes_fractions(self) -> bool:
        """Whether the numbers tell that what is fed lies in 0..1."""
        plain = self.normalization.in_input_units()
        return not self.takes_levels and max(map(abs, plain.mean + plain.std)) < 1

    @property
    def behind_front(self) -> Step:
        """The rest of the step. A front gives floats, as a pad value need not be a gray level."""
        if not self.front:
            return self
        dtype = "u8" if self.dtype == "u8" else "f32"
        color = "rgb" if self.is_nv12 else self.fed_color
        return replace(
            self, front=None, fed_dtype=dtype, fed_axis=self.channel_axis, fed_color=color
        )

    @property
    def layout(self) -> str | None:
        return layout_name(self.channel_axis, self.rank)

    @property
    def fed(self) -> InputFormat:
        dtype = self.fed_dtype if self.fed_dtype in ("u8", "f16", "f32") else None
        return InputFormat(dtype, layout_name(self.fed_axis, self.rank), self.fed_color)

    @property
    def channels(self) -> int | None:
        """How many there are, if the step tells."""
        count = len(self.normalization.mean)
        return 3 if self.swap else count if count > 1 else None

    @property
    def order(self) -> tuple[int, ...] | None:
        """The Transpose from the caller's layout to the network's, if they differ."""
        if self.rank is None or self.fed_axis is None or self.channel_axis in (None, self.fed_axis):
            return None
        axes = [axis for axis in range(self.rank) if axis != self.fed_axis]
        axes.insert(self.channel_axis or 0, self.fed_axis)
        return tuple(axes)

    @property
    def fed_order(self) -> tuple[int, ...]:
        """The network's axes, in the order in which the caller has them."""
        return tuple(np.argsort(self.order or range(self.rank or 0)).tolist())

    @property
    def axis_from_end(self) -> int:
        return -1 if self.channel_axis is None or not self.rank else self.channel_axis - self.rank

    def constants(self) -> tuple[Array, Array]:
        """Mean and std in input units, shaped to broadcast in the network's layout."""
        plain = self.normalization.in_input_units()
        if self.channel_axis is None:
            return np.array(plain.mean[0]), np.array(plain.std[0])
        return along(plain.mean, self.axis_from_end), along(plain.std, self.axis_from_end)

    def fed_constants(self) -> list[Array]:
        """The same, for the caller's layout and colour order."""
        axis = (self.fed_axis or 0) - (self.rank or 0)
        return [
            along(a.ravel()[:: -1 if self.swap else 1], axis) if a.size > 1 else a.reshape(())
            for a in self.constants()
        ]

    def affine(self) -> ops.Affine:
        mean, std = self.constants()
        return ops.Affine(np.asarray(1 / std), np.asarray(-mean / std)).compact()

    def pixel_value(self, pad: Pad) -> tuple[float, ...]:
        """A pad's value as the caller would feed it."""
        plain, value = self.normalization.in_input_units(), np.array(pad.value, float)
        value = value * plain.std + plain.mean if pad.normalized else value
        return tuple(value[:: -1 if self.swap else 1].tolist())

    def pixel_steps(self) -> list[Spatial]:
        """The front's steps, with all padding done before swapping and normalizing."""
        return [
            Pad(each.size, each.split, self.pixel_value(each)) if isinstance(each, Pad) else each
            for each in (self.geometry.steps if self.geometry else ())
        ]

    def through_front(self, fed: Array) -> Array:
        """The front in NumPy. Its result has the network's layout."""
        if not self.front or self.fed_axis is None:
            return fed
        return self.framing().apply(fed)

    def framing(self) -> Framing:
        assert self.front and self.channel_axis is not None
        channels = self.front.shape[self.channel_axis]
        assert isinstance(channels, int)
        return Framing(
            tuple(self.pixel_steps()),
            channels,
            self.takes_levels,
            self.fed_color,
            self.behind_front.fed_color,
            frame=self.front.geometry.frame,
            batched=self.rank == 4,
            takes_planes=self.fed.layout == "nchw",
            gives_planes=self.layout == "nchw",
            dtype=self.behind_front.fed_dtype,
        )

    def apply(self, fed: Array) -> Array:
        """The step in NumPy, as the reference for a baked model."""
        if self.front:
            return self.behind_front.apply(self.through_front(fed))
        x = fed.astype(np.float64).transpose(self.order or range(fed.ndim))
        mean, std = self.constants()
        y = ((np.flip(x, self.channel_axis) if self.swap else x) - mean) / std
        return np.ascontiguousarray(y, dtype_named(self.dtype))

    def as_json(self) -> dict[str, Any]:
        """Format 2 keeps every key of format 1, for the programs that read them."""
        entry: dict[str, Any] = {"state": self.state}
        entry |= {key: getattr(self.normalization, key) for key in _NUMBERS}
        entry |= {key: getattr(self, key) for key in _PORTS}
        entry["steps"] = self._listed()
        if front := self.front:
            frame = front.geometry.frame
            entry["front"] = {"frame": frame, "batch": front.batch, "shape": front.shape}
        return entry

    def _listed(self) -> list[dict[str, Any]]:
        spatial = [storing.as_json(each) for each in (self.geometry or Geometry()).steps]
        numbers = self.normalization
        steps: list[dict[str, Any]] = [{"step": "decode_nv12"}] * self.is_nv12
        steps += [each for each in spatial if not each.get("normalized")]
        steps += [{"step": "cast", "to": self.dtype}] * (self.fed_dtype != self.dtype)
        if self.order:
            steps.append({"step": "transpose", "order": list(self.order)})
        steps += [{"step": "swap"}] * self.swap
        if self.normalizes:
            values = {"mean": list(numbers.mean), "std": list(numbers.std)}
            steps.append({"step": "normalize", **values, "rescale": numbers.rescale})
        return steps + [each for each in spatial if each.get("normalized")]


def layout_name(axis: int | None, rank: int | None) -> str | None:
    if axis is None or rank is None or rank < 3:
        return None
    return "nhwc" if axis == rank - 1 else "nchw" if axis <= 1 else None


def encode(steps: Mapping[str, Step]) -> str:
    inputs = {name: step.as_json() for name, step in steps.items()}
    return json.dumps({"format": FORMAT, "inputs": inputs})


def decode(text: str | None) -> dict[str, Step]:
    if not text:
        return {}
    try:
        record = json.loads(text)
        if record["format"] <= FORMAT:
            read = _step if record["format"] < 2 else _listed_step
            return {name: read(dict(entry)) for name, entry in record["inputs"].items()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise NormpluginError(
            f"the model's {KEY!r} record is damaged ({error}); start again from the original"
        ) from error
    raise NormpluginError(f"the model's record has format {record['format']}; upgrade normplugin")


def _listed_step(entry: dict[str, Any]) -> Step:
    listed, front = entry.pop("steps"), entry.pop("front", None)
    step = _step(entry)
    if front is not None:
        geometry, shape = Geometry(storing.listed(listed), front["frame"]), tuple(front["shape"])
        step = replace(step, front=Front(geometry, front["batch"], shape))
        sizes_are_valid = all(
            isinstance(size, int | str | None) for size in (*shape, front["batch"])
        )
        if not (step.fed.layout and len(shape) == step.rank in (3, 4) and sizes_are_valid):
            raise ValueError("the front has no image's shape")
    if listed != step.as_json()["steps"] or (step.is_nv12 and not step.front):
        raise ValueError("the steps disagree with the other keys")
    return step


def _step(entry: dict[str, Any]) -> Step:
    """An entry of format 1."""
    numbers = {key: entry.pop(key) for key in _NUMBERS}
    step = Step(
        normalization=Normalization(**numbers, origin="the model's record"), front=None, **entry
    )
    axes = (step.channel_axis, step.fed_axis)
    if (
        step.state not in ("baked", "moved")
        or step.dtype not in ("u8", *FLOAT_NAMES)
        or not step.fed
    ):
        raise ValueError("unknown state or type")
    if axes != (None, None) and not all(axis in range(step.rank or 0) for axis in axes):
        raise ValueError("an axis is out of range")
    if not isinstance(step.rank, int | None) or not 0 <= (step.rank or 0) <= 64:
        raise ValueError("the rank is out of range")
    if step.swap and step.channel_axis is None:
        raise ValueError("a swap has no axis")
    return step
