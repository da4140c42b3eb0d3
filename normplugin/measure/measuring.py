"""Times documents on inputs that they accept."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from normplugin.adapter.document import Document, Feeds
from normplugin.base.budget import Budget
from normplugin.base.progress import progress
from normplugin.measure.timing import Loader, Race, race
from normplugin.verify.isolation import Models
from normplugin.verify.pairing import Side, pair_up
from normplugin.verify.probes import CannotRun, Shapes, find_probes
from normplugin.verify.worker import Stopped

LOADS = 5
# For all the runs of a benchmark together.
SECONDS = 5.0
# Whoever asks to time a model means it to run, and has no flag to raise a limit.
_AS_THEY_NEED = Budget(memory=math.inf)


def bench(
    first: Document[Any], second: Document[Any], shapes: Shapes, seconds: float = SECONDS
) -> Race:
    """A baked model gets raw input and its original the normalized one, made beforehand."""
    sides = {"first": Side(first), "second": Side(second)}
    feeds = feeds_for(pair_up(sides["first"], sides["second"]), shapes, *sides.values())
    loaders = {name: loader(s.document, s.adapt(feeds)) for name, s in sides.items()}
    with progress("Timing", LOADS) as advance:
        return race(loaders, LOADS, seconds / LOADS / (len(loaders) + 1), advance)


def feeds_for(raw: Side, shapes: Shapes, *sides: Side, budget: Budget = _AS_THEY_NEED) -> Feeds:
    """A sample that each side was seen to run, in a process whose crash does no harm."""
    with Models(budget) as models:
        runners = {
            side: models.runner(side.document, models.file_of(side.document), "optimized")
            for side in sides or (raw,)
        }

        def run(feeds: Feeds) -> dict[str, Any]:
            return {
                k: v for side, own in runners.items() for k, v in own(side.adapt(feeds)).items()
            }

        try:
            return find_probes(raw, raw.pipelines, shapes, run).generate()
        except (CannotRun, Stopped) as error:
            raise CannotRun(f"a model that does not run cannot be timed: {error}") from error


def loader(document: Document[Any], feeds: Feeds) -> Loader:
    return lambda: partial(document.runner(), feeds)
