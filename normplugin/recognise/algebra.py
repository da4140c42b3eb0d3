"""Polynomials in a tensor, its statistics and functions of them.

Coefficients are float64 arrays that broadcast against the tensor. An operation that would
leave this small language raises ``Unsupported``, which is how look-alikes fail.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from normplugin.graph.tensors import Array

# Constants such as 1/768 were rounded to float32, so terms cancel only this closely.
ROUNDING = 1e-6
_MAX_TERMS = 16


class Unsupported(Exception):
    pass


class Atom:
    pass


Monomial: TypeAlias = frozenset[tuple[Atom, int]]
Axes: TypeAlias = frozenset[int]


@dataclass(frozen=True)
class Variable(Atom):
    """x itself."""


@dataclass(frozen=True)
class Mean(Atom):
    of: Monomial
    over: Axes


@dataclass(frozen=True)
class Variance(Atom):
    over: Axes


@dataclass(frozen=True)
class Count(Atom):
    """The number of elements that a sum ran over."""

    over: Axes


@dataclass(frozen=True)
class Wrapped(Atom):
    """The "root" of a monomial, or the monomial "plus" or "at least" an amount."""

    how: str
    of: Monomial
    amount: float = 0


@dataclass(frozen=True)
class Gate(Atom):
    """abs, erf, tanh, sigmoid or clip of ``sum(argument[k] * x**k)``."""

    kind: str
    argument: tuple[float, ...]
    low: float = -np.inf
    high: float = np.inf


def monomial(*atoms: Atom | tuple[Atom, int]) -> Monomial:
    return frozenset(atom if isinstance(atom, tuple) else (atom, 1) for atom in atoms)


def sole_atom(term: Monomial) -> Atom | None:
    return next((atom for atom, power in term if power == 1), None) if len(term) == 1 else None


X = Variable()
ONE = monomial()
LINEAR = monomial(X)
SQUARE = monomial((X, 2))


def close(first: ArrayLike, second: ArrayLike, tolerance: float = ROUNDING) -> bool:
    return bool((np.abs(np.subtract(first, second)) <= tolerance * np.abs(second)).all())


@dataclass(frozen=True, eq=False)
class Polynomial:
    terms: dict[Monomial, Array]

    @classmethod
    def of(cls, term: Monomial, coefficient: ArrayLike = 1.0) -> Polynomial:
        return cls({term: np.asarray(coefficient, np.float64)})

    @classmethod
    def sum(cls, terms: Iterable[tuple[Monomial, Array]]) -> Polynomial:
        total: dict[Monomial, Array] = {}
        for term, coefficient in terms:
            if term not in total:
                total[term] = coefficient
            elif close(total[term], -coefficient):
                del total[term]
            else:
                total[term] = np.asarray(total[term] + coefficient)
        if len(total) > _MAX_TERMS:
            raise Unsupported
        return cls(total)

    @property
    def holds_squares(self) -> bool:
        """Whether it grows as x squared, as it does between a norm's square and its root."""
        atoms = {factor for term in self.terms for factor in term}
        return (X, 2) in atoms or any(
            isinstance(atom, Mean) and atom.of == SQUARE for atom, _ in atoms
        )

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial.sum([*self.terms.items(), *other.terms.items()])

    def __neg__(self) -> Polynomial:
        return Polynomial({term: -coefficient for term, coefficient in self.terms.items()})

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial) -> Polynomial:
        return Polynomial.sum(
            (_times(left, right), np.asarray(a * b))
            for left, a in self.terms.items()
            for right, b in other.terms.items()
        )

    def __pow__(self, exponent: float) -> Polynomial:
        if exponent in (1, 2, 3):
            return self if exponent == 1 else self * self ** (exponent - 1)
        if exponent == -1 and set(self.terms) == {ONE} and self.terms[ONE].all():
            return Polynomial.of(ONE, 1 / self.terms[ONE])
        if exponent not in (0.5, -0.5, -1):
            raise Unsupported
        factor, term = self._factor()
        inverts = exponent < 0
        if exponent != -1:
            # The root of an inverse is the inverse of a root.
            if all(power < 0 for _, power in term):
                term, inverts = _inverse(term), not inverts
            term = monomial(Wrapped("root", term))
        return Polynomial.of(_inverse(term) if inverts else term, factor**exponent)

    def mean(self, over: Axes) -> Polynomial:
        """Whatever is constant over these axes moves outside, and means of means merge."""
        terms = []
        for term, coefficient in self.terms.items():
            outside = frozenset(factor for factor in term if _constant_over(factor[0], over))
            inside = term - outside
            if isinstance(atom := sole_atom(inside), Mean):
                inside = monomial(Mean(atom.of, atom.over | over))
            elif inside:
                inside = monomial(Mean(inside, over))
            terms.append((_times(inside, outside), np.asarray(_number(coefficient))))
        return Polynomial.sum(terms)

    def clip(self, low: float, high: float) -> Polynomial:
        if len(self.terms) == 1:
            ((term, coefficient),) = self.terms.items()
            gate = sole_atom(term)
            if isinstance(gate, Gate) and gate.kind == "clip" and _number(coefficient) == 1:
                both = Gate("clip", gate.argument, max(low, gate.low), min(high, gate.high))
                return Polynomial.of(monomial(both))
        if LINEAR in self.terms:
            return self.gate("clip", low, high)
        if high != np.inf:
            raise Unsupported
        factor, term = self._factor()
        if low / factor <= _lowest(term) * (1 + ROUNDING):
            return self  # It guards against rounding only.
        return Polynomial.of(monomial(Wrapped("at least", term, low / factor)), factor)

    def gate(self, kind: str, low: float = -np.inf, high: float = np.inf) -> Polynomial:
        if kind == "abs" and self._is_never_negative():
            return self
        powers = [ONE, LINEAR, SQUARE, monomial((X, 3))]
        if not self.terms.keys() <= set(powers):
            raise Unsupported
        argument = tuple(_number(self.terms.get(term, np.zeros(()))) for term in powers)
        return Polynomial.of(monomial(Gate(kind, argument, low, high)))

    def _is_never_negative(self) -> bool:
        try:
            return _lowest(self._factor()[1]) >= 0
        except Unsupported:
            return False

    def _factor(self) -> tuple[float, Monomial]:
        """Write this as a positive number times one monomial, naming a variance and an epsilon."""
        numbers = {term: _number(coefficient) for term, coefficient in self.terms.items()}
        offset = numbers.pop(ONE, 0.0)
        for term, number in list(numbers.items()):
            if isinstance(moment := sole_atom(term), Mean) and moment.of == SQUARE:
                squared_mean = monomial((Mean(LINEAR, moment.over), 2))
                if squared_mean in numbers and close(numbers[squared_mean], -number):
                    del numbers[term], numbers[squared_mean]
                    numbers[monomial(Variance(moment.over))] = number
        if len(numbers) != 1 or offset < 0:
            raise Unsupported
        ((term, factor),) = numbers.items()
        if not 0 < factor < np.inf:
            raise Unsupported
        return factor, monomial(Wrapped("plus", term, offset / factor)) if offset else term


