"""Chooses a block's levels by rate and distortion, with the Viterbi algorithm over the quantiser's eight states."""

from typing import NamedTuple

import numpy as np

from lfpcodec.coding.entropy.quadtree import Nodes
from lfpcodec.coding.limits import LEVEL_CAPACITY
from lfpcodec.coding.residual.blocks import AREA_CAPACITY, SIZE_CAPACITY, UNIT, Square, load4, read_block
from lfpcodec.coding.residual.coefficients import ESCAPE, TOKENS, Levels, to_token
from lfpcodec.coding.residual.quantiser import NEXT_STATE, SCANS, coded_length
from lfpcodec.encoder.search.rates import Counts
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import (
    absolute,
    bit_length,
    fill16,
    fill_floats8,
    flatten,
    floats8,
    largest,
    load16,
    maximum,
    minimum,
    scratch,
    shuffler,
    store,
    where_less,
)

_NEIGHBOURHOODS, _BANDS = 14, 11
_STRIDE = SIZE_CAPACITY + 2
_GRID_AREA, _HISTORY_AREA = _STRIDE * _STRIDE, 8 * AREA_CAPACITY
_LARGEST = 16000

_PREVIOUS_STATE = np.argsort(NEXT_STATE, axis=0)
_after_even, _after_odd = (shuffler(_PREVIOUS_STATE[:, parity].tolist()) for parity in range(2))
_by_quantiser = shuffler([0, 8] * 4)
_START = np.array([0] + [1e20] * 7, np.float32)


class LevelRates(NamedTuple):
    """Costs in bits, or counts. A band is the bit length of a position in the scan."""

    tokens: Counts  # [level, band, neighbourhood, quantiser, token]
    endings: Counts  # [level, band, neighbourhood, whether it is the last]


def level_priors() -> LevelRates:
    """Magnitudes fall off geometrically from what the neighbours suggest."""
    _, band, near, odd, token = np.ogrid[: LEVEL_CAPACITY + 1, :_BANDS, :_NEIGHBOURHOODS, :2, :TOKENS]
    mean = 0.08 + 0.1 * near + 0.9 * (near == _NEIGHBOURHOODS - 1) + 0.7 / (1 + band * band) + 0.2 * odd
    tokens = (mean / (1 + mean)) ** token / (1 + mean) * np.where(token == 1, 1.4, 1) + 1e-4
    last = 0.3 / (1 + 0.5 * near[..., 0] + 0.15 * band[..., 0])
    endings = np.concatenate([1 - last, last], axis=-1)
    return LevelRates(*(np.repeat(12 * table, LEVEL_CAPACITY + 1, axis=0) for table in (tokens, endings)))


