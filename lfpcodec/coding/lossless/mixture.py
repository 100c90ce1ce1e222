"""A sample's distribution: a spike at one likely value, and a mixture of bell curves around the prediction.

A block of the network's outputs holds the spike's logit, and then each curve's logit, mean and log scale. The
remaining outputs are gates: each multiplies one of the first inputs, and the sum moves every curve. Logarithms are to
base 2. Positions count from the least-squares prediction, in units of the size of the errors nearby.

The first curve is Student's with two degrees of freedom, for outliers. The others are nearly Gaussian.
"""

import numpy as np

from lfpcodec.coding.lossless.binary import CERTAIN, Coder, code_bits
from lfpcodec.coding.lossless.lanes import LANES, Floats, fill, load, power_of_two
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import Vector, absolute, clip, convert, maximum, scratch, square_root, store, where_less

MAX_CURVES = 4
LOW, HIGH, HIT, LIVE, OUTCOME_ROWS = range(5)
"""The rows of an outcome: the interval that a sample stands for, 1 if the spike is in it, and 1 if the lane is used."""

_SHARE, _MEAN, _SHARPNESS = LANES, 2 * LANES, 3 * LANES  # where the first curve's rows begin
_CURVE = 3 * LANES
_ALL_CURVES = MAX_CURVES * _CURVE
_SLOPE, _CUBIC = 2.305, 0.102
_LOG_2 = 0.6931472
_FLOOR = 2.0**-24


@subroutine
def _heavy(distance: Vector) -> tuple[Vector, Vector]:
    """The share of the first curve that lies under `distance`, and its density there over log 2."""
    inverse = fill(1.0) / square_root(distance * distance + 1.0)
    return distance * inverse * 0.5 + 0.5, inverse * inverse * inverse * (0.5 / _LOG_2)


@subroutine
def _bell(distance: Vector) -> tuple[Vector, Vector]:
    """As `_heavy`, for the other curves."""
    square = distance * distance
    under = fill(1.0) / (power_of_two(distance * (square * -_CUBIC - _SLOPE)) + 1.0)
    return under, (under - under * under) * (square * (3 * _CUBIC) + _SLOPE)


@subroutine
def normalise(inputs: Floats, outputs: Floats, curves: int) -> Vector:
    """Applies the gates, and turns logits into shares and log scales into inverse scales. Returns the curves' mean."""
    spike, gates = load(outputs, 0), outputs[LANES + curves * _CURVE :]
    top, shift = spike, fill(0.0)
    for at in range(0, len(gates), LANES):
        shift += load(gates, at) * load(inputs, at)
    for at in range(0, curves * _CURVE, _CURVE):
        top = maximum(top, load(outputs, at + _SHARE))
    spike, mass, mean = power_of_two(spike - top), fill(0.0), fill(0.0)
    for at in range(0, curves * _CURVE, _CURVE):
        share, middle = power_of_two(load(outputs, at + _SHARE) - top), load(outputs, at + _MEAN) + shift
        store(outputs, at + _SHARE, share)
        store(outputs, at + _MEAN, middle)
        store(outputs, at + _SHARPNESS, power_of_two(clip(load(outputs, at + _SHARPNESS), -7.0, 16.0) * -1.0))
        mass, mean = mass + share, mean + share * middle
    scale = fill(1.0) / (mass + spike)
    store(outputs, 0, spike * scale)
    for at in range(0, curves * _CURVE, _CURVE):
        store(outputs, at + _SHARE, load(outputs, at + _SHARE) * scale)
    return mean / mass


