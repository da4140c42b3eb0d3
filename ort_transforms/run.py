"""Runs a model on the CPU, for verification and timing."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnxruntime

from normplugin.adapter.document import Feeds, Mode, Runner, told_apart
from normplugin.native import library
from ort_transforms import kernels
from ort_transforms.sessions import CPU, FOLDER_KEY, plain_session


def open_file(path: Path, mode: Mode) -> Runner:
    if mode != "exact":
        return runner(str(path), None, mode == "optimized", arena=False)
    from ort_transforms.referee import widened

    return runner(widened(path), str(path.parent), optimized=False, arena=False)


def runner(
    source: bytes | str,
    folder: str | None,
    optimized: bool,
    scratch: object = None,
    arena: bool = True,
) -> Runner:
    """``scratch`` owns the model's temporary files, and lives as long as the runner."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # An idle session would otherwise keep a core busy while its rival is timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # An arena keeps the most that a run has needed, for each of several sessions.
    options.enable_cpu_mem_arena = arena
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if folder:
        options.add_session_config_entry(FOLDER_KEY, folder)
    if library.available():  # For a file that was written with --native.
        kernels.register(options)
    session = plain_session(source, options, [CPU], enable_fallback=0)
    names = told_apart([output.name for output in session.get_outputs()])

    def run(feeds: Feeds, _scratch: object = scratch) -> dict[str, Any]:
        return dict(zip(names, session.run(None, dict(feeds)), strict=True))

    return run
