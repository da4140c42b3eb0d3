"""Tries whether a network takes the size that baking has fixed for it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from normplugin.adapter.document import Document
from normplugin.base.budget import Budget
from normplugin.base.errors import NormpluginError, first_line
from normplugin.base.requirements import UnusablePackage
from normplugin.pipeline.pipeline import Pipeline
from normplugin.verify.isolation import Models, NotLoaded
from normplugin.verify.pairing import Side
from normplugin.verify.probes import CannotRun, find_probes
from normplugin.verify.worker import Crashed, RunFailed, Stopped


def check_size(baked: Document[Any], original: Callable[[], Document[Any]], budget: Budget) -> None:
    """A model may declare a size as dynamic, and yet take only some. Nothing but a run tells."""
    fixed = {name: size for name, each in baked.record.inputs.items() if (size := _fixed(each))}
    if not fixed:
        return
    with suppress(UnusablePackage, Stopped), Models(budget) as models:
        if (failure := _failure(models, baked)) is None or isinstance(failure, Crashed):
            return
        # Where there are other inputs to guess, or it does not even load, the original must run.
        is_clear = len(baked.lift()[0].inputs) == 1 and not isinstance(failure, NotLoaded)
        if is_clear or _failure(models, original()) is None:
            sizes = ", ".join(f"{size} for {name!r}" for name, size in fixed.items())
            raise NormpluginError(
                f"the network does not run at {sizes} ({first_line(failure)}); give the --size "
                "that it was exported with, or a multiple of its stride"
            )


def _fixed(pipeline: Pipeline) -> str:
    """The size that the steps give, if the network left it open."""
    if not pipeline.framing or not all(size := pipeline.framing.size):
        return ""
    is_open = not all(map(pipeline.inner.size, pipeline.inner.image_axes))
    return f"{size[1]}x{size[0]}" * is_open


def _failure(models: Models, document: Document[Any]) -> Exception | None:
    side, failures = Side(document), list[Exception]()
    own = models.runner(document, models.file_of(document), "optimized")

    def run(feeds: Any) -> dict[str, Any]:
        try:
            return own(feeds)
        except RunFailed as error:
            failures.append(error)
            raise

    try:
        find_probes(side, side.pipelines, {}, run)
    except CannotRun as error:
        return failures[0] if failures else Crashed(str(error))
    return None
