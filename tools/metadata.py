"""Writes what an installation of this checkout would leave beside the code, into a given folder.

That is its entry points, and ``requirements.txt`` with all that the tests need.
"""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
name, version = project["name"], project["version"]
info = Path(sys.argv[1], f"{name.replace('-', '_')}.dist-info")
info.mkdir(parents=True, exist_ok=True)
(info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
(info / "entry_points.txt").write_text(
    "".join(
        f"[{group}]\n" + "".join(f"{key} = {target}\n" for key, target in points.items())
        for group, points in project["entry-points"].items()
    )
)
requirements = project["dependencies"] + project["optional-dependencies"]["test"]
Path(sys.argv[1], "requirements.txt").write_text("\n".join(requirements) + "\n")
