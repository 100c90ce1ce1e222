"""Fixed-point formats, and rounding to them in a way that gradients pass through."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lfpcodec.inference.network import (
    CELL_BITS,
    GATE_BITS,
    MAX_SHIFT,
    MAX_SUM,
    MAX_WEIGHT,
    MIN_SHIFT,
    SQUASH_ENTRIES,
    SQUASH_SHIFT,
)


@dataclass(frozen=True)
class Format:
    """A uint8 code stands for (code - zero_point) / 2**fraction_bits. An LSTM's `cell` is int16 instead."""

    fraction_bits: int
    zero_point: int = 128
    cell: bool = False

    def round(self, values: Tensor) -> Tensor:
        """The nearest values that the format holds. Gradients stop only where a value is clipped."""
        low, high = (-32768, 32767) if self.cell else (-self.zero_point, 255 - self.zero_point)
        scale = 2.0**self.fraction_bits
        clipped = torch.nn.functional.hardtanh(values, low / scale, high / scale)
        rounded: Tensor = _Round.apply(clipped, scale)  # type: ignore[no-untyped-call]
        return rounded


PIXELS = Format(7)
"""An 8-bit sample s is (s - 128) / 128. Hidden states have this format too."""

CELL = Format(CELL_BITS, 0, cell=True)


class IntegerWeights(NamedTuple):
    """A convolution's integers, held in float32, and each output channel's fraction bits of `weight`."""

    weight: Tensor
    bias: Tensor
    fraction_bits: Tensor


def round_weights(weight: Tensor, bias: Tensor, source: Format, result: Format) -> IntegerWeights:
    """Rounds at the finest scale that keeps each output channel's weights and sums exact on every platform."""
    with torch.no_grad():
        sizes = weight.abs().flatten(1)
        room = MAX_SUM - 128 * sizes.shape[1] - 256  # less what rounding can add
        largest_sum = 255 * sizes.sum(dim=1) + bias.abs() * 2.0**source.fraction_bits
        bits = torch.minimum(MAX_WEIGHT / sizes.amax(dim=1), room / largest_sum).log2().floor()
        gained = result.fraction_bits - source.fraction_bits
        bits = bits.clamp(MIN_SHIFT + gained, MAX_SHIFT + gained)
        scale = bits.exp2()
    return IntegerWeights(
        _Round.apply(weight * scale[:, None, None, None], 1.0),  # type: ignore[no-untyped-call]
        _Round.apply(bias * scale * 2.0**source.fraction_bits, 1.0),  # type: ignore[no-untyped-call]
        bits,
    )


def update_cell(gates: Tensor, cell: Tensor) -> Tensor:
    """`CellUpdate` with the rounding of its integer form."""
    admit, forget, candidate, _ = gates.float().chunk(4, dim=1)
    added = _half_up(admit.sigmoid(), GATE_BITS) * _half_up(candidate.tanh(), CELL_BITS)
    return _half_up(_half_up(forget.sigmoid(), GATE_BITS) * cell + added, CELL_BITS)


def read_cell(gates: Tensor, cell: Tensor) -> Tensor:
    """`CellOutput` with the rounding of its integer form, whose table holds tanh at the middle of each step."""
    bits = CELL_BITS - SQUASH_SHIFT
    half_step, end = 0.5 / (1 << bits), SQUASH_ENTRIES / (2 << bits)
    middle = (_half_up(cell - half_step, bits) + half_step).clamp(half_step - end, end - half_step)
    gate = _half_up(gates.float().chunk(4, dim=1)[3].sigmoid(), GATE_BITS)
    return _half_up(gate * _half_up(middle.tanh(), CELL_BITS), PIXELS.fraction_bits)


def _half_up(values: Tensor, bits: int) -> Tensor:
    constant = values.detach()
    return (constant * (1 << bits) + 0.5).floor() / (1 << bits) + (values - constant)


class _Round(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, scale: float) -> Tensor:
        return (values * scale).round_().div_(scale)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None
