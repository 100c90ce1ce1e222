"""The torch side of the networks that give blend weights for patches: `flow`'s, and the loop filters."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lfpcodec.coding.filters.blending import PATCH, WEIGHT_BITS
from lfpcodec.training.layers import Conv, ResidualBlock
from lfpcodec.training.quantisation.quantised import Quantised
from lfpcodec.training.rounding import Format

FEATURE_BITS = 5


def blend_network(sizes: tuple[int, int, int, int], blocks: int, block_gain: float, last_gain: float) -> nn.Module:
    """`sizes` counts the features, the first layer's channels, the blocks' channels and the hypotheses.

    It starts by giving every weight as zero, which leaves the first hypothesis as it is.
    """
    features, hidden, width, hypotheses = sizes
    last = Conv(width, hypotheses, 1, gain=last_gain)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    body = [ResidualBlock(width, block_gain) for _ in range(blocks)]
    return nn.Sequential(Conv(features, hidden, 1, relu=True), Conv(hidden, width, 1), *body, last)


def quantised_blend(network: nn.Module) -> Quantised:
    return Quantised(network, [Format(FEATURE_BITS)], [Format(WEIGHT_BITS)])


def blend_inputs(features: NDArray[np.uint8]) -> Tensor:
    """From [batch, rows, columns, features] codes to a network's input."""
    return torch.from_numpy(features).permute(0, 3, 1, 2).float().sub_(128).div_(1 << FEATURE_BITS)


def interpolation(size: int) -> Tensor:
    """[patches, samples]: spreads weights along one side of `size` samples, as `blend` does."""
    return nn.functional.interpolate(torch.eye(size // PATCH)[None], size, mode="linear")[0]
