"""Automatic node names count the nodes of the whole process, so equal runs would differ in them."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from ov_normplugin.lift import bodies, every_node


def number_unnamed(model: Any) -> None:
    nodes = model.get_ordered_ops()
    taken = {node.get_friendly_name() for node in nodes}
    for at, node in enumerate(nodes):
        kind = node.get_type_name()
        if node.get_friendly_name() == node.get_name() and kind != "Parameter":
            name = f"{kind}/{at}"
            while name in taken:
                name += "'"
            node.set_friendly_name(name)
        for body in bodies(node, kind):
            number_unnamed(body)


def given_names(model: Any) -> set[str]:
    nodes = every_node(model)
    return {
        node.get_friendly_name() for node in nodes if node.get_friendly_name() != node.get_name()
    }


def forget_inherited(model: Any, given: Collection[str]) -> None:
    """A pass hands the automatic name of a node that it replaces on to the new one."""
    for node in every_node(model):
        name = node.get_friendly_name()
        is_port = node.get_type_name() in ("Parameter", "Result")
        if name not in given and not is_port and re.fullmatch(r"\w+_\d+", name):
            node.set_friendly_name("")