def _number(coefficient: Array) -> float:
    first = float(coefficient.flat[0])
    if coefficient.size > 1 and (coefficient != first).any():
        raise Unsupported
    return first


def _lowest(term: Monomial) -> float:
    """A bound that the monomial cannot fall below."""
    match sole_atom(term):
        case _ if term == SQUARE:
            return 0
        case Variance():
            return 0
        case Mean(of) if of == SQUARE:
            return 0
        case Wrapped("plus", of, amount):
            return _lowest(of) + amount
        case Wrapped("root", of) if _lowest(of) >= 0:
            return math.sqrt(_lowest(of))
    return -math.inf


def _inverse(term: Monomial) -> Monomial:
    return frozenset((atom, -power) for atom, power in term)


def _times(left: Monomial, right: Monomial) -> Monomial:
    if not left or not right:
        return left or right
    powers = dict(left)
    for atom, power in right:
        powers[atom] = powers.get(atom, 0) + power
    return frozenset((atom, power) for atom, power in powers.items() if power)


def _constant_over(atom: Atom, axes: Axes) -> bool:
    match atom:
        case Mean(of, over):
            return all(_constant_over(inner, axes - over) for inner, _ in of)
        case Variance(over):
            return axes <= over
        case Wrapped(_, of):
            return all(_constant_over(inner, axes) for inner, _ in of)
    return isinstance(atom, Count) or not axes
