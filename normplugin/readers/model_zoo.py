"""Open Model Zoo's ``model.yml``: Model Optimizer's flags, for the model before conversion."""

from __future__ import annotations

import re
from functools import partial

from normplugin.base.errors import NormpluginError
from normplugin.base.numbers import BRACKETED, parse_numbers
from normplugin.readers import model_api
from normplugin.readers.reading import Found, Reading
from normplugin.readers.section import DEFAULT, TYPE_THEM, Section, color_of, origin

_SWAP = "--reverse_input_channels"
_NUMBER_FLAGS = ("--mean_values", "--scale_values", "--scale")


def read(config: Section) -> Found | None:
    if "model_optimizer_args" not in config and not ("task_type" in config and "files" in config):
        return None
    words = (str(word).strip().partition("=") for word in config.entries("model_optimizer_args"))
    flags = {flag: value for flag, _, value in words}
    if not flags.keys() & {_SWAP, *_NUMBER_FLAGS}:
        raise NormpluginError(
            "it gives Model Optimizer no mean, scale or channel swap, so the model takes raw BGR "
            f"pixels or no image; leave the config out, or {TYPE_THEM}"
        )
    lists = {flag: _by_input(flags[flag], flag) for flag in _NUMBER_FLAGS if flag in flags}
    inputs = {each.text("name"): each for each in map(Section.of, config.entries("input_info"))}
    names = [*dict.fromkeys(name for each in lists.values() for name in each if name)]
    images = [name for name, each in inputs.items() if len(each.entries("shape")) >= 4]

    found = {}
    for name in names or images or [""]:
        given = {flag: v for flag, each in lists.items() if (v := each.get(name, each.get("")))}
        found[name] = _reading(config, given, _SWAP in flags, inputs.get(name, Section({})))
    first, *others = found.values()
    return found if others else first


def _by_input(text: str, flag: str) -> dict[str, tuple[float, ...]]:
    """``a[1,2],b[3]`` by name. A list without a name is under the empty one."""
    parts = re.split(f"({BRACKETED})", text)
    if len(parts) == 1 or parts[-1].strip():
        return {"": parse_numbers(text, flag)}
    names = [name.strip(", ") for name in parts[:-1:2]]
    if len(set(names)) < len(names):
        raise NormpluginError(f"{flag} has several lists for one input; name each list's input")
    return {name: parse_numbers(body, flag) for name, body in zip(names, parts[1::2], strict=True)}


def _reading(
    config: Section, given: dict[str, tuple[float, ...]], swaps: bool, entry: Section
) -> Reading:
    std_flag = "--scale" if "--scale" in given else "--scale_values"
    mean, std = given.get("--mean_values", (0,)), given.get(std_flag, (1,))
    sizes = dict(zip(entry.text("layout"), entry.numbers("shape", []), strict=False))
    channels = entry.channels(sizes.get("C", 3), "shape")
    channels = max(len(mean), len(std)) if len(mean + std) > 2 else channels
    mean *= channels if len(mean) == 1 else 1
    sources = origin(
        "Open Model Zoo",
        mean="--mean_values" if "--mean_values" in given else DEFAULT,
        std=std_flag if std_flag in given else DEFAULT,
        rescale=DEFAULT,
        color=_SWAP if swaps else DEFAULT,
    )
    # Its converted models all take BGR, so a swap means that the original takes RGB.
    color = color_of(channels, "rgb" if swaps else "bgr")
    info, size = config.at("model_info"), (int(sizes.get("H", 0)), int(sizes.get("W", 0)))
    geometry = partial(model_api.steps, info, *size) if "resize_type" in info else tuple
    return Reading(mean, std, 1, color, sources, geometry)
