"""The kernel that codes a band: it predicts 16 samples at a time, codes them, and learns from them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.binary import Coder
from lfpcodec.coding.lossless.lanes import LANE_NUMBERS, LANES, Floats, fill, load, multiply, rough_log, whole
from lfpcodec.coding.lossless.mixture import HIGH, HIT, LIVE, LOW, OUTCOME_ROWS, bisect, differentiate, normalise
from lfpcodec.coding.lossless.network import Network, evaluate, learn
from lfpcodec.coding.lossless.regression import FITS, Fits, refit, slide, solve
from lfpcodec.coding.lossless.wavefront import (
    AHEAD,
    CURRENT,
    EARLY,
    FIT,
    MARGIN,
    MIDDLE,
    PREDICTION,
    RING,
    SOURCE,
    ZERO,
    Sheet,
    extend_edges,
    load_front,
    start,
)
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import Vector, absolute, bit_length, clip, convert, flatten, scratch, store, where_less

FIXED_INPUTS = 12
"""The network's last inputs, which come from no tap."""
UNIT_TAPS = 12
"""The errors nearby whose mean size is the unit of the network's inputs and outputs."""

_FIT_TAPS = 2 + 2 * UNIT_TAPS
_OUTCOME_SIZE, _WRITTEN_SIZE = OUTCOME_ROWS * LANES, ZERO * LANES

Places = NDArray[np.int32]
"""Offsets into the flat ring. A tap is a pair of them, and its value is the first one's minus the second one's."""


class Windows(NamedTuple):
    """The fits around each sample. Each corrects the band's first fit."""

    sizes: NDArray[np.int64]  # [windows]: their features
    settings: Floats  # [windows, 3]: two weights for `slide`, and the ridge
    sums: Floats  # [windows, blocks of rows + 1, window_size]
    factor: Floats


class Settings(NamedTuple):
    peak: int
    max_error: int
    first_row: int  # of the band in its plane
    first_column: int
    curves: int
    refit_period: int  # the band's fits learn from one front in this many
    learning_period: int  # and the network from one in this many
    rate: float
    keep: float  # see `refit`


@subroutine
def _gather(ring: Floats, places: Places, out: Floats, count: int) -> None:
    """Reads the first `count` taps into a block."""
    for tap in range(count):
        store(out, tap * LANES, load(ring, places[2 * tap]) - load(ring, places[2 * tap + 1]))


@subroutine
def _size(ring: Floats, places: Places, count: int) -> Vector:
    """The mean magnitude of the first `count` taps."""
    size = fill(0.0)
    for tap in range(count):
        size += absolute(load(ring, places[2 * tap]) - load(ring, places[2 * tap + 1]))
    return size * (1 / count)


@subroutine
def _fit(ring: Floats, places: Places, fits: Fits, left: Vector, peak: int, here: tuple[int, int]) -> None:
    """Writes the predictions of the band's fits. `here` is the block's offset in the ring, and that between layers."""
    (at, layer), size = here, fits.masks.shape[1]
    changes = fits.terms[size * LANES :]
    _gather(ring, places, fits.terms, size - 1)
    multiply(flatten(fits.state), (size, 1), fits.terms, LANES, changes, (FITS, size - 1, LANES))
    for fit in range(FITS):
        store(ring, at + (FIT + fit) * layer, clip(left + load(changes, fit * LANES), 0.0, peak))


@subroutine
def _fit_windows(
    ring: Floats, places: Places, windows: Windows, unit: Vector, peak: int, here: tuple[int, int, int, int]
) -> Vector:
    """Writes the mean of the windows' predictions, and returns their leverage.

    `here` is as in `_fit`, and then the numbers of this block and of the front's first.
    """
    at, layer, block, top = here
    base, mean, leverages = load(ring, at + FIT * layer), fill(0.0), fill(0.0)
    for number in range(len(windows.sizes)):
        sums, size, settings = windows.sums[number], windows.sizes[number], windows.settings[number]
        slide(sums[block], sums[-1], size, block == top, (settings[0], settings[1]), windows.factor)
        _gather(ring, places, sums[block], size)
        early, middle, change, leverage = solve(windows.factor, sums[block], size, unit * settings[2])
        if number == 0:
            store(ring, at + EARLY * layer, clip(base + early, 0.0, peak))
            store(ring, at + MIDDLE * layer, clip(base + middle, 0.0, peak))
        prediction = clip(base + change, 0.0, peak)
        mean, leverages, places = mean + prediction, leverages + leverage, places[2 * size :]
    store(ring, at + PREDICTION * layer, mean * (1 / len(windows.sizes)))
    return leverages / unit


