"""The Hugging Face config beside a baked model, with which optimum would preprocess again."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import typer

from normplugin.base import files
from normplugin.base.errors import NormpluginError
from normplugin.base.report import printable, warning
from normplugin.cli.job import Job
from normplugin.cli.scripting import tell
from normplugin.pipeline.pipeline import Pipeline
from normplugin.pipeline.steps import Spatial
from normplugin.readers.folders import around
from normplugin.readers.suiting import FILE_NAMES, HubConfig, Needs, original


@dataclass
class Neighbours:
    """``rewrites`` holds, for each file to write, the original config and the one that suits."""

    warnings: list[str] = field(default_factory=list)
    rewrites: dict[Path, tuple[HubConfig, HubConfig]] = field(default_factory=dict)

    def write(self) -> None:
        for path, (former, suited) in self.rewrites.items():
            content = former.path.read_bytes()
            kept = _place_for(content, path)
            for target, data in ((kept, content), (path, suited.text(kept).encode())):
                with files.staged(target, None, list) as place:
                    place.write_bytes(data)
            typer.echo(printable(f"Wrote {path}, and kept the former one as {kept.name}"))
        tell(configs=[str(path) for path in self.rewrites])


def of(inputs: Mapping[str, Pipeline], job: Job, config: Path | None, rewrite: bool) -> Neighbours:
    model, output, copied = job.model, job.output, job.in_folder
    pipeline = next((each for each in inputs.values() if each.is_baked), None)
    if pipeline is None:
        return Neighbours()
    needs, found = _needs(pipeline), Neighbours()
    folder, beside = _around(output)
    home, at_source = _around(model)
    if at_source and (copied or (rewrite and not beside)):
        beside = at_source
        folder = output.parent.parent if copied and home != model.parent else output.parent
    if not rewrite:
        found.warnings = [
            warning(
                f"optimum and transformers read {folder / each.path.name}, which "
                f"{' and '.join(faults)}; add --write-config to write the one that suits."
            )
            for each in beside
            if (faults := each.faults(needs))
        ]
        return found

    named = {each.path.name: each for each in beside}
    if not named and config:
        given = _in(config) or filter(None, [HubConfig.at(config)])
        named = {FILE_NAMES["image_processor" not in each.data]: each for each in given}
    if not named:
        raise NormpluginError(
            "--write-config rewrites a Hugging Face preprocessor_config.json, and there is none "
            "beside the model; name it with --config, or drop the flag"
        )
    for name, each in named.items():
        former = HubConfig.at(original(each.path)) or each
        suited = former.suited(needs)
        found.rewrites[folder / name] = former, suited
        faults = suited.faults(needs) + ["gives channels first"] * (pipeline.outer.layout == "nhwc")
        if faults:
            found.warnings.append(
                warning(
                    f"no {name} can suit this model, as its processor still "
                    f"{' and '.join(faults)}; feed the model yourself, or bake with other flags."
                )
            )
    return found


def _needs(pipeline: Pipeline) -> Needs:
    rescale = None if not pipeline.changes_values else 1 / 255 if pipeline.outer.white == 1 else 1
    color = pipeline.outer.color or pipeline.inner.color
    if pipeline.swaps and not pipeline.outer.color:
        color = color[::-1] if color else "bgr"
    return Needs(rescale, color, bool(pipeline.all(Spatial)))


def _around(model: Path) -> tuple[Path, list[HubConfig]]:
    """The folder in which a loader would look for this model's config, and what it finds."""
    folder = next(filter(_in, around(model)), model.parent)
    return folder, _in(folder)


def _in(folder: Path) -> list[HubConfig]:
    return [each for name in FILE_NAMES if (each := HubConfig.at(folder / name))]


def _place_for(content: bytes, path: Path) -> Path:
    """A name beside ``path`` that is free, or holds this content already."""
    marks = (f"original{n if n > 1 else ''}" for n in count(1))
    places = (path.with_suffix(f".{mark}.json") for mark in marks)
    return next(p for p in places if not p.exists() or (p.is_file() and p.read_bytes() == content))
