"""Numbers, shapes and Model Optimizer's per-input lists, as people type them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from normplugin.errors import NormpluginError
from normplugin.normalization import Normalization

_DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_BRACKETED = r"\[[^][()]*\]|\([^][()]*\)"
# The name is lazy and unrestricted: graphs hold names such as "serving/x:0" and "args[0]".
_NAMED_LIST = re.compile(rf"(.*?)({_BRACKETED})\s*(?:,\s*|\Z)", re.DOTALL)
_DIMENSION = re.compile(r"[0-9]{1,18}")


def parse_number(text: str, flag: str) -> float:
    """A finite decimal or a quotient of two, such as ``1./255.``. Nothing is evaluated."""
    parts = [part.strip() for part in text.split("/")]
    if len(parts) > 2 or not all(map(_DECIMAL.fullmatch, parts)):
        raise NormpluginError(
            f"{flag}: {_shown(text)} is not a number; write it like 0.5, -1e-3 or 1/255"
        )
    top, bottom = float(parts[0]), float(parts[1]) if parts[1:] else 1.0
    if bottom == 0:
        raise NormpluginError(f"{flag}: {_shown(text)} divides by zero; correct the divisor")
    if not all(map(math.isfinite, (top, bottom, top / bottom))):
        raise NormpluginError(f"{flag}: {_shown(text)} is too large; check its exponent")
    return top / bottom


def parse_numbers(text: str, flag: str) -> tuple[float, ...]:
    """One or more numbers, separated by commas or by spaces, in brackets or bare."""
    body = "/".join(part.strip() for part in _unbracketed(text).split("/"))
    parts = body.removesuffix(",").split(",") if "," in body else body.split()
    if not parts:
        raise NormpluginError(f"{flag} holds no number; write it like 0.5 or 0.485,0.456,0.406")
    return tuple(parse_number(part, flag) for part in parts)


def parse_shapes(texts: Sequence[str]) -> dict[str | None, tuple[int, ...]]:
    """Repeated ``--shape`` values by input name; the key of an unnamed shape is None."""
    shapes: dict[str | None, tuple[int, ...]] = {}
    for text in texts:
        for name, body in _shape_entries(text):
            sizes = [size.strip() for size in re.split("[,xX]", _unbracketed(body))]
            if not all(_DIMENSION.fullmatch(size) and int(size) for size in sizes):
                raise NormpluginError(
                    f"--shape: {_shown(text)} is not a shape; give positive whole sizes, "
                    "like 1,3,224,224 or NAME=1,3,224,224"
                )
            if (name or None) in shapes:
                which = f"for {_shown(name)}" if name else "without a name"
                raise NormpluginError(
                    f"--shape is given twice {which}; give one per input, like NAME=1,3,224,224"
                )
            shapes[name or None] = tuple(map(int, sizes))
    return shapes


def model_optimizer_normalizations(
    input_names: Sequence[str],
    mean_values: str | None,
    scale_values: str | None,
    scale: str | None,
) -> dict[str, Normalization]:
    """``(x - mean_values) / scale_values`` for each input that the flags touch.

    As in Model Optimizer, ``--scale`` divides every input.
    """
    if scale is not None and scale_values is not None:
        raise NormpluginError("--scale and --scale_values both set the divisor; give only one")
    means = _by_input(mean_values, "--mean_values", input_names)
    if scale is None:
        std_flag, stds = "--scale_values", _by_input(scale_values, "--scale_values", input_names)
    else:
        std_flag, stds = "--scale", dict.fromkeys(input_names, (parse_number(scale, "--scale"),))

    normalizations = {}
    for name in input_names:
        given = {"--mean_values": means, std_flag: stds}
        if origin := " and ".join(flag for flag, values in given.items() if name in values):
            try:
                mean, std = means.get(name, 0), stds.get(name, 1)
                normalizations[name] = Normalization(mean, std, 1, origin=origin)
            except NormpluginError as error:
                raise NormpluginError(f"{origin} for input {name!r}: {error}") from None
    return normalizations


def _by_input(text: str | None, flag: str, inputs: Sequence[str]) -> dict[str, tuple[float, ...]]:
    if text is None:
        return {}
    entries = _named_lists(text) if re.search(r"[][()]", text) else [("", text)]
    names = [name for name, _ in entries]
    valid = ", ".join(map(repr, inputs))
    if not entries:
        raise NormpluginError(
            f"{flag}: cannot read {_shown(text)}; write it like [1,2,3] or data[1,2,3],info[4]"
        )
    if not any(names):
        if len(entries) != len(inputs):
            raise NormpluginError(
                f"{flag} needs one list for each input ({valid}) but has {len(entries)}; "
                "name the inputs that you mean, like NAME[1,2,3]"
            )
        names = list(inputs)
    elif not all(names):
        raise NormpluginError(f"{flag} mixes named and unnamed lists; name all of them or none")

    values: dict[str, tuple[float, ...]] = {}
    for name, (_, body) in zip(names, entries, strict=True):
        if name not in inputs:
            raise NormpluginError(f"{flag}: unknown input {_shown(name)}; use one of: {valid}")
        if name in values:
            raise NormpluginError(f"{flag} names input {name!r} twice; keep one list")
        values[name] = parse_numbers(body, flag)
    return values


def _named_lists(text: str) -> list[tuple[str, str]]:
    """Split ``a[1,2],b(3)`` into names and lists; empty if the text has another form."""
    entries, position = [], 0
    while position < len(text):
        if not (match := _NAMED_LIST.match(text, position)):
            return []
        entries.append((match[1].strip(), match[2]))
        position = match.end()
    return entries


def _shape_entries(text: str) -> list[tuple[str, str]]:
    if lists := _named_lists(text):
        return [(name.removesuffix("=").strip(), body) for name, body in lists]
    name, _, body = text.rpartition("=")
    return [(name.strip(), body)]


def _unbracketed(text: str) -> str:
    text = text.strip()
    return text[1:-1].strip() if re.fullmatch(_BRACKETED, text) else text


def _shown(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")
