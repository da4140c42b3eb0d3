"""Protobuf's text format as plain data, with each scalar as text.

Protobuf's own parser needs the whole schema: told to skip the unknown fields, it fails on a list
without a colon, which DeepStream's samples have.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from normplugin.base.errors import NormpluginError
from normplugin.readers import limits

_TOKEN = re.compile(r"""#.*|("[^"\n]*"|'[^'\n]*'|[][{}<>]|[^][{}<>\s#:,;]+)""")
_ENDS = {"{": "}", "<": ">", "[": "]"}
_KIND = "protobuf text"


def parse(text: str) -> object:
    tokens = filter(None, _TOKEN.findall(text + "\n}"))
    try:
        data = _value("{", tokens, 0)
    except StopIteration:
        raise limits.malformed(_KIND, "a bracket stays open", is_cut=True) from None
    if next(tokens, None):
        raise limits.malformed(_KIND, "it closes a bracket too many")
    return data


def _value(token: str, tokens: Iterator[str], depth: int) -> Any:
    if depth > limits.MAX_DEPTH:
        raise NormpluginError(limits.TOO_DEEP)
    if token not in _ENDS:
        return re.sub(r"(?<=[0-9.])[fF]$", "", token).strip("\"'")
    items = []
    while (inner := next(tokens)) != _ENDS[token]:
        items.append(_value(inner, tokens, depth + 1))
    if token == "[":
        return items
    names, values = items[::2], items[1::2]
    if len(names) > len(values) or not all(isinstance(n, str) and n.isidentifier() for n in names):
        raise limits.malformed(_KIND, "a field lacks its name or its value")
    fields: dict[str, list[Any]] = {}
    for name, value in zip(names, values, strict=True):
        fields.setdefault(name, []).extend(value if isinstance(value, list) else [value])
    return {name: each[0] if len(each) == 1 else each for name, each in fields.items()}
