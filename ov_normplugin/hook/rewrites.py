"""Finds a model's rewrite in the cache, which imports none of the rules, or makes and keeps it."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import openvino as ov

from normplugin.base.errors import NormpluginError, explained
from normplugin.base.files import check_not_interrupted
from normplugin.hooks.cache import Cache, Facts
from normplugin.hooks.hook import Hook, name_of
from normplugin.hooks.installation import Installation
from normplugin.hooks.keys import key_of
from normplugin.hooks.sources import Source
from ov_normplugin.hook import contents, encryption
from ov_normplugin.hook.given import GivenModel

_installation = Installation("ov_normplugin", ov)
# A larger model in memory is rewritten sooner than it is told by its content.
_MOST_BYTES_TO_DIGEST = 256 << 20
_FILE = "model.xml"


class Rewrite(NamedTuple):
    """``model`` is an entry's file, an ``ov.Model``, or None for the original.

    There are no facts if rewriting failed.
    """

    facts: Facts
    model: Any = None
    key: str = ""
    is_cached: bool = False


class Rewrites(NamedTuple):
    """Those of one hook, for the CPU or for any device. ``kernels`` allows our own operation."""

    core: Any
    cache: Cache
    hook: Hook
    cpu: bool
    kernels: bool = False

    def of(self, given: GivenModel) -> Rewrite:
        if given.path:
            check_not_interrupted(given.path)
        try:
            with explained():
                files = given.files(self.cache)
                if files and (found := self._find(files.content)):
                    return found
        except NormpluginError:
            files = None  # OpenVINO has the error for a file that cannot be read.
        try:
            given.load()
        except Exception:
            if self.hook.bakes:
                raise
            return Rewrite({})  # The same goes for a model.
        try:
            with explained():
                if files and given.reads_alike_anywhere():
                    return self._keep(given, files.content, files)
                if content := self._digest(given.load()):
                    return self._find(content) or self._keep(given, content)
                return self.make(given)
        except NormpluginError as error:
            self.hook.give_up(error)
            return Rewrite({})

    def after_reading(self, given: GivenModel, read_key: str) -> Rewrite:
        """Most models need nothing more once they are read, and are then spared the digest.

        Should one have been edited in a way that the outline misses, it still runs as it is.
        """
        key = key_of(read_key, contents.outline(given.model), self.cpu, self.kernels)
        if read_key and (facts := self.cache.find(key)):
            return Rewrite(facts, is_cached=True)
        rewrite = self.of(given)
        if read_key and rewrite.facts and rewrite.model is None:
            self.cache.store(key, rewrite.facts)
        return rewrite

    def make(self, given: GivenModel) -> Rewrite:
        """Without the cache."""
        from ov_normplugin import kernel
        from ov_normplugin.document import OpenVinoDocument

        facts = self.hook.rewrite(
            document := OpenVinoDocument(given.load()), self.cpu, self.kernels
        )
        model = document.model() if document.changed else None
        if self.kernels and model is not None and kernel.is_in(model):
            facts["kernels"] = True
            kernel.teach(self.core)
        return Rewrite(facts, model)

    def _digest(self, model: Any) -> str | None:
        if not self.cache.limit or contents.size(model) > _MOST_BYTES_TO_DIGEST:
            return None
        try:
            return contents.digest(model)
        except (OSError, RuntimeError):
            return None

    def _key(self, content: str) -> str:
        return key_of(_installation.key(self.cache), self.hook.key, content, self.cpu, self.kernels)

    def _find(self, content: str) -> Rewrite | None:
        facts = self.cache.find(key := self._key(content))
        return None if facts is None else self._entry(key, facts)._replace(is_cached=True)

    def _entry(self, key: str, facts: Facts) -> Rewrite:
        if "kernels" in facts:
            from ov_normplugin import kernel

            kernel.teach(self.core)
        return Rewrite(facts, self.cache.folder / key / _FILE if facts["changed"] else None, key)

    def _keep(self, given: GivenModel, content: str, files: Source | None = None) -> Rewrite:
        """The first start also loads the entry, so that OpenVINO's own cache serves the second."""
        made, key = self.make(given), self._key(content)
        facts = made.facts | {"source": name_of(given.path)}
        is_kept = (
            (made.model is None or self._may_hold(made.model))
            and (files is None or files.is_current())
            and _installation.is_current()
            and self.cache.store(key, facts, lambda folder: self._write(made.model, folder))
        )
        return self._entry(key, facts) if is_kept else made

    def _may_hold(self, model: Any) -> bool:
        return self.cache.takes(contents.size(model)) and not encryption.shows_in_blobs(self.core)

    def _write(self, model: Any, folder: Path) -> None:
        if model is None:
            return
        try:
            ov.serialize(model, folder / _FILE)
            again = self.core.read_model(folder / _FILE)
        except RuntimeError as error:
            raise OSError(error) from error
        if not contents.shows_the_same(again, model):
            raise OSError("OpenVINO does not read the model as it wrote it")