@subroutine
def bisect(
    coder: Coder,
    outputs: Floats,
    sizes: tuple[int, int, int, int],
    line: tuple[Vector, Vector, Vector, Vector],
    symbols: Vector,
) -> Vector:
    """Codes whole numbers bit by bit from the top, and returns them. A reader ignores `symbols`.

    `sizes` is the curves, the bits, and the first and end lane to code. `line` is the position of symbol 0's lower
    edge, a symbol's width, the spike's position, and how many symbols there are. The end symbols take the tails.
    """
    (curves, length, first, end), (offset, gain, spike, count) = sizes, line
    chances, bits = scratch(LANES, np.int32), scratch(LANES, np.int32)
    low, below, above, given = fill(0.0), fill(0.0), fill(1.0), convert(symbols, np.int32)
    for place in range(length - 1, -1, -1):
        middle = low + (1 << place)
        position = offset + middle * gain
        under = where_less(spike, position, load(outputs, 0), 0.0)
        for at in range(0, curves * _CURVE, _CURVE):
            distance = clip((position - load(outputs, at + _MEAN)) * load(outputs, at + _SHARPNESS), -1e4, 1e4)
            under += (_bell(distance)[0] if at else _heavy(distance)[0]) * load(outputs, at + _SHARE)
        under = where_less(middle, count, clip(under, below, above), above)
        chance = (under - below + _FLOOR) / (above - below + 2 * _FLOOR)
        store(chances, 0, clip(where_less(middle, count, chance, 1.0) * CERTAIN, 1.0, CERTAIN - 1.0))
        store(bits, 0, given >> place & 1)
        code_bits(coder, chances, bits, first, end)
        bit = convert(load(bits, 0), np.float32)
        low, below = where_less(bit, 0.5, low, middle), where_less(bit, 0.5, below, under)
        above = where_less(bit, 0.5, under, above)
    return low


@subroutine
def differentiate(inputs: Floats, outputs: Floats, curves: int, outcome: Floats) -> Vector:
    """Replaces normalised outputs by the derivatives of the code length. Returns the samples' probabilities."""
    low, high, live = load(outcome, LOW * LANES), load(outcome, HIGH * LANES), load(outcome, LIVE * LANES)
    spike, masses = load(outputs, 0), scratch(_ALL_CURVES, np.float32)
    hit = spike * load(outcome, HIT * LANES)
    probability = hit + 1e-9
    for at in range(0, curves * _CURVE, _CURVE):
        share, mean, sharpness = load(outputs, at + _SHARE), load(outputs, at + _MEAN), load(outputs, at + _SHARPNESS)
        side = where_less(low + high, mean * 2.0, sharpness, sharpness * -1.0)  # the lower tail is the precise one
        start, end = clip((low - mean) * side, -1e4, 1e4), clip((high - mean) * side, -1e4, 1e4)
        if at:
            start, end = clip(start, -7.0, 7.0), clip(end, -7.0, 7.0)
        under_start, start_density = _bell(start) if at else _heavy(start)
        under_end, end_density = _bell(end) if at else _heavy(end)
        least = where_less(start_density, end_density, start_density, end_density) * absolute(end - start) * _LOG_2
        mass = maximum(absolute(under_end - under_start), least) * share
        store(masses, at, mass)
        probability += mass
        store(outputs, at + _MEAN, (end_density - start_density) * share * sharpness)
        widening = (end * end_density - start * start_density) * share * _LOG_2
        store(outputs, at + _SHARPNESS, where_less(side, 0.0, widening * -1.0, widening))
    scale, shift = live / probability, fill(0.0)
    store(outputs, 0, spike * live - hit * scale)
    for at in range(0, curves * _CURVE, _CURVE):
        slope = clip(load(outputs, at + _MEAN) * scale, -6.0, 6.0)
        store(outputs, at + _SHARE, load(outputs, at + _SHARE) * live - load(masses, at) * scale)
        store(outputs, at + _MEAN, slope)
        store(outputs, at + _SHARPNESS, clip(load(outputs, at + _SHARPNESS) * scale, -8.0, 8.0))
        shift += slope
    gates = outputs[LANES + curves * _CURVE :]
    for at in range(0, len(gates), LANES):
        store(gates, at, shift * load(inputs, at))
    return probability
