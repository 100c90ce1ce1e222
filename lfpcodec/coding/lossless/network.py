"""A small perceptron that keeps learning from the samples it has coded."""

from itertools import pairwise
from typing import NamedTuple

from lfpcodec.coding.lossless.lanes import LANES, Floats, aligned_zeros, fill, load, multiply, transpose
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import clip, fill16, float_bits, from_float_bits, maximum, store, where_less

MAX_WEIGHT = 7.99
WEIGHTS, POWER = range(2)
_LEAK = 1 / 16

Widths = tuple[int, int, int, int]
"""Of the inputs, two hidden layers and the outputs. Each is a multiple of 16."""


class Network(NamedTuple):
    """Layers have no biases, as one input is constant. A sample's units are its inputs, then each layer's outputs."""

    widths: Widths
    parameters: Floats  # [2, weights]: each layer's [outputs, inputs] in turn, then their gradients' mean squares
    units: Floats  # one block
    batch: Floats  # [3, samples * units]: a row of units for each sample, then room for two layers' derivatives
    gradient: Floats  # [weights]


def weight_count(widths: Widths) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise(widths))


def new_network(widths: Widths, parameters: Floats, blocks: int) -> Network:
    """A network that learns from batches of this many blocks, and changes `parameters` as it does."""
    size = sum(widths) * LANES
    return Network(
        widths, parameters, aligned_zeros(size), aligned_zeros(3, blocks * size), aligned_zeros(weight_count(widths))
    )


@subroutine
def evaluate(network: Network) -> None:
    """Fills the block of units from its inputs."""
    widths, weights, units = network.widths, network.parameters[WEIGHTS], network.units
    for layer in range(3):
        inputs, outputs = widths[layer], widths[layer + 1]
        following = units[inputs * LANES :]
        multiply(weights, (inputs, 1), units, LANES, following, (outputs, inputs, LANES))
        weights, units = weights[inputs * outputs :], following
        for at in range(0, outputs * LANES if layer < 2 else 0, LANES):
            store(units, at, maximum(load(units, at), load(units, at) * _LEAK))


@subroutine
def _descend(parameters: Floats, gradients: Floats, rate: float) -> None:
    """One step of RMSprop, with a rough inverse square root. Momentum would only slow the tracking of the picture."""
    size = len(gradients)
    for at in range(0, size, LANES):
        gradient = load(gradients, at) + 1e-9  # the offset keeps slow subnormals away
        power = load(parameters, POWER * size + at) * 0.99 + gradient * gradient * 0.01
        inverse_root = from_float_bits(fill16(0x5F3759DF) - (float_bits(power + 1e-4) >> 1))
        store(parameters, POWER * size + at, power)
        store(parameters, at, clip(load(parameters, at) - gradient * inverse_root * rate, -MAX_WEIGHT, MAX_WEIGHT))


@subroutine
def learn(network: Network, number: int, rate: float) -> None:
    """Takes the block of units, with the loss's derivatives in place of its outputs. Each full batch gives a step.

    `number` counts the blocks so far.
    """
    widths, parameters, units, batch, gradient = network
    total, rows, slopes, earlier_slopes = len(units) // LANES, batch[0], batch[1], batch[2]
    count = len(rows) // total
    transpose(units, total, rows[number * len(units) % len(rows) :])
    if (number + 1) * LANES % count:
        return
    unit, weight = total - widths[3], len(gradient)
    for sample in range(count):
        for lane in range(0, widths[3], LANES):
            store(slopes, sample * widths[3] + lane, load(rows, sample * total + unit + lane))
    for layer in range(2, -1, -1):
        inputs, outputs = widths[layer], widths[layer + 1]
        unit, weight = unit - inputs, weight - inputs * outputs
        multiply(slopes, (1, outputs), rows[unit:], total, gradient[weight:], (outputs, count, inputs))
        if layer:
            weights = parameters[WEIGHTS][weight:]
            multiply(slopes, (outputs, 1), weights, inputs, earlier_slopes, (count, outputs, inputs))
            for sample in range(count):
                for lane in range(0, inputs, LANES):
                    gain = where_less(load(rows, sample * total + unit + lane), 0.0, fill(_LEAK), 1.0)
                    store(slopes, sample * inputs + lane, load(earlier_slopes, sample * inputs + lane) * gain)
    _descend(parameters, gradient, rate)
