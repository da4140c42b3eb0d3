"""Where libraries keep a model's config."""

from __future__ import annotations

import re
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
    "am.mvn",
    "global_cmvn",
    "feats_stats.npz",
    "plans.json",
    "nnUNetPlans.json",
    "configs/inference.json",
    "configs/inference.yaml",
)
FILE_NAMES = TRANSFORMERS_NAMES + AGREEING_NAMES + OTHER_NAMES

# Hub repositories, MONAI and nnU-Net keep their models in these, one level under the config.
_SUBFOLDERS = re.compile("onnx|openvino|models|fold_([0-9]+|all)")


def around(model: Path) -> list[Path]:
    """The folders in which a model's config may lie, nearest first."""
    folder = model.parent
    is_inner = _SUBFOLDERS.fullmatch(folder.absolute().name)
    return [folder, folder.parent if folder.name else Path("..")] if is_inner else [folder]
