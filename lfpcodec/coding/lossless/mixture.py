"""A sample's distribution: a spike at one likely value, and a mixture of bell curves around the prediction.

A block of the network's outputs holds the spike's logit, and then each curve's logit, mean and log scale. Logarithms
are to base 2, and means and scales are in units of the local error's size. The first curve is logistic. The others
have a cubic term that makes them nearly Gaussian.

The range coder gets one of a few bins, which widen away from the mean, and then the position within that bin.
"""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.jit import kernel, subroutine
from lfpcodec.coding.lossless.lanes import LANES, Floats, fill, load, power_of_two, transpose
from lfpcodec.coding.lossless.network import OUTPUTS
from lfpcodec.coding.range_coder import PRECISION, Symbols
from lfpcodec.coding.simd import Vector, absolute, clip, convert, maximum, scratch, store, where_less

MAX_CURVES = 4
SHARE, MEAN, SHARPNESS = 1, 2, 3
"""The rows of the first curve. The next curve's are 3 further on."""
LOW, HIGH, HIT = 13, 14, 15
"""The rows that say how the sample turned out: the interval that it stands for, and 1 if the spike is in it."""

EDGES = {
    16: (0.5, (1, 2, 3, 4, 6, 9, 16)),
    32: (0.25, (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 19, 25, 36, 60)),
}
"""For each number of bins: the narrowest bin's width over the deviation, and the edges in such widths."""
MAX_BINS = max(EDGES)

_SLOPE, _CUBIC = 2.305, 0.102
_LOG_2 = 0.6931472


def edge_table(bins: int) -> Floats:
    """The narrowest bin's relative width, and then the inner edges from the lowest up."""
    width, edges = EDGES[bins]
    return np.array([width, *(-edge for edge in reversed(edges)), 0, *edges], np.float32)


@subroutine
def _curve(distance: Vector, curve: int) -> Vector:
    """The share of a curve that lies under `distance` from its mean."""
    exponent = distance * (distance * distance * (-_CUBIC if curve else 0.0) - _SLOPE)
    return fill(1.0) / (power_of_two(exponent) + 1.0)


@subroutine
def normalise(outputs: Floats, curves: int) -> tuple[Vector, Vector]:
    """Turns logits into shares and log scales into inverse scales. Returns the typical mean and deviation."""
    spike = load(outputs, 0)
    top = spike
    for at in range(0, 3 * curves * LANES, 3 * LANES):
        top = maximum(top, load(outputs, at + SHARE * LANES))
    spike = power_of_two(spike - top)
    mass, mean, log_scale = fill(0.0), fill(0.0), fill(0.0)
    for at in range(0, 3 * curves * LANES, 3 * LANES):
        share = power_of_two(load(outputs, at + SHARE * LANES) - top)
        curve_scale = clip(load(outputs, at + SHARPNESS * LANES), -6.0, 10.0)
        store(outputs, at + SHARE * LANES, share)
        store(outputs, at + SHARPNESS * LANES, power_of_two(curve_scale * -1.0))
        mass += share
        mean += share * load(outputs, at + MEAN * LANES)
        log_scale += share * curve_scale
    scale = fill(1.0) / (mass + spike)
    store(outputs, 0, spike * scale)
    for at in range(0, 3 * curves * LANES, 3 * LANES):
        store(outputs, at + SHARE * LANES, load(outputs, at + SHARE * LANES) * scale)
    return mean / mass, power_of_two(log_scale / mass)


