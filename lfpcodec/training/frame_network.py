"""The torch side of a frame network, which `lfpcodec train` can train and a plugin can provide."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lfpcodec.training.quantisation.quantised import NotQuantisableError, Quantised
from lfpcodec.training.rounding import PIXELS, Format


class State(NamedTuple):
    """A recurrent tensor at the frame's size. It starts as zeros."""

    channels: int
    format: Format = PIXELS


class FrameNetwork(nn.Module):
    """`forward(frames, *state)` returns `(output, *state)`, all [batch, channels, rows, columns].

    `frames` holds one plane of the last `history` frames, oldest first, with 8-bit sample s as (s - 128) / 128. The
    first frame stands in for those before it. `output` has one channel.
    """

    history: int = 1
    states: tuple[State, ...] = ()
    predicts_change: bool = False
    """Whether `output` is added to the last frame, rather than being the next frame."""

    def advance(self, frames: Tensor, /, *state: Tensor) -> tuple[Tensor, ...]:
        """The next state alone. Override this where that is cheaper than `forward`."""
        return tuple(self(frames, *state)[1:]) if state else ()

    def initial_state(self, frames: Tensor) -> tuple[Tensor, ...]:
        batch, _, rows, columns = frames.shape
        return tuple(frames.new_zeros(batch, rows, columns, s.channels).permute(0, 3, 1, 2) for s in self.states)


def as_frame_network(module: nn.Module) -> FrameNetwork:
    """Takes any other module to be a map from the last frame to the next."""
    return module if isinstance(module, FrameNetwork) else _Plain(module)


class _Plain(FrameNetwork):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, frames: Tensor) -> tuple[Tensor]:
        return (self.module(frames),)


class Unrolled(nn.Module):
    """Runs a network over several frames. Once calibrated, it rounds as the integer network will."""

    def __init__(self, network: FrameNetwork) -> None:
        super().__init__()
        self.network = network
        self.quantised: Quantised | None = None
        self.obstacle = ""
        """Why the network has no integer form, if it has none."""
        formats = [PIXELS, *(state.format for state in network.states)]
        try:
            self.quantised = Quantised(network, formats, formats)
        except NotQuantisableError as error:
            self.obstacle = str(error)

    @property
    def rounding(self) -> Quantised | None:
        return self.quantised if self.quantised and self.quantised.formats else None

    def forward(self, frames: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Feeds each run of `history` channels of `frames` in turn. Returns the last prediction and state."""
        *earlier, last = self._windows(frames)
        for window in earlier:
            state = self._advance(window, state)
        output, *state = (self.rounding or self.network)(last, *state)
        return output.float() + (last[:, -1:] if self.network.predicts_change else 0), tuple(state)

    @torch.no_grad()
    def calibrate(self, sequences: Iterable[Tensor]) -> list[tuple[Tensor, ...]]:
        """Starts rounding, at scales that suit the ends of these [batch, frames, rows, columns] sequences.

        Returns the network's inputs at those ends.
        """
        batches = []
        for frames in sequences:
            *earlier, last = self._windows(frames)
            state = self.network.initial_state(frames)
            for window in earlier:
                state = self.network.advance(window, *state)
            batches.append((last, *state))
        if self.quantised:
            self.quantised.calibrate(batches)
        return batches

    def _windows(self, frames: Tensor) -> list[Tensor]:
        history = self.network.history
        windows = (frames[:, first : first + history] for first in range(frames.shape[1] - history + 1))
        return [window.contiguous(memory_format=torch.channels_last) for window in windows]

    def _advance(self, frames: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if self.rounding and state:
            return self.rounding.compute((frames, *state), self.rounding.outputs[1:])
        return self.network.advance(frames, *state)


def with_history(sequence: Tensor, history: int) -> Tensor:
    """Repeats the first of [frames, rows, columns], so that it has a full window."""
    return torch.cat([sequence[:1].expand(history - 1, -1, -1), sequence])
