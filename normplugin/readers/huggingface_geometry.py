"""The steps of a Hugging Face image processor, as its default backend, torchvision, runs them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from normplugin.base.errors import NormpluginError
from normplugin.pipeline.steps import Pad, Resize, Spatial
from normplugin.pixels.sizes import (
    Cover,
    Edges,
    Exactly,
    Fit,
    Line,
    Multiple,
    Scaled,
    SizeRule,
    Square,
)
from normplugin.readers.geometry import centre_crop, filter_of, on_floats, unreproducible
from normplugin.readers.huggingface_sizes import HABITS, REFUSED, REFUSED_SWITCHES, Habits
from normplugin.readers.paddle_geometry import text_detection_size
from normplugin.readers.reading import Steps
from normplugin.readers.section import Section

_SIZE_KEYS = ("height", "width", "shortest_edge", "longest_edge", "max_height", "max_width")
# ConvNeXt stretches images of this size and up, and crops smaller ones.
_CONVNEXT_WARPS = 384
_Size = dict[str, int]


def steps(file: Section, name: str, default_mean: Sequence[float] | None) -> Steps:
    """``name`` is the class, or empty if the file names none."""
    habits = _habits(file, name)
    given = {k: v for k, v in file.data.items() if v is not None or k not in ("size", "resample")}
    config = Section(habits.defaults | given | _former_keys(file, name), file.name)
    for switch, reason in REFUSED_SWITCHES.items():
        if config.switch(switch):
            raise unreproducible(f"with {switch} its processor {reason}")

    pads = habits.pads if config.switch("do_pad") or habits.pads == "MaskFormer" else None
    found: list[Spatial] = []
    if pads == "Llava":
        mean = config.numbers("image_mean", default_mean)
        found.append(Pad(Square(), "down", tuple(int(255 * value) for value in mean)))
    if config.switch("do_resize"):
        found += _resized(config, habits)
    if habits.sizes == "Donut":
        found += _thumbnail(config, habits)
    if habits.crops and config.switch("do_center_crop"):
        before = found[-1].size if found and not isinstance(found[-1], Pad) else None
        size = _size(config, "crop_size", habits.sizes != "Vilt")
        if habits.sizes == "Vilt":  # BridgeTower, which shares its resize.
            size = dict.fromkeys(("height", "width"), *_sides(size, "shortest_edge"))
        found += centre_crop(before, _exactly(size), "down")
    if pads in ("base", "MaskFormer") and "pad_size" in config:
        found.append(Pad(_exactly(_size(config, "pad_size")), normalized=True))
    elif pads == "DPT" and "size_divisor" in config:
        found.append(Pad(Multiple(config.whole("size_divisor")), "down", normalized=True))
    elif pads == "Eomt":
        edge, *longest = _sides(_size(config, "size", False), "shortest_edge", "longest_edge")
        found.append(Pad(Exactly(edge, *longest)))
    return tuple(found)


def _habits(file: Section, name: str) -> Habits:
    if "AutoImageProcessor" in file.at("auto_map"):
        raise unreproducible("its processor is the model's own code (auto_map)")
    if name in HABITS:
        return HABITS[name]
    if name:
        reason = REFUSED.get(name, "sizes the image in a way of its own")
        raise unreproducible(f"the processor {name[:40]!r} {reason}")
    # Classes disagree on these, where a plain stretch means the same to all of them.
    unclear = [key for key in ("crop_pct", "max_size", "size_divisor") if key in file]
    if file.switch("do_center_crop") and not file.at("size").data:
        unclear.append("size")
    if unclear:
        raise NormpluginError(
            f"the meaning of {unclear[0]} depends on the processor, and the file names none; "
            "set image_processor_type, or keep the model's config.json beside it"
        )
    return Habits({"do_resize": "size" in file})


def _former_keys(file: Section, name: str) -> dict[str, Any]:
    """What the keys of earlier releases still mean."""
    if name == "CLIP" and file.switch("use_square_size"):
        return {"size": [224, 224]}
    if name == "Idefics" and "image_size" in file:
        return {"size": [file.whole("image_size")] * 2}
    if name == "Detr" and "do_pad" not in file.data and "pad_and_return_pixel_mask" in file:
        return {"do_pad": file.switch("pad_and_return_pixel_mask")}
    if name in ("MaskFormer", "Mask2Former") and "size" not in file and "max_size" in file:
        return {"size": 800}
    return {}


def _size(config: Section, key: str, square: bool = True) -> _Size:
    """transformers takes a mapping, a height and a width, or a bare number."""
    if (section := config.at(key)).data:
        return {name: section.whole(name) for name in _SIZE_KEYS if name in section}
    first, second = config.pair(key)
    if square or config.entries(key):
        return {"height": first, "width": second}
    return {"shortest_edge": first}


def _sides(size: _Size, *keys: str) -> list[int]:
    if not all(key in size for key in keys):
        raise NormpluginError(f"its processor needs a size with {' and '.join(keys)}; correct it")
    return [size[key] for key in keys]


def _exactly(size: _Size) -> Exactly:
    return Exactly(*_sides(size, "height", "width"))


def _resized(config: Section, habits: Habits) -> Iterator[Spatial]:
    square = (
        habits.square if habits.fixes_square else config.switch("default_to_square", habits.square)
    )
    size = _size(config, "size", square)
    is_bare = "shortest_edge" in size and not config.at("size").data
    if is_bare and "max_size" in habits.defaults and "max_size" in config:
        size["longest_edge"] = config.whole("max_size")
    rule = _RULES[habits.sizes](config, size)
    resize = Resize(rule, _filter(config, habits))
    yield on_floats(resize) if habits.floats else resize
    if habits.sizes == "ConvNext":
        yield from centre_crop(rule, Exactly(*[size["shortest_edge"]] * 2), "down")
    elif habits.sizes == "Sapiens2" and config.switch("do_pad"):
        yield Pad(_exactly(size), "down")


def _filter(config: Section, habits: Habits) -> str:
    if habits.sizes == "SLANeXt":  # It ignores resample.
        return "opencv-bilinear"
    name = filter_of(config, "resample", "pillow")
    if habits.antialias or name == "pillow-nearest":
        return name
    if name == "pillow-lanczos":
        raise unreproducible("it asks for Lanczos without antialiasing")
    return name.replace("pillow", "opencv")


def _thumbnail(config: Section, habits: Habits) -> Iterator[Spatial]:
    if config.switch("do_resize") != config.switch("do_thumbnail"):
        raise unreproducible("it turns off one of Donut's two resizes")
    box = _exactly(_size(config, "size"))
    if config.entries("size"):  # Donut alone lists the width first.
        box = Exactly(box.width, box.height)
    if config.switch("do_thumbnail"):
        yield Resize(Fit(box.height, box.width, "down"), _filter(config, habits))
    if config.switch("do_pad"):
        yield Pad(box, "down")


def _base(_: Section, size: _Size) -> SizeRule:
    match size:
        case {"shortest_edge": shortest, "longest_edge": longest}:
            return Edges(shortest, longest)
        case {"shortest_edge": edge}:
            return Cover(edge, edge)
        case {"max_height": height, "max_width": width}:
            return Scaled(height, width, "fit", "down")
    return _exactly(size)


def _convnext(config: Section, size: _Size) -> SizeRule:
    (edge,) = _sides(size, "shortest_edge")
    if edge >= _CONVNEXT_WARPS:
        return Exactly(edge, edge)
    edge = int(edge / config.fraction("crop_pct", 0.875))
    return Cover(edge, edge)


def _poolformer(config: Section, size: _Size) -> SizeRule:
    if "crop_pct" not in config:
        return _base(config, size)
    keys = ["shortest_edge"] * 2 if "shortest_edge" in size else ["height", "width"]
    height, width = (int(side / config.fraction("crop_pct", 1)) for side in _sides(size, *keys))
    return Cover(height, width) if height == width else Exactly(height, width)


def _levit(_: Section, size: _Size) -> SizeRule:
    if "shortest_edge" not in size:
        return _exactly(size)
    edge = int(256 / 224 * size["shortest_edge"])
    return Cover(edge, edge)


def _maskformer(config: Section, size: _Size) -> SizeRule:
    rule = _base(config, size)
    multiple = config.whole("size_divisor") if config.number("size_divisor", 0) else 1
    if isinstance(rule, Cover | Edges | Scaled):
        return replace(rule, multiple=multiple)
    return Exactly(*(-(-side // multiple) * multiple for side in _sides(size, "height", "width")))


def _yolos(config: Section, size: _Size) -> SizeRule:
    rule = _base(config, size)
    return (
        replace(rule, keeps="wide", multiple=16, snap="down") if isinstance(rule, Edges) else rule
    )


def _dpt(config: Section, size: _Size) -> SizeRule:
    sides, multiple = _sides(size, "height", "width"), config.whole("ensure_multiple_of", 1)
    if config.switch("keep_aspect_ratio"):
        return Scaled(sides[0], sides[1], "near", multiple=multiple)
    return Exactly(*(round(side / multiple) * multiple for side in sides))


def _donut(_: Section, size: _Size) -> SizeRule:
    edge = min(_sides(size, "height", "width"))
    return Cover(edge, edge)


def _sam(_: Section, size: _Size) -> SizeRule:
    (edge,) = _sides(size, "longest_edge")
    return Scaled(edge, edge, "fit", "nearest")


def _sapiens(config: Section, size: _Size) -> SizeRule:
    box = _exactly(size)
    return Scaled(box.height, box.width, "fit", "down") if config.switch("do_pad") else box


def _textnet(config: Section, size: _Size) -> SizeRule:
    (edge,) = _sides(size, "shortest_edge")
    return Cover(edge, edge, multiple=config.whole("size_divisor"))


def _vilt(config: Section, size: _Size) -> SizeRule:
    (edge,) = _sides(size, "shortest_edge")
    multiple = config.whole("size_divisor", 1)
    return Scaled(edge, int(1333 / 800 * edge), "turn", "nearest", multiple=multiple, snap="down")


def _pplcnet(config: Section, size: _Size) -> SizeRule:
    if "resize_short" not in config:
        return _base(config, size)
    edge = config.whole("resize_short")
    return Scaled(edge, edge, "cover", multiple=config.whole("size_divisor", 1))


def _slanext(_: Section, size: _Size) -> SizeRule:
    edge = max(_sides(size, "height", "width"))
    return Scaled(edge, edge)


def _line(config: Section, size: _Size) -> SizeRule:
    height, width = _sides(size, "height", "width")
    return Line(height, width, config.whole("max_image_width"))


_RULES: dict[str, Callable[[Section, _Size], SizeRule]] = {
    "base": _base,
    "ConvNext": _convnext,
    "Donut": _donut,
    "DPT": _dpt,
    "GLPN": lambda config, _: Multiple(config.whole("size_divisor"), "down"),
    "Levit": _levit,
    "Line": _line,
    "MaskFormer": _maskformer,
    "PoolFormer": _poolformer,
    "PPLCNet": _pplcnet,
    "PPOCR": lambda config, _: text_detection_size(config, config.whole("limit_side_len"), "max"),
    "Sam": _sam,
    "Sapiens2": _sapiens,
    "SLANeXt": _slanext,
    "TextNet": _textnet,
    "Vilt": _vilt,
    "Yolos": _yolos,
}
