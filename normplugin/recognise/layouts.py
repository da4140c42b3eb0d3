"""Tracks which axes of x lie along each axis of a tensor that is computed from it.

A layout lists, per axis, the axes of x that it holds. Axes of length one are left out. When the
channel axis is split, its own number stands for the group, and ``MEMBER`` for the place in it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from normplugin.graph.shapes import same_shape
from normplugin.graph.tensors import Array, Dim, Shape, compact, count, varying_axes
from normplugin.recognise.algebra import Unsupported

Layout: TypeAlias = tuple[tuple[int, ...], ...]
MEMBER = 1000


class Grouping(Exception):
    """A Reshape cuts an axis into groups: start again, knowing that."""

    def __init__(self, axis: int, groups: int) -> None:
        self.axis, self.groups = axis, groups


class Layouts:
    def __init__(self, shape: Shape, split: Grouping | None) -> None:
        self.shape, self.split = shape, split
        self.sizes: dict[int, Dim] = dict(enumerate(shape))
        whole: list[tuple[int, ...]] = [() if n == 1 else (at,) for at, n in enumerate(shape)]
        if split:
            channels = shape[split.axis]
            self.sizes[split.axis] = split.groups
            self.sizes[MEMBER] = channels // split.groups if isinstance(channels, int) else "?"
            whole[split.axis] = (split.axis, MEMBER)
        self.whole: Layout = tuple(whole)
        self._seen = [self.whole]

    def count(self, labels: frozenset[int] | tuple[int, ...]) -> int | None:
        return count(tuple(self.sizes[label] for label in labels))

    def multiply_to(self, labels: frozenset[int], sizes: Sequence[Dim | None]) -> bool:
        """Whether these axes hold as many elements as the product of ``sizes``."""

        def product(parts: Sequence[Dim | None]) -> tuple[int, Counter[Dim | None]]:
            number = math.prod(size for size in parts if isinstance(size, int))
            return number, Counter(size for size in parts if not isinstance(size, int))

        return product([self.sizes[label] for label in labels]) == product(sizes)

    def aligned(self, layout: Layout) -> bool:
        """Whether the tensor broadcasts against x as it stands."""
        pairs = zip(layout[::-1], self.whole[::-1], strict=False)
        return len(layout) <= len(self.whole) and all(not own or own == its for own, its in pairs)

    def broadcast(self, first: Layout, second: Layout) -> Layout:
        rank = max(len(first), len(second))
        first, second = (((),) * (rank - len(layout)) + layout for layout in (first, second))
        both = tuple(a or b for a, b in zip(first, second, strict=True))
        labels = flat(both)
        if not _agree(first, second) or len(set(labels)) != len(labels):
            raise Unsupported
        return both

    def stretched(self, layout: Layout, shape: Shape) -> Layout:
        """The layout after broadcasting to ``shape``: a statistic spreads over its old axes."""
        layout = ((),) * (len(shape) - len(layout)) + layout
        shape = (1,) * (len(layout) - len(shape)) + shape
        new = [at for at, labels in enumerate(layout) if not labels and shape[at] != 1]
        if not new:
            return layout
        for seen in self._seen:
            if len(seen) == len(layout) and _agree(layout, seen):
                sizes = [(self.count(seen[at]), shape[at]) for at in new]
                if all(seen[at] for at in new) and all(
                    own == size or own is None or isinstance(size, str) for own, size in sizes
                ):
                    filled = tuple(seen[at] if at in new else () for at in range(len(seen)))
                    return self.broadcast(layout, filled)
        raise Unsupported

    def coefficient(self, constant: Array, layout: Layout) -> Array:
        """A constant that meets a tensor of this layout, arranged to meet x instead."""
        if self.aligned(layout) or (constant := compact(constant)).ndim == 0:
            return constant
        labels = [label for axis in sorted(varying_axes(constant)) for label in layout[axis]]
        if self.count(tuple(labels)) != constant.size:
            raise Unsupported
        order = flat(self.whole)
        array = constant.reshape([int(self.sizes[label]) for label in labels])
        array = array.transpose(np.argsort([order.index(label) for label in labels]))
        array = array.reshape([int(self.sizes[at]) if at in labels else 1 for at in order])
        # An axis of x is either constant or listed in full, also where only its group varies.
        full = {at for axis in self.whole if set(axis) & set(labels) for at in axis}
        if self.count(frozenset(full)) is None:
            raise Unsupported
        array = np.broadcast_to(array, [int(self.sizes[at]) if at in full else 1 for at in order])
        return array.reshape(
            [self.count(axis) or 1 if full & {*axis} else 1 for axis in self.whole]
        )

    def reshaped(self, layout: Layout, shape: Shape) -> Layout:
        labels = flat(layout)
        if labels == flat(self.whole) and same_shape(shape, self.shape):
            return self.whole
        front = self._deal(labels, list(shape), 0)
        back = self._deal(labels, list(shape[len(front) + 1 :]), -1)
        if len(front) + len(back) + 1 == len(shape):
            front.append(tuple(labels))
        elif labels or len(front) != len(shape):
            raise Unsupported
        result = (*front, *reversed(back))
        self._seen.append(result)
        return result

    def _deal(self, labels: list[int], sizes: list[Dim], end: int) -> list[tuple[int, ...]]:
        """Hand labels to sizes from one end, until a size cannot be matched for certain."""
        dealt: list[tuple[int, ...]] = []
        while sizes:
            size = sizes.pop(end)
            queue = labels if end == 0 else labels[::-1]
            taken = self._take(queue, size, from_front=end == 0, last=not sizes)
            if taken is None:
                break
            for _ in taken:
                labels.pop(end)
            dealt.append(tuple(taken if end == 0 else taken[::-1]))
        return dealt

    def _take(self, queue: list[int], size: Dim, from_front: bool, last: bool) -> list[int] | None:
        if size == 1:
            return []
        if not queue:
            return None
        if isinstance(size, str):
            return queue[:1] if self.sizes[queue[0]] == size else None
        known: list[int] = []
        for label in queue:
            own = self.sizes[label]
            if isinstance(own, str):
                if not (known or self.split or last) and from_front and label == 1:
                    raise Grouping(label, size)
                return None
            before = math.prod(known)
            known.append(own)
            if before * own == size:
                return queue[: len(known)]
            if before * own > size:
                part = size // before
                if self.split or size % before or not part or own % part:
                    raise Unsupported
                raise Grouping(label, part if from_front else own // part)
        raise Unsupported


def flat(layout: Layout) -> list[int]:
    return [label for labels in layout for label in labels]


def _agree(first: Layout, second: Layout) -> bool:
    return all(not a or not b or a == b for a, b in zip(first[::-1], second[::-1], strict=False))
