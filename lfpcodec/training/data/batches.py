"""A pool of running sequences with their recurrent state, from which each update takes a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lfpcodec.errors import InputError
from lfpcodec.training.data.clips import Clip
from lfpcodec.training.data.sequences import augmented_sequence, moving_sequence, plain_sequence
from lfpcodec.training.frame_network import FrameNetwork, with_history
from lfpcodec.training.recipes import Recipe

_SAMPLERS = {"plain": plain_sequence, "moving": moving_sequence, "augmented": augmented_sequence}


class Batch(NamedTuple):
    """`frames` is [batch, history + unroll - 1, size, size], and `target` is the frame after them."""

    places: list[int]
    frames: Tensor
    target: Tensor
    state: tuple[Tensor, ...]


class SequencePool:
    def __init__(
        self,
        clips: Sequence[Clip],
        recipe: Recipe,
        network: FrameNetwork,
        random: np.random.Generator,
        device: torch.device,
    ) -> None:
        least = (recipe.unroll[1] + 1, 1, 1)
        if recipe.sampling != "augmented":
            least = (recipe.frames + 1, recipe.size, recipe.size)
        self._clips = [clip for clip in clips if np.greater_equal(clip.luma.shape, least).all()]
        if not self._clips:
            raise InputError("this recipe needs a training clip with at least {} frames of {}x{}".format(*least))
        self._recipe, self._history, self._random, self._device = recipe, network.history, random, device
        self._sequences = [self.new_sequence() for _ in range(recipe.pool * recipe.batch)]
        self._state = network.initial_state(torch.stack([sequence[:1] for sequence in self._sequences]))

    def new_sequence(self) -> Tensor:
        recipe = self._recipe
        sequence = _SAMPLERS[recipe.sampling](self._clips, recipe.size, recipe.frames + 1, self._random)
        return with_history(sequence, self._history).to(self._device)

    def take(self, unroll: int) -> Batch:
        """Moves some of the sequences on by `unroll` frames."""
        places = self._random.choice(len(self._sequences), self._recipe.batch, replace=False).tolist()
        length, runs = self._history + unroll, []
        for place in places:
            if len(self._sequences[place]) < length:
                self._sequences[place] = self.new_sequence()
                if self._random.random() >= self._recipe.carry:
                    for state in self._state:
                        state[place] = 0
            runs.append(self._sequences[place][:length])
            self._sequences[place] = self._sequences[place][unroll:]
        frames = torch.stack(runs)
        taken = tuple(state[places].contiguous(memory_format=torch.channels_last) for state in self._state)
        return Batch(places, frames[:, :-1], frames[:, -1:], taken)

    def keep(self, batch: Batch, state: Sequence[Tensor]) -> None:
        """Carries a batch's state on, as a constant."""
        for kept, new in zip(self._state, state, strict=True):
            kept[batch.places] = new.detach().float()
