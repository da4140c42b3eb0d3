"""Compiles the native kernels into the wheel. Without a compiler, the wheel is pure Python."""

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # Importing the package would need its dependencies.
        script = runpy.run_path(str(Path(self.root, "normplugin/native/build.py")))
        library, editable = script["LIBRARY"], version == "editable"
        self._scratch = tempfile.TemporaryDirectory()
        target = library if editable else Path(self._scratch.name, library.name)
        try:
            script["build"](target)
        except script["BuildError"] as error:
            self.app.display_warning(f"Installing without the native kernels: {error}")
            return
        if not editable:
            build_data["force_include"][str(target)] = library.relative_to(self.root).as_posix()
            build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
