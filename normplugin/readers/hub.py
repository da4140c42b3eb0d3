"""Fetches ``hf://OWNER/NAME`` from Hugging Face. Nothing else in normplugin downloads."""

from __future__ import annotations

import glob
import os
from pathlib import Path

from normplugin.base.errors import NormpluginError, first_line
from normplugin.readers.folders import FILE_NAMES


def fetched(path: str | os.PathLike[str]) -> Path:
    """The local copy of ``hf://OWNER/NAME[@REVISION][/PATH]``, or any other path as it is."""
    # Its parts survive a Path, which drops a slash and on Windows turns them round.
    scheme, *parts = Path(path).parts or [""]
    if scheme != "hf:":
        return Path(path)
    address = "hf://" + "/".join(parts)
    if len(parts) < 2 or ".." in parts:
        raise NormpluginError(f"{address} names no model; write it like hf://microsoft/resnet-50")
    try:
        from huggingface_hub import snapshot_download
    except ImportError:
        raise NormpluginError(
            f"{address} needs the package huggingface_hub; install it, or download the config "
            "and name the file"
        ) from None

    name, _, revision = parts[1].partition("@")
    inside = parts[2:]
    wanted = ["/".join([*inside, each]) for each in FILE_NAMES]
    if inside:  # It may be a file, whose class a config.json beside it can name.
        wanted += ["/".join(inside), "/".join([*inside[:-1], "config.json"])]
    try:
        folder = snapshot_download(
            f"{parts[0]}/{name}",
            revision=revision or None,
            allow_patterns=[glob.escape(each) for each in wanted],
        )
    except Exception as error:  # Its own errors, and those of whichever HTTP library it uses.
        raise NormpluginError(
            f"{address} cannot be fetched ({first_line(error)}); check the name and the "
            "connection, and run `hf auth login` for a private or gated model"
        ) from None
    if not (local := Path(folder, *inside)).exists():
        raise NormpluginError(f"{address} holds no config by a usual name; add its path to this")
    return local
