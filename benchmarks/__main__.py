"""Builds the models, and prints the tables of the manual. Run it on an idle machine."""

import argparse
from contextlib import nullcontext

from benchmarks import models, pages

PARTS = ("speed", "inputs", "frames", "outputs", "starting", "rapidocr", "cost", "quantized")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--models", nargs="+", choices=models.BUILDERS, default=models.BUILDERS)
    parser.add_argument("--peers", nargs="*", choices=("onnxslim", "onnxsim"), default=["onnxslim"])
    parser.add_argument("--loads", type=int, default=5, help="fresh loads of each model")
    parser.add_argument(
        "--minutes", type=float, default=60, help="fewer loads, to end speed by then"
    )
    parser.add_argument("--write", action="store_true", help="put the tables and chart into docs/")
    options = parser.parse_args()
    from benchmarks import cost, inputs, outputs, quantized, rapidocr, speed, starting

    chart = pages.DOCS / "performance.svg" if options.write else None
    runs = {
        "speed": lambda: speed.run(
            options.models, options.peers, options.loads, options.minutes, chart
        ),
        "inputs": lambda: inputs.run(options.loads),
        "frames": lambda: inputs.run_frames(options.loads),
        "outputs": lambda: outputs.run(options.loads),
        "starting": starting.run,
        "rapidocr": rapidocr.run,
        "cost": cost.run,
        "quantized": quantized.run,
    }
    for part in options.parts:
        with pages.updated() if options.write else nullcontext():
            runs[part]()
        print()


main()