@subroutine
def _describe(ring: Floats, places: Places, groups: NDArray[np.int64], unit: Vector, step: int, inputs: Floats) -> None:
    """Fills a block of inputs with taps, and then with the log sizes of groups of taps, all relative to `unit`."""
    taps, log_unit, inverse = len(inputs) // LANES - len(groups), rough_log(unit), fill(1.0) / unit
    for group in range(len(groups)):
        size = rough_log(_size(ring, places, groups[group]) + 0.05 * step) - log_unit
        store(inputs, (taps + group) * LANES, clip(size, -7.0, 7.0) * 0.5)
        places = places[2 * groups[group] :]
    for tap in range(taps):
        value = (load(ring, places[2 * tap]) - load(ring, places[2 * tap + 1])) * inverse
        store(inputs, tap * LANES, value / (absolute(value) * 0.25 + 1.5))


@subroutine
def _locate(inputs: Floats, position: Vector, inside: Vector) -> None:
    """Four inputs that show the band's edge, and the grid of any block transform that the video has been through."""
    phase = convert(position, np.int32) & 7
    store(inputs, 0, convert(where_less(phase, 1, phase + 1, 0), np.float32))
    store(inputs, LANES, convert((phase + 1) >> 3, np.float32))
    store(inputs, 2 * LANES, convert(phase & 1, np.float32) - 0.5)
    store(inputs, 3 * LANES, where_less(inside, 1.0, fill(1.0), 0.0))


