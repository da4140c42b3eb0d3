"""``normplugin library``."""

from __future__ import annotations

import typer

from normplugin.cli.common import app, examples
from normplugin.cli.scripting import tell
from normplugin.native.library import LIBRARY, require


@app.command(epilog=examples("library"))
def library() -> None:
    """Print the path of the library that runs a file written with --native."""
    require()
    tell(library=str(LIBRARY))
    typer.echo(LIBRARY)
