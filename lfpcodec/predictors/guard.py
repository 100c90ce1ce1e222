"""Keeps a plugin's faults from the codec, whose kernels trust the pictures that they are given."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from lfpcodec.coding.picture import PEAK, Errors, Picture
from lfpcodec.errors import LfpError, ModelError
from lfpcodec.predictors.base import Predictor, PredictorState

if TYPE_CHECKING:
    from collections.abc import Sequence

    from lfpcodec.coding.inter.compensation import Compensated
    from lfpcodec.coding.parameters import Preset
    from lfpcodec.video.geometry import Geometry


@contextmanager
def plugin_errors(name: str) -> Iterator[None]:
    """Turns whatever a plugin raises into one line that names it."""
    try:
        yield
    except LfpError:
        raise
    except (Exception, SystemExit) as error:
        raise ModelError(f"predictor {name!r} failed: {error!r}") from error


class GuardedPredictor(Predictor):
    def __init__(self, name: str, plugin: Predictor) -> None:
        super().__init__(name, plugin.model)
        self._plugin = plugin
        for trait in ("two_sided", "uses_motion", "portable", "summary"):
            setattr(self, trait, getattr(plugin, trait))

    def start(self, geometry: Geometry, preset: Preset = "slow", threads: int = 1) -> PredictorState:
        with plugin_errors(self.name):
            return _GuardedState(self.name, self._plugin.start(geometry, preset, threads), geometry)


class _GuardedState(PredictorState):
    def __init__(self, name: str, state: PredictorState, geometry: Geometry) -> None:
        self._name, self._state, self._shapes = name, state, geometry.shapes

    def observe(self, index: int, picture: Picture) -> None:
        with plugin_errors(self._name):
            self._state.observe(index, tuple(plane.copy() for plane in picture))

    def predict(self, index: int) -> Picture:
        with plugin_errors(self._name):
            return self._checked(self._state.predict(index))

    def refine(self, compensated: Compensated) -> Sequence[Picture]:
        with plugin_errors(self._name):
            pictures = [*map(self._checked, self._state.refine(compensated))]
        if len(pictures) > 5:
            raise ModelError(f"predictor {self._name!r} may refine a frame into 5 pictures at most")
        return pictures

    def expect_errors(self) -> Sequence[Errors]:
        with plugin_errors(self._name):
            if errors := tuple(self._state.expect_errors()):
                self._check(errors, tuple((rows // 4, columns // 4) for rows, columns in self._shapes))
            return [np.clip(plane, 0, PEAK**2).astype(np.int64) for plane in errors]

    def _checked(self, picture: Picture) -> Picture:
        self._check(picture, self._shapes)
        return tuple(np.clip(plane, 0, PEAK).astype(np.int16, order="C") for plane in picture)

    def _check(self, planes: Sequence[np.ndarray], shapes: tuple[tuple[int, int], ...]) -> None:
        if tuple(plane.shape for plane in planes) != shapes or any(plane.dtype.kind not in "iu" for plane in planes):
            raise ModelError(f"predictor {self._name!r} must return integer planes of shapes {shapes}")
