"""A pass for Olive. ``python -m ort_transforms.olive FILE`` writes the config that registers it."""

from __future__ import annotations

import argparse
import json
import logging
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from olive.model import ONNXModelHandler
from olive.model.utils import resolve_onnx_path
from olive.package_config import OlivePackageConfig
from olive.passes import Pass
from olive.passes.pass_config import PassConfigParam

from normplugin.base.errors import NormpluginError, check_choice, first_line
from normplugin.base.report import printable

# ``extract`` is not among them, as its settings would have nowhere to go.
_COMMANDS = ("optimize", "bake", "lower", "fuse")
_FACTS = ("command", "changes", "refusals", "notes", "warnings", "verification")
_log = logging.getLogger("olive.passes.normplugin")


class Normplugin(Pass):  # type: ignore[misc]
    """Runs a normplugin command on an ONNX model, so that every flag means what it does there."""

    @classmethod
    def _default_config(cls, accelerator_spec: Any) -> dict[str, Any]:
        return {
            "command": PassConfigParam(
                type_=str, default_value="optimize", description=f"One of {', '.join(_COMMANDS)}."
            ),
            "flags": PassConfigParam(
                type_=list[str | int | float],
                default_value=[],
                description='The flags of the command, such as ["--preset", "imagenet"].',
            ),
            "strict": PassConfigParam(
                type_=bool, default_value=True, description="Fail if the model cannot be verified."
            ),
        }

    def _run_for_config(self, model: Any, config: Any, output_model_path: str) -> Any:
        check_choice("command", config.command, _COMMANDS)
        if not isinstance(model, ONNXModelHandler):
            raise NormpluginError(
                "the Normplugin pass takes ONNX models; put it after OnnxConversion"
            )
        output = Path(resolve_onnx_path(output_model_path, Path(model.model_path).name))
        flags = [str(flag) for flag in config.flags or ()]
        if config.strict and "--no-verify" not in flags:
            flags.append("--strict")
        result = _run(config.command, Path(model.model_path), output, flags)
        if model.constant_inputs_path:
            shutil.copyfile(
                model.constant_inputs_path, output.with_name(model.constant_inputs_file_name)
            )
        facts = {key: result[key] for key in _FACTS}
        return ONNXModelHandler(
            model_path=output.parent,
            onnx_file_name=output.name,
            inference_settings=model.inference_settings,
            use_ort_extensions=model.use_ort_extensions,
            constant_inputs_file_name=model.constant_inputs_file_name,
            model_attributes={**(model.model_attributes or {}), "normplugin": facts},
        )


def _run(command: str, source: Path, output: Path, flags: list[str]) -> dict[str, Any]:
    words = [command, "--json", str(source.absolute()), *flags, "-o", str(output)]
    done = subprocess.run(
        [sys.executable, "-P", "-m", "normplugin", *words], capture_output=True, errors="replace"
    )
    try:
        result: dict[str, Any] = json.loads(done.stdout)
    except ValueError as error:
        cause = first_line(done.stderr[-240:] or f"exit status {done.returncode}")
        raise NormpluginError(f"normplugin {command} gave no result: {cause}") from error
    if result["error"]:
        raise NormpluginError(result["error"])
    verdict = result["verification"] or {"verdict": "not verified", "reason": "--no-verify"}
    said = ": ".join(filter(None, (verdict["verdict"], verdict["reason"])))
    if not result["ok"]:
        remedy = "run the command by itself for the details"
        if verdict["verdict"] == "not verified":
            remedy = 'add --shape or --images to "flags", or set "strict" to false'
        raise NormpluginError(f"normplugin {command} wrote nothing (verdict: {said}); {remedy}")
    level = logging.INFO if verdict["verdict"] == "match" else logging.WARNING
    changes = len(result["changes"])
    _log.log(level, "normplugin %s: %d changes, verdict: %s", command, changes, printable(said))
    for message in result["warnings"]:
        _log.warning("normplugin %s: %s", command, printable(message))
    return result


def _package_config() -> str:
    """A package config takes the place of Olive's own, so it must list Olive's passes too."""
    config = json.loads(Path(OlivePackageConfig.get_default_config_path()).read_bytes())
    anywhere = ("supported_providers", "supported_accelerators", "supported_precisions")
    config["passes"]["Normplugin"] = {
        "module_path": "ort_transforms.olive.Normplugin",
        **{key: ["*"] for key in anywhere},
    }
    return json.dumps(config, indent=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m ort_transforms.olive")
    parser.add_argument("file", type=Path, help="where to write the --package-config of olive run")
    parser.parse_args().file.write_text(_package_config(), encoding="utf-8")
