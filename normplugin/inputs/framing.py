"""Plans the front that lets an input take frames, and checks it against the model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from normplugin.base.errors import NormpluginError
from normplugin.graph.nodes import Value
from normplugin.graph.wording import shape_text
from normplugin.inputs.feeding import arranged, frame_of, spatial_axes
from normplugin.inputs.geometry import Fitting, Geometry
from normplugin.inputs.record import Front, Step
from normplugin.pipeline.steps import Pad
from normplugin.pixels.colours import FORMATS

_MOST_PIXELS = 1 << 26


def with_front(
    name: str, x: Value, step: Step, geometry: Geometry | Fitting, shape: Sequence[int] | None
) -> Step:
    """``x`` is the network's input, and ``shape`` the one that the new input is to have."""
    if step.channel_axis is None or step.rank not in (3, 4) or not step.fed.layout:
        raise NormpluginError(
            f"input {name!r} {shape_text(x)} is no image of rank 3 or 4 with a known channel axis, "
            "so it cannot take frames; choose another with --input, or give --channel-axis"
        )
    channels = x.size(step.channel_axis)
    if not channels:
        raise NormpluginError(f"cannot tell how many channels input {name!r} has; give --color")
    size = [x.size(axis) for axis in spatial_axes(step.rank, step.channel_axis)]
    if isinstance(geometry, Fitting):
        geometry = geometry.geometry(name, size, step.takes_fractions)
    if geometry == Geometry() and size[0] and size[1]:
        geometry = geometry.with_frame(size[0], size[1])
    batch = x.size(0) if step.rank == 4 else None
    if shape:
        geometry = geometry.with_frame(*_frame_in(name, shape, step, channels, batch))
        batch = shape[0] if step.rank == 4 else None
    if step.is_nv12 and geometry.frame:
        FORMATS["nv12"].check_size(*geometry.frame)
    _check_size(name, geometry, size)
    for pad in (each for each in geometry.steps if isinstance(each, Pad)):
        if len(pad.value) not in (1, channels):
            raise NormpluginError(
                f"input {name!r} has {channels} channel(s), but the pad value has "
                f"{len(pad.value)}; give one value, or one per channel"
            )
        white = 255 if step.takes_levels else 1 if step.takes_fractions else None
        if white and not pad.normalized and not 0 <= min(pad.value) <= max(pad.value) <= white:
            raise NormpluginError(
                f"input {name!r} takes pixels in 0..{white}, so it cannot {pad}; "
                "give a pad value in that range"
            )
    behind = [x.size(axis) for axis in range(step.rank)]
    return replace(step, front=Front(geometry, batch if shape else None, shape=tuple(behind)))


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


def _frame_in(
    name: str, shape: Sequence[int], step: Step, channels: int, batch: int | None
) -> tuple[int, int]:
    assert step.rank and step.fed_axis is not None
    counts = (1, 3) if step.is_nv12 else (channels,)
    if (
        len(shape) != step.rank
        or shape[step.fed_axis] not in counts
        or batch not in (None, shape[0])
    ):
        example = arranged(step, batch or 1, 1620 if step.is_nv12 else 1080, 1920, counts[0])
        raise NormpluginError(
            f"--shape {','.join(map(str, shape))} does not fit input {name!r}; give the shape that "
            f"you feed, such as {','.join(map(str, example))} for 1920x1080"
        )
    is_decoded = step.is_nv12 and shape[step.fed_axis] == 3
    return frame_of(replace(step, fed_color="rgb") if is_decoded else step, shape)


def with_size_names(step: Step, names: Mapping[int, str]) -> Step:
    """So that extract can give the network's dynamic sizes their names back."""
    if not step.front:
        return step
    shape = tuple(size or names.get(axis) for axis, size in enumerate(step.front.shape))
    return replace(step, front=replace(step.front, shape=shape))
