"""A small perceptron that keeps learning from the samples it has coded."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lfpcodec.coding.jit import subroutine
from lfpcodec.coding.lossless.lanes import LANES, Floats, aligned_zeros, fill, load, multiply, transpose
from lfpcodec.coding.simd import clip, fill16, float_bits, from_float_bits, maximum, store, where_less

OUTPUTS = 16
MAX_WEIGHT = 8.0
WEIGHTS, GRADIENT, MOMENTUM, POWER = range(4)
_LEAK = 1 / 16


class Network(NamedTuple):
    """Layers have no biases, as one input is constant. A sample's units are its inputs, then each layer's outputs."""

    widths: tuple[int, int, int, int]  # of the inputs, two hidden layers and the outputs; multiples of 16
    parameters: Floats  # [4, weights]: each layer's [outputs, inputs] in turn, then the optimiser's three figures
    units: Floats  # [batch / 16, units * 16]: one block for each 16 samples
    history: Floats  # [3, batch * units]: the units with a row for each sample, then two layers' derivatives


def weight_count(widths: tuple[int, int, int, int]) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise(widths))


def new_network(widths: tuple[int, int, int, int], weights: Floats, power: Floats, batch: int) -> Network:
    """`power` is the mean square of each weight's gradient so far."""
    parameters = aligned_zeros(4, weight_count(widths))
    parameters[WEIGHTS], parameters[POWER] = weights, power
    units = sum(widths)
    return Network(widths, parameters, aligned_zeros(batch // LANES, units * LANES), aligned_zeros(3, batch * units))


@subroutine
def evaluate(widths: tuple[int, int, int, int], weights: Floats, units: Floats) -> Floats:
    """Fills a block of units from its inputs, and returns the block of outputs."""
    for layer in range(3):
        inputs, outputs = widths[layer], widths[layer + 1]
        following = units[inputs * LANES :]
        multiply(weights, (inputs, 1), units, LANES, following, (outputs, inputs, LANES))
        weights, units = weights[inputs * outputs :], following
        for at in range(0, outputs * LANES if layer < 2 else 0, LANES):
            store(units, at, maximum(load(units, at), load(units, at) * _LEAK))
    return units


@subroutine
def _descend(parameters: Floats, count: int, rate: float) -> None:
    """One step of Adam, with a rough inverse square root. The gradient is a sum over `count` samples."""
    size, step, scale = parameters.shape[1], rate * min(count / 64, 1.0), 1 / np.sqrt(count)
    for at in range(0, size, LANES):
        gradient = load(parameters, GRADIENT * size + at) * scale + 1e-9  # the offset keeps slow subnormals away
        momentum = load(parameters, MOMENTUM * size + at) * 0.75 + gradient * 0.25
        power = load(parameters, POWER * size + at) * 0.998 + gradient * gradient * 0.002
        inverse_root = from_float_bits(fill16(0x5F3759DF) - (float_bits(power + 1e-6) >> 1))
        store(parameters, MOMENTUM * size + at, momentum)
        store(parameters, POWER * size + at, power)
        store(parameters, at, clip(load(parameters, at) - momentum * inverse_root * step, -MAX_WEIGHT, MAX_WEIGHT))


@subroutine
def learn(network: Network, count: int, rate: float) -> None:
    """Learns from a batch of `count` samples, whose outputs have been replaced by the loss's derivatives."""
    widths, parameters, units, history = network
    total, rows, slopes, earlier_slopes = units.shape[1] // LANES, history[0], history[1], history[2]
    for block in range((count + LANES - 1) // LANES):
        for unit in range(0, total, LANES):
            transpose(units[block], unit * LANES, LANES, rows, block * LANES * total + unit, total)
    unit, weight, padded = total - OUTPUTS, parameters.shape[1], (count + 3) & -4
    for sample in range(padded):
        store(slopes, sample * OUTPUTS, load(rows, sample * total + unit))
    for layer in range(2, -1, -1):
        inputs, outputs = widths[layer], widths[layer + 1]
        unit, weight = unit - inputs, weight - inputs * outputs
        multiply(slopes, (1, outputs), rows[unit:], total, parameters[GRADIENT][weight:], (outputs, count, inputs))
        if layer:
            weights = parameters[WEIGHTS][weight:]
            multiply(slopes, (outputs, 1), weights, inputs, earlier_slopes, (padded, outputs, inputs))
            for sample in range(padded):
                for lane in range(0, inputs, LANES):
                    gain = where_less(load(rows, sample * total + unit + lane), 0.0, fill(_LEAK), 1.0)
                    store(slopes, sample * inputs + lane, load(earlier_slopes, sample * inputs + lane) * gain)
    _descend(parameters, count, rate)
