"""Trains `flow`'s networks, each of which turns features into blend weights, patch by patch."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lfpcodec.predictors.flow_planes import PATCH, WEIGHT_BITS
from lfpcodec.training.flow_examples import SCORED_ROWS, SIZE, Examples
from lfpcodec.training.layers import Conv, ResidualBlock
from lfpcodec.training.optimiser import Muon
from lfpcodec.training.quantised import Quantised
from lfpcodec.training.rounding import Format

FEATURE_BITS = 5
BATCH = 16
_FLOAT_SHARE = 0.93
_ERROR_FLOOR = 1.5
"""In squared 8-bit levels. It keeps examples that are already near perfect from ruling the loss."""

_SPREAD = functional.interpolate(torch.eye(SIZE // PATCH)[None], SIZE, mode="linear")[0]
"""[patches, samples]: interpolates weights along one axis, as the blend does."""


def blend_network(features: int, hypotheses: int, width: int) -> nn.Module:
    """It starts by giving every weight as zero, which leaves the main guess as it is."""
    first, last = Conv(features, width, 1, relu=True), Conv(width, hypotheses, 1, gain=0.25)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(first, Conv(width, width, 1), ResidualBlock(width), ResidualBlock(width), last)


def gain(network: nn.Module, examples: Examples, chosen: np.ndarray) -> Tensor:
    """The decibels by which the blend beats the main guess, on average over the chosen examples."""
    differences = torch.from_numpy(examples.differences[chosen]).to(torch.bfloat16)
    with torch.autocast("cpu", torch.bfloat16, enabled=not isinstance(network, Quantised)):
        weights = network(_inputs(examples, chosen))[:, 1:].bfloat16().contiguous()
    weights = (_SPREAD.T[SCORED_ROWS].bfloat16() @ weights) @ _SPREAD.bfloat16()
    truth, change = differences[:, 0].float(), (weights * differences[:, 1:]).sum(dim=1)
    before, after = (error.square().mean(dim=(1, 2)) / 64**2 + _ERROR_FLOOR for error in (truth, truth - change))
    return 10 * (before / after).log10().mean()


def _inputs(examples: Examples, chosen: np.ndarray) -> Tensor:
    return torch.from_numpy(examples.features[chosen]).permute(0, 3, 1, 2).float().sub_(128).div_(1 << FEATURE_BITS)


def fit(
    network: nn.Module, examples: Examples, steps: int, random: np.random.Generator, report: Callable[[int, float], None]
) -> Quantised:
    """Trains in float, and for the last steps with the integer network's rounding."""
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    *hidden, _ = (parameter for parameter in network.parameters() if parameter.ndim == 4)
    others = [parameter for parameter in network.parameters() if all(parameter is not weight for weight in hidden)]
    optimisers = [Muon(hidden, 0.02), torch.optim.Adam(others, 0.004, betas=(0.9, 0.99), fused=True)]
    quantised, trained = Quantised(network, [Format(FEATURE_BITS)], [Format(WEIGHT_BITS)]), network
    for step in range(steps):
        if step == int(_FLOAT_SHARE * steps):
            quantised.calibrate((_inputs(examples, random.choice(len(examples.features), BATCH)),) for _ in range(8))
            trained = quantised
        value = gain(trained, examples, random.choice(len(examples.features), BATCH))
        network.zero_grad()
        torch.autograd.backward(-value)
        nn.utils.clip_grad_norm_(network.parameters(), 3.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * min((step + 1) / 30, 1 - step / steps)
            optimiser.step()
        report(step, float(value.detach()))
    return quantised
