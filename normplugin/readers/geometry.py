"""What the readers share when they turn a config's resizing, cropping and padding into steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from normplugin.base.errors import NormpluginError
from normplugin.pipeline.steps import Crop, Pad, Resize, Spatial
from normplugin.pixels.filters import FILTERS
from normplugin.pixels.sizes import Cover, Exactly, SizeRule
from normplugin.readers.reading import Steps
from normplugin.readers.section import Section

# Each library's numbers for its filters.
_CODES = {
    "pillow": ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"),
    "opencv": ("nearest", "bilinear", "bicubic", "area", "lanczos"),
}
_SYNONYMS = {"linear": "bilinear", "cubic": "bicubic"}


def unreproducible(what: str) -> NormpluginError:
    return NormpluginError(
        f"{what}, which normplugin cannot reproduce; keep the resizing in the application, or "
        "choose another with --resize stretch, crop or letterbox"
    )


def filter_of(config: Section, key: str, library: str, default: str = "bilinear") -> str:
    """The filter that a key gives by name, or by the library's number for it."""
    name = str(config.data[key] if key in config else default).strip().lower()
    if name[:1].isdigit() and (code := config.number(key, 0)) in range(len(_CODES[library])):
        name = _CODES[library][int(code)]
    found = f"{library}-{_SYNONYMS.get(name, name)}"
    if found not in FILTERS:
        raise unreproducible(f"{config.label(key)} asks for the filter {found[:40]!r}")
    return found


def on_floats(resize: Resize) -> Resize:
    """A resize of floats equals that of pixels, unless it overshoots and nothing clips it."""
    if FILTERS[resize.filter].reach > 1:
        raise unreproducible(f"it resizes with {resize.filter} without clipping to 0..255")
    return resize


def centre_crop(
    before: SizeRule | None, size: Exactly, split: str, fill: tuple[float, ...] = (0,)
) -> Steps:
    """torchvision's crop, which first pads an image that is too small. ``before`` sized it."""
    if before == size:
        return ()
    if isinstance(before, Exactly | Cover) and (
        before.height >= size.height and before.width >= size.width
    ):
        return (Crop(size, split),)
    return Pad(size, "down", fill), Crop(size, split)


def one_pad_value(step: Section, key: str, default: float) -> tuple[float, ...]:
    values = set(step.numbers(key, [default]))
    if len(values) > 1:
        raise unreproducible(f"{step.label(key)} differs between the channels")
    return tuple(values)


def around_normalizing(
    entries: Sequence[Section], at: int, spatial: Callable[[Section], Iterable[Spatial]]
) -> Steps:
    """The steps of a list of entries, of which the one ``at`` that place normalizes."""
    steps, padded = [step for entry in entries[:at] for step in spatial(entry)], False
    for step in (step for entry in entries[at:] for step in spatial(entry)):
        if isinstance(step, Pad):
            steps.append(replace(step, normalized=True))
            padded = True
        elif padded:
            raise unreproducible("it resizes or crops an image that it padded after normalizing")
        else:
            steps.append(on_floats(step) if isinstance(step, Resize) else step)
    return tuple(steps)
