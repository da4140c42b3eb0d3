"""Normalizes by the input's own statistics."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from normplugin.base.errors import NormpluginError
from normplugin.base.numbers import finite_numbers
from normplugin.graph import ops
from normplugin.graph.nodes import Value
from normplugin.graph.tensors import Array
from normplugin.graph.terms import Term
from normplugin.pipeline.spec import Spec
from normplugin.pipeline.steps.base import TensorStep, Written, first_after, listed

# wav2vec2's, which is the most common use.
USUAL_EPSILON = 1e-7


@dataclass(frozen=True)
class ZScore(TensorStep):
    """``(x - mean) / sqrt(variance + epsilon)`` over ``axes`` of the network's input.

    ``mask`` names another input that runs along the leading axes. Where that is 0, values stay out
    of the statistics, and become 0.
    """

    name = "standardize"
    axes: tuple[int, ...]
    epsilon: float = USUAL_EPSILON
    mask: str | None = None

    def __post_init__(self) -> None:
        axes = np.atleast_1d(self.axes)
        if axes.dtype.kind not in "iu" or axes.ndim > 1 or not isinstance(self.mask, str | None):
            raise NormpluginError(f"cannot standardize over {self.axes!r}; give axes, such as -1")
        epsilon, *more = finite_numbers("epsilon", self.epsilon)
        if more or epsilon < 0:
            raise NormpluginError("epsilon must be one number from 0 up, such as 1e-7")
        vars(self).update(axes=tuple(sorted(set(axes.tolist()))), epsilon=epsilon)

    def run(self, x: Array, spec: Spec, others: Mapping[str, Array]) -> Array:
        kept, axes = np.ones(x.shape), tuple({axis % x.ndim for axis in self.axes})
        if self.mask:
            mask = others[self.mask] != 0
            kept = kept * mask.reshape(mask.shape + (1,) * (x.ndim - mask.ndim))
        count = np.maximum(kept.sum(axes, keepdims=True), 1)
        centred = (x - (x * kept).sum(axes, keepdims=True) / count) * kept
        variance = (centred**2).sum(axes, keepdims=True) / count
        return np.asarray(centred / np.sqrt(variance + self.epsilon))

    def write(self, x: Term, spec: Spec, others: Mapping[str, Value]) -> Term:
        axes = x.value.axes(set(x.value.axes(self.axes)))
        norm = ops.Standardize(axes, self.epsilon)
        if not self.mask:
            return x.apply(norm)
        mask = Term(others[self.mask]).cast(x.value.dtype)
        kept = mask.apply(ops.Elementwise("abs")).apply(ops.Clip(0, 1))
        if missing := (x.value.rank or 0) - (rank := kept.value.rank or 0):
            kept = kept.reshape(*[0] * rank, *[1] * missing)
        # Zeros in the padding lower the variance by this share, so it is made up beforehand.
        share = kept.mean(axes).apply(ops.Clip(1e-7))
        centred, root = (x - (x * kept).mean(axes) / share) * kept, share.sqrt()
        return (centred / root).apply(norm) * (kept * root)

    def result_after(self, x: Value) -> Written | None:
        norm = first_after(x, lambda node: isinstance(node.op, ops.Standardize))
        if norm is None or not self.mask:
            return Written(norm.output, norm.op.affine) if norm else None
        masking = first_after(norm.output, lambda node: node.op == ops.Elementwise("mul"))
        return Written(masking.output) if masking else None

    def __str__(self) -> str:
        over = f"{'axes' if self.axes[1:] else 'axis'} {listed(self.axes)}"
        masked = f" where {self.mask!r} is not 0" if self.mask else ""
        return f"standardize over {over}{masked} (epsilon {self.epsilon:g})"
