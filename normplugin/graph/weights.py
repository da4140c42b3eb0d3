"""Weights with pending factors, so that any number of folds round once and hold no copy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from normplugin.graph.tensors import Array, Constant, Usage, largest, negligible, precision, tiniest

# New weights up to this many bytes stay in memory. More pass through a temporary file.
IN_MEMORY_LIMIT = 256 << 20
_CHUNK = 1 << 20
# Of a layer with more weights than the first number, the second are searched for subnormals.
_SEARCHED_WHOLE, _SAMPLE = 1 << 22, 1 << 17
TIED = "the layer's weights are also read elsewhere, and would be stored twice"


@dataclass(frozen=True, eq=False)
class Weights:
    """A constant seen as [group, output, input, kernel], or as [group, input, output, kernel]."""

    source: Constant
    blocks: tuple[int, int, int, int]
    inputs_first: bool = False
    usages: frozenset[Usage] = frozenset()
    output_scale: Array = field(default_factory=lambda: np.ones(1))
    input_scale: Array = field(default_factory=lambda: np.ones(1))
    # For each input or output channel, which of the source's it takes. None is their own order.
    input_order: Array | None = None
    output_order: Array | None = None
    # Rounding sets subnormals to zero. This asks for it where nothing else changes.
    flushed: bool = False

    @property
    def groups(self) -> int:
        return self.blocks[0]

    @property
    def outputs(self) -> int:
        return self.groups * self.blocks[2 if self.inputs_first else 1]

    @property
    def inputs(self) -> int:
        return self.groups * self.blocks[1 if self.inputs_first else 2]

    @property
    def changed(self) -> bool:
        scaled = (self.output_scale != 1).any() or (self.input_scale != 1).any()
        reordered = self.input_order is not None or self.output_order is not None
        return bool(scaled or reordered or self.flushed)

    @property
    def is_tied(self) -> bool:
        return any(usage.readers > 1 for usage in self.usages)

    def obstacle(self) -> str | None:
        """Why the weights cannot change as planned."""
        return TIED if self.changed and self.is_tied else None

    def has_subnormals(self) -> bool:
        if not (limit := negligible(self.source.stored)):
            return False
        rows = self.source.load().reshape(-1, self.blocks[2] * self.blocks[3])
        if rows.size > _SEARCHED_WHOLE:  # A large model is then not read in full as it loads.
            rows = rows[:: rows.size // _SAMPLE]
        parts = map(np.abs, np.array_split(rows, -(-rows.size // _SAMPLE)))
        return any(((sizes < limit) & (sizes > 0)).any() for sizes in parts)

    def scale_outputs(self, scale: Array) -> Weights:
        return replace(self, output_scale=self.output_scale * scale.ravel())

    def scale_inputs(self, scale: Array) -> Weights:
        return replace(self, input_scale=self.input_scale * scale.ravel())

    def reorder_inputs(self, order: Array) -> Weights:
        """Input channel i takes the weights that channel ``order[i]`` had."""
        scale, both = self._reordered_side(self.input_scale, self.input_order, order)
        return replace(self, input_scale=scale, input_order=both)

    def reorder_outputs(self, order: Array) -> Weights:
        scale, both = self._reordered_side(self.output_scale, self.output_order, order)
        return replace(self, output_scale=scale, output_order=both)

    def _reordered_side(
        self, scale: Array, before: Array | None, order: Array
    ) -> tuple[Array, Array | None]:
        assert self.groups == 1
        both = order if before is None else before[order]
        is_own = (both == np.arange(len(both))).all()
        return scale[order] if scale.size > 1 else scale, None if is_own else both

    def response(self, level: Array) -> Array:
        """What each output channel gives when each input channel is ``level`` everywhere."""
        probe = self.scale_inputs(level)
        if not self.inputs_first:
            return np.concatenate([chunk.sum(axis=(1, 2)) for _, chunk in probe._chunks()])
        assert self.groups == 1
        return np.asarray(sum(chunk.sum(axis=(0, 2)) for _, chunk in probe._chunks()))

    def rounded(self, out: Array | None = None) -> Array:
        """The new weights, in the source's shape and stored type."""
        if out is None:
            out = np.empty(self.source.shape, self.source.stored)
        rows = out.reshape(-1, *self.blocks[2:])
        for start, chunk in self._chunks():
            chunk[np.abs(chunk) < negligible(self.source.stored)] = 0
            rows[start : start + len(chunk)] = chunk
        return out

    def survive_rounding(self) -> bool:
        """Whether the stored type holds the new weights without overflow or underflow."""
        stored = self.source.stored
        scales = (self.output_scale, self.input_scale)
        if stored.itemsize >= 4 and all(1e-6 < np.abs(scale).max() < 1e6 for scale in scales):
            # Far from both ends of the range, unless the weights already are at one of them.
            source = self.source.load()
            peak = max(float(source.max(initial=0)), -float(source.min(initial=0)))
            if 1e-20 < peak < 1e20:
                return True
        rows, columns = [], np.zeros(self.blocks[2])
        for _, chunk in self._chunks():
            peaks = np.abs(chunk).max(axis=2)
            rows.append(peaks.max(axis=1))
            columns = np.maximum(columns, peaks.max(axis=0))
        by_row = np.concatenate(rows)
        by_output, by_input = (columns, by_row) if self.inputs_first else (by_row, columns)
        # Only a channel that we scale can lose digits that it had before.
        touched = [by_output.max(keepdims=True)]
        if precision(stored) > 1e-6:
            touched += [p for p, s in zip((by_output, by_input), scales, strict=True) if s.size > 1]
        levels = np.concatenate(touched)
        too_small = (levels > 0) & (levels < tiniest(stored))
        return bool(levels.max() <= largest(stored) and not too_small.any())

    def _chunks(self) -> Iterator[tuple[int, Array]]:
        """The new weights in float64, a few rows at a time, with groups and rows as one axis."""
        groups, height, width, kernel = self.blocks
        source = self.source.load().reshape(groups * height, width, kernel)
        by_row, by_column = self.output_scale, self.input_scale
        if self.inputs_first:
            by_row, by_column = by_column, by_row
        orders = (self.output_order, self.input_order)[:: -1 if self.inputs_first else 1]
        for axis, order in enumerate(orders):
            source = source if order is None else source.take(order, axis)
        by_row = np.broadcast_to(by_row, groups * height)
        by_column = np.broadcast_to(by_column, groups * width).reshape(groups, width)
        step = max(1, _CHUNK // (width * kernel))
        for start in range(0, len(source), step):
            rows = np.arange(start, min(start + step, len(source)))
            chunk = source[start : start + step].astype(np.float64)
            if (by_column != 1).any():
                chunk *= by_column[rows // height, :, None]
            chunk *= by_row[rows, None, None]
            yield start, chunk
