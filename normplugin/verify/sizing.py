"""Guesses sizes for dynamic axes, which differ from one another where the model allows that."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

Shape = tuple[int, ...]

# As (batch, first other size), until the model accepts one.
_GUESSES = ((2, 64), (1, 64), (1, 48), (1, 32), (1, 224), (1, 256), (1, 16000), (1, 1))
# Sizes start over after this many, so that they stay small in a model with dozens of inputs.
_DISTINCT = 6
_BATCH = "0"


@dataclass(frozen=True)
class Axes:
    """One input. ``sizes`` holds None for an axis to guess, and ``given`` is the user's shape."""

    sizes: tuple[int | None, ...]
    names: Mapping[int, str]
    bounds: Mapping[int, range]
    given: Shape | None = None


@dataclass(frozen=True)
class Sizing:
    """``labels`` holds a size or a label for each axis, and ``sizes`` the size of each label."""

    inputs: Mapping[str, Axes]
    labels: Mapping[str, tuple[int | str, ...]]
    sizes: Mapping[str, int]

    @property
    def shapes(self) -> dict[str, Shape]:
        return {
            name: within(
                tuple(self.sizes[each] if isinstance(each, str) else each for each in labels),
                self.inputs[name].bounds,
            )
            for name, labels in self.labels.items()
        }

    def changed(self, accepts: Callable[[Sizing], bool]) -> Sizing:
        """Give another size to each axis for which the model ``accepts`` one."""
        shapes = self.shapes
        first = {
            label: size
            for name, labels in self.labels.items()
            for label, size in zip(labels, shapes[name], strict=True)
            if isinstance(label, str)
        }
        batches = _batches(self.labels)
        others = [label for label in first if label not in batches]
        found, tried = replace(self, sizes=first), [shapes]
        # Some axes can only move together, such as the sides of a square.
        for group in (batches, others, *([label] for label in first)):
            old = {label: first[label] for label in group if found.sizes[label] == first[label]}
            for new in _changes(old):
                sizing = replace(self, sizes={**found.sizes, **new})
                if sizing.shapes not in tried:
                    tried.append(sizing.shapes)
                    if accepts(sizing):
                        found = sizing
                        break
        return found


def guesses(inputs: Mapping[str, Axes]) -> Iterator[Sizing]:
    """For each guess, distinct sizes come first, as equal ones would hide a swap of two axes."""
    labellings = [_labelled(inputs, label) for label in (_by_name, _by_place, _by_vector_place)]
    for batch, base in _GUESSES:
        spread = product(labellings, (base // 2, base))
        for labels, gap in (*spread, *product(labellings, [0])):
            batches = _batches(labels)
            every = (each for own in labels.values() for each in own if isinstance(each, str))
            others = [label for label in dict.fromkeys(every) if label not in batches]
            sizes = {label: batch + at * bool(gap) for at, label in enumerate(batches)}
            sizes |= {label: base + at % _DISTINCT * gap for at, label in enumerate(others)}
            yield Sizing(inputs, labels, sizes)


def within(shape: Shape, bounds: Mapping[int, range]) -> Shape:
    return tuple(
        min(max(size, bounds[axis][0]), bounds[axis][-1]) if axis in bounds else size
        for axis, size in enumerate(shape)
    )


def _by_name(name: str, x: Axes, axis: int) -> str:
    """Exporters write "?" or "-1" for sizes that have nothing in common."""
    if x.names.get(axis, "").isidentifier():
        return x.names[axis]
    return _BATCH if axis == 0 and len(x.sizes) > 1 else f"{name}[{axis}]"


def _by_place(name: str, x: Axes, axis: int) -> str:
    """A mask is as long as its tokens, and so is a lone axis."""
    return str(axis if len(x.sizes) > 1 else 1)


def _by_vector_place(name: str, x: Axes, axis: int) -> str:
    """A lone axis may also hold one length or label for each of a batch."""
    return str(axis)


def _labelled(
    inputs: Mapping[str, Axes], label: Callable[[str, Axes, int], str]
) -> dict[str, tuple[int | str, ...]]:
    """An axis takes the size that the user gave to another one with its label."""
    known = {
        label(name, x, axis): size
        for name, x in inputs.items()
        for axis, size in enumerate(x.given or ())
        if x.sizes[axis] is None and label is not _by_vector_place
    }
    return {
        name: x.given
        or tuple(
            known.get(own := label(name, x, axis), own) if size is None else size
            for axis, size in enumerate(x.sizes)
        )
        for name, x in inputs.items()
    }


def _batches(labels: Mapping[str, tuple[int | str, ...]]) -> list[str]:
    leading = (own[0] for own in labels.values() if len(own) > 1 or own[:1] == (_BATCH,))
    return [label for label in dict.fromkeys(leading) if isinstance(label, str)]


def _changes(old: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """Sizes that the model took on other axes are the likeliest, and cost no more."""
    sizes = list(old.values())
    yield dict(zip(old, sizes[1:] + sizes[:1], strict=True))
    is_batch = max(sizes, default=0) < 8
    for factor in (0.5, 2) if is_batch else (1.5, 2, 0.5):
        yield {label: max(1, int(size * factor)) for label, size in old.items()}
