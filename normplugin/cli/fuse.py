"""``normplugin fuse``."""

from __future__ import annotations

from normplugin import verbs
from normplugin.cli.common import Opset, app, examples
from normplugin.cli.job import Job
from normplugin.cli.writing import writes


@app.command(
    epilog=examples("fuse model.onnx -o fused.onnx", "fuse half.onnx -o fused.onnx --opset 17")
)
@writes
def fuse(job: Job, opset: Opset = None) -> None:
    """Write every norm as its operator, for runtimes that want them whole."""
    document = job.open()
    job.finish(document, verbs.fuse(document, opset))
