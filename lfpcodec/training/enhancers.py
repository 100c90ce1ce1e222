"""Trains the networks of `lfpcodec.coding.enhancement`: the loop filters, and `flow`'s refinement."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lfpcodec.coding.enhancement import CHANNELS
from lfpcodec.training.layers import Conv, ResidualBlock
from lfpcodec.training.optimiser import Muon
from lfpcodec.training.quantised import Quantised
from lfpcodec.training.rounding import Format

_INPUT_BITS, _OUTPUT_BITS = 4, 5
_BATCH, _ROWS, _COLUMNS = 16, 24, 24
_FLOAT_SHARE = 0.95
_ERROR_FLOOR = 0.02
"""Keeps patches that are already near perfect from ruling the loss."""


class Example(NamedTuple):
    """A network's input for one plane, the output that would give the source, and how much the plane matters."""

    tensor: NDArray[np.uint8]
    wanted: NDArray[np.float16]
    worth: float


def enhancer(width: int, blocks: int) -> nn.Module:
    """It starts by suggesting no change."""
    last = Conv(width, 4, 1, gain=0.25)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(Conv(CHANNELS, width), *(ResidualBlock(width, 0.5) for _ in range(blocks)), last)


def _batches(examples: Sequence[Example], random: np.random.Generator) -> Callable[[], tuple[Tensor, Tensor]]:
    odds = np.cumsum([example.worth for example in examples])

    def crop(example: Example) -> tuple[NDArray[Any], NDArray[Any]]:
        rows, columns = example.wanted.shape[:2]
        top, left = random.integers(rows - _ROWS + 1), random.integers(columns - _COLUMNS + 1)
        area = np.s_[top : top + _ROWS, left : left + _COLUMNS]
        return example.tensor[0][area], example.wanted[area]

    def batch() -> tuple[Tensor, Tensor]:
        crops = [crop(examples[at]) for at in np.searchsorted(odds, random.random(_BATCH) * odds[-1])]
        inputs, wanted = (
            torch.from_numpy(np.stack(part)).permute(0, 3, 1, 2).float() for part in zip(*crops, strict=True)
        )
        return inputs.sub_(128).div_(1 << _INPUT_BITS), wanted.div_(1 << _OUTPUT_BITS)

    return batch


def _gain(output: Tensor, wanted: Tensor, knee: float) -> Tensor:
    """The mean fall in decibels of each patch's error. Errors well above `knee` count by their logarithm."""
    before, after = (error.square() for error in (wanted, wanted - output))
    if knee:
        before, after = (nn.functional.avg_pool2d(error.mean(1, keepdim=True), 4) + knee for error in (before, after))
        return 10 * (before / after).log10().mean()
    return 10 * ((before.mean((1, 2, 3)) + _ERROR_FLOOR) / (after.mean((1, 2, 3)) + _ERROR_FLOOR)).log10().mean()


def train_enhancer(
    network: nn.Module, examples: Sequence[Example], steps: int, rate: float, knee: float, log: Callable[[str], object]
) -> Quantised:
    """Trains in float, and for the last steps with the integer network's rounding. `knee` is as in `_gain`."""
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    batch = _batches(examples, np.random.default_rng(steps))
    *hidden, _ = (parameter for parameter in network.parameters() if parameter.ndim == 4)
    others = [parameter for parameter in network.parameters() if all(parameter is not weight for weight in hidden)]
    optimisers = [Muon(hidden, rate), torch.optim.Adam(others, rate / 5, betas=(0.9, 0.99), fused=True)]
    quantised = Quantised(network, [Format(_INPUT_BITS)], [Format(_OUTPUT_BITS)])
    trained, gains = network, []
    for step in range(steps):
        if step == int(_FLOAT_SHARE * steps):
            quantised.calibrate(batch()[:1] for _ in range(16))
            trained = quantised
        inputs, wanted = batch()
        gain = _gain(trained(inputs), wanted, knee)
        network.zero_grad()
        torch.autograd.backward(-gain)
        nn.utils.clip_grad_norm_(network.parameters(), 3.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * min((step + 1) / 30, 1 - step / steps)
            optimiser.step()
        gains.append(float(gain.detach()))
        if len(gains) * 10 >= steps:
            log(f"step {step + 1} of {steps}: {np.mean(gains):.3f} dB")
            gains.clear()
    return quantised
