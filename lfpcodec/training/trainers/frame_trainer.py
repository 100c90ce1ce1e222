"""Trains a frame network: one of the paper's, or a plugin's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lfpcodec.inference.model import Model
from lfpcodec.training.data.batches import SequencePool
from lfpcodec.training.data.clips import Clip
from lfpcodec.training.frame_network import FrameNetwork, Unrolled
from lfpcodec.training.packaging import package
from lfpcodec.training.quantisation.weight_rounding import round_together
from lfpcodec.training.recipes import Recipe
from lfpcodec.training.trainers.losses import LOSSES
from lfpcodec.training.trainers.trainer import Trainer
from lfpcodec.training.trainers.validation import validate

CALIBRATION_SEQUENCES = 48
_SIDE = 40


class FrameTrainer(Trainer):
    def __init__(
        self, network: FrameNetwork, recipe: Recipe, clips: Sequence[Clip], seed: Sequence[int], device: torch.device
    ) -> None:
        self._unrolled = unrolled = Unrolled(network)
        super().__init__(network, unrolled, [unrolled.quantised] if unrolled.quantised else [], recipe, seed, device)
        self._shared_random = np.random.default_rng(seed)
        self._pool = SequencePool(clips, recipe, network, self._random, device)

    def _next_loss(self) -> tuple[Tensor, int]:
        unroll = int(self._shared_random.integers(*self.recipe.unroll, endpoint=True))
        batch = self._pool.take(unroll)
        prediction, state = self._forward(batch.frames, batch.state)
        self._pool.keep(batch, state)
        return LOSSES[self.recipe.loss](prediction - batch.target), unroll * self.recipe.batch

    def _calibrate(self) -> None:
        (quantised,), length = self.quantised, self._unrolled.network.history + 8
        sequences = [self._pool.new_sequence()[None, :length, :_SIDE, :_SIDE] for _ in range(CALIBRATION_SEQUENCES)]
        batches = self._unrolled.calibrate(sequence[:, :-1] for sequence in sequences)
        round_together(quantised, batches)
        frames, *state = (torch.cat(inputs) for inputs in zip(*batches, strict=True))
        targets = torch.cat([sequence[:, -1:] for sequence in sequences])
        quantised.refine_scales(lambda: LOSSES[self.recipe.loss](self._unrolled(frames, state)[0] - targets).item())

    def validate(self, clips: Sequence[Clip]) -> dict[str, float]:
        return validate(self._unrolled, clips, self.device)

    def package(self, name: str, notes: Mapping[str, Any]) -> Model:
        return package(name, self._unrolled, notes)
