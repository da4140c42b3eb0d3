"""Reads and edits ONNX protos in place."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from onnx import NodeProto, helper

from normplugin.native.library import DOMAIN
from ort_transforms.kernels import OPERATOR

# The place of that input of the operator.
RESIDUAL = 5


def attribute(node: NodeProto, name: str) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), None)


def is_norm(node: NodeProto) -> bool:
    return (node.domain, node.op_type) == (DOMAIN, OPERATOR)


def is_kernel(node: NodeProto) -> bool:
    """One that takes channels first, and so can take them in blocks."""
    return is_norm(node) and not attribute(node, "channels_last")


def walk(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """These nodes, and those in their bodies."""
    for node in nodes:
        yield node
        for own in node.attribute:
            yield from walk(own.g.node)


def keep_only(field: Any, wanted: Callable[[Any], bool]) -> None:
    for at in reversed(range(len(field))):
        if not wanted(field[at]):
            del field[at]
