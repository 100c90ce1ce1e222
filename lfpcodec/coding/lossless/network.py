"""A small perceptron that keeps learning from the samples it has coded."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.lanes import LANES, Floats, aligned_zeros, fill, load, multiply, transpose
from lfpcodec.errors import ModelError
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import (
    Vector,
    absolute,
    clip,
    convert,
    fill16,
    float_bits,
    from_float_bits,
    maximum,
    pair_multiplier,
    scratch,
    shuffler,
    store,
    where_less,
)

MAX_WEIGHT = 7.99
WEIGHTS, POWER = range(2)
WEIGHT_SCALE = 4096
"""A model's table NAME.weights is the weights times this. NAME.powers is log2 of their mean square gradients."""
LEAK = 1 / 16
MAX_WIDTH = 128
_UNIT_SCALE, _ALL_PAIRS = 512, MAX_WIDTH * LANES
CEILING = 32.0
"""Learning pulls larger units back. Past twice this they are clipped, and a gradient blind to that would run away."""

_multiply = pair_multiplier(LANES)
_zip = shuffler([lane + half for lane in range(LANES) for half in (0, LANES)])

Widths = tuple[int, int, int, int]
"""Of the inputs, two hidden layers and the outputs. Each is a multiple of 16."""


class Network(NamedTuple):
    """Layers have no biases, as one input is constant. A sample's units are its inputs, then each layer's outputs."""

    widths: Widths
    parameters: Floats  # [2, weights]: each layer's [outputs, inputs] in turn, then their gradients' mean squares
    rounded: NDArray[np.int16]  # the weights times WEIGHT_SCALE, rounded towards zero
    units: Floats  # one block
    batch: Floats  # [3, samples * units]: a row of units for each sample, then room for two layers' derivatives
    gradient: Floats  # [weights]
    ceiling: float


def weight_count(widths: Widths) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise(widths))


def load_parameters(widths: Widths, tables: Mapping[str, NDArray[Any]], name: str) -> Floats:
    """A trained network's, from a model's tables."""
    parameters = aligned_zeros(2, weight_count(widths))
    weights, powers = (tables.get(f"{name}.{part}", np.zeros(0)) for part in ("weights", "powers"))
    if not weights.shape == powers.shape == parameters.shape[1:]:
        raise ModelError(
            "the model isn't one for lossless coding with this preset and format; to encode, train it again"
        )
    parameters[WEIGHTS] = weights.astype(np.int16) / WEIGHT_SCALE
    parameters[POWER] = np.ldexp(1.0, powers.astype(np.int8).clip(-20, 40))
    return parameters


def new_network(widths: Widths, parameters: Floats, blocks: int, ceiling: float = CEILING) -> Network:
    """A network that learns from batches of this many blocks, and changes `parameters` as it does."""
    size, rounded = sum(widths) * LANES, (parameters[WEIGHTS] * WEIGHT_SCALE).astype(np.int16)
    return Network(
        widths,
        parameters,
        rounded,
        aligned_zeros(size),
        aligned_zeros(3, blocks * size),
        aligned_zeros(len(rounded)),
        ceiling,
    )


@subroutine
def _pair_up(units: Floats, count: int, pairs: NDArray[np.int16]) -> None:
    """Rounds a block of units towards zero, and puts each two rows' values side by side."""
    for at in range(0, count * LANES, 2 * LANES):
        first = convert(clip(load(units, at) * _UNIT_SCALE, -32767.0, 32767.0), np.int32)
        second = convert(clip(load(units, at + LANES) * _UNIT_SCALE, -32767.0, 32767.0), np.int32)
        store(pairs, at, _zip(convert(first, np.int16), convert(second, np.int16)))


@subroutine
def _activate(out: Floats, row: int, sums: Vector, leak: float) -> None:
    value = convert(sums, np.float32) * (1 / (_UNIT_SCALE * WEIGHT_SCALE))
    store(out, row * LANES, maximum(value, value * leak))


@subroutine
def evaluate(network: Network) -> None:
    """Fills the block of units from its inputs. The products are of 16-bit integers, which is twice as quick."""
    widths, weights, units, pairs = network.widths, network.rounded, network.units, scratch(_ALL_PAIRS, np.int16)
    for layer in range(3):
        inputs, outputs, leak = widths[layer], widths[layer + 1], LEAK if layer < 2 else 1.0
        _pair_up(units, inputs, pairs)
        units = units[inputs * LANES :]
        for row in range(0, outputs, 8):
            a = b = c = d = e = f = g = h = fill16(0)
            for term in range(0, inputs, 2):
                at, first = term * LANES, row * inputs + term
                a += _multiply(pairs, at, weights, first)
                b += _multiply(pairs, at, weights, first + inputs)
                c += _multiply(pairs, at, weights, first + 2 * inputs)
                d += _multiply(pairs, at, weights, first + 3 * inputs)
                e += _multiply(pairs, at, weights, first + 4 * inputs)
                f += _multiply(pairs, at, weights, first + 5 * inputs)
                g += _multiply(pairs, at, weights, first + 6 * inputs)
                h += _multiply(pairs, at, weights, first + 7 * inputs)
            for number, sums in enumerate((a, b, c, d, e, f, g, h)):
                _activate(units, row + number, sums, leak)
        weights = weights[inputs * outputs :]


@subroutine
def _descend(parameters: Floats, rounded: NDArray[np.int16], gradients: Floats, rate: float) -> None:
    """One step of RMSprop, with a rough inverse square root. Momentum would only slow the tracking of the picture."""
    size = len(gradients)
    for at in range(0, size, LANES):
        gradient = load(gradients, at) + 1e-9  # the offset keeps slow subnormals away
        power = load(parameters, POWER * size + at) * 0.99 + gradient * gradient * 0.01
        inverse_root = from_float_bits(fill16(0x5F3759DF) - (float_bits(power + 1e-4) >> 1))
        store(parameters, POWER * size + at, power)
        weights = clip(load(parameters, at) - gradient * inverse_root * rate, -MAX_WEIGHT, MAX_WEIGHT)
        store(parameters, at, weights)
        store(rounded, at, convert(weights * WEIGHT_SCALE, np.int32))


@subroutine
def learn(network: Network, number: int, rate: float) -> None:
    """Takes the block of units, with the loss's derivatives in place of its outputs. Each full batch gives a step.

    `number` counts the blocks so far.
    """
    widths, parameters, rounded, units, batch, gradient, ceiling = network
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
                    value, slope = (
                        load(rows, sample * total + unit + lane),
                        load(earlier_slopes, sample * inputs + lane),
                    )
                    inwards = where_less(value, 0.0, absolute(slope) * -1.0, absolute(slope))
                    slope = where_less(absolute(value), ceiling, slope, inwards)
                    store(slopes, sample * inputs + lane, slope * where_less(value, 0.0, fill(LEAK), 1.0))
    _descend(parameters, rounded, gradient, rate)
