"""Layers that have an exact integer form. A module made only of these can be quantised and exported.

They are ordinary float layers over [batch, channels, rows, columns], and `a + b` counts as one too:

    module = nn.Sequential(Conv(8, 32, relu=True), ResidualBlock(32), Conv(32, 4))
    ...  # train `module` in float
    quantised = Quantised(module, inputs=[Format(7)], outputs=[Format(9)])
    quantised.calibrate([(batch,), ...])
    ...  # train `quantised`, which has the same parameters
    model = Model.build(networks={"filter": export(quantised)})
    (codes,) = model.executor("filter")(uint8_nhwc)  # the float output is (codes - 128) / 2**9
"""

from __future__ import annotations

from collections.abc import Callable

from torch import Tensor, nn


class Conv(nn.Conv2d):
    """A zero-padded convolution, times `gain`, with an optional ReLU. Stride 2 halves a size, rounding up."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 3,
        *,
        stride: int = 1,
        depthwise: bool = False,
        relu: bool = False,
        gain: float = 1.0,
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, groups=inputs if depthwise else 1)
        self.relu = relu
        self.gain = gain

    def forward(self, input: Tensor) -> Tensor:
        output = super().forward(input)
        if self.gain != 1:
            output = output * self.gain
        return output.relu_() if self.relu else output


class JointConv(nn.Module):
    """The sum of an input convolution and a state convolution, which is rounded only once."""

    def __init__(self, inputs: int, states: int, outputs: int) -> None:
        super().__init__()
        self.input = Conv(inputs, outputs)
        self.state = Conv(states, outputs)

    def forward(self, input: Tensor, state: Tensor) -> Tensor:
        total: Tensor = self.input(input) + self.state(state)
        return total


class Table(nn.Module):
    """Any function of one value, such as `torch.tanh`. It becomes a table of 256 entries."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, input: Tensor) -> Tensor:
        return self.function(input)


class ResidualBlock(nn.Module):
    """x + gain * conv(relu(conv(x))). It starts as the identity."""

    def __init__(self, channels: int, gain: float = 1.0) -> None:
        super().__init__()
        self.first = Conv(channels, channels, relu=True)
        self.second = Conv(channels, channels, gain=gain)
        nn.init.kaiming_normal_(self.first.weight, nonlinearity="linear")
        for name, parameter in self.named_parameters():
            if name != "first.weight":
                nn.init.zeros_(parameter)

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = input + self.second(self.first(input))
        return output


class CellUpdate(nn.Module):
    """An LSTM's next cell. `gates` holds the input, forget, candidate and output gates, before their activations."""

    def forward(self, gates: Tensor, cell: Tensor) -> Tensor:
        admit, forget, candidate, _ = gates.chunk(4, dim=1)
        return forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()


class CellOutput(nn.Module):
    """An LSTM's hidden state, from the same gates and the updated cell."""

    def forward(self, gates: Tensor, cell: Tensor) -> Tensor:
        return gates.chunk(4, dim=1)[3].sigmoid() * cell.tanh()
