"""Compiles the native kernels into the wheel, for the platform that NORMPLUGIN_PLATFORM names.

Without that variable the wheel is for this machine, and is pure Python if compiling fails.
"""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parent))

from normplugin.native import build, library

PLATFORM = os.environ.get("NORMPLUGIN_PLATFORM")


class KernelsHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return ["ziglang>=0.17"] if build.takes_zig(PLATFORM) else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        place, editable = library.path_for(PLATFORM or library.HOST), version == "editable"
        tag = {"tag": f"py3-none-{build.WHEELS[PLATFORM]}"} if PLATFORM else {"infer_tag": True}
        self._scratch = tempfile.TemporaryDirectory()
        try:
            built = build.build(
                None if editable else Path(self._scratch.name, place.name), PLATFORM
            )
        except build.BuildError as error:
            if PLATFORM:
                raise
            self.app.display_warning(f"Installing without the native kernels: {error}")
            return
        if not editable:
            build_data["force_include"][str(built)] = "/".join(place.parts[-5:])
            build_data.update(pure_python=False, **tag)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
