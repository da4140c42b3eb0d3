"""The verbs, written once for every adapter."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic

from normplugin import verbs
from normplugin.adapter import discovery
from normplugin.adapter.document import Document, ModelT
from normplugin.base import arguments
from normplugin.base.arguments import public
from normplugin.base.budget import Budget
from normplugin.base.errors import NormpluginError, explained
from normplugin.base.folders import parents_of
from normplugin.base.report import Report
from normplugin.base.warning import warn
from normplugin.inputs.geometry import Geometry, geometry_of
from normplugin.inputs.normalization import InputFormat, Normalization, normalization_of
from normplugin.inputs.preprocessor import Preprocessor, of_pipeline
from normplugin.inputs.requests import PerInput
from normplugin.pipeline.record import Record

if TYPE_CHECKING:
    from normplugin.verbs.inspection import Inspection
    from normplugin.verify.verdict import Verdict

Shapes = Mapping[str, Sequence[int]]


class Result(Generic[ModelT]):
    """A rewritten model, and the report of what was done.

    ``normalizations`` holds, by input name, what ``extract`` or ``move_to_preprocess`` found, and
    ``output_normalizations`` what ``extract`` took off the outputs.
    """

    def __init__(
        self, document: Document[ModelT], report: Report, taken: Record | None = None
    ) -> None:
        self._document, self._taken, self.report = document, taken or Record(), report
        self.normalizations, self.output_normalizations = (
            {name: normalization_of(each).in_input_units() for name, each in ports.items()}
            for ports in (self._taken.inputs, self._taken.outputs)
        )
        for message in report.warnings:
            warn(message)

    @cached_property
    def geometries(self) -> dict[str, Geometry]:
        """By input name, the resizing that the model holds, or that ``extract`` took out."""
        pipelines = self._document.record.inputs | self._taken.inputs
        return {name: found for name, each in pipelines.items() if (found := geometry_of(each))}

    @cached_property
    def preprocessors(self) -> dict[str, Preprocessor]:
        """By name, for each batch of images: what ``extract`` took out, as a function."""
        gone = self._taken.inputs.keys() - self._document.record.inputs.keys()
        made = {name: of_pipeline(each) for name, each in self._taken.inputs.items()}
        return {name: each for name, each in made.items() if each and name in gone}

    @cached_property
    def model(self) -> ModelT:
        with explained():
            return self._document.model()

    @public
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model atomically. The path may be the source's own."""
        document, target = self._document, arguments.as_path("path", path)
        if target.suffix.lower() != document.suffix:
            raise NormpluginError(
                f"this model is written for {document.runtime}; end the name in {document.suffix}"
            )
        with parents_of(target):
            document.save(target)


