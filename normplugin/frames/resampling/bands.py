"""A filter's weights along one axis, in the form that a graph multiplies fastest.

The matrix of weights is zero outside a narrow band. So the target pixels are taken in blocks, and
each block is multiplied by only the few source pixels that it reads.

Every position is a whole number of ``1 / (2 * target)`` source pixels until the very end. A runtime
that computes in bf16 has 8 bits for a float, which is enough for a weight but not for a position.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from normplugin.pixels.filters import Filter
from normplugin.pixels.formulas import (
    U8,
    Values,
    arange,
    floats,
    increments,
    maximum,
    minimum,
    rescaled,
    whole,
)

# Weights on their way to bytes are whole numbers that add up to this. Products fit 32 bits.
_UNIT = 1 << 14
# The bytes that weights may spread over. The rest is room for rounding.
_SPREAD = 248


@dataclass(frozen=True)
class Band:
    """Resamples ``extent`` pixels so that every ``source`` of them become ``target``.

    Of the result, ``count`` from ``first`` on are kept. With ``is_whole`` that is all of it.
    For a usual frame, ``usual_read`` pixels give ``usual_count``. These two only tune the speed.
    """

    filter: Filter
    extent: Values
    source: Values
    target: Values
    first: Values
    count: Values
    is_whole: bool
    usual_read: int
    usual_count: int
    block: Values = 8
    fixed_blocks: int | None = None
    # How often each source pixel is read. Its copies share its weight.
    copies: Values = 1
    # The blocks are shared among so many slabs, none of which may be empty.
    slabs: int = 1

    def for_bytes(self) -> Band:
        """A weight near 1 leaves a byte too coarse for a wide filter, so it is spread over more."""
        if (most := 2 ** (self.filter.reach - 1)) == 1:
            return self
        return replace(self, copies=1 + minimum(most * self.target // self.source, most - 1))

    def in_blocks(self, blocks: int) -> Band:
        return replace(self, block=(self.count + (blocks - 1)) // blocks, fixed_blocks=blocks)

    @property
    def blocks(self) -> Values:
        needed = (self.count + (self.block - 1)) // self.block
        return self.fixed_blocks or (maximum(needed, self.slabs) if self.slabs > 1 else needed)

    @property
    def span(self) -> tuple[Values, Values]:
        """The start and stop of the source pixels that are read."""
        if self.is_whole:
            return 0, self.extent
        start = self._centre(self.first) - self._radius
        stop = self._centre(self.first + self.count - 1) + self._radius
        return maximum(start, 0), minimum(stop, self.extent)

    @property
    def length(self) -> Values:
        """How many source pixels a block reads."""
        start, stop = self.span
        reach = ((self.block - 1) * self.source + self.target - 1) // self.target + 2 * self._radius
        return minimum(reach, stop - start) if self.filter.pillow else reach

    @property
    def starts(self) -> Values:
        """Where in the span each block begins to read, as [blocks, 1, 1].

        Pillow drops the taps outside the image, so its blocks can move inside.
        """
        start, stop = self.span
        starts = self._centre(self._heads) - self._radius
        if self.filter.pillow:
            starts = minimum(maximum(starts, start), stop - self.length)
        return starts - start

    @property
    def taps(self) -> Values:
        """Indices into the span, as [blocks, length * copies]."""
        (start, stop), taps = self.span, self.starts + self._offsets
        taps = taps if self.filter.pillow else minimum(maximum(taps, 0), stop - start - 1)
        return taps.reshape(self.blocks, -1)

    @property
    def weights(self) -> Values:
        """As [blocks, block, length * copies]."""
        rows = self._clamped(self._heads + arange(self.block).reshape(-1, 1))
        return self._weights(rows, self.starts + self.span[0] + self._offsets, 2)

    @property
    def matrix(self) -> Values:
        """The weights of the whole span, as [count, its length]."""
        start, stop = self.span
        if self.filter.pillow:
            rows = arange(self.count).reshape(-1, 1) + self.first
            return self._weights(rows, arange(stop - start) + start, 1)
        # The taps outside the image read its edge.
        band = self.in_blocks(1)
        taps = band.taps.reshape(-1, 1)
        reads = 1 - minimum(abs(taps - arange(stop - start)), 1)
        return band.weights.reshape(self.count, -1) @ floats(reads)

    def byte_weights(self) -> tuple[Values, Values, Values]:
        """``bytes``, ``zero`` and ``one``, for which ``weights`` is (bytes - zero) / one.

        What is rounded is the running sum. So each row adds up to exactly 1, a flat area stays as
        it is, and an error needs a contrast to show: half a level for black next to white.
        """
        fine = whole(self.weights * _UNIT)
        above, below = fine.max(), maximum((0 - fine).max(), 0)
        one = minimum(_SPREAD * _UNIT // (above + below), _UNIT)
        zero = below * one // _UNIT + 3
        sums = rescaled(fine.cumsum(2) * one, fine.sum(2, keepdims=True))
        return (increments(sums) + zero).astype(U8), zero.astype(U8), one

    def neighbours(self, one: int) -> tuple[Values, Values, Values]:
        """For a line between two pixels: their indices, and the second one's share of ``one``."""
        rows = arange(self.count) + self.first
        second = self._centre(rows)
        gap = (2 * rows + 1) * self.source - (2 * second - 1) * self.target
        share = whole((gap * one + self.target) // (2 * self.target))
        last = self.extent - 1
        return minimum(maximum(second - 1, 0), last), minimum(second, last), share

    def nearest(self) -> Values:
        picked = self.filter.nearest(self.source, self.target, arange(self.count) + self.first)
        return minimum(picked, self.extent - 1)

    def _weights(self, rows: Values, taps: Values, axis: int) -> Values:
        gaps = abs((2 * taps + 1) * self.target - (2 * rows + 1) * self.source)
        weights = self.filter.weigh(floats(gaps) / floats(2 * self._width))
        return weights / weights.sum(axis, keepdims=True)

    @property
    def _offsets(self) -> Values:
        return arange(self.length * self.copies) // self.copies

    @property
    def _heads(self) -> Values:
        return self._clamped(arange(self.blocks) * self.block + self.first).reshape(-1, 1, 1)

    def _clamped(self, rows: Values) -> Values:
        """Past the end the last pixel repeats, so that no row of weights is empty."""
        return minimum(rows, self.first + self.count - 1)

    @property
    def _width(self) -> Values:
        """How far the kernel is widened, times ``target``."""
        return maximum(self.source, self.target) if self.filter.pillow else self.target

    @property
    def _radius(self) -> Values:
        if not self.filter.pillow:
            return self.filter.reach
        return (self.filter.reach * self._width + self.target - 1) // self.target

    def _centre(self, row: Values) -> Values:
        """The first source pixel whose middle lies past the middle of a target pixel."""
        position, unit = (2 * row + 1) * self.source + self.target, 2 * self.target
        # OpenVINO divides whole numbers in f32, which leaves a large quotient one too low.
        rough = position // unit
        return rough + (position - rough * unit) // unit
