"""The predictor that copies the last frame."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lfpcodec.predictors.base import Predictor, PredictorState

if TYPE_CHECKING:
    from lfpcodec.coding.parameters import Preset
    from lfpcodec.coding.picture import Picture
    from lfpcodec.video.geometry import Geometry


class PreviousPredictor(Predictor):
    portable = True
    summary = "copies the last frame"

    def start(self, geometry: Geometry, preset: Preset = "slow", threads: int = 1) -> PredictorState:
        return _LastFrame()


class _LastFrame(PredictorState):
    def observe(self, index: int, picture: Picture) -> None:
        self._last = picture

    def predict(self, index: int) -> Picture:
        return self._last
