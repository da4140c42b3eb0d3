"""Evaluates the region behind a value symbolically, as a function of one tensor x."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from normplugin.graph.shapes import factors
from normplugin.graph.tensors import F32, Array, Dim, DType, along, is_float, largest, precision
from normplugin.recognise.algebra import (
    LINEAR,
    ONE,
    Axes,
    Count,
    Polynomial,
    Unsupported,
    close,
    monomial,
)
from normplugin.recognise.layouts import Grouping, Layout, Layouts, flat

_ALGEBRAIC = (
    ops.Elementwise,
    ops.Reduce,
    ops.Reshape,
    ops.Transpose,
    ops.Expand,
    ops.Cast,
    ops.Identity,
    ops.Clip,
    ops.HardSigmoid,
    ops.Standardize,
    ops.BatchNorm,
)
_NORMS = (ops.Norm, ops.BatchNorm)
_POWERS = {"sqrt": 0.5, "reciprocal": -1}
# No spelling is longer than this, and the bound keeps recognition linear in the graph.
_MAX_NODES = 80
_MAX_PARAMETERS = 1 << 24


@dataclass(frozen=True, eq=False)
class Expression:
    """``layout`` is None where the rank is unknown, which allows no change of shape."""

    polynomial: Polynomial
    layout: Layout | None


def upstream(seed: Node[Any], limit: int) -> Iterator[Value]:
    """Candidates for x. Every path back from a region meets its x, so one path is enough."""
    node: Node[Any] | None = seed
    for _ in range(limit):
        value = next((value for value in node.inputs if not value.constant), None) if node else None
        if value is None or not is_float(value.dtype):
            return
        yield value
        node = value.producer
        if node and (not isinstance(node.op, _ALGEBRAIC) or isinstance(node.op, _NORMS)):
            return


class Trace:
    def __init__(self, x: Value, seed: Node[Any]) -> None:
        self.x, self.seed = x, seed
        try:
            self._start(None)
        except Grouping as split:
            self._start(split)

    def _start(self, split: Grouping | None) -> None:
        shape = self.x.shape
        # Without a rank, [N, groups, -1] still says which axis is cut: let "..." be the rest.
        if shape is None:
            views = (value.produced_by(ops.Reshape) for value in upstream(self.seed, 12))
            shape = ("N", "C", "...") if any(v and v.input is self.x for v in views) else None
        self.layouts = None if shape is None else Layouts(shape, split)
        self.whole = self.layouts.whole if self.layouts else None
        # The axes that reductions name on x as it stands, which may have length one.
        self.named_axes: set[int] = set()
        self.reshaped = self.transposed = False
        # The narrowest type in which the region squares its values.
        self.squared_in: DType | None = None
        start = Expression(Polynomial.of(LINEAR), self.whole)
        self._known: dict[Value, Expression | None] = {self.x: start}
        self._try(self.seed.output)

    def results(self, stop: set[Value]) -> Iterator[tuple[Value, Polynomial]]:
        """Values after the seed that have the axes and type of x. None is sought past ``stop``."""
        queue = [self.seed.output]
        for value in queue:
            try:
                expression = self._try(value)
            except Grouping:
                continue
            if expression is None:
                continue
            if self.order_of(value) is not None and value.dtype == self.x.dtype:
                yield value, expression.polynomial
            if value not in stop and len(queue) < _MAX_NODES:
                readers = (node for node in value.readers if isinstance(node.op, _ALGEBRAIC))
                queue += [node.output for node in readers if node.output not in queue]

    def order_of(self, value: Value) -> tuple[int, ...] | None:
        """In which order a result holds the axes of x. It is empty for their own order."""
        layout = self._get(value).layout
        if layout == self.whole:
            return ()
        if not (self.transposed and layout and self.whole and sorted(layout) == sorted(self.whole)):
            return None
        ones = (axis for axis, labels in enumerate(self.whole) if not labels)
        return tuple(labels[0] if labels else next(ones) for labels in layout)

    def _try(self, value: Value) -> Expression | None:
        if value not in self._known:
            self._known[value] = None
            node = value.producer
            if node and value is node.output and len(self._known) < _MAX_NODES:
                try:
                    with np.errstate(all="ignore"):
                        self._known[value] = expression = self._evaluate(node)
                    self._note_squares(expression.polynomial, value.dtype)
                except Unsupported:
                    pass
        return self._known[value]

    def _note_squares(self, polynomial: Polynomial, dtype: DType | None) -> None:
        narrower = self.squared_in is None or (dtype and dtype.itemsize < self.squared_in.itemsize)
        if narrower and polynomial.holds_squares:
            self.squared_in = dtype

    def _get(self, value: Value) -> Expression:
        if (expression := self._try(value)) is None:
            raise Unsupported
        return expression

    def _evaluate(self, node: Node[Any]) -> Expression:
        op = node.op
        if not isinstance(op, _ALGEBRAIC) or (isinstance(op, _NORMS) and node is not self.seed):
            raise Unsupported
        if self.layouts and self.x.shape is None and not isinstance(op, ops.Reshape):
            # The shape of x is made up, so only views of it can be computed with.
            operands = (self._get(value) for value in node.inputs if not value.constant)
            if any(operand.layout == self.whole for operand in operands):
                raise Unsupported
        if isinstance(op, ops.Elementwise) and len(node.inputs) == 2:
            left, right = node.inputs
            if op.kind == "mul" and left is right:
                left = right = self._signed(left)
            elif op.kind == "pow" and right.number() == 2:
                left = self._signed(left)
            return self._binary(op.kind, left, right)
        drops_sign = isinstance(op, ops.Reduce) and op.kind in ("l1", "l2", "sum_square")
        x = self._get(self._signed(node.input) if drops_sign else node.input)
        polynomial = x.polynomial
        match op:
            case ops.Identity():
                return x
            case ops.Cast(dtype) if self._holds_x(dtype):
                return x
            case ops.Reshape():
                return self._reshape(x, node)
            case ops.Transpose(order) if self.x.shape and len(x.layout or ()) == len(order):
                self.transposed = True
                return replace(x, layout=tuple((x.layout or ())[axis] for axis in order))
            case ops.Expand():
                return self._expand(x, node)
            case ops.Reduce():
                return self._reduce(x, op)
            case ops.Standardize():
                return self._norm(x, op)
            case ops.BatchNorm(spatial=True) if not node.has_extra_outputs:
                return self._batch_norm(x, node.inputs[1:], op)
            case ops.Clip(low, high):
                polynomial = self._clip(polynomial, low, high)
            case ops.HardSigmoid(alpha, beta):
                line = polynomial * Polynomial.of(ONE, alpha) + Polynomial.of(ONE, beta)
                polynomial = line.clip(0, 1)
            case ops.Elementwise("neg"):
                polynomial = -polynomial
            case ops.Elementwise(kind) if kind in _POWERS:
                polynomial = polynomial ** _POWERS[kind]
            case ops.Elementwise("abs" | "erf" | "tanh" | "sigmoid" as kind):
                polynomial = polynomial.gate(kind)
            case _:
                raise Unsupported
        return replace(x, polynomial=polynomial)

    def _signed(self, value: Value) -> Value:
        """What an Abs reads, for an op that drops the sign anyway."""
        node = None if value is self.x else value.produced_by(ops.Elementwise)
        return node.input if node and node.op.kind == "abs" else value

    def _holds_x(self, dtype: np.dtype[Any]) -> bool:
        own = self.x.dtype
        assert own is not None
        return dtype == own or (is_float(dtype) and dtype.itemsize > own.itemsize)

    def _clip(self, polynomial: Polynomial, low: float, high: float) -> Polynomial:
        """Importers write a missing bound as the type's largest number."""
        assert self.x.dtype is not None
        limit = min(largest(self.x.dtype), largest(F32))
        low, high = low if low > -limit else -np.inf, high if high < limit else np.inf
        return polynomial if (low, high) == (-np.inf, np.inf) else polynomial.clip(low, high)

    def _binary(self, kind: str, left: Value, right: Value) -> Expression:
        rounding = 0.0
        if left.constant or right.constant:
            variable, fixed = (right, left) if left.constant else (left, right)
            x, number = self._get(variable), fixed.number()
            if number is not None and kind == "pow" and fixed is right:
                return replace(x, polynomial=x.polynomial**number)
            if number is not None and kind in ("min", "max"):
                bounds = (number, np.inf) if kind == "max" else (-np.inf, number)
                return replace(x, polynomial=self._clip(x.polynomial, *bounds))
            if not fixed.constant or not 0 < fixed.constant.size <= _MAX_PARAMETERS:
                raise Unsupported
            other, layout = self._coefficient(fixed.constant.float64(), x.layout)
            if is_float(fixed.constant.stored):
                rounding = precision(fixed.constant.stored) / 2
            a, b = (other, x.polynomial) if fixed is left else (x.polynomial, other)
        elif kind == "div" and None not in (sizes := factors(right)):
            return self._per_element(self._get(left), sizes, right.rank or 0)
        else:
            first, second = self._get(left), self._get(right)
            a, b, layout = first.polynomial, second.polynomial, None
            if self.layouts and first.layout is not None and second.layout is not None:
                layout = self.layouts.broadcast(first.layout, second.layout)
        match kind:
            case "add":
                return Expression(a + b, layout)
            case "sub":
                return Expression(a - b, layout)
            case "squared_difference":
                return Expression((a - b) ** 2, layout)
            case "mul" | "div":
                product = a * (b if kind == "mul" else b**-1)
                return Expression(self._averaged(product, rounding), layout)
        raise Unsupported

    def _per_element(self, total: Expression, sizes: list[Dim | None], rank: int) -> Expression:
        """A sum over dynamic axes, divided by a count that is taken from the shape."""
        if self.layouts and total.layout is not None and rank <= len(total.layout):
            for atom, _ in (factor for term in total.polynomial.terms for factor in term):
                if isinstance(atom, Count) and self.layouts.multiply_to(atom.over, sizes):
                    inverse = Polynomial.of(monomial((atom, -1)))
                    return replace(total, polynomial=total.polynomial * inverse)
        raise Unsupported

    def _coefficient(self, array: Array, layout: Layout | None) -> tuple[Polynomial, Layout | None]:
        if not np.isfinite(array).all():
            raise Unsupported
        if self.layouts and layout is not None:
            layout = self.layouts.stretched(layout, array.shape)
            array = self.layouts.coefficient(array, layout)
            if self.x.shape is None and array.size > 1:
                raise Unsupported
        return Polynomial.of(ONE, array.reshape(()) if array.size == 1 else array), layout

    def _averaged(self, polynomial: Polynomial, rounding: float) -> Polynomial:
        """A sum divided by about its count is a mean: exactly so, within a constant's rounding."""
        terms = []
        for term, coefficient in polynomial.terms.items():
            for atom in [atom for atom, power in term if isinstance(atom, Count) and power == 1]:
                total = self.layouts.count(atom.over) if self.layouts else None
                if total and coefficient.size == 1 and abs(coefficient * total) < total**0.5 * 2:
                    term, coefficient = term - monomial(atom), coefficient * total
                    if close(abs(coefficient), 1, rounding):
                        coefficient = np.sign(coefficient)
            terms.append((term, coefficient))
        return Polynomial.sum(terms)

    def _reshape(self, x: Expression, node: Node[Any]) -> Expression:
        if self.layouts is None or x.layout is None:
            raise Unsupported
        self.reshaped |= x.layout == self.whole
        measured = node.inputs[-1].produced_by(ops.ShapeOf)
        if measured and measured.op == ops.ShapeOf() and measured.input is self.x:
            return replace(x, layout=self.layouts.reshaped(x.layout, self.layouts.shape))
        shape = node.output.shape
        if shape is None:
            raise Unsupported
        if (
            self.x.shape is None
            and node.input is self.x
            and (node.inputs[-1].ints() or [1])[0] == 0
        ):
            shape = ("N", *shape[1:])
        return replace(x, layout=self.layouts.reshaped(x.layout, shape))

    def _expand(self, x: Expression, node: Node[Any]) -> Expression:
        measured = node.inputs[1].produced_by(ops.ShapeOf)
        if measured and measured.op == ops.ShapeOf():
            like = self._get(measured.input).layout
            if self.layouts and x.layout is not None and like is not None:
                return replace(x, layout=self.layouts.broadcast(x.layout, like))
            return x
        if self.layouts is None or x.layout is None or node.output.shape is None:
            raise Unsupported
        return replace(x, layout=self.layouts.stretched(x.layout, node.output.shape))

    def _reduce(self, x: Expression, op: ops.Reduce) -> Expression:
        over, layout = self._over(x.layout, op.axes, op.keep)
        polynomial = x.polynomial
        if op.kind in ("l2", "sum_square"):
            polynomial = polynomial**2
        elif op.kind == "l1":
            polynomial = polynomial.gate("abs")
        elif op.kind not in ("mean", "sum"):
            raise Unsupported
        polynomial = polynomial.mean(over)
        if op.kind != "mean" and over:
            polynomial = polynomial * Polynomial.of(monomial(Count(over)))
        return Expression(polynomial**0.5 if op.kind == "l2" else polynomial, layout)

    def _over(
        self, layout: Layout | None, axes: tuple[int, ...], keep: bool
    ) -> tuple[Axes, Layout | None]:
        if self.layouts is None or layout is None:
            if not keep:
                raise Unsupported
            return frozenset(axes), None
        if not all(-len(layout) <= axis < len(layout) for axis in axes):
            raise Unsupported
        reduced = {axis % len(layout) for axis in axes}
        if len(layout) == self.x.rank and self.layouts.aligned(layout):
            self.named_axes |= reduced
        over = frozenset(label for axis in reduced for label in layout[axis])
        rest = [() if at in reduced else labels for at, labels in enumerate(layout)]
        return over, tuple(labels for at, labels in enumerate(rest) if keep or at not in reduced)

    def _batch_norm(self, x: Expression, parameters: list[Value], op: ops.BatchNorm) -> Expression:
        """Exporters feed it statistics that they compute from its own input, or let it train."""
        layout = x.layout
        if layout is None or len(layout) < 2:
            raise Unsupported

        def per_channel(value: Value) -> Polynomial:
            # The operator takes nothing but a vector, so it matters not how that gets its shape.
            while (view := value.producer) and isinstance(view.op, ops.Reshape | ops.Expand):
                if isinstance(view.op, ops.Expand) and view.input.number() is None:
                    break
                value = view.input
            if value.constant:
                array = along(value.constant.float64(), 1 - len(layout))
                return self._coefficient(array, layout)[0]
            computed = self._get(value)
            if computed.layout is None or flat(computed.layout) != [*layout[1]]:
                raise Unsupported
            return computed.polynomial

        scale, bias = map(per_channel, parameters[:2])
        if op.training:
            over, _ = self._over(layout, (0, *range(2, len(layout))), keep=True)
            centred = x.polynomial - x.polynomial.mean(over)
            variance = (centred**2).mean(over)
        else:
            centred, variance = (
                x.polynomial - per_channel(parameters[2]),
                per_channel(parameters[3]),
            )
        inverse = (variance + Polynomial.of(ONE, op.epsilon)) ** -0.5
        return replace(x, polynomial=centred * inverse * scale + bias)

    def _norm(self, x: Expression, op: ops.Standardize) -> Expression:
        if op.groups or op.outside or op.axes is None:
            raise Unsupported
        over, _ = self._over(x.layout, op.axes, keep=True)
        y = x.polynomial - x.polynomial.mean(over) if op.centred else x.polynomial
        y = y * ((y**2).mean(over) + Polynomial.of(ONE, op.epsilon)) ** -0.5
        if op.scale is not None:
            y = y * self._coefficient(op.scale, x.layout)[0]
        if op.bias is not None:
            y = y + self._coefficient(op.bias, x.layout)[0]
        return replace(x, polynomial=y)
