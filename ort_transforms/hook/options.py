"""Reads a caller's ``SessionOptions``, which Python can neither copy nor list."""

import os
import weakref
from _thread import RLock  # threading's, without the time that its import takes.
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import onnxruntime

from normplugin.base.errors import NormpluginError
from ort_transforms.entries import entry
from ort_transforms.sessions import CPU, FOLDER_KEY, plain_session

# Azure's provider is in every build, and takes only operators of its own.
_BYSTANDERS = {"AzureExecutionProvider"}
# Entries that steer the runtime's own optimizer, or look at its work.
_STEERING = (
    "mlas.disable_kleidiai",
    "mlas.nchwc_depthwise_sliding",
    "mlas.nchwc_pointwise_conv_max_input_channel_batch",
    "optimization.constant_folding_max_output_size_in_bytes",
    "optimization.disable_specified_optimizers",
    "optimization.enable_cast_chain_elimination",
    "optimization.enable_gelu_approximation",
    "optimization.minimal_build_optimizations",
    "session.disable_aot_function_inlining",
    "session.disable_double_qdq_remover",
    "session.disable_qdq_constant_folding",
    "session.disable_quant_qdq",
    "session.enable_dq_matmulnbits_fusion",
    "session.enable_quant_qdq_cleanup",
    "session.gqa_value_layout",
    "session.graph_optimization_level",
    "session.graph_optimizations_loop_level",
    "session.max_shape_override",
    "session.qdq_matmulnbits_accuracy_level",
    "session.qdq_matmulnbits_block_size",
    "session.qdqisint8allowed",
    "session.strict_shape_type_inference",
    "session.x64quantprecision",
)

_locks: weakref.WeakKeyDictionary[Any, RLock] = weakref.WeakKeyDictionary()


def lock_of(options: Any) -> RLock:
    """Sessions that share options take turns, as some settings are changed for a moment."""
    lock = RLock()
    return lock if options is None else _locks.setdefault(options, lock)


def is_ort_format(source: Any, options: Any) -> bool:
    if declared := entry(options, "session.load_model_format"):
        return declared == "ORT"
    if isinstance(source, bytes):
        return source[4:8] == b"ORTM"
    return str(os.fspath(source)).lower().endswith(".ort")


def runs_on_cpu(providers: Sequence[Any] | None, options: Any) -> bool:
    """The first provider that is installed takes every node that it can."""
    if not providers:
        return options is None or not options.has_providers()
    usable = set(onnxruntime.get_available_providers()) - _BYSTANDERS
    names = (provider[0] if isinstance(provider, tuple) else provider for provider in providers)
    return next((name for name in names if name in usable), CPU) == CPU


def writes_a_context(options: Any) -> bool:
    return entry(options, "ep.context_enable") == "1"


def writes_the_model(options: Any) -> bool:
    path = options and options.optimized_model_filepath
    return bool(path or entry(options, "session.optimized_model_filepath"))


def optimizes_as_usual(options: Any) -> bool:
    return options is None or (
        options.graph_optimization_level == onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        and not any(entry(options, key) for key in _STEERING)
    )


@contextmanager
def reading_from(folder: str, options: Any) -> Iterator[None]:
    """Point the options at a folder of external data, for one load: it would redirect all."""
    if folder == (before := entry(options, FOLDER_KEY)):
        yield
        return
    options.add_session_config_entry(FOLDER_KEY, folder)
    try:
        yield
    finally:
        options.add_session_config_entry(FOLDER_KEY, before)


class Findings(NamedTuple):
    """What a session on a stand-in for the model shows of the options."""

    # The initializers that the options replace, so that the file's values must not be folded.
    overridden: list[str]
    fixes_sizes: bool = False
    # The session's own options, which may be changed. They lack providers and custom operators.
    copy: Any = None


def examine(options: Any, stand_in: bytes, names: list[str], lacking_data: bytes) -> Findings:
    """The stand-in's outputs are empty initializers, and its inputs have the open sizes.

    For a model with external data, ``lacking_data`` is a stand-in whose data file is nowhere.
    """
    if writes_a_context(options):  # Every session would write a file that must not exist yet.
        return Findings([])
    try:
        session = _open(stand_in, options)
        values = session._sess.run(names, {}, None) if names else []
    except Exception:
        # add_external_initializers refuses a stand-in, and does not say for which name.
        return Findings(names)
    can_hold_files = hasattr(options, "add_external_initializers_from_files_in_memory")
    if lacking_data and can_hold_files and _holds_data_files(options, lacking_data):
        raise NormpluginError(
            "the session options hold the external data in memory, where it cannot be read; "
            "rewrite the files beforehand"
        )
    copy = session.get_session_options()
    copy.enable_profiling = options.enable_profiling
    copy.optimized_model_filepath = options.optimized_model_filepath
    return Findings(
        [name for name, value in zip(names, values, strict=True) if value.size],
        any(isinstance(size, int) for fed in session.get_inputs() for size in fed.shape),
        copy,
    )


def _holds_data_files(options: Any, lacking_data: bytes) -> bool:
    """A file that is nowhere then fails in another way than with options that look on the disk."""

    def failure(options: Any) -> str | None:
        try:
            _open(lacking_data, options)
        except Exception as error:
            return str(error)
        return None

    on_disk = onnxruntime.SessionOptions()
    on_disk.log_severity_level = 4
    on_disk.add_session_config_entry(FOLDER_KEY, entry(options, FOLDER_KEY))
    return failure(options) != failure(on_disk)


def _open(model: bytes, options: Any) -> Any:
    writes = options.enable_profiling, options.optimized_model_filepath
    options.enable_profiling, options.optimized_model_filepath = False, ""
    try:
        return plain_session(model, options, enable_fallback=0)
    finally:
        options.enable_profiling, options.optimized_model_filepath = writes