@subroutine
def _code(
    coder: Coder, network: Network, settings: Settings, lanes: tuple[int, int], given: tuple[Vector, ...], out: Floats
) -> Vector:
    """Codes a block whose inputs are ready, and returns its samples. `out` gets their outcome, but for LIVE.

    `given` is the source, the least-squares prediction, the spike's value and 1 over the unit. A sample is coded as a
    count of quantiser steps, on a grid that passes through its most likely value.
    """
    (source, prediction, spike, inverse), outputs = given, network.units[-network.widths[3] * LANES :]
    evaluate(network)
    mean = normalise(network.units, outputs, settings.curves)
    peak, step, slack = settings.peak, 2 * settings.max_error + 1, settings.max_error + 0.5
    centre = whole(clip(where_less(load(outputs, 0), 0.5, prediction + mean / inverse, spike), 0.0, peak) + 0.5)
    origin = centre - whole((centre + slack) / step) * step
    count = whole((fill(peak + slack) - origin) / step) + 1.0
    offset, gain, spike = (origin - 0.5 * step - prediction) * inverse, inverse * step, (spike - prediction) * inverse
    sizes = settings.curves, bit_length((peak + step - 1) // step), lanes[0], lanes[1]
    steps = bisect(coder, outputs, sizes, (offset, gain, spike, count), whole((source + slack - origin) / step))
    low = where_less(steps, 1.0, fill(-1e6), offset + steps * gain)
    high = where_less(steps + 1.0, count, offset + (steps + 1.0) * gain, 1e6)
    store(out, LOW * LANES, low)
    store(out, HIGH * LANES, high)
    store(out, HIT * LANES, where_less(spike, low, fill(0.0), where_less(spike, high, fill(1.0), 0.0)))
    return clip(origin + steps * step, 0.0, peak)


@kernel
def code_band(
    coder: Coder,
    sheet: Sheet,
    taps: tuple[Places, NDArray[np.int64]],
    models: tuple[Fits, Windows, Network],
    settings: Settings,
    out: Floats,
    examples: Floats,
) -> int:
    """Codes a band, and writes its samples and their least-squares predictions to `out`, [2, height, width].

    `taps` is the places, and the lengths of the groups. The places are [RING, count], with a row for each phase of the
    ring: the left neighbour and the spike, then the taps of the unit, fits, windows, groups and network.

    The rows of `examples`, if any, get the inputs and outcomes of the blocks learned from. Returns their number.
    """
    (fits, windows, network), layer, step = models, sheet.ring.shape[2], 2 * settings.max_error + 1
    inputs, outputs = network.units[: network.widths[0] * LANES], network.units[-network.widths[3] * LANES :]
    described, fixed = inputs[: -FIXED_INPUTS * LANES], inputs[-FIXED_INPUTS * LANES :]
    outcome, kept = scratch(_OUTCOME_SIZE, np.float32), scratch(_WRITTEN_SIZE, np.float32)
    target, refitted, learned = fits.masks.shape[1] - 1, 0, 0
    window_taps = _FIT_TAPS + 2 * target
    group_taps = window_taps + 2 * windows.sizes.sum()
    start(sheet)
    for front in range(sheet.width + 2 * sheet.height - 2):
        load_front(sheet, front + AHEAD)
        first, end = max((front - sheet.width + 2) >> 1, 0), min((front >> 1) + 1, sheet.height)
        if first >= end:
            continue
        places, layers = taps[0][front % RING], sheet.ring[front % RING]
        for block in range(first // LANES, (end + LANES - 1) // LANES):
            row = block * LANES
            ring, at = flatten(sheet.ring)[row:], front % RING * layers.size + MARGIN
            rows = load(LANE_NUMBERS, 0) + row
            columns, used = rows * -2.0 + front, (max(first - row, 0), min(end - row, LANES))
            live = where_less(rows, first, fill(0.0), where_less(rows, end, fill(1.0), 0.0))
            for number in range(ZERO):
                store(kept, number * LANES, load(ring, at + number * layer))

            left, unit = load(ring, places[0]), _size(ring, places[2:], UNIT_TAPS) + 0.3 * step
            _fit(ring, places[_FIT_TAPS:], fits, left, settings.peak, (at, layer))
            here = at, layer, block, first // LANES
            leverage = _fit_windows(ring, places[window_taps:], windows, unit, settings.peak, here)
            prediction, inverse = load(ring, at + PREDICTION * layer), fill(1.0) / unit
            _describe(ring, places[group_taps:], taps[1], unit, step, described)
            _locate(fixed, rows + settings.first_row, rows)
            _locate(fixed[4 * LANES :], columns + settings.first_column, columns * (fill(sheet.width - 1) - columns))
            store(fixed, 8 * LANES, rough_log(clip(leverage, 2.0**-7, 64.0)) * 0.5 + 1.0)
            store(fixed, 9 * LANES, rough_log(clip(unit * (1 / step) - 0.28, 0.02, 256.0)) * 0.5 - 0.5)
            store(fixed, 10 * LANES, prediction * (2 / (settings.peak + 1)) - 1.0)
            store(fixed, 11 * LANES, fill(1.0))

            given = load(ring, at + SOURCE * layer) * live, prediction, load(ring, places[1]), inverse
            value = _code(coder, network, settings, used, given, outcome)
            store(ring, at + CURRENT * layer, value)
            for lane in range(row + used[0], row + used[1]):
                out[0, lane, front - 2 * lane] = layers[CURRENT, lane + MARGIN]
                out[1, lane, front - 2 * lane] = layers[PREDICTION, lane + MARGIN]

            weight = live * inverse / (absolute(value - prediction) * inverse * 0.15 + 0.85)  # outliers count for less
            for number in range(len(windows.sizes)):
                window, size = windows.sums[number, block], windows.sizes[number]
                store(window, size * LANES, value - load(ring, at + FIT * layer))
                store(window, (size + 1) * LANES, weight * weight * unit)
            if front % settings.refit_period == 0:
                store(fits.terms, target * LANES, value - left)
                refit(fits, refitted, weight, settings.keep)
                refitted += 1
            if front % settings.learning_period == 0:
                store(outcome, LIVE * LANES, live)
                for place in range(0, examples.shape[1] if learned < len(examples) else 0, LANES):
                    part = load(inputs, place) if place < len(inputs) else load(outcome, place - len(inputs))
                    store(examples[learned], place, part)
                differentiate(inputs, outputs, settings.curves, outcome)
                learn(network, learned, settings.rate)
                learned += 1
            for number in range(ZERO):  # the unused lanes lie in the margins, which must stay as they were
                place = at + number * layer
                store(ring, place, where_less(live, 0.5, load(kept, number * LANES), load(ring, place)))
        extend_edges(sheet, front, first, end - 1)
    return learned
