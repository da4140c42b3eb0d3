"""Where libraries keep a model's config."""

from __future__ import annotations

from pathlib import Path

# transformers reads the first of these that answers.
TRANSFORMERS_NAMES = ("processor_config.json", "preprocessor_config.json", "config.json")
# These must agree with that one and with each other.
AGREEING_NAMES = (
    "inference.yml",
    "inference.yaml",
    "infer_cfg.yml",
    "pipeline.json",
    "metadata.yaml",
    "normalization.json",
)
# Read only if none of those answers, as they often lie beside a port to another library.
OTHER_NAMES = (
    "open_clip_config.json",
    "deploy.yaml",
    "model.yml",
    "albumentations_config_eval.json",
)
FILE_NAMES = TRANSFORMERS_NAMES + AGREEING_NAMES + OTHER_NAMES

# Hub repositories and MONAI's bundles keep their models in these, one level under the config.
_SUBFOLDERS = ("onnx", "openvino", "models")


def around(model: Path) -> list[Path]:
    """The folders in which a model's config may lie, nearest first."""
    folder = model.parent
    is_inner = folder.absolute().name in _SUBFOLDERS
    return [folder, folder.parent if folder.name else Path("..")] if is_inner else [folder]
