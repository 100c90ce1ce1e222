"""The kernel that reads a band: it predicts 16 samples at a time, reads them, and learns from them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.binary import CERTAIN, Coder, code_bits
from lfpcodec.coding.lossless.features import (
    FIXED_INPUTS,
    UNIT_TAPS,
    Places,
    apply_fits,
    describe,
    describe_levels,
    gather,
    locate,
    mean_size,
)
from lfpcodec.coding.lossless.guides import CURRENT, EARLY, FIT, MIDDLE, PREDICTION, ZERO
from lfpcodec.coding.lossless.lanes import LANE_NUMBERS, LANES, Floats, fill, load, multiply
from lfpcodec.coding.lossless.mixture import (
    LIVE,
    OUTCOME_ROWS,
    Line,
    Shape,
    differentiate,
    normalise,
    note_outcome,
    place_grid,
    share_under,
)
from lfpcodec.coding.lossless.network import LEAK, WEIGHTS, Network, learn
from lfpcodec.coding.lossless.regression import Fits, refit, solve
from lfpcodec.decoder.format1.wavefront import AHEAD, MARGIN, RING, Sheet, extend_edges, load_front, start
from lfpcodec.decoder.format1.windows import slide
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import (
    Vector,
    absolute,
    bit_length,
    clip,
    convert,
    flatten,
    maximum,
    scratch,
    store,
    where_less,
)

_FLOOR = 2.0**-24
_FIT_TAPS = 2 + 2 * UNIT_TAPS
_OUTCOME_SIZE, _WRITTEN_SIZE = OUTCOME_ROWS * LANES, ZERO * LANES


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
        gather(ring, places, sums[block], size)
        early, middle, change, leverage = solve(windows.factor, sums[block], size, unit * settings[2])
        if number == 0:
            store(ring, at + EARLY * layer, clip(base + early, 0.0, peak))
            store(ring, at + MIDDLE * layer, clip(base + middle, 0.0, peak))
        prediction = clip(base + change, 0.0, peak)
        mean, leverages, places = mean + prediction, leverages + leverage, places[2 * size :]
    store(ring, at + PREDICTION * layer, mean * (1 / len(windows.sizes)))
    return leverages / unit


@subroutine
def _evaluate(network: Network) -> None:
    """Fills the block of units from its inputs, in floats."""
    widths, weights, units = network.widths, network.parameters[WEIGHTS], network.units
    for layer in range(3):
        inputs, outputs = widths[layer], widths[layer + 1]
        following = units[inputs * LANES :]
        multiply(weights, (inputs, 1), units, LANES, following, (outputs, inputs, LANES))
        weights, units = weights[inputs * outputs :], following
        for at in range(0, outputs * LANES if layer < 2 else 0, LANES):
            store(units, at, maximum(load(units, at), load(units, at) * LEAK))


@subroutine
def _bisect(
    coder: Coder, outputs: Floats, shape: Shape, spikes: Floats, line: Line, length: int, lanes: tuple[int, int]
) -> Vector:
    """Reads symbols of `length` bits, from the top bit down, in the lanes from the first given to the end one."""
    (offset, gain, count), chances, bits = line, scratch(LANES, np.int32), scratch(LANES, np.int32)
    low, below, above = fill(0.0), fill(0.0), fill(1.0)
    for place in range(length - 1, -1, -1):
        middle = low + (1 << place)
        under = share_under(outputs, shape, spikes, offset + middle * gain)
        under = where_less(middle, count, clip(under, below, above), above)
        chance = (under - below + _FLOOR) / (above - below + 2 * _FLOOR)
        store(chances, 0, clip(where_less(middle, count, chance, 1.0) * CERTAIN, 1.0, CERTAIN - 1.0))
        store(bits, 0, fill(0.0))
        code_bits(coder, chances, bits, lanes[0], lanes[1])
        bit = convert(load(bits, 0), np.float32)
        low, below = where_less(bit, 0.5, low, middle), where_less(bit, 0.5, below, under)
        above = where_less(bit, 0.5, under, above)
    return low


@subroutine
def _read(
    coder: Coder, network: Network, settings: Settings, lanes: tuple[int, int], given: tuple[Vector, ...], out: Floats
) -> Vector:
    """Reads a block whose inputs are ready, and returns its samples. `out` gets their outcome, but for LIVE.

    `given` is the least-squares prediction, the spike's value and 1 over the unit.
    """
    (prediction, spike, inverse), outputs = given, network.units[-network.widths[3] * LANES :]
    shape, peak, step, spikes = (
        (1, settings.curves),
        settings.peak,
        2 * settings.max_error + 1,
        scratch(LANES, np.float32),
    )
    _evaluate(network)
    mean = prediction + normalise(network.units, outputs, shape) / inverse
    _, origin, count = place_grid(outputs, mean, spike, peak, settings.max_error)
    line = (origin - 0.5 * step - prediction) * inverse, inverse * step, count
    store(spikes, 0, (spike - prediction) * inverse)
    steps = _bisect(coder, outputs, shape, spikes, line, bit_length((peak + step - 1) // step), lanes)
    note_outcome(out, shape, spikes, line, steps)
    return clip(origin + steps * step, 0.0, peak)


@kernel
def read_band(
    coder: Coder,
    sheet: Sheet,
    taps: tuple[Places, NDArray[np.int64]],
    models: tuple[Fits, Windows, Network],
    settings: Settings,
    out: Floats,
) -> None:
    """Reads a band, and writes its samples and their least-squares predictions to `out`, [2, height, width].

    `taps` is the places, and the lengths of the groups. The places are [RING, count], with a row for each phase of the
    ring: the left neighbour and the spike, then the taps of the unit, fits, windows, groups and network.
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

            left, unit = load(ring, places[0]), mean_size(ring, places[2:], UNIT_TAPS) + 0.3 * step
            apply_fits(ring, places[_FIT_TAPS:], fits, left, settings.peak, (at, layer))
            here = at, layer, block, first // LANES
            leverage = _fit_windows(ring, places[window_taps:], windows, unit, settings.peak, here)
            prediction, inverse = load(ring, at + PREDICTION * layer), fill(1.0) / unit
            describe(ring, places[group_taps:], taps[1], unit, step, described)
            locate(fixed, rows + settings.first_row, rows)
            locate(fixed[4 * LANES :], columns + settings.first_column, columns * (fill(sheet.width - 1) - columns))
            describe_levels(fixed[8 * LANES :], leverage, unit, prediction, (settings.peak, step))

            value = _read(coder, network, settings, used, (prediction, load(ring, places[1]), inverse), outcome)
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
                differentiate(inputs, outputs, (1, settings.curves), outcome)
                learn(network, learned, settings.rate)
                learned += 1
            for number in range(ZERO):  # the unused lanes lie in the margins, which must stay as they were
                place = at + number * layer
                store(ring, place, where_less(live, 0.5, load(kept, number * LANES), load(ring, place)))
        extend_edges(sheet, front, first, end - 1)
