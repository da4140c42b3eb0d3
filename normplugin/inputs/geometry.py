"""How a frame of any size becomes a model's input, and the way back."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normplugin import readers
from normplugin.base import arguments
from normplugin.base.errors import NormpluginError, check_choice
from normplugin.graph.tensors import Array
from normplugin.inputs.normalization import Normalization, steps_of
from normplugin.inputs.placing import Placement
from normplugin.pipeline import record
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps import Crop, Pad, Resize, Spatial, fixed_sizes, sizes_after
from normplugin.pixels.sizes import LARGEST, Cover, Exactly, Fit, Multiple, frame_size
from normplugin.readers import embedded

# The filter that each way of fitting a frame has in the libraries that use it most.
USUAL_FILTERS = {
    "stretch": "pillow-bilinear",
    "crop": "pillow-bilinear",
    "letterbox": "opencv-bilinear",
}
LETTERBOX_GRAY = 114
_SPLITS = {"centre": "down", "center": "down", "corner": "none"}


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
        frame = None if self.frame is None else frame_size(self.frame)
        vars(self).update(steps=steps, frame=frame)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Geometry:
        """Read a preprocessing config, the one in a model's folder, or a baked model's record."""
        path = arguments.as_path("path", path)
        if steps := steps_in(path):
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
    def crop(
        cls,
        height: int,
        width: int,
        filter: str = USUAL_FILTERS["crop"],
        *,
        crop_from: int | None = None,
    ) -> Geometry:
        """Resize to cover this size, or to a shortest edge of ``crop_from``; keep the centre."""
        kept = Exactly(height, width)
        _check_side("crop_from", crop_from)
        cover = Cover(height, width) if crop_from is None else Cover(crop_from, crop_from)
        if cover.height < height or cover.width < width:
            raise NormpluginError(
                f"a shortest edge of {crop_from} is too small for a crop of {kept}; "
                f"give --crop-from {max(height, width)} or more"
            )
        return cls((Resize(cover, filter), Crop(kept, "even")))

    @classmethod
    def letterbox(
        cls,
        height: int,
        width: int,
        filter: str = USUAL_FILTERS["letterbox"],
        value: float | Sequence[float] = LETTERBOX_GRAY,
        *,
        align: str = "centre",
        stride: int | None = None,
    ) -> Geometry:
        """Resize to fit this size, and pad with the pixel ``value``.

        The picture lies in the "centre" or the top left "corner". With ``stride``, each side is
        padded only up to a multiple of that.
        """
        if np.asarray(value).dtype.kind not in "iuf":
            arguments.refuse("value", value, "one or several numbers")
        check_choice("align", str(align), _SPLITS)
        _check_side("stride", stride)
        box = Exactly(height, width)
        size = box if stride is None else Multiple(stride)
        if stride and (height % stride or width % stride):
            raise NormpluginError(
                f"{box} is no multiple of the stride {stride}; give a size that is, such as "
                f"{'x'.join(map(str, size(width, height)))}"
            )
        pad = Pad(size, _SPLITS[align], tuple(np.ravel(value).tolist()))
        return cls((Resize(Fit(height, width), filter), pad))

    def with_size(self, height: int, width: int) -> Geometry:
        """The same steps for a model of this size. A margin that is cropped keeps its share."""
        wanted, boxes = Exactly(height, width), [vars(step.size) for step in self.steps]
        last = next((box for box in reversed(boxes) if "height" in box), None)
        if last is None:
            raise NormpluginError(
                f"these steps ({self}) have no size to replace; "
                "use --resize stretch, crop or letterbox with --size"
            )
        factors = {side: getattr(wanted, side) / last[side] for side in ("height", "width")}

        def scaled(step: Spatial, box: dict[str, Any]) -> Spatial:
            sides = {side: round(box[side] * by) for side, by in factors.items() if side in box}
            return replace(step, size=replace(step.size, **sides))

        return replace(self, steps=tuple(map(scaled, self.steps, boxes)))

    def with_frame(self, height: int, width: int) -> Geometry:
        """For a model that takes frames of this size only."""
        return replace(self, frame=(height, width))

    @property
    def size(self) -> tuple[int | None, int | None]:
        """The result's height and width, each None if it depends on the frame."""
        return self.size_for(*self.frame) if self.frame else fixed_sizes(self.steps)

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        """The size that a frame has after the steps."""
        return sizes_after(self.steps, *frame_size((height, width)))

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
            x = _normalized(x, normalization)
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
        given = _as_floats("coordinates", coordinates)
        return given if given.shape == (0,) else self._placement(height, width).points(given, clip)

    def boxes_to_frame(
        self,
        rows: ArrayLike,
        height: int,
        width: int,
        *,
        format: str = "xyxy",
        column: int = 0,
        clip: bool = True,
    ) -> Array:
        """Map the box in each of a detector's rows, and leave its scores and classes as they are.

        The box is the four numbers from ``column`` on: "xyxy", "xywh" or "cxcywh".
        """
        given, placement = _as_floats("rows", rows), self._placement(height, width)
        column = arguments.as_whole("column", column) or 0
        return given if given.shape == (0,) else placement.boxes(given, format, column, clip)

    def map_to_frame(self, values: ArrayLike, height: int, width: int, *, fill: float = 0) -> Array:
        """Lay a mask or depth map of the model's input, at any resolution, onto the frame.

        Its last two axes are its height and width. Floats are interpolated, and whole numbers are
        picked. What a crop hid from the model becomes ``fill``.
        """
        return self._placement(height, width).map(np.asarray(values), fill)

    def mask(self, height: int, width: int) -> Array:
        """A ``pixel_mask`` for a frame of this size: int64, 1 on the picture and 0 on padding."""
        return self._placement(height, width).covered().astype(np.int64)

    def _placement(self, height: int, width: int) -> Placement:
        return Placement.of(self.steps, frame_size((height, width)))

    def __str__(self) -> str:
        return ", then ".join(map(str, self.steps)) or "keep the size"


def _check_side(name: str, value: int | None) -> None:
    if value is not None and not (isinstance(value, int) and 1 <= value <= LARGEST):
        raise NormpluginError(f"{name} must be a whole number from 1 to {LARGEST}, not {value!r}")


def _normalized(image: Array, normalization: Normalization) -> Array:
    if normalization.standardize:
        raise NormpluginError(
            "the axes to standardize over are the model's, and no image's; apply the steps "
            "without the normalization, or bake it"
        )
    spec = Spec("f32", image.shape, image.ndim - 1)
    return Pipeline(spec, spec, tuple(steps_of(normalization))).apply(image)


def steps_in(path: Path) -> tuple[Spatial, ...]:
    return _recorded(path) or readers.load_steps(path)


def _recorded(path: Path) -> tuple[Spatial, ...]:
    """The steps that were baked into a model file."""
    if path.suffix.lower() not in embedded.MODEL_SUFFIXES or not path.is_file():
        return ()
    metadata = embedded.model_metadata(path)
    text = metadata.get(record.KEY) or metadata.get(f"framework {record.KEY}")
    found = {pipeline.all(Spatial) for pipeline in record.decode(text).inputs.values()} - {()}
    if len(found) > 1:
        raise NormpluginError(f"{path} sizes its inputs in different ways; read each one's config")
    return found.pop() if found else ()


def geometry_of(pipeline: Pipeline) -> Geometry | None:
    return Geometry(pipeline.all(Spatial), pipeline.frames.size) if pipeline.frames else None


def _as_floats(name: str, values: ArrayLike) -> Array:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        arguments.refuse(name, values, "an array of numbers")
