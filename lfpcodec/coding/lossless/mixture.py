"""A sample's distribution: spikes at likely values, and a mixture of bell curves around the prediction.

A block of the network's outputs holds each spike's logit, and then each curve's logit, mean and log scale. The
remaining outputs are gates: each multiplies one of the first inputs, and the sum moves every curve. Logarithms are to
base 2. Positions count from the least-squares prediction, in units of the size of the errors nearby.

The first curve is Student's with two degrees of freedom, for outliers. The others are nearly Gaussian.
"""

import numpy as np

from lfpcodec.coding.lossless.lanes import LANES, Floats, fill, load, power_of_two, whole
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import Vector, absolute, clip, maximum, scratch, square_root, store, where_less

MAX_CURVES = 4
MAX_SPIKES = 4
LOW, HIGH, LIVE, HIT = range(4)
"""The rows of an outcome: a sample's interval, 1 if the lane is used, and for each spike 1 if it is in the interval."""
OUTCOME_ROWS = HIT + MAX_SPIKES

Shape = tuple[int, int]
"""The numbers of spikes and of curves."""
Line = tuple[Vector, Vector, Vector]
"""The position of symbol 0's lower edge, a symbol's width, and how many symbols there are."""

_SHARE, _MEAN, _SHARPNESS = 0, LANES, 2 * LANES  # a curve's rows
_CURVE = 3 * LANES
_ALL_CURVES = MAX_CURVES * _CURVE
_SLOPE, _CUBIC = 2.305, 0.102
_LOG_2 = 0.6931472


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
def normalise(inputs: Floats, outputs: Floats, shape: Shape) -> Vector:
    """Applies the gates, and turns logits into shares and log scales into inverse scales. Returns the curves' mean."""
    first, end = shape[0] * LANES, shape[0] * LANES + shape[1] * _CURVE
    top, shift = load(outputs, 0), fill(0.0)
    for at in range(0, len(outputs) - end, LANES):
        shift += load(outputs, end + at) * load(inputs, at)
    for at in range(LANES, first, LANES):
        top = maximum(top, load(outputs, at))
    for at in range(first, end, _CURVE):
        top = maximum(top, load(outputs, at + _SHARE))
    spikes = mass = mean = fill(0.0)
    for at in range(0, first, LANES):
        store(outputs, at, power_of_two(load(outputs, at) - top))
        spikes += load(outputs, at)
    for at in range(first, end, _CURVE):
        share, middle = power_of_two(load(outputs, at + _SHARE) - top), load(outputs, at + _MEAN) + shift
        store(outputs, at + _SHARE, share)
        store(outputs, at + _MEAN, middle)
        store(outputs, at + _SHARPNESS, power_of_two(clip(load(outputs, at + _SHARPNESS), -7.0, 16.0) * -1.0))
        mass, mean = mass + share, mean + share * middle
    scale = fill(1.0) / (mass + spikes)
    for at in range(0, first, LANES):
        store(outputs, at, load(outputs, at) * scale)
    for at in range(first, end, _CURVE):
        store(outputs, at + _SHARE, load(outputs, at + _SHARE) * scale)
    return mean / mass


@subroutine
def share_under(outputs: Floats, shape: Shape, spikes: Floats, position: Vector) -> Vector:
    """The normalised mixture's share below `position`. `spikes` is a block of their positions."""
    first, under = shape[0] * LANES, fill(0.0)
    for at in range(0, first, LANES):
        under += where_less(load(spikes, at), position, load(outputs, at), 0.0)
    for at in range(first, first + shape[1] * _CURVE, _CURVE):
        distance = clip((position - load(outputs, at + _MEAN)) * load(outputs, at + _SHARPNESS), -1e4, 1e4)
        under += (_bell(distance)[0] if at > first else _heavy(distance)[0]) * load(outputs, at + _SHARE)
    return under