@subroutine
def _neighbourhoods(values: Square, size: int, scale: int, offset: int, out: Square) -> None:
    """For each coefficient, a weighted sum of the magnitudes before it, each as (|value| * scale + offset) >> 16."""
    grid = scratch(_GRID_AREA, np.int32)
    for column in range(0, size + 2, 4):
        store(grid, column, load4(values, 0) * 0)
        store(grid, _STRIDE + column, load4(values, 0) * 0)
    for row in range(size):
        start = (row + 2) * _STRIDE + 2
        grid[start - 2] = grid[start - 1] = 0
        for column in range(0, size, 4):
            magnitudes = minimum(absolute(load4(values, row * size + column)), (16 << 16) // scale)
            store(grid, start + column, (magnitudes * scale + offset) >> 16)
    for row in range(size):
        for column in range(0, size, 4):
            at = (row + 2) * _STRIDE + 2 + column
            sums = (load4(grid, at - 1) + load4(grid, at - _STRIDE)) * 2 + load4(grid, at - _STRIDE - 1)
            sums += load4(grid, at - 2) + load4(grid, at - 2 * _STRIDE)
            store(out, row * size + column, minimum(minimum(sums, (sums >> 1) + 4), _NEIGHBOURHOODS - 1))


@subroutine
def _nonzero_costs(
    ideal: float, odd_quantiser: int, bits: Counts, at: int, price: float
) -> tuple[int, float, int, float]:
    """The nearest even and odd levels but zero, each with its cost less the distortion of zero."""
    lower = min(int((ideal + odd_quantiser) * 0.5), _LARGEST)
    even, odd = max((lower + 1) & -2, 2), lower | 1
    extra = 2 + 2 * bit_length((lower - ESCAPE) >> 1) if lower >= ESCAPE else 1
    even_value, odd_value = 2 * even - odd_quantiser, 2 * odd - odd_quantiser
    even_cost = even_value * (even_value - 2 * ideal) + price * (bits[at + to_token(even)] + extra)
    odd_cost = odd_value * (odd_value - 2 * ideal) + price * (bits[at + to_token(odd)] + extra)
    return even, even_cost, odd, odd_cost


@subroutine
def choose_levels(
    coefficients: Square, level: int, unit: int, multiplier: float, rates: LevelRates, levels: Square
) -> float:
    """Writes the levels, and returns their cost in bits less that of losing the block, or 0 if there are none.

    `unit` is the quantiser spacing, and `multiplier` the squared error that one bit is worth.
    """
    size, area, price = UNIT << level, 16 << 2 * level, multiplier / (unit * unit)
    peaks = fill16(0)
    for at in range(0, area, 16):
        peaks = maximum(peaks, absolute(load16(coefficients, at)))
        store(levels, at, fill16(0))
    threshold = int(unit * (0.75 + 2.6 * price))
    if largest(peaks) <= threshold:
        return 0.0
    count = area
    while abs(coefficients[SCANS[level, count - 1]]) <= threshold:
        count -= 1
    near = scratch(AREA_CAPACITY, np.int32)
    _neighbourhoods(coefficients, size, (1 << 15) // unit + 1, 22000, near)

    bits, endings, inverse = flatten(rates.tokens[level]), flatten(rates.endings[level]), 1 / unit
    from_odd, zero_wins = scratch(_HISTORY_AREA, np.float32), scratch(AREA_CAPACITY, np.int32)
    costs, best, ends = floats8(_START, 0), fill_floats8(0), fill_floats8(0)
    for position in range(count):
        at = SCANS[level, position]
        ideal, context = abs(coefficients[at]) * inverse, bit_length(position) * _NEIGHBOURHOODS + near[at]
        go_on, stop, at = price * endings[2 * context], price * endings[2 * context + 1], 2 * TOKENS * context
        _, even0, _, odd0 = _nonzero_costs(ideal, 0, bits, at, price)
        _, even1, _, odd1 = _nonzero_costs(ideal, 1, bits, at + TOKENS, price)
        zero0, zero1 = price * bits[at], price * bits[at + TOKENS]
        zero_wins[position] = (zero0 < even0 + go_on) + 2 * (zero1 < even1 + go_on)
        even = _by_quantiser(fill_floats8(even0), fill_floats8(even1))
        odd = _by_quantiser(fill_floats8(odd0), fill_floats8(odd1))
        ending = costs + (minimum(even, odd) + stop)
        ends, best = where_less(ending, best, position, ends), minimum(ending, best)
        even = costs + minimum(even + go_on, _by_quantiser(fill_floats8(zero0), fill_floats8(zero1)))
        odd = costs + (odd + go_on)
        even, odd = _after_even(even, even), _after_odd(odd, odd)
        store(from_odd, 8 * position, odd - even)
        costs = minimum(even, odd)

    totals = scratch(16, np.float32)
    store(totals, 0, best)
    store(totals, 8, ends)
    state = 0
    for other in range(8):
        state = other if totals[other] < totals[state] else state
    gain, last = totals[state] / price, int(totals[8 + state])
    for position in range(last if gain < 0 else -1, -1, -1):
        at = SCANS[level, position]
        parity = int(from_odd[8 * position + state] < 0)
        if position < last:
            state = _PREVIOUS_STATE[state, parity]
            if not parity and zero_wins[position] >> (state & 1) & 1:
                continue
        context = 2 * (bit_length(position) * _NEIGHBOURHOODS + near[at]) + (state & 1)
        even_level, even0, odd_level, odd0 = _nonzero_costs(
            abs(coefficients[at]) * inverse, state & 1, bits, TOKENS * context, price
        )
        magnitude = odd_level if (parity if position < last else odd0 < even0) else even_level
        levels[at] = magnitude if coefficients[at] > 0 else -magnitude
    return float(gain)


@kernel
def count_levels(plane: Levels, blocks: Nodes, counts: LevelRates) -> None:
    """Counts the symbols of a plane's coded blocks."""
    levels, near = scratch(AREA_CAPACITY, np.int32), scratch(AREA_CAPACITY, np.int32)
    for index in range(len(blocks)):
        level, state = blocks[index, 2], 0
        read_block(plane, UNIT * blocks[index, 0], UNIT * blocks[index, 1], UNIT << level, levels)
        _neighbourhoods(levels, UNIT << level, 1 << 16, 0, near)
        count = coded_length(levels, level)
        for position in range(count):
            at, band = SCANS[level, position], bit_length(position)
            token = to_token(abs(levels[at]))
            counts.tokens[level, band, near[at], state & 1, token] += 1
            counts.endings[level, band, near[at], int(position == count - 1)] += token > 0
            state = NEXT_STATE[state, token & 1]
