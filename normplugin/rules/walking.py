"""Plans the whole way of a map to the nodes that absorb it, so that nothing moves in vain."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from normplugin.graph.patch import Refusal
from normplugin.rules.refusals import NO_LAYER

# How many nodes a map may cross in a row, and how many it may change. Each rule's cost is then
# bounded, whatever the size of the graph.
REACH = 8
WIDTH = REACH**2

MapT = TypeVar("MapT")


@dataclass
class Route:
    """The new ops that a fold needs, and the values whose contents change on the way."""

    ops: dict[Node[Any], ops.Op] = field(default_factory=dict)
    crossed: list[Value] = field(default_factory=list)


@dataclass(frozen=True)
class Move(Generic[MapT]):
    """What a node does with a map: it takes another ``op``, hands maps ``onward``, or both."""

    op: ops.Op | None = None
    onward: Iterable[tuple[Value, MapT]] = ()


# Given a node, its op as planned so far, and a map that stands at one of its values.
Meeting: TypeAlias = Callable[[Node[Any], ops.Op, Value, MapT], Move[MapT] | Refusal]
Direction: TypeAlias = Callable[[Value], Iterable[Node[Any]]]


def upstream(value: Value) -> Iterable[Node[Any]]:
    return [value.producer] if value.producer else []


def downstream(value: Value) -> Iterable[Node[Any]]:
    return () if value.pinned else value.readers


def walk(start: Value, cargo: MapT, direction: Direction, meet: Meeting[MapT]) -> Route | Refusal:
    plan, pending = Route(), [(start, cargo, REACH)]
    while pending:
        value, cargo, reach = pending.pop()
        nodes = direction(value)
        if not (nodes and reach) or len(plan.ops) > WIDTH or len(plan.crossed) > REACH * WIDTH:
            return NO_LAYER
        plan.crossed.append(value)
        for node in nodes:
            # Crossing a wide node takes time, and each of its branches would ask again.
            if len(node.inputs) > WIDTH or len(node.outputs) > WIDTH:
                return NO_LAYER
            move = meet(node, plan.ops.get(node) or node.op, value, cargo)
            if isinstance(move, Refusal):
                return move
            if move.op:
                plan.ops[node] = move.op
            pending += [(value, cargo, reach - 1) for value, cargo in move.onward]
    return plan