@subroutine
def differentiate(inputs: Floats, outputs: Floats, shape: Shape, outcome: Floats) -> Vector:
    """Replaces normalised outputs by the derivatives of the code length. Returns the samples' probabilities."""
    low, high, live = load(outcome, LOW * LANES), load(outcome, HIGH * LANES), load(outcome, LIVE * LANES)
    first, last = shape[0] * LANES, shape[0] * LANES + shape[1] * _CURVE
    probability, masses = fill(1e-9), scratch(_ALL_CURVES, np.float32)
    for at in range(0, first, LANES):
        probability += load(outputs, at) * load(outcome, HIT * LANES + at)
    for at in range(first, last, _CURVE):
        share, mean, sharpness = load(outputs, at + _SHARE), load(outputs, at + _MEAN), load(outputs, at + _SHARPNESS)
        side = where_less(low + high, mean * 2.0, sharpness, sharpness * -1.0)  # the lower tail is the precise one
        start, end = clip((low - mean) * side, -1e4, 1e4), clip((high - mean) * side, -1e4, 1e4)
        if at > first:
            start, end = clip(start, -7.0, 7.0), clip(end, -7.0, 7.0)
        under_start, start_density = _bell(start) if at > first else _heavy(start)
        under_end, end_density = _bell(end) if at > first else _heavy(end)
        least = where_less(start_density, end_density, start_density, end_density) * absolute(end - start) * _LOG_2
        mass = maximum(absolute(under_end - under_start), least) * share
        store(masses, at - first, mass)
        probability += mass
        store(outputs, at + _MEAN, (end_density - start_density) * share * sharpness)
        widening = (end * end_density - start * start_density) * share * _LOG_2
        store(outputs, at + _SHARPNESS, where_less(side, 0.0, widening * -1.0, widening))
    scale, shift = live / probability, fill(0.0)
    for at in range(0, first, LANES):
        spike = load(outputs, at)
        store(outputs, at, spike * live - spike * load(outcome, HIT * LANES + at) * scale)
    for at in range(first, last, _CURVE):
        slope = clip(load(outputs, at + _MEAN) * scale, -6.0, 6.0)
        store(outputs, at + _SHARE, load(outputs, at + _SHARE) * live - load(masses, at - first) * scale)
        store(outputs, at + _MEAN, slope)
        store(outputs, at + _SHARPNESS, clip(load(outputs, at + _SHARPNESS) * scale, -8.0, 8.0))
        shift += slope
    gates = outputs[last:]
    for at in range(0, len(gates), LANES):
        store(gates, at, shift * load(inputs, at))
    return probability


@subroutine
def place_grid(
    outputs: Floats, mean: Vector, spike: Vector, peak: int, max_error: int
) -> tuple[Vector, Vector, Vector]:
    """A sample is coded as a count of quantiser steps, on a grid that passes through its most likely value.

    `mean` and the first `spike` are in levels. Returns that value, the grid's origin, and its number of points.
    """
    step, slack = 2 * max_error + 1, max_error + 0.5
    centre = whole(clip(where_less(load(outputs, 0), 0.5, mean, spike), 0.0, peak) + 0.5)
    origin = centre - whole((centre + slack) / step) * step
    return centre, origin, whole((fill(peak + slack) - origin) / step) + 1.0


@subroutine
def note_outcome(outcome: Floats, shape: Shape, spikes: Floats, line: Line, symbols: Vector) -> None:
    """Fills in an outcome, but for LIVE. The end symbols take the tails."""
    offset, gain, count = line
    low = where_less(symbols, 1.0, fill(-1e6), offset + symbols * gain)
    high = where_less(symbols + 1.0, count, offset + (symbols + 1.0) * gain, 1e6)
    store(outcome, LOW * LANES, low)
    store(outcome, HIGH * LANES, high)
    for at in range(0, shape[0] * LANES, LANES):
        spike = load(spikes, at)
        store(outcome, HIT * LANES + at, where_less(spike, low, fill(0.0), where_less(spike, high, fill(1.0), 0.0)))
