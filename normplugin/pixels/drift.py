"""Which way float64 errs in ``n / d * x``, worked out in whole numbers.

Libraries compute a size as ``int(n / d * x)``. Where the true value is whole, the float one may
fall just short of it, and DETR's long side is then 1332 in place of 1333. That happens for about
one wide frame in twenty, and moves every pixel. Graphs cannot follow it in floats, as OpenVINO
has no float64. The limits of ``sizes`` apply here too.
"""

from __future__ import annotations

from typing import Any

# The ratio is taken to lie between 1/64 and 2**14. Outside, a result may be one pixel off.
_FRACTION, _TOP = 2**6, 2**20
# What is left of float64's 52 bits once a ratio is lifted to 2**14, in steps that stay small.
_REMAINING_BITS = (10, 10, 10, 8)


def drift(n: Any, d: Any, x: Any, halves: Any) -> Any:
    """-1, 0 or 1 as ``n / d * x`` in float64 is below, at or above its true value, ``halves / 2``.

    If that is not the true value, the answer means nothing, but is still one of the three.
    """
    rest = _modulo(n, d)
    magnitude = _power_below(n // d * _FRACTION + rest * _FRACTION // d)
    lift = _TOP // magnitude
    part = lift // 1024 + _is_zero(lift // 1024)
    # Long division, to the quotient's last bit. The remainder is its error, in 1/d of that bit.
    for factor in (part, lift // part, *(2**bits for bits in _REMAINING_BITS)):
        rest = _modulo(rest * factor, d)
    down = _is_zero(2 * rest // d)
    error = d - rest + down * (2 * rest - d)
    # The product keeps that error if it is over half of the product's own last bit.
    last_bit = _power_below(abs(halves - down)) * (_FRACTION // 2) // magnitude
    return (1 - 2 * down) * (1 - _is_zero(2 * error * x // (d * last_bit + 1)))


def _is_zero(a: Any) -> Any:
    return 1 // (a + 1)


def _modulo(a: Any, b: Any) -> Any:
    return a - a // b * b


def _power_below(a: Any) -> Any:
    """The largest power of two that is at most ``a``, and at least 1."""
    power: Any = 1
    for factor in (2**12, 2**6, 2**3, 4, 2):
        power = power * (factor - (factor - 1) * _is_zero(a // power // factor))
    return power
