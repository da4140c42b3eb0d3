"""How a frame of any size becomes a model's input, and the way back."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from normplugin import configs
from normplugin.base import arguments
from normplugin.base.errors import NormpluginError, check_choice
from normplugin.configs import embedded
from normplugin.graph.tensors import Array
from normplugin.inputs.normalization import Normalization
from normplugin.pipeline import storing
from normplugin.pipeline.steps import Crop, Pad, Resize, Spatial, fixed_sizes, ints, sizes_after
from normplugin.pixels.filters import FILTERS
from normplugin.pixels.sizes import LARGEST, Cover, Exactly, Fit

# The filter that each way of fitting a frame has in the libraries that use it most.
USUAL_FILTERS = {
    "stretch": "pillow-bilinear",
    "crop": "pillow-bilinear",
    "letterbox": "opencv-bilinear",
}
LETTERBOX_GRAY = 114


@dataclass(frozen=True)
class Geometry:
    """Resize, crop and pad steps, in order. Every size is a height, then a width.

    ``frame`` is the one size of frame that a model is to take, or None for any.
    """

    steps: tuple[Spatial, ...] = ()
    frame: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        steps = tuple(self.steps) if isinstance(self.steps, Iterable) else (self.steps,)
        if not all(isinstance(step, Spatial) for step in steps):
            raise NormpluginError(
                "make a Geometry with Geometry.load(path), .stretch, .crop or .letterbox"
            )
        late = [isinstance(step, Pad) and step.normalized for step in steps]
        if late != sorted(late):
            raise NormpluginError("a pad after normalizing must come after all other steps")
        frame = None if self.frame is None else _frame_size(self.frame)
        vars(self).update(steps=steps, frame=frame)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Geometry:
        """Read a preprocessing config, the one in a model's folder, or a baked model's record."""
        path = arguments.as_path("path", path)
        if steps := _recorded(path) or configs.load_steps(path):
            return cls(steps)
        raise NormpluginError(
            f"{path} says nothing about resizing, cropping or padding; "
            "choose stretch, crop or letterbox instead"
        )

    @classmethod
    def stretch(cls, height: int, width: int, filter: str = USUAL_FILTERS["stretch"]) -> Geometry:
        """Resize to this size, whatever that does to the aspect."""
        return cls((Resize(Exactly(height, width), filter),))

    @classmethod
    def crop(cls, height: int, width: int, filter: str = USUAL_FILTERS["crop"]) -> Geometry:
        """Resize to cover this size, and keep the centre."""
        return cls((Resize(Cover(height, width), filter), Crop(Exactly(height, width), "even")))

    @classmethod
    def letterbox(
        cls,
        height: int,
        width: int,
        filter: str = USUAL_FILTERS["letterbox"],
        value: float | Sequence[float] = LETTERBOX_GRAY,
    ) -> Geometry:
        """Resize to fit this size, and pad all round with the pixel ``value``."""
        if np.asarray(value).dtype.kind not in "iuf":
            arguments.refuse("value", value, "one or several numbers")
        values = tuple(np.ravel(value).astype(float).tolist())
        pad = Pad(Exactly(height, width), "down", values)
        return cls((Resize(Fit(height, width), filter), pad))

    def with_frame(self, height: int, width: int) -> Geometry:
        """For a model that takes frames of this size only."""
        return replace(self, frame=(height, width))

    @property
    def size(self) -> tuple[int | None, int | None]:
        """The result's height and width, each None if it depends on the frame."""
        return self.size_for(*self.frame) if self.frame else fixed_sizes(self.steps)

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        """The size that a frame has after the steps."""
        return sizes_after(self.steps, *_frame_size((height, width)))

    def apply(self, image: ArrayLike, normalization: Normalization | None = None) -> Array:
        """The steps in NumPy, on [..., height, width, channels] in the model's colour order.

        With ``normalization`` the result is normalized too, as float32.
        """
        x = np.asarray(image)
        if x.ndim < 3 or not x.size:
            raise NormpluginError(f"expected [height, width, channels], not shape {list(x.shape)}")
        late = [step for step in self.steps if isinstance(step, Pad) and step.normalized]
        for step in self.steps[: len(self.steps) - len(late)]:
            x = step.apply(x)
        if normalization:
            plain = normalization.in_input_units()
            x = ((x - np.array(plain.mean)) / plain.std).astype(np.float32)
        elif late:
            raise NormpluginError("these steps pad after normalizing; pass the normalization too")
        for step in late:
            x = step.apply(x)
        return x

    def to_frame(
        self, coordinates: ArrayLike, height: int, width: int, *, clip: bool = True
    ) -> Array:
        """Map pixels of the model's input to pixels of a frame of this size.

        The last axis holds x, y pairs: one for a point, and two for a box. ``clip`` keeps the
        results inside the frame.
        """
        given = np.asarray(coordinates, np.float64)
        if given.shape == (0,):
            return given
        if not given.ndim or given.shape[-1] % 2:
            raise NormpluginError(
                f"the last axis must hold x, y pairs, but the shape is {list(given.shape)}; "
                "leave scores and classes out"
            )
        scale, shift = self._placement(height, width)
        points = (given.reshape(-1, 2) - shift[::-1]) / scale[::-1]
        return (points.clip(0, (width, height)) if clip else points).reshape(given.shape)

    def mask(self, height: int, width: int) -> Array:
        """A ``pixel_mask`` for a frame of this size: int64, 1 on the picture and 0 on padding."""
        scale, shift = self._placement(height, width)
        starts, stops = shift, shift + scale * (height, width)
        centres = (np.arange(size) + 0.5 for size in self.size_for(height, width))
        rows, columns = ((a <= c) & (c < b) for c, a, b in zip(centres, starts, stops, strict=True))
        return np.outer(rows, columns).astype(np.int64)

    def _placement(self, height: int, width: int) -> tuple[Array, Array]:
        """A frame's (y, x) lands on ``(y, x) * scale + shift``."""
        size, scale, shift = _frame_size((height, width)), np.ones(2), np.zeros(2)
        for step in self.steps:
            after = ints(step.sizes(*size))
            if isinstance(step, Resize):
                ratios = map(ints, step.size.ratios(*size))
                factor = np.array([target / source for source, target in ratios])
                scale, shift = scale * factor, shift * factor
            elif isinstance(step, Crop | Pad):
                corner = np.array(step.corner(*size))
                shift = shift + (corner if isinstance(step, Pad) else -corner)
            size = after
        return scale, shift

    def __str__(self) -> str:
        return ", then ".join(map(str, self.steps)) or "keep the size"