@subroutine
def fill_counts(
    outputs: Floats, curves: int, edges: Floats, line: tuple[Vector, Vector, Vector], counts: NDArray[np.float64]
) -> None:
    """Writes 16 rows of counts for the range coder, given a block of the bins' edges.

    `line` is an offset and a gain that take an edge into the mixture's units, and the spike in those units.
    """
    bins, (offset, gain, spike) = counts.shape[1], line
    columns, rows = scratch(MAX_BINS * LANES, np.float32), scratch(MAX_BINS * LANES, np.float32)
    whole, below, end = (1 << PRECISION) - bins, fill(0.0), load(edges, bins * LANES)
    for index in range(bins):
        edge = load(edges, (index + 1) * LANES)
        position = offset + edge * gain
        share = where_less(spike, position, load(outputs, 0), 0.0)
        for curve in range(curves):
            at = 3 * curve * LANES
            distance = (position - load(outputs, at + MEAN * LANES)) * load(outputs, at + SHARPNESS * LANES)
            share += _curve(distance, curve) * load(outputs, at + SHARE * LANES)
        running = convert(convert(clip(share * whole, below, whole), np.int32), np.float32)
        running = where_less(edge, 1.0, fill(0.0), where_less(edge, end, running, whole))
        store(columns, index * LANES, running - below)
        below = running
    for index in range(0, bins, LANES):
        transpose(columns, index * LANES, LANES, rows, index, bins)
    for at in range(0, bins * LANES, LANES):
        store(counts, at, convert(load(rows, at), np.int32))


@kernel
def open_bins(edges: Floats, symbols: Symbols, values: Symbols, positions: Symbols, widths: Symbols) -> int:
    """Moves each value to the start of its bin, and lists the position and width of those bins that hold several.

    `edges` is [blocks, (bins + 1) * 16]. Returns how many were listed, or -1 if a bin is empty.
    """
    listed = 0
    for sample in range(len(symbols)):
        block, at = sample // LANES, symbols[sample] * LANES + sample % LANES
        start, end = np.int32(edges[block, at]), np.int32(edges[block, at + LANES])
        if end <= start:
            return -1
        positions[listed], widths[listed] = values[sample] - start, end - start
        values[sample] = start if end - start == 1 else -1 - start  # negative until its position is added
        listed += end - start > 1
    return listed


@subroutine
def differentiate(outputs: Floats, curves: int) -> Vector:
    """Replaces normalised outputs by the derivatives of the code length. Returns the samples' probabilities."""
    low, high, spike = load(outputs, LOW * LANES), load(outputs, HIGH * LANES), load(outputs, 0)
    hit = spike * load(outputs, HIT * LANES)
    masses, probability = scratch(MAX_CURVES * LANES, np.float32), hit + 1e-10
    for curve in range(curves):
        at = 3 * curve * LANES
        share, mean = load(outputs, at + SHARE * LANES), load(outputs, at + MEAN * LANES)
        sharpness = load(outputs, at + SHARPNESS * LANES)
        side = where_less(low + high, mean * 2.0, sharpness, sharpness * -1.0)  # the lower tail is the precise one
        start, end = clip((low - mean) * side, -20.0, 20.0), clip((high - mean) * side, -20.0, 20.0)
        under_start, under_end, cubic = _curve(start, curve), _curve(end, curve), 3 * _CUBIC if curve else 0.0
        start_density = (under_start - under_start * under_start) * (start * start * cubic + _SLOPE)
        end_density = (under_end - under_end * under_end) * (end * end * cubic + _SLOPE)
        mass = absolute(under_end - under_start) * share
        store(masses, curve * LANES, mass)
        probability += mass
        store(outputs, at + MEAN * LANES, (end_density - start_density) * share * sharpness)
        widening = (end * end_density - start * start_density) * share * _LOG_2
        store(outputs, at + SHARPNESS * LANES, where_less(side, 0.0, widening * -1.0, widening))
    scale = fill(1.0) / probability
    store(outputs, 0, spike - hit * scale)
    for curve in range(curves):
        at = 3 * curve * LANES
        store(outputs, at + SHARE * LANES, load(outputs, at + SHARE * LANES) - load(masses, curve * LANES) * scale)
        store(outputs, at + MEAN * LANES, clip(load(outputs, at + MEAN * LANES) * scale, -6.0, 6.0))
        store(outputs, at + SHARPNESS * LANES, clip(load(outputs, at + SHARPNESS * LANES) * scale, -8.0, 8.0))
    for row in range(1 + 3 * curves, OUTPUTS):
        store(outputs, row * LANES, fill(0.0))
    return probability
