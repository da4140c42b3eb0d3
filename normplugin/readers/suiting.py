"""The Hugging Face config that leaves out what a baked model now does itself."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from normplugin.base.errors import NormpluginError
from normplugin.pipeline.steps import Pad
from normplugin.readers import huggingface
from normplugin.readers.loading import model_type
from normplugin.readers.parsing import section_if_good
from normplugin.readers.reading import Reading, Steps
from normplugin.readers.section import Section

FILE_NAMES = ("processor_config.json", "preprocessor_config.json")
# In a config that we wrote, this key names the file that holds the former one.
_FORMER = "normplugin_original"


@dataclass(frozen=True)
class Needs:
    """What a baked model takes. ``rescale`` is None if the config's own numbers still apply."""

    rescale: float | None
    color: str | None
    resizes_itself: bool


@dataclass(frozen=True)
class HubConfig:
    path: Path
    data: dict[str, Any]

    @classmethod
    def at(cls, path: Path) -> HubConfig | None:
        """None unless the file is a processor's config that we can follow."""
        config = cls(path, section_if_good(path).data)
        return config if config._reading() else None

    def suited(self, needs: Needs) -> HubConfig:
        """With the steps turned off that the model has taken over."""
        config = self
        if needs.rescale is not None:
            config = config._if_it_matters(include_top=False, rescale_offset=False, offset=False)
            config = config._if_it_matters(do_ceptral_normalize=False)
            config = config._having(do_normalize=False, do_rescale=needs.rescale != 1)
            config = config._having(rescale_factor=needs.rescale) if needs.rescale != 1 else config
        if needs.resizes_itself:
            config = config._having(do_resize=False, do_center_crop=False)
            config = config._if_it_matters(do_thumbnail=False, do_pad=False)
        if needs.color in ("rgb", "bgr"):
            config = config._if_it_matters(do_flip_channel_order=needs.color == "bgr")
        return config

    def faults(self, needs: Needs) -> list[str]:
        """What a processor with this config does that the model must not get."""
        found, faults = self._reading(), []
        assert found
        if needs.rescale is not None:
            factors = ((found.rescale or 1) / std / needs.rescale for std in found.std)
            scales = not all(math.isclose(factor, 1, rel_tol=1e-5) for factor in factors)
            if any(found.mean) or scales or found.after:
                faults.append("normalizes a second time")
        steps = _steps(found)
        if needs.resizes_itself and steps != ():
            faults.append("resizes a second time")
        elif needs.rescale and any(isinstance(s, Pad) and s.normalized for s in steps or ()):
            faults.append("pads with a value that is meant for the normalized image")
        if needs.color not in (None, "gray", found.color):
            faults.append(f"gives {found.color} where the model takes {needs.color}")
        return faults

    def text(self, former: Path) -> str:
        return json.dumps(self.data | {_FORMER: former.name}, indent=2) + "\n"

    def _having(self, **keys: object) -> HubConfig:
        part = huggingface.nested_under(Section(self.data))
        changed = {part: self.data[part] | keys} if part else keys
        return HubConfig(self.path, self.data | changed)

    def _if_it_matters(self, **switches: bool) -> HubConfig:
        """Few processors know these switches, and DETR needs its do_pad for the mask."""
        config = self
        for key, value in switches.items():
            other = config._having(**{key: value})
            if other._reading() and other._effect() != config._effect():
                config = other
        return config

    def _reading(self) -> Reading | None:
        with suppress(NormpluginError):
            return huggingface.read(Section(self.data), lambda: model_type(self.path))
        return None

    def _effect(self) -> object:
        return (found := self._reading()) and (found, _steps(found))


def original(path: Path) -> Path:
    """The config that a file or a folder held before we rewrote it, or else ``path`` itself."""
    for file in [path / name for name in FILE_NAMES] + [path]:
        name = section_if_good(file).data.get(_FORMER) if file.suffix == ".json" else None
        if isinstance(name, str) and HubConfig.at(former := file.parent / Path(name).name):
            return former
    return path


def _steps(found: Reading) -> Steps | None:
    """None if it sizes the image in a way that we cannot follow."""
    with suppress(NormpluginError):
        return found.steps()
    return None
