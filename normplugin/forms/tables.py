"""How an adapter says which forms it takes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from normplugin.graph.nodes import Node
from normplugin.graph.patch import Patch
from normplugin.graph.terms import Term

# A form gives the node's result written another way, or None where that would not be the same.
Form: TypeAlias = Callable[[Node[Any]], Term | Patch | None]
Condition: TypeAlias = Callable[[Node[Any]], bool]


def as_it_was(node: Node[Any]) -> Patch | None:
    """as it was"""
    return None if node.dirty else Patch()


def form_name(form: Form) -> str:
    """The first line of a form's docstring is what reports call it."""
    return (form.__doc__ or form.__name__).splitlines()[0]


def always(_: Node[Any]) -> bool:
    return True


def only_when_tuned(_: Node[Any]) -> bool:
    return False


@dataclass(frozen=True)
class Choice:
    """The runtime ``requires`` one condition to run the form right, and ``prefers`` it on another.

    Tuning overrules only the preference.
    """

    form: Form
    prefers: Condition = always
    requires: Condition = always


# By family, in order of preference.
Table: TypeAlias = Mapping[str, Sequence[Choice]]


def joined(*tables: Table) -> Table:
    """An earlier table's choices come first."""
    families = dict.fromkeys(family for table in tables for family in table)
    return {family: [c for table in tables for c in table.get(family, ())] for family in families}


@dataclass(frozen=True)
class Target:
    """Where the model goes: into a file or a running ``session``, on the ``cpu`` or elsewhere.

    With ``kernels``, it may hold our own operators.
    """

    session: bool = False
    cpu: bool = True
    kernels: bool = False


@dataclass(frozen=True)
class Operators:
    """What ``lower`` and ``fuse`` need to know of a format's norm operators.

    ``kinds`` says under which kind a target lists an operator, which may spell another kind; an
    empty name is an operator that no other target has. ``fused`` holds the forms that write
    operators, and ``missing`` says for a kind why the format has none. Of those kinds, the ones
    in ``later`` get an operator at a newer opset.
    """

    kinds: Mapping[str, str]
    group_as_instance: Sequence[Choice]
    fused: Table
    missing: Mapping[str, str]
    later: Collection[str] = ()
    # Old files leave training mode on by omission, so that it may not be meant.
    trusts_training: bool = True
