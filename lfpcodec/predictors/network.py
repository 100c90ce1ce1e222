"""Predictors that run a frame network on each plane: the paper's networks, and any trained by `lfpcodec train`.

A frame network takes the last few frames as channels, oldest first, and its recurrent state. It returns the next
frame, or the change to the last one, and its new state. An 8-bit sample s stands for (s - 128) / 128.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lfpcodec.coding.picture import GREY, PEAK, WORKING_DEPTH, Picture, Plane, to_samples
from lfpcodec.errors import ModelError
from lfpcodec.predictors.base import Predictor, PredictorState

if TYPE_CHECKING:
    from lfpcodec.coding.parameters import Preset
    from lfpcodec.inference.executor import Executor
    from lfpcodec.inference.model import Model
    from lfpcodec.inference.network import Network
    from lfpcodec.video.geometry import Geometry

FRAME_NETWORK = "frame"
"""The name of a frame network in its model."""

MAX_HISTORY = 32
MAX_STATE_BYTES = 1024
"""The most recurrent state that a network may keep for each pixel."""

PlaneStep = Callable[[Plane], Plane]
"""Takes a plane of each frame in turn, and predicts that plane of the next frame."""


class NetworkPredictor(Predictor):
    portable = True
    summary = "a learned integer network, run on each plane"

    def __init__(self, name: str, model: Model | None = None) -> None:
        super().__init__(name, model)
        if model is None or FRAME_NETWORK not in model.networks:
            raise ModelError(f"predictor {name!r} needs a model with a frame network")
        check_frame_network(model.networks[FRAME_NETWORK])
        self._executor = partial(model.executor, FRAME_NETWORK)
        self._predicts_change = model.metadata.get("predicts_change") is True

    def start(self, geometry: Geometry, preset: Preset = "slow", threads: int = 1) -> PredictorState:
        executor = self._executor(threads)
        return EachPlane([_IntegerStep(executor, shape, self._predicts_change) for shape in geometry.shapes])


def check_frame_network(network: Network) -> None:
    (frames, *states), results = network.inputs, [network.values[output] for output in network.outputs]
    expected = [(1, 128, False, 1), *((s.channels, s.zero_point, s.cell, 1) for s in states)]
    if frames.cell or expected != [(r.channels, r.zero_point, r.cell, r.stride) for r in results]:
        raise ModelError("a frame network must map frames and a state to a frame and a state")
    if frames.channels > MAX_HISTORY or sum(s.channels * (1 + s.cell) for s in states) > MAX_STATE_BYTES:
        raise ModelError(f"a network may keep {MAX_HISTORY} frames, and {MAX_STATE_BYTES} bytes of state a pixel")


class EachPlane(PredictorState):
    """Predicts the planes apart, in display order. A frame is run only when the next one is asked for."""

    def __init__(self, steps: Sequence[PlaneStep]) -> None:
        self._steps = steps
        self._waiting: Picture | None = None
        self._prediction: Picture = ()

    def observe(self, index: int, picture: Picture) -> None:
        self.predict(index)
        self._waiting = picture

    def predict(self, index: int) -> Picture:
        if self._waiting is not None:
            self._prediction = tuple(step(plane) for step, plane in zip(self._steps, self._waiting, strict=True))
            self._waiting = None
        return self._prediction


class _IntegerStep:
    def __init__(self, executor: Executor, shape: tuple[int, int], predicts_change: bool) -> None:
        self._executor = executor
        self._predicts_change = predicts_change
        self._frames, *self._state = (
            np.full((1, *shape, value.channels), value.zero_point, value.dtype) for value in executor.network.inputs
        )
        self._started = False

    def __call__(self, plane: Plane) -> Plane:
        (samples,) = to_samples([plane], 8)
        self._frames[..., :-1] = self._frames[..., 1:] if self._started else samples[..., None]
        self._frames[..., -1] = samples
        self._started = True
        codes = np.empty((1, *plane.shape, 1), np.uint8)
        codes, *self._state = self._executor(self._frames, *self._state, reuse=[codes, *self._state])
        output = (codes[0, :, :, 0].astype(np.int16) - 128) << (WORKING_DEPTH - 8)
        prediction: Plane = np.clip(output + (plane if self._predicts_change else GREY), 0, PEAK).astype(np.int16)
        return prediction
