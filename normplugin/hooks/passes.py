"""What the passes of both runtimes take."""

from __future__ import annotations

from normplugin.hooks.hook import Hook
from normplugin.inputs.geometry import Geometry
from normplugin.inputs.normalization import InputFormat, Normalization
from normplugin.inputs.requests import PerInput


class HookPass:
    """Stands before the runtime's own class among a pass's bases."""

    def __init__(
        self,
        normalization: PerInput[Normalization] = None,
        input_format: PerInput[InputFormat] = None,
        *,
        move_to_preprocess: bool = False,
        geometry: PerInput[Geometry | str] = None,
        freeze_weights: bool = False,
        output_normalization: PerInput[Normalization] = None,
        output_format: PerInput[InputFormat] = None,
    ) -> None:
        super().__init__()
        self._hook = Hook(
            normalization=normalization,
            input_format=input_format,
            move_to_preprocess=move_to_preprocess,
            geometry=geometry,
            freeze_weights=freeze_weights,
            output_normalization=output_normalization,
            output_format=output_format,
        ).checked()
