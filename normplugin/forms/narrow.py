"""What keeps a norm right on a device that computes an f32 model in f16, as ARM processors do.

There a square overflows from 256 on, and a norm operator takes its variance in one pass: it is a
tenth off where the mean is ten times the spread. But a runtime keeps in f32 any division by a sum
with an epsilon too small for f16, and all the arithmetic and means around it. So a norm that was
spelled out stays spelled out, and whatever we spell out divides in that way.
"""

from __future__ import annotations

import math
from typing import Any

from normplugin.forms.conditions import is_f32
from normplugin.graph.nodes import Node
from normplugin.graph.terms import Operand, Term

# The smallest normal number of f16.
_SMALL = 2.0**-14


def was_operator(node: Node[Any]) -> bool:
    return bool(node.origin.operator)


def fuses_safely(node: Node[Any]) -> bool:
    """Whether the op that a runtime makes of the usual spelling is as safe as the original."""
    return was_operator(node) or (is_f32(node) and node.op.epsilon <= _SMALL)


def shrinking(epsilon: float) -> float:
    """A factor that makes epsilon small. It and its root are powers of two, and round nothing."""
    return 4.0 ** -math.ceil(math.log(epsilon / _SMALL, 4)) if epsilon > _SMALL else 1


def times(x: Term, factor: float) -> Term:
    return x if factor == 1 else x * factor


def over_root(numerator: Operand, moment: Term, epsilon: float, outside: bool = False) -> Term:
    """``numerator / sqrt(moment + epsilon)``, or with epsilon ``outside`` the root."""
    if not epsilon:
        return moment.sqrt().dividing(numerator)
    factor = shrinking(epsilon)
    if outside:
        return (times(moment.sqrt(), factor) + epsilon * factor).dividing(numerator * factor)
    root = (times(moment, factor) + epsilon * factor).sqrt()
    return root.dividing(numerator * math.sqrt(factor))
