"""The rule that lets bytes go straight in, where a quantizer only undoes their normalization."""

from __future__ import annotations

from functools import reduce

import numpy as np

from normplugin.graph import ops
from normplugin.graph.nodes import Node, Value
from normplugin.graph.patch import Patch
from normplugin.graph.tensors import F32, Array
from normplugin.graph.terms import Term
from normplugin.rules.folds import Fold

_BYTES = np.arange(256.0)
# A value this close to halfway between two levels is rounded by chance.
_TIE = 5e-4
_SUMMARY = "removed with the scale before it, as the bytes are its levels"


def cancel(node: Node[ops.Quantize | ops.FakeQuantize]) -> Fold | None:
    """Each of the 256 bytes must get a level of its own, in their order."""
    op, y = node.op, node.output
    fake = op.as_fake() if isinstance(op, ops.Quantize) else op
    is_scalar = all(bound.size == 1 for bound in (fake.low, fake.high, fake.new_low, fake.new_high))
    if fake.steps != 255 or not is_scalar or y.pinned or not (found := _bytes_before(node.input)):
        return None
    x, views, values = found
    levels = ((values - fake.low.item()) / (fake.high - fake.low).item() * 255).clip(0, 255)
    if np.abs(levels - _BYTES).max() > 0.5 - _TIE:
        return None
    if op is fake:
        ends, meaning = [y], _on_bytes((fake.new_high - fake.new_low) / 255, fake.new_low)
    else:
        ends, meaning = [reader.output for reader in y.readers], _as_read(y)
    if meaning:  # Before the Transposes, or else a runtime may miss that a layer reads levels.
        x = x.apply(meaning)
    elif y.dtype == np.uint8:
        ends = [y]
    else:
        return None
    return Fold(Patch(values=dict.fromkeys(ends, reduce(Term.apply, views, x).value)), _SUMMARY)


def _as_read(levels: Value) -> ops.Dequantize | None:
    """What the bytes stand for, if all readers of these levels dequantize them alike."""
    meanings = set()
    for op in (reader.op for reader in levels.readers):
        if not isinstance(op, ops.Dequantize) or op.scale.ndim or op.zero.ndim or op.dtype != F32:
            return None
        meanings.add((op.scale.item(), op.zero.item()))
    (scale, zero), *others = meanings
    lowest = -128 if levels.dtype == np.int8 else 0
    return None if others else _on_bytes(np.array(scale), np.array((lowest - zero) * scale))


def _on_bytes(scale: Array, first: Array) -> ops.Dequantize | None:
    """``first`` is the number that the byte 0 stands for."""
    zero = np.asarray(np.rint(-first / scale))
    fits = scale > 0 and abs(zero + first / scale) < _TIE and 0 <= zero <= 255
    return ops.Dequantize(np.asarray(scale), zero, F32) if fits else None


def _bytes_before(x: Value) -> tuple[Term, list[ops.Op], Array] | None:
    """The bytes that x is made of, the ops that rearrange them, and what each of them becomes."""
    views, affine = list[ops.Op](), ops.Affine()
    while x.dtype == F32 and x.sole_reader and (node := x.producer):
        match op := node.op:
            case ops.Transpose() | ops.Flip():
                views.insert(0, op)
            case ops.Affine() if not op.compact().axes and op.keeps(node.input.shape):
                affine = op.compact().then(affine)
            case ops.Cast() if node.input.dtype == np.uint8:
                return Term(node.input), views, _BYTES * affine.scale + affine.shift
            case _:
                return None
        x = node.input
    return None
