"""Makes a predictor from a plugin's torch module. Only such plugins make coding import torch."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch

from lfpcodec.coding.picture import GREY, PEAK, Plane
from lfpcodec.errors import ModelError
from lfpcodec.predictors.base import Predictor, PredictorState
from lfpcodec.predictors.network import EachPlane, NetworkPredictor
from lfpcodec.training.data.sequences import synthetic_sequences
from lfpcodec.training.frame_network import FrameNetwork, Unrolled, with_history
from lfpcodec.training.packaging import package
from lfpcodec.training.weights import build_network, fill

if TYPE_CHECKING:
    from lfpcodec.coding.parameters import Preset
    from lfpcodec.inference.model import Model
    from lfpcodec.video.geometry import Geometry


def module_predictor(name: str, model: Model | None) -> Predictor:
    """An integer predictor if the module is made of quantisable layers, and otherwise the module as it is."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # encoder and decoder must get the same weights, even from a module that draws them
        network = build_network(name, model.metadata.get("sizes", {}) if model else {}, predicts_change=False)
    if model is not None:
        own = network.state_dict()
        if set(own) != set(model.tables):
            raise ModelError(f"model {model.digest[:12]} is for another version of predictor {name!r}")
        weights = {key: torch.tensor(model.tables[key]).view(own[key].dtype).reshape(own[key].shape) for key in own}
        fill(network, weights, f"model {model.digest[:12]}")
    unrolled = Unrolled(network)
    if model is not None or not unrolled.quantised:
        return FloatPredictor(name, network, model)
    unrolled.calibrate(with_history(sequence, network.history)[None] for sequence in synthetic_sequences())
    return NetworkPredictor(name, package(name, unrolled, {}))


class FloatPredictor(Predictor):
    """Runs a frame network in float32, whose last bits depend on the platform and on torch's threads."""

    summary = "a torch module, run in float32 on each plane"

    def __init__(self, name: str, network: FrameNetwork, model: Model | None = None) -> None:
        super().__init__(name, model)
        self._unrolled = Unrolled(network).eval()

    def start(self, geometry: Geometry, preset: Preset = "slow", threads: int = 1) -> PredictorState:
        return EachPlane([_FloatStep(self._unrolled) for _ in geometry.shapes])


class _FloatStep:
    def __init__(self, unrolled: Unrolled) -> None:
        self._unrolled = unrolled
        self._frames: torch.Tensor | None = None

    @torch.inference_mode()
    def __call__(self, plane: Plane) -> Plane:
        network = self._unrolled.network
        frame = torch.from_numpy(plane.astype(np.float32))[None] / GREY - 1
        if self._frames is None:
            self._frames = with_history(frame, network.history)[None]
            self._state = network.initial_state(self._frames)
        else:
            self._frames = torch.cat([self._frames[:, 1:], frame[None]], dim=1)
        prediction, self._state = self._unrolled(self._frames, self._state)
        samples: Plane = ((prediction[0, 0].nan_to_num() + 1) * GREY).round().clamp(0, PEAK).short().numpy()
        return samples
