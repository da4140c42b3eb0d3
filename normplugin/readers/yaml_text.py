"""YAML as plain data.

PyYAML has no limit on what aliases expand to, and its composer in C can overflow the stack. So its
composer in Python counts the nodes here, before building them copies what ``<<`` merges.
"""

from __future__ import annotations

from typing import Any

import yaml
from yaml.composer import Composer

from normplugin.base.errors import NormpluginError, first_line
from normplugin.readers import limits

_SAFE: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Counter(Composer):
    depth = count = 0
    sizes: dict[object, int]

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.depth > limits.MAX_DEPTH:
            raise NormpluginError(limits.TOO_DEEP)
        start, is_alias = self.count, _SAFE.check_event(self, yaml.AliasEvent)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        if is_alias and node not in self.sizes:
            raise NormpluginError(f"a YAML alias in it refers to itself; {limits.REMEDY}")
        self.count += self.sizes.get(node, 1)
        self.sizes[node] = self.count - start
        if self.count > limits.MAX_VALUES:
            raise NormpluginError(limits.TOO_MANY)
        return node


class _Loader(_Counter, _SAFE):  # type: ignore[misc]
    def __init__(self, text: str) -> None:
        _SAFE.__init__(self, text)
        self.anchors, self.sizes = {}, {}


# yaml.dump writes this tag for tuples. Every other Python tag stays an error.
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _SAFE.construct_yaml_seq)
# PaddleDetection tags its own classes, as in !COCODataSet. They stay unbuilt.
_Loader.add_multi_constructor("!", lambda _loader, _tag, _node: object())


def parse(text: str, is_named_yaml: bool) -> object:
    try:
        return _Loader(text).get_single_data()
    except NormpluginError:
        raise
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        before = text[: mark.index] if mark else ""
        # The scanner reads ahead of the composer, and may give up on open brackets first.
        if sum(map(before.count, "[{")) - sum(map(before.count, "]}")) > limits.MAX_DEPTH:
            raise NormpluginError(limits.TOO_DEEP) from None
        cause = f"{error.problem} on line {mark.line + 1}" if mark else error.problem
        is_cut = len(before) >= len(text.rstrip())
        is_meant = is_named_yaml or isinstance(error, yaml.constructor.ConstructorError)
        raise limits.malformed("YAML", cause, is_cut=is_cut, is_meant=is_meant) from None
    except Exception as error:  # PyYAML lets any error of a scalar's conversion through.
        raise limits.malformed("YAML", first_line(error)) from None
