"""The three networks of the frame prediction paper. The default sizes are the paper's.

Yilmaz and Tekalp, "Effect of Architectures and Training Methods on the Performance of Learned Video Frame
Prediction", 2019.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from lfpcodec.training.frame_network import FrameNetwork, State
from lfpcodec.training.layers import CellOutput, CellUpdate, Conv, JointConv, ResidualBlock, Table
from lfpcodec.training.rounding import CELL


class Crnn(FrameNetwork):
    """Two convolutional recurrent layers, residual blocks and a linear output.

    `rescale` does nothing in float. In integers it lets the blocks' sums outgrow the hidden state's range.
    """

    def __init__(self, channels: int = 64, blocks: int = 8) -> None:
        super().__init__()
        self.states = (State(channels), State(channels))
        self.first = JointConv(1, channels, channels)
        self.second = JointConv(channels, channels, channels)
        self.tanh = Table(torch.tanh)
        self.rescale = Table(nn.Identity())
        self.blocks = nn.Sequential(*(ResidualBlock(channels) for _ in range(blocks)))
        self.output = Conv(channels, 1)
        _start_quietly(self, self.output)
        _start_as_delay_line(self.first.input.weight, self.first.state.weight)
        nn.init.orthogonal_(self.second.input.weight, 1.2)
        nn.init.orthogonal_(self.second.state.weight, 0.2)

    def advance(self, frames: Tensor, /, *state: Tensor) -> tuple[Tensor, ...]:
        first = self.tanh(self.first(frames, state[0]))
        return first, self.tanh(self.second(first, state[1]))

    def forward(self, frames: Tensor, first: Tensor, second: Tensor) -> tuple[Tensor, ...]:
        state = self.advance(frames, first, second)
        return self.output(self.blocks(self.rescale(state[1]))), *state


class Clstm(FrameNetwork):
    """`Crnn` with four gates in each recurrent layer."""

    def __init__(self, channels: int = 64, blocks: int = 8) -> None:
        super().__init__()
        self.states = (State(channels), State(channels, CELL)) * 2
        self.first = JointConv(1, channels, 4 * channels)
        self.second = JointConv(channels, channels, 4 * channels)
        self.update = CellUpdate()
        self.read = CellOutput()
        self.rescale = Table(nn.Identity())
        self.blocks = nn.Sequential(*(ResidualBlock(channels) for _ in range(blocks)))
        self.output = Conv(channels, 1)
        _start_quietly(self, self.output)
        candidates = slice(2 * channels, 3 * channels)
        _start_as_delay_line(self.first.input.weight[candidates], self.first.state.weight[candidates])
        for layer in (self.first, self.second):  # open to the input and quick to forget, so it starts much like Crnn
            assert layer.input.bias is not None
            layer.input.bias.data.copy_(torch.tensor([2.5, -2.5, 0, 2.5]).repeat_interleave(channels))
        nn.init.orthogonal_(self.second.input.weight[candidates], 1.4)

    def advance(self, frames: Tensor, /, *state: Tensor) -> tuple[Tensor, ...]:
        first = self._step(self.first, frames, *state[:2])
        return *first, *self._step(self.second, first[0], *state[2:])

    def forward(
        self, frames: Tensor, first: Tensor, first_cell: Tensor, second: Tensor, second_cell: Tensor
    ) -> tuple[Tensor, ...]:
        state = self.advance(frames, first, first_cell, second, second_cell)
        return self.output(self.blocks(self.rescale(state[2]))), *state

    def _step(self, layer: JointConv, source: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        gates = layer(source, hidden)
        cell = self.update(gates, cell)
        return self.read(gates, cell), cell


class Fcnn(FrameNetwork):
    """EDSR without its upsampler, over eight frames."""

    history = 8

    def __init__(self, channels: int = 256, blocks: int = 32) -> None:
        super().__init__()
        self.head = Conv(self.history, channels)
        self.body = nn.Sequential(*(ResidualBlock(channels, 0.1) for _ in range(blocks)), Conv(channels, channels))
        self.output = Conv(channels, 1)
        self.tanh = Table(torch.tanh)
        _start_quietly(self, self.output)
        _start_with_changes(self.head.weight)

    def forward(self, frames: Tensor) -> tuple[Tensor]:
        features = self.head(frames)
        return (self.tanh(self.output(features + self.body(features))),)


ARCHITECTURES: dict[str, type[FrameNetwork]] = {
    "crnn": Crnn,
    "clstm": Clstm,
    "crnn-stateless": Crnn,
    "clstm-stateless": Clstm,
    "fcnn": Fcnn,
}


@torch.no_grad()
def _start_quietly(network: nn.Module, output: Conv) -> None:
    """Starts with no biases and a small output."""
    output.weight.mul_(0.1)
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            parameter.zero_()


@torch.no_grad()
def _start_as_delay_line(input_weight: Tensor, state_weight: Tensor) -> None:
    """Makes a recurrent layer show motion from the first step, which short backpropagation is slow to discover.

    A quarter of the channels filter the frame. The next quarter hold those filters' change since the last frame, and
    the other two quarters hold the two changes before that.
    """
    group = len(input_weight) // 4
    input_weight.zero_()
    state_weight.zero_()
    input_weight[: 2 * group] = _edge_filters(group).repeat(2, 1, 1, 1)
    for channel in range(group, 4 * group):
        state_weight[channel, channel - group, 1, 1] = -1 if channel < 2 * group else 1


@torch.no_grad()
def _start_with_changes(weight: Tensor) -> None:
    """Gives a layer over several frames the same start as `_start_as_delay_line`."""
    filters = _edge_filters(len(weight) // 4)[:, 0]
    weight.mul_(0.05)
    for age, group in enumerate(weight.chunk(4)):
        group[:, -max(age, 1)] += filters
        if age:
            group[:, -age - 1] -= filters


def _edge_filters(count: int) -> Tensor:
    """Random [count, 1, 3, 3] filters, of which only every fourth sees brightness."""
    filters = torch.randn(count, 1, 3, 3)
    filters -= filters.mean(dim=(2, 3), keepdim=True)
    filters *= 2 / filters.square().sum(dim=(2, 3), keepdim=True).sqrt()
    filters[::4] *= 0.3
    filters[::4, :, 1, 1] += 0.4
    return filters
