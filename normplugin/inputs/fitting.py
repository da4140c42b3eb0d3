"""Fits frames to a network's input, and checks that the result suits it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from normplugin.base.errors import NormpluginError, check_choice
from normplugin.inputs.geometry import LETTERBOX_GRAY, USUAL_FILTERS, Geometry
from normplugin.pipeline.pipeline import Frames, Pipeline
from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps import Clamp, Pad, ZScore
from normplugin.pixels.filters import FILTERS

_MOST_PIXELS = 1 << 26


@dataclass(frozen=True)
class Fitting:
    """A way to fit frames to a model, at ``size``, else at its own size, else at ``fallback``."""

    how: str
    filter: str | None = None
    size: tuple[int, int] | None = None
    value: tuple[float, ...] | None = None
    fallback: tuple[int | None, int | None] = (None, None)
    crop_from: int | None = None
    align: str = "centre"
    stride: int | None = None

    def __post_init__(self) -> None:
        if self.how == "config":
            raise NormpluginError("give a config's geometry as Geometry.load(path)")
        check_choice("geometry", self.how, USUAL_FILTERS)
        check_choice("filter", self.filter, FILTERS)

    def geometry(self, name: str, network: Spec, white: int | None) -> Geometry:
        own = [network.size(axis) for axis in network.image_axes]
        height, width = self.size or (own[0] or self.fallback[0], own[1] or self.fallback[1])
        if height is None or width is None:
            raise NormpluginError(
                f"input {name!r} has no fixed size to {self.how} to; give one with --size, "
                f"or with Geometry.{self.how}(height, width)"
            )
        filter = self.filter or USUAL_FILTERS[self.how]
        if self.how == "letterbox":
            value = self.value or LETTERBOX_GRAY / (255 if white == 1 else 1)
            return Geometry.letterbox(
                height, width, filter, value, align=self.align, stride=self.stride
            )
        if self.how == "crop":
            return Geometry.crop(height, width, filter, crop_from=self.crop_from)
        return Geometry.stretch(height, width, filter)


def check_image(name: str, fed: Spec, network: Spec) -> None:
    if network.axis is None or network.rank not in (3, 4) or not fed.layout:
        raise NormpluginError(
            f"input {name!r} {network.shape_text} is no image of rank 3 or 4 with a known channel "
            "axis, so it cannot take frames; choose another with --input, or give --channel-axis"
        )
    if not network.channels:
        raise NormpluginError(f"cannot tell how many channels input {name!r} has; give --color")


def with_frames(
    name: str, pipeline: Pipeline, geometry: Geometry, shape: Sequence[int] | None
) -> Pipeline:
    """``shape`` is the one that the new input is to have."""
    network = pipeline.inner
    size = [network.size(axis) for axis in network.image_axes]
    if geometry == Geometry() and size[0] and size[1]:
        geometry = geometry.with_frame(size[0], size[1])
    pipeline = replace(pipeline, frames=Frames())
    if shape:
        geometry = geometry.with_frame(*_frame_in(name, shape, pipeline))
    if geometry.frame and pipeline.outer.format:
        pipeline.outer.format.check_size(*geometry.frame)
    _check_size(name, geometry, size)
    for pad in pipeline.all(Pad):
        _check_pad(name, pad, pipeline)
    batch = shape[0] if shape and network.rank == 4 else None
    return replace(pipeline, frames=Frames(geometry.frame, batch))


def _check_pad(name: str, pad: Pad, pipeline: Pipeline) -> None:
    channels, white = pipeline.inner.channels, pipeline.outer.white
    if len(pad.value) not in (1, channels):
        raise NormpluginError(
            f"input {name!r} has {channels} channel(s), but the pad value has "
            f"{len(pad.value)}; give one value, or one per channel"
        )
    if white and not pad.normalized and not 0 <= min(pad.value) <= max(pad.value) <= white:
        raise NormpluginError(
            f"input {name!r} takes pixels in 0..{white}, so it cannot {pad}; "
            "give a pad value in that range"
        )
    if pad.normalized and (pipeline.find(Clamp) or pipeline.find(ZScore)):
        raise NormpluginError(
            f"input {name!r} cannot {pad} and also clip or standardize; pad with a pixel value, "
            "as --resize letterbox does"
        )


def _check_size(name: str, geometry: Geometry, size: Sequence[int | None]) -> None:
    def text(sizes: Sequence[int | None]) -> str:
        return "x".join(str(side or "?") for side in reversed(sizes))

    made = geometry.size
    if any(side not in (None, ours) for side, ours in zip(size, made, strict=True)):
        gives = text(made) if any(made) else "a size that depends on the frame"
        raise NormpluginError(
            f"input {name!r} takes {text(size)} only, but the geometry ({geometry}) gives {gives}; "
            "export the model with that size or a dynamic one, or fit the frames to the model "
            "with --resize stretch, crop or letterbox"
        )
    if (made[0] or 1) * (made[1] or 1) > _MOST_PIXELS:
        raise NormpluginError(f"the geometry gives {text(made)} pixels, too many; check its sizes")


def _frame_in(name: str, shape: Sequence[int], pipeline: Pipeline) -> tuple[int, int]:
    """The shape of a YUV frame may also be given as it is once decoded."""
    fed, example = pipeline.outer, list(pipeline.fed_shape((1080, 1920)))
    assert fed.axis is not None
    batch = pipeline.inner.size(0) if fed.rank == 4 else None
    counts = (example[fed.axis], *[3] * fed.is_yuv)
    if len(shape) != fed.rank or shape[fed.axis] not in counts or batch not in (None, shape[0]):
        sizes = ",".join(str(size if isinstance(size, int) else 1) for size in example)
        raise NormpluginError(
            f"--shape {','.join(map(str, shape))} does not fit input {name!r}; give the shape that "
            f"you feed, such as {sizes} for 1920x1080"
        )
    height, width = (shape[axis] for axis in fed.image_axes)
    return (height, width) if shape[fed.axis] == 3 else pipeline.frame_of(shape)
