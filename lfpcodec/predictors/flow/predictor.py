"""The `flow` predictor."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lfpcodec.errors import ModelError
from lfpcodec.predictors.base import Predictor, PredictorState
from lfpcodec.predictors.flow.networks import BLENDS, REFINEMENTS, Blend

if TYPE_CHECKING:
    from lfpcodec.coding.parameters import Preset
    from lfpcodec.inference.model import Model
    from lfpcodec.inference.network import Network
    from lfpcodec.video.geometry import Geometry


class FlowPredictor(Predictor):
    two_sided = True
    uses_motion = True
    portable = True
    summary = "motion hypotheses, a learned blend, and adaptation to the clip"

    def __init__(self, name: str, model: Model | None = None) -> None:
        super().__init__(name, model)
        if model is None:
            raise ModelError(f"predictor {name!r} needs a model")
        self._model = model
        for key, blend in (BLENDS | REFINEMENTS).items():
            if not _fits(model.networks.get(key), blend):
                raise ModelError(f"model {model.digest[:12]} lacks the network {key!r} that this version of flow needs")

    def start(self, geometry: Geometry, preset: Preset = "slow", threads: int = 1) -> PredictorState:
        from lfpcodec.predictors.flow.state import FlowState  # imports numba

        return FlowState(geometry, preset, self._model, threads)


def _fits(network: Network | None, blend: Blend) -> bool:
    """The kernels trust these shapes, and a stream may bring its own model."""
    if network is None:
        return False
    ports = [*network.inputs, *(network.values[output] for output in network.outputs)]
    return [(port.channels, port.cell, port.stride) for port in ports] == [(channels, False, 1) for channels in blend]
