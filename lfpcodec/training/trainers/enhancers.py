"""Trains the networks of `lfpcodec.coding.filters.enhancement`: the loop filters, and `flow`'s refinement."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft
from torch import Tensor, nn

from lfpcodec.coding.filters.blending import PATCH
from lfpcodec.training.quantisation.quantised import Quantised
from lfpcodec.training.trainers.blends import blend_inputs, blend_network, interpolation, quantised_blend
from lfpcodec.training.trainers.optimiser import Muon

_BATCH, _PATCHES = 16, 12
_SIZE = _PATCHES * PATCH
_RATE, _DECAY, _FLOAT_SHARE = 0.012, 0.1, 0.96
_DISCOUNT = 0.55
_ERROR_FLOOR = 0.03
"""In squared spacings. It keeps crops that are already near perfect from ruling the loss."""

_SPREAD = interpolation(_SIZE)
_DCT = torch.from_numpy(np.kron(np.eye(_SIZE // 8), fft.dct(np.eye(8), axis=0, norm="ortho"))).float()


class Example(NamedTuple):
    """A network's input for one plane, and what its weights apply to.

    `differences` holds the source and then each hypothesis but the first, less the first, in quantiser spacings.
    """

    features: NDArray[np.uint8]
    differences: NDArray[np.float16]


class Goal(NamedTuple):
    """What a network is trained for."""

    weighed: Sequence[int]  # the hypotheses that are also terms of a weighted correction
    knee: float  # in squared spacings, as in `_gain`
    foresight: float  # the decibels that a unit of `_surprise` costs


def enhancer(features: int, hypotheses: int, width: int, blocks: int) -> nn.Module:
    return blend_network((features, 2 * width, width, hypotheses), blocks, 0.5, 0.25)


def _batches(examples: Sequence[Example], random: np.random.Generator) -> Callable[[], tuple[Tensor, Tensor]]:
    """Hypotheses that an example lacks have no difference."""
    most = max(len(example.differences) for example in examples)

    def batch() -> tuple[Tensor, Tensor]:
        features, differences = [], torch.zeros(_BATCH, most, _SIZE, _SIZE)
        for at, out in zip(random.integers(len(examples), size=_BATCH), differences, strict=True):
            example = examples[at]
            top, left = (random.integers(side - _PATCHES + 1) for side in example.features.shape[:2])
            features.append(example.features[top : top + _PATCHES, left : left + _PATCHES])
            crop = example.differences[:, PATCH * top :, PATCH * left :][:, :_SIZE, :_SIZE]
            out[: len(crop)] = torch.from_numpy(crop)
        return blend_inputs(np.stack(features)), differences

    return batch


def _miss(weights: Tensor, differences: Tensor) -> Tensor:
    """The source less the blend. Weights are interpolated between patches, as in coding."""
    spread = _SPREAD.T @ (weights[:, 1 : differences.shape[1]].contiguous() @ _SPREAD)
    return differences[:, 0] - (spread * differences[:, 1:]).sum(dim=1)


def _surprise(weights: Tensor, miss: Tensor) -> Tensor:
    """How far the first weight, which is a quarter of the base-2 logarithm of each patch's error, is from the truth."""
    errors = nn.functional.avg_pool2d(miss.detach().square(), PATCH) + _ERROR_FLOOR
    return nn.functional.mse_loss(4 * weights[:, 0], errors.log2())


def _gain(miss: Tensor, differences: Tensor, goal: Goal) -> Tensor:
    """The mean fall in decibels of each crop's cost.

    A DCT coefficient of the error costs its energy up to about `knee`, and its logarithm above that, as in coding.
    The encoder weighs some hypotheses itself, for each frame, so most of what they could correct doesn't count.
    It would otherwise teach the network to recognise the training clips.
    """
    errors, knee = torch.stack([differences[:, 0], miss], dim=1).flatten(2), goal.knee
    terms = torch.cat([differences[:, list(goal.weighed)], torch.ones_like(differences[:, :1])], dim=1).flatten(2)
    inverse = torch.linalg.inv(terms @ terms.mT + torch.eye(terms.shape[1]))
    errors = errors - _DISCOUNT * (errors @ terms.mT @ inverse @ terms)
    spectra = _DCT @ errors.unflatten(2, (_SIZE, _SIZE)) @ _DCT.T
    before, after = (knee * (spectra.square() / knee).log1p().mean(dim=(2, 3)) + _ERROR_FLOOR).unbind(1)
    gain: Tensor = 10 * (before / after).log10().mean()
    return gain


def train_enhancer(
    network: nn.Module, examples: Sequence[Example], goal: Goal, steps: int, log: Callable[[str], object]
) -> Quantised:
    """Trains in float, and for the last steps with the integer network's rounding.

    A network that was trained before ends halfway to its new weights. The examples hold the bias that its old ones
    built up from frame to frame, and weights that undo all of that would build up the opposite one.
    """
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    batch = _batches(examples, np.random.default_rng(steps))
    *hidden, last = (parameter for parameter in network.parameters() if parameter.ndim == 4)
    others = [parameter for parameter in network.parameters() if all(parameter is not weight for weight in hidden)]
    optimisers = [
        Muon(hidden, _RATE, weight_decay=_DECAY),
        torch.optim.Adam(others, _RATE / 5, betas=(0.9, 0.99), fused=True),
    ]
    quantised = quantised_blend(network)
    trained, gains = network, []
    old = [(weight, weight.detach().clone()) for weight in network.parameters() if last.any()]
    for step in range(steps):
        if step == int(_FLOAT_SHARE * steps):
            for weight, start in old:
                weight.detach().lerp_(start, 0.5)
            quantised.calibrate(batch()[:1] for _ in range(16))
            trained = quantised
        inputs, differences = batch()
        weights = trained(inputs)
        miss = _miss(weights, differences)
        gain = _gain(miss, differences, goal)
        network.zero_grad()
        torch.autograd.backward(goal.foresight * _surprise(weights, miss) - gain)
        nn.utils.clip_grad_norm_(network.parameters(), 3.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * min((step + 1) / 30, 1 - step / steps)
            optimiser.step()
        gains.append(float(gain.detach()))
        if len(gains) * 10 >= steps:
            log(f"step {step + 1} of {steps}: {np.mean(gains):.3f} dB")
            gains.clear()
    return quantised
