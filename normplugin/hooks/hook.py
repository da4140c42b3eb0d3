"""What a hook does to a model, and how it tells of that.

A start from the cache comes through here, so the core is imported only to rewrite.
"""

from __future__ import annotations

import gc
import os
import pickle
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from normplugin.base.errors import explained
from normplugin.base.warning import warn
from normplugin.hooks.keys import content_in

if TYPE_CHECKING:
    from normplugin.adapter.document import Document
    from normplugin.base.report import Report
    from normplugin.hooks.cache import Facts
    from normplugin.inputs.geometry import Geometry
    from normplugin.inputs.normalization import InputFormat, Normalization
    from normplugin.inputs.requests import PerInput


class Hook(NamedTuple):
    normalization: PerInput[Normalization] = None
    input_format: PerInput[InputFormat] = None
    move_to_preprocess: bool = False
    geometry: PerInput[Geometry | str] = None
    freeze_weights: bool = False
    output_normalization: PerInput[Normalization] = None
    output_format: PerInput[InputFormat] = None

    def checked(self) -> Hook:
        """A wrong argument is refused where it is given, not when some library loads a model."""
        if any(given is not None and given is not False for given in self):
            from normplugin.base import arguments
            from normplugin.inputs.fitting import Fitting
            from normplugin.inputs.geometry import Geometry
            from normplugin.inputs.normalization import InputFormat, Normalization

            arguments.check_per_input("normalization", self.normalization, Normalization)
            arguments.check_per_input("input_format", self.input_format, InputFormat)
            arguments.check_per_input("geometry", self.geometry, Geometry, str)
            arguments.check_per_input(
                "output_normalization", self.output_normalization, Normalization
            )
            arguments.check_per_input("output_format", self.output_format, InputFormat)
            by_input = self.geometry if isinstance(self.geometry, Mapping) else {"": self.geometry}
            for geometry in by_input.values():
                if isinstance(geometry, str):
                    Fitting(geometry)
            arguments.check_flags(
                move_to_preprocess=self.move_to_preprocess, freeze_weights=self.freeze_weights
            )
        return self

    @property
    def bakes(self) -> bool:
        at_outputs = self.output_normalization or self.output_format
        return bool(self.normalization or self.input_format or self.geometry or at_outputs)

    @property
    def key(self) -> str:
        """A pickle holds every field of every argument, which a ``repr`` need not."""
        plain = [dict(given) if isinstance(given, Mapping) else given for given in self]
        return content_in(pickle.dumps(plain))

    def apply(self, document: Document[Any]) -> None:
        """As a pass does it."""
        for message in self._run(document).warnings:
            warn(message)

    def rewrite(self, document: Document[Any], cpu: bool, kernels: bool = False) -> Facts:
        """Rewrite a model that is about to run, and give what ``announce`` needs."""
        from normplugin.forms import Target

        document.target = Target(session=True, cpu=cpu, kernels=kernels)
        with explained():
            report = self._run(document)
        return {
            "runtime": document.runtime,
            "device": "the CPU" if cpu else "any device",
            "changed": document.changed,
            "baked": self.bakes,
            "changes": len(report.changes),
            "report": str(report),
            "warnings": report.warnings,
        }

    def _run(self, document: Document[Any]) -> Report:
        from normplugin import verbs

        if self.freeze_weights:
            document.freeze_weights()
        if self.move_to_preprocess:
            verbs.move_to_preprocess(document)
        if not self.bakes:
            return verbs.optimize(document)
        order = verbs.BakeOrder(
            self.normalization,
            self.input_format,
            skip_if_met=True,
            geometry=self.geometry,
            output_normalization=self.output_normalization,
            output_format=self.output_format,
        )
        return verbs.bake(document, order)

    def give_up(self, error: Exception) -> None:
        """Running without a requested bake would give wrong results. Without a speed-up, not."""
        if self.bakes:
            raise error
        message = f"normplugin could not optimize the model and loads the original: {error}"
        _log(message)
        warn(message)


def name_of(source: object) -> str:
    return os.fsdecode(source) if isinstance(source, str | os.PathLike) else "a model in memory"


def outcome(facts: Facts) -> str:
    if not facts["changed"]:
        return "nothing to rewrite"
    count = f"{facts['changes']} change{'s' * (facts['changes'] != 1)}"
    done = "baked" if facts["baked"] else "optimized"
    return f"{done} for {facts['device']} ({count}{', native kernels' * ('kernels' in facts)})"


def announce(source: object, facts: Facts, is_cached: bool) -> None:
    """A start from the cache warns and logs as the first one did."""
    if os.name == "nt" and not is_cached:
        gc.collect()  # Our dropped graph maps the weights, and nobody could replace their file.
    _log(f"{name_of(source)}: {outcome(facts)}{', from the cache' * is_cached}", facts["report"])
    for message in facts["warnings"]:
        warn(message)


def _log(line: str, details: str = "") -> None:
    # A program that has not imported logging has no handler, and is spared the import.
    if "logging" not in sys.modules:
        return
    import logging

    if (logger := logging.getLogger("normplugin")).isEnabledFor(logging.INFO):
        from normplugin.base.report import printable

        logger.info("%s", printable(line))
        if details:
            logger.debug("%s", details)
