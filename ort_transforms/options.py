"""Reads a caller's ``SessionOptions``, which Python can neither copy nor list."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Collection
from typing import Any

FOLDER_KEY = "session.model_external_initializers_file_folder_path"

_locks: weakref.WeakKeyDictionary[Any, threading.RLock] = weakref.WeakKeyDictionary()


def lock_of(options: Any) -> threading.RLock:
    """Sessions that share options take turns, as the folder key is set for one at a time."""
    lock = threading.RLock()
    return lock if options is None else _locks.setdefault(options, lock)


def entry(options: Any, key: str) -> str:
    try:
        return "" if options is None else str(options.get_session_config_entry(key))
    except RuntimeError:
        return ""


def is_ort_format(source: Any, options: Any) -> bool:
    if declared := entry(options, "session.load_model_format"):
        return declared == "ORT"
    if isinstance(source, bytes):
        return source[4:8] == b"ORTM"
    return str(os.fspath(source)).lower().endswith(".ort")


def overridden(options: Any, names: Collection[str], session: Callable[..., Any]) -> set[str]:
    """The initializers that the options replace, so that the file's values must not be folded.

    They show in a model whose outputs are empty initializers of the same names.
    """
    if not names or not _can_be_asked(options):
        return set()
    try:
        values = _run(_stand_in(names), options, session)
    except Exception as error:
        # add_external_initializers refuses a stand-in, and does not say for which name.
        return set(names) if "initializer" in str(error) else set()
    return {name for name, value in zip(names, values, strict=True) if value.size}


def holds_data_files(options: Any, session: Callable[..., Any]) -> bool:
    """Whether external data comes from memory. A file that is nowhere then fails differently."""
    if _can_be_asked(options):
        try:
            _run(_stand_in(["weight"], "no such file"), options, session)
        except Exception as error:
            return "FromFilesInMemory" in str(error)
    return False


def _can_be_asked(options: Any) -> bool:
    # With this key, every session writes a file that must not exist yet.
    return options is not None and entry(options, "ep.context_enable") != "1"


def _run(model: bytes, options: Any, session: Callable[..., Any]) -> Any:
    with lock_of(options):
        writes = options.enable_profiling, options.optimized_model_filepath
        options.enable_profiling, options.optimized_model_filepath = False, ""
        try:
            return session(model, options, enable_fallback=0).run(None, {})
        finally:
            options.enable_profiling, options.optimized_model_filepath = writes


def _stand_in(names: Collection[str], location: str | None = None) -> bytes:
    from onnx import TensorProto, helper

    outputs = [helper.make_empty_tensor_value_info(name) for name in names]
    empty = [TensorProto(name=name, data_type=TensorProto.INT8, dims=[0]) for name in names]
    for tensor in empty if location else ():
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=location)
    graph = helper.make_graph([], "stand-in", [], outputs, empty)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    return model.SerializeToString()