@dataclass(frozen=True)
class Fitting:
    """A way to fit frames to a model, at ``size``, else at its own size, else at ``fallback``."""

    how: str
    filter: str | None = None
    size: tuple[int, int] | None = None
    value: tuple[float, ...] | None = None
    fallback: tuple[int | None, int | None] = (None, None)

    def __post_init__(self) -> None:
        if self.how == "config":
            raise NormpluginError("give a config's geometry as Geometry.load(path)")
        check_choice("geometry", self.how, USUAL_FILTERS)
        check_choice("filter", self.filter, FILTERS)

    def geometry(self, name: str, size: Sequence[int | None], fractions: bool) -> Geometry:
        """``size`` is that of the model's input, and with ``fractions`` white is 1, not 255."""
        height, width = self.size or (size[0] or self.fallback[0], size[1] or self.fallback[1])
        if height is None or width is None:
            raise NormpluginError(
                f"input {name!r} has no fixed size to {self.how} to; give one with --size, "
                f"or with Geometry.{self.how}(height, width)"
            )
        filter = self.filter or USUAL_FILTERS[self.how]
        if self.how == "letterbox":
            gray = LETTERBOX_GRAY / 255 if fractions else LETTERBOX_GRAY
            return Geometry.letterbox(height, width, filter, self.value or gray)
        return (Geometry.crop if self.how == "crop" else Geometry.stretch)(height, width, filter)


def _recorded(path: Path) -> tuple[Spatial, ...]:
    """The steps that were baked into a model file."""
    if path.suffix.lower() not in embedded.MODEL_SUFFIXES or not path.is_file():
        return ()
    metadata = embedded.model_metadata(path)
    text = metadata.get(storing.KEY) or metadata.get(f"framework {storing.KEY}")
    try:
        entries = json.loads(text)["inputs"].values() if text else []
        found = {storing.listed(entry.get("steps", [])) for entry in entries} - {()}
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise NormpluginError(f"the record in {path} is damaged; read the config") from error
    if len(found) > 1:
        raise NormpluginError(f"{path} sizes its inputs in different ways; read each one's config")
    return found.pop() if found else ()


def _frame_size(size: Any) -> tuple[int, int]:
    sides = np.asarray(size)
    if sides.shape != (2,) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise NormpluginError(f"a frame's size is a whole height and width above 0, not {size!r}")
    if sides.max() > LARGEST:
        raise NormpluginError(f"a frame has at most {LARGEST} pixels a side; cut it into tiles")
    return cast("tuple[int, int]", tuple(sides.tolist()))