class Verbs(Generic[ModelT]):
    """Each verb takes a path or a loaded model, and leaves it unchanged.

    With ``freeze_weights``, weights that are also listed as inputs become constants.
    """

    def __init__(self, load: Callable[[Any], Document[ModelT]]) -> None:
        self._open = load

    def _load(
        self, model: Any, freeze_weights: bool = False, native: bool = False
    ) -> Document[ModelT]:
        arguments.check_flags(freeze_weights=freeze_weights, native=native)
        is_path = isinstance(model, str | os.PathLike)
        source = arguments.as_path("model", model) if is_path else model
        document = verbs.load_lowered(self._open, source)
        if freeze_weights:
            document.freeze_weights()
        if native:
            document.write_natively()
        return document

    @public
    def inspect(self, model: Any, *, freeze_weights: bool = False) -> Inspection:
        """Say what normalization a model holds, and what can be done about it."""
        from normplugin.verbs.inspection import inspect

        return inspect(self._load(model, freeze_weights))

    @public
    def optimize(
        self,
        model: Any,
        *,
        tune: bool = False,
        shapes: Shapes | None = None,
        freeze_weights: bool = False,
        native: bool = False,
    ) -> Result[ModelT]:
        """Fold what is fixed and pick the fastest forms: same inputs, same outputs.

        ``tune`` times the forms on this machine, with ``shapes`` for dynamic inputs. With
        ``native``, an ONNX model holds our own operators, and needs our library to run.
        """
        arguments.check_flags(tune=tune)
        sizes = arguments.as_shapes(shapes)
        if tune:
            from normplugin.measure import tuning

            load = partial(self._load, model, freeze_weights, native)
            return Result(*tuning.tune(load, sizes, Budget()))
        document = self._load(model, freeze_weights, native)
        return Result(document, verbs.optimize(document))

    @public
    def bake(
        self,
        model: Any,
        normalization: PerInput[Normalization] = None,
        input_format: PerInput[InputFormat] = None,
        *,
        geometry: PerInput[Geometry | str] = None,
        channel_axis: int | None = None,
        reverse_channels: bool = False,
        freeze_weights: bool = False,
        output_normalization: PerInput[Normalization] = None,
        output_format: PerInput[InputFormat] = None,
        portable: bool = False,
        native: bool = False,
    ) -> Result[ModelT]:
        """Put input normalization into the model, then optimize it.

        With ``geometry`` the model takes frames of any size. It is a Geometry, or "stretch",
        "crop" or "letterbox" to the model's own size. ``output_normalization`` is undone on an
        output, which is then given in ``output_format``. With ``portable``, the steps are written
        in the few operators that GPUs and other runtimes have. ``native`` is as in ``optimize``.
        """
        arguments.check_per_input("normalization", normalization, Normalization)
        arguments.check_per_input("input_format", input_format, InputFormat)
        arguments.check_per_input("geometry", geometry, Geometry, str)
        arguments.check_per_input("output_normalization", output_normalization, Normalization)
        arguments.check_per_input("output_format", output_format, InputFormat)
        arguments.check_flags(reverse_channels=reverse_channels, portable=portable)
        channel_axis = arguments.as_whole("channel_axis", channel_axis)
        document = self._load(model, freeze_weights, native)
        order = verbs.BakeOrder(
            normalization,
            input_format,
            channel_axis,
            reverse_channels,
            geometry=geometry,
            output_normalization=output_normalization,
            output_format=output_format,
            portable=portable,
        )
        report = verbs.bake(document, order)
        if geometry:
            from normplugin.verify.trial import check_size

            check_size(document, partial(self._load, model), Budget())
        return Result(document, report)

    @public
    def extract(self, model: Any, *, freeze_weights: bool = False) -> Result[ModelT]:
        """Take input normalization out. The caller then applies ``normalizations``."""
        document = self._load(model, freeze_weights)
        return Result(document, *verbs.extract(document))

    @public
    def move_to_preprocess(self, model: Any) -> Result[ModelT]:
        """Turn input normalization into declared preprocessing: same inputs, same outputs."""
        document = self._load(model)
        return Result(document, *verbs.move_to_preprocess(document))

    @public
    def lower(
        self,
        model: Any,
        *,
        keep: Iterable[str] = (),
        opset: int | None = None,
        freeze_weights: bool = False,
    ) -> Result[ModelT]:
        """Write norms in primitive ops, except the kinds in ``keep``, and reach an ONNX opset."""
        keep, opset = arguments.as_names("keep", keep), arguments.as_whole("opset", opset)
        load = partial(self._load, freeze_weights=freeze_weights)
        document = verbs.load_lowered(load, model, keep)
        return Result(document, verbs.lower(document, keep, opset))

    @public
    def fuse(
        self, model: Any, *, opset: int | None = None, freeze_weights: bool = False
    ) -> Result[ModelT]:
        """Write every norm as its operator, at an ONNX opset that has it."""
        opset = arguments.as_whole("opset", opset)
        document = self._load(model, freeze_weights)
        return Result(document, verbs.fuse(document, opset))

    @public
    def verify(
        self,
        original: Any,
        other: Any,
        *,
        tolerance: float | None = None,
        shapes: Shapes | None = None,
        samples: Any = None,
        timeout: float | None = None,
        memory: float | None = None,
    ) -> Verdict:
        """Run two models and compare their outputs. ``.ok`` is true only if they match.

        ``samples`` lists files, folders, arrays, or dicts of arrays by input name. ``timeout`` is
        in seconds for one run, and ``memory`` in GB.
        """
        from normplugin.verify.verification import verify

        sizes, given = arguments.as_shapes(shapes), arguments.as_samples(samples)
        tolerance = arguments.as_tolerance("tolerance", tolerance)
        budget = arguments.as_budget(timeout, memory)
        if isinstance(original, str | os.PathLike):
            first = discovery.reference(arguments.as_path("model", original), self._load)
        else:
            first = original._document if isinstance(original, Result) else self._load(original)
        second = other._document if isinstance(other, Result) else self._load(other)
        taken = _owed(other._taken, first, second) if isinstance(other, Result) else None
        # As on the command line: our own rewrite of this model is held to its tolerance.
        is_same = first.path == second.path if first.path else first.source is second.source
        is_ours = is_same and isinstance(other, Result) and not isinstance(original, Result)
        return verify(first, second, sizes, given, taken, tolerance, is_ours, budget)


def _owed(taken: Record, original: Document[Any], bare: Document[Any]) -> Record:
    """What was extracted is the caller's to apply, unless the original was never baked with it."""
    inputs, outputs = original.record.inputs.values(), original.record.outputs.values()
    return Record(
        {
            name: each
            for name, each in taken.inputs.items()
            if name not in bare.record.inputs and (each in inputs or not each.is_baked)
        },
        {name: each for name, each in taken.outputs.items() if each in outputs},
    )
