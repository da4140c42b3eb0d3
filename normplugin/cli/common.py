"""The application, and what its commands share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from normplugin.base.budget import TIMEOUT
from normplugin.base.errors import NormpluginError, check_choice
from normplugin.cli.options import App

if TYPE_CHECKING:
    from normplugin.adapter.document import Document

app = App(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    help="Make normalization right, visible and free, for ONNX Runtime and OpenVINO.",
)


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  normplugin {line}" for line in lines)


Model = Annotated[
    Path, typer.Argument(help="An .onnx or .xml file, or a folder of them.", show_default=False)
]
Shape = Annotated[
    list[str] | None,
    typer.Option(metavar="[NAME=]1,3,224,224", help="Sizes for a dynamic input; may be repeated."),
]
Samples = Annotated[
    list[Path] | None,
    typer.Option("--images", "--arrays", help="Image, .npy or .npz files, or a folder of them."),
]
Tolerance = Annotated[
    float | None,
    typer.Option(help="The relative difference that still matches, such as 0.2 for int8."),
]
Timeout = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help=f"For one run in verification; {TIMEOUT:g} by default."),
]
Memory = Annotated[
    float | None,
    typer.Option(metavar="GB", help="For verification; by default 4, and more for large models."),
]
Opset = Annotated[int | None, typer.Option(help="Also move an ONNX model to this opset.")]
Native = Annotated[
    bool, typer.Option("--native", help="Use our own operators; see 'normplugin library'.")
]
Freeze = Annotated[
    bool,
    typer.Option("--freeze-weights", help="Take weights that are listed as inputs as constants."),
]
Runtime = Annotated[
    str | None, typer.Option(help="onnxruntime or openvino. By default, the file's own runtime.")
]
_EXTENSIONS = {"onnxruntime": Path("any.onnx"), "openvino": Path("any.xml")}
# Formats that only OpenVINO reads.
_READ_AS = dict.fromkeys((".tflite", ".pb", ".pdmodel"), _EXTENSIONS["openvino"])


def like_runtime(runtime: str | None) -> Path | None:
    check_choice("runtime", runtime, _EXTENSIONS)
    return _EXTENSIONS.get(runtime or "")


def load(path: Path, like: Path | None = None, freeze: bool = False) -> Document[Any]:
    """Read a model with the adapter of its own extension, or of ``like``'s."""
    from normplugin.adapter import discovery
    from normplugin.base.sniff import open_problem
    from normplugin.verbs.importing import load_lowered

    if like and path.suffix.lower() == ".xml" and like.suffix.lower() == ".onnx":
        raise NormpluginError("an OpenVINO model cannot become ONNX; write an .xml file")
    if not path.is_file():
        raise NormpluginError(open_problem(path))
    adapter = discovery.for_path(like or _READ_AS.get(path.suffix.lower(), path))
    document = load_lowered(adapter, path)
    if freeze:
        document.freeze_weights()
    return document


def load_to_run(path: Path, other: Path) -> Document[Any]:
    """Read a model for its own runtime or, if that is not installed, for that of ``other``."""
    from normplugin.adapter import discovery

    like = other if other.suffix.lower() == ".xml" else None
    return discovery.reference(path, lambda path: load(path, like))


def note(text: object) -> None:
    """Reports go to standard error, so that standard output carries data alone."""
    typer.echo(str(text), err=True)
