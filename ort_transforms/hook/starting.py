"""Gives a session its rewritten model. From the cache, that imports neither onnx nor onnx-ir."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnxruntime

from normplugin.base.errors import NormpluginError, explained
from normplugin.hooks.cache import Cache
from normplugin.hooks.hook import Hook, announce, name_of
from normplugin.hooks.installation import Installation
from normplugin.hooks.keys import key_of
from normplugin.hooks.sources import Source
from normplugin.native import library
from ort_transforms import kernels
from ort_transforms.entries import entry
from ort_transforms.hook import options as asking
from ort_transforms.hook.options import Findings
from ort_transforms.hook.plans import Prepared, SessionPlan
from ort_transforms.sessions import FOLDER_KEY

if TYPE_CHECKING:
    from ort_transforms.document import OnnxDocument

_installation = Installation("ort_transforms", onnxruntime)
# The runtime's own optimized graph is a copy of all the weights.
_MOST_BYTES_TO_FINISH = 1 << 30


class SessionStart:
    def __init__(
        self,
        session: Any,
        hook: Hook,
        source: str | bytes,
        providers: Any = None,
        provider_options: Any = None,
        disabled_optimizers: Any = None,
        *_: Any,
        **__: Any,
    ) -> None:
        self._session, self._hook, self._providers = session, hook, list(providers or ())
        self._model = source if isinstance(source, bytes) else Path(source)
        self._options = session._sess_options
        self._folder = entry(self._options, FOLDER_KEY)
        self._is_steered = disabled_optimizers or getattr(session, "_read_config_from_model", 0)
        # Options that we may change: new ones, or a copy of the caller's.
        self._own_options: Any = None

    def run(self, create: Callable[[], None], tries_again: bool = True) -> None:
        try:
            with explained():
                prepared, is_cached = self._prepare()
        except NormpluginError as error:
            self._check_files()
            if not self._hook.bakes:
                create()  # For a file that is no model, the runtime's own error says enough.
            self._hook.give_up(error)
            return
        finally:
            vars(self).pop("_document", None)
        try:
            with self._loading(prepared) if prepared.model else nullcontext():
                create()
        except Exception as error:
            if tries_again and self._was_removed(prepared):
                return self.run(create, tries_again=False)
            if self._hook.bakes or not prepared.model:
                raise
            create()  # If the original fails too, the fault is not ours, and this raises it.
            self._hook.give_up(error)
        else:
            announce(self._model, prepared.facts, is_cached)

    def _was_removed(self, prepared: Prepared) -> bool:
        """Another process may remove an entry between its lookup and its load."""
        is_entry = isinstance(prepared.model, str) and prepared.scratch is None
        return is_entry and not self._cache.find(Path(str(prepared.model)).stem)

    def _check_files(self) -> None:
        from normplugin.base import files

        if isinstance(self._model, Path):
            files.check_not_interrupted(self._model)

    def _prepare(self) -> tuple[Prepared, bool]:
        cache = self._cache = Cache()
        source = Source.of_onnx(cache, self._model, self._folder)
        plan = self._plan(source)
        # An entry may refer to the weights where they are.
        places = [str(file.resolve()) for file in source.data_files]
        key = key_of(_installation.key(cache), self._hook.key, source.content, places, plan)
        # TensorRT names the engines that it keeps after the file, so each has a name of its own.
        file = cache.folder / key / f"{key}.onnx"
        if found := cache.find(key):
            return Prepared(found, str(file) if found["changed"] else None), True
        with _without_sympy():
            from ort_transforms.hook import preparing

        is_kept = cache.takes(source.size)
        prepared = preparing.prepare(self._document, self._hook, plan, is_kept)
        facts = prepared.facts | {"source": name_of(self._model)}
        if cache.takes(preparing.size(prepared)) and _is_current(source):
            cache.store(key, facts, lambda folder: preparing.write(prepared, folder / file.name))
        # Where another process was faster, the entry is its own.
        if found := cache.find(key):
            return Prepared(found, str(file) if found["changed"] else None), False
        return prepared if plan.cpu else preparing.named_by_content(prepared), False

    def _plan(self, source: Source) -> SessionPlan:
        options = self._options
        if asking.writes_a_context(options) and not entry(options, "ep.context_file_path"):
            raise NormpluginError(
                "the compiled model would be written beside the rewritten one; "
                "set ep.context_file_path"
            )
        found = self._examine(source)
        self._own_options = found.copy
        if found.overridden:  # No forms: the runtime would precompute them from the file's values.
            return SessionPlan(overridden=found.overridden)
        cpu = asking.runs_on_cpu(self._providers, options)
        # A model that the runtime writes out must run anywhere.
        is_private = cpu and found.copy is not None and not asking.writes_the_model(options)
        is_usual = not (found.fixes_sizes or self._is_steered)
        is_usual = is_usual and asking.optimizes_as_usual(options)
        finishes = is_private and is_usual and source.size <= _MOST_BYTES_TO_FINISH
        return SessionPlan(cpu, is_private and library.available(), finishes)

    def _examine(self, source: Source) -> Findings:
        if self._options is None:
            return Findings([], copy=onnxruntime.SessionOptions())
        key = key_of(_installation.key(self._cache), "survey", source.own_content)
        if (survey := self._cache.find(key)) is None:
            with _without_sympy():
                from ort_transforms.hook import preparing

            survey = preparing.survey(self._document)
            if _is_current(source):
                self._cache.store(key, survey)
        found = asking.examine(self._options, **survey["stand_ins"])
        is_incomplete = survey["has_custom_operators"] or self._options.has_providers()
        return found._replace(copy=None) if is_incomplete else found

    @cached_property
    def _document(self) -> OnnxDocument:
        from ort_transforms.document import OnnxDocument

        return OnnxDocument(self._model, self._folder)

    @contextmanager
    def _loading(self, prepared: Prepared) -> Iterator[None]:
        """Libraries read ``_model_path``, so it names the caller's file except while loading."""
        session, model, facts = self._session, prepared.model, prepared.facts
        options, folder = self._own_options or self._options, facts.get("data_folder", "")
        if "kernels" in facts:
            kernels.register(options)
        if "finished" in facts:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if self._own_options and folder != self._folder:
            options.add_session_config_entry(FOLDER_KEY, folder)
        original = session._model_path, session._model_bytes
        session._model_path, session._model_bytes = (
            (model, None) if isinstance(model, str) else (None, model)
        )
        session._sess_options = options
        try:
            with asking.reading_from(folder, options):
                yield
        finally:
            session._model_path, session._model_bytes = original
            # What get_session_options gives may be used again, so it shows none of our changes.
            session._sess_options = self._options or onnxruntime.SessionOptions()


def _without_sympy() -> AbstractContextManager[None]:
    """onnx-ir imports it for arithmetic on sizes, which we never do. It is slow to import."""
    from normplugin.base.deferring import deferring

    return deferring("sympy", "onnx_ir._symbolic_shapes")


def _is_current(source: Source) -> bool:
    return source.is_current() and _installation.is_current()
