"""The `flow` predictor."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lfpcodec.predictors.base import Predictor, PredictorState

if TYPE_CHECKING:
    from lfpcodec.coding.parameters import Preset
    from lfpcodec.video.geometry import Geometry


class FlowPredictor(Predictor):
    two_sided = True
    portable = True
    summary = "motion hypotheses, a learned blend, and adaptation to the clip"

    def start(self, geometry: Geometry, preset: Preset = "slow", threads: int = 1) -> PredictorState:
        from lfpcodec.predictors.flow_state import FlowState  # imports numba

        return FlowState(geometry, preset, self.model, threads)
