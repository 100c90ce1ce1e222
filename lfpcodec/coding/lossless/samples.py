"""The kernel that codes an area: it predicts a block of 16 samples at a time, codes them, and learns from them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.features import (
    FIXED_INPUTS,
    UNIT_TAPS,
    Places,
    apply_fits,
    describe,
    describe_levels,
    locate,
    mean_size,
)
from lfpcodec.coding.lossless.guides import CURRENT, FIT, PREDICTION, REACH, SOURCE
from lfpcodec.coding.lossless.lane_coder import LaneCoder
from lfpcodec.coding.lossless.lanes import LANE_NUMBERS, LANES, Floats, fill, load, whole
from lfpcodec.coding.lossless.mixture import (
    LIVE,
    MAX_SPIKES,
    OUTCOME_ROWS,
    differentiate,
    normalise,
    note_outcome,
    place_grid,
)
from lfpcodec.coding.lossless.network import Network, evaluate, learn
from lfpcodec.coding.lossless.regression import Fits, refit
from lfpcodec.coding.lossless.strips import RING, Sheet, address, begin_turn, cover_top, share_starts, start, write_turn
from lfpcodec.coding.lossless.symbols import code_symbols
from lfpcodec.coding.lossless.windows import Windows, fit_windows, sample_weight, teach_windows
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import Vector, clip, flatten, minimum, scratch, store, where_less

_OUTCOME_SIZE, _SPIKES_SIZE = OUTCOME_ROWS * LANES, MAX_SPIKES * LANES
_STRIDE = 1.2  # units


class Addresses(NamedTuple):
    """The taps, as offsets into the flat ring. The five lists are parts of `places`, which changes with each turn."""

    offsets: NDArray[np.int32]  # [2, places], as `strips.address` takes them
    places: Places
    spikes: Places
    unit: Places
    fits: Places
    windows: Places
    inputs: Places  # the groups', and then the network's own
    groups: NDArray[np.int64]  # their lengths


class Settings(NamedTuple):
    peak: int
    max_error: int
    first_row: int  # of the area in its plane
    first_column: int
    curves: int
    hurry: int  # the fits learn from every one of the first so many blocks
    refit_period: int  # and then from one in this many
    learning_period: int  # as the network does
    rate: float
    keep: float  # see `refit`


class Block(NamedTuple):
    """Where 16 samples lie."""

    ring: Floats  # flat, and shifted by the block's column in its strips
    at: int  # the offset of its first layer
    layer: int  # the distance between layers
    rows: Vector  # in the area
    columns: Vector
    live: Vector  # 1 in the lanes that lie inside the area, and otherwise 0


@subroutine
def _describe(
    block: Block, taps: Addresses, settings: Settings, width: int, sizes: tuple[Vector, Vector], inputs: Floats
) -> None:
    """Fills the network's inputs. `sizes` is the unit and the windows' leverage."""
    (unit, leverage), fixed, step = sizes, inputs[-FIXED_INPUTS * LANES :], 2 * settings.max_error + 1
    describe(block.ring, taps.inputs, taps.groups, unit, step, inputs[: -FIXED_INPUTS * LANES])
    locate(fixed, block.rows + settings.first_row, block.rows)
    locate(fixed[4 * LANES :], block.columns + settings.first_column, block.columns * (fill(width - 1) - block.columns))
    prediction = load(block.ring, block.at + PREDICTION * block.layer)
    describe_levels(fixed[8 * LANES :], leverage, unit, prediction, (settings.peak, step))


@subroutine
def _code(
    coder: LaneCoder, block: Block, places: Places, network: Network, settings: Settings, unit: Vector, outcome: Floats
) -> Vector:
    """Codes a block whose inputs are ready, and returns its samples. Outside the area those are their predictions."""
    ring, at, layer, _, _, live = block
    outputs, shape, step = (
        network.units[-network.widths[3] * LANES :],
        (MAX_SPIKES, settings.curves),
        2 * settings.max_error + 1,
    )
    prediction, inverse, spikes = (
        load(ring, at + PREDICTION * layer),
        fill(1.0) / unit,
        scratch(_SPIKES_SIZE, np.float32),
    )
    for spike in range(MAX_SPIKES):
        value = load(ring, places[3 * spike]) + (load(ring, places[3 * spike + 1]) - load(ring, places[3 * spike + 2]))
        store(spikes, spike * LANES, (value - prediction) * inverse)
    evaluate(network)
    mean = prediction + normalise(network.units, outputs, shape) * unit
    centre, origin, count = place_grid(outputs, mean, load(ring, places[0]), settings.peak, settings.max_error)
    line = (origin - 0.5 * step - prediction) * inverse, inverse * step, where_less(live, 0.5, fill(1.0), count)
    wanted = whole((load(ring, at + SOURCE * layer) + (settings.max_error + 0.5) - origin) / step) * live
    search = wanted, whole((centre - origin + 0.5) / step), whole(minimum(unit * (_STRIDE / step), 65536.0)) + 1.0
    symbols = code_symbols(coder, outputs, shape, spikes, line, search)
    note_outcome(outcome, shape, spikes, line, symbols)
    store(outcome, LIVE * LANES, live)
    return where_less(live, 0.5, prediction, clip(origin + symbols * step, 0.0, settings.peak))


@subroutine
def _teach(network: Network, settings: Settings, outcome: Floats, number: int, examples: Floats) -> None:
    """The network learns from its block `number`, which becomes that row of `examples` if there is one."""
    inputs, outputs = network.units[: network.widths[0] * LANES], network.units[-network.widths[3] * LANES :]
    for at in range(0, examples.shape[1] if number < len(examples) else 0, LANES):
        store(examples[number], at, load(inputs, at) if at < len(inputs) else load(outcome, at - len(inputs)))
    differentiate(inputs, outputs, (MAX_SPIKES, settings.curves), outcome)
    learn(network, number, settings.rate)


@subroutine
def _block_at(sheet: Sheet, turn: int, column: int) -> Block:
    ring, lanes = sheet.ring, load(LANE_NUMBERS, 0)
    rows, columns = fill(turn) - lanes, lanes * sheet.span + column
    live = where_less(rows, 0.0, fill(0.0), where_less(rows, sheet.area.height, fill(1.0), 0.0))
    live = where_less(columns, sheet.area.width, live, 0.0)
    at = (turn & RING - 1) * ring[0].size + REACH * LANES
    return Block(flatten(ring)[column * LANES :], at, ring.shape[2] * LANES, rows, columns, live)


@kernel
def code_area(
    coder: LaneCoder,
    sheet: Sheet,
    taps: Addresses,
    models: tuple[Fits, Windows, Network],
    settings: Settings,
    out: Floats,
    examples: Floats,
) -> int:
    """Codes an area, and writes its samples and errors into `out`, as `write_turn` does.

    The rows of `examples`, if any, get the inputs and outcomes of the blocks learned from. Returns their number.
    """
    (fits, windows, network), outcome, refitted, learned = models, scratch(_OUTCOME_SIZE, np.float32), 0, 0
    inputs, floor = network.units[: network.widths[0] * LANES], 0.3 * (2 * settings.max_error + 1)
    start(sheet)
    for turn in range(sheet.turns):
        begin_turn(sheet, turn)
        address(taps.offsets, turn, sheet.ring, taps.places)
        for column in range(sheet.span):
            if column == REACH:
                share_starts(sheet, turn)
            if turn < LANES:
                cover_top(sheet.ring, turn, column)
            block, number = _block_at(sheet, turn, column), turn * sheet.span + column
            ring, at, layer, _, _, live = block

            left, unit, leverage = load(ring, at - LANES), mean_size(ring, taps.unit, UNIT_TAPS) + floor, fill(0.0)
            apply_fits(ring, taps.fits, fits, left, settings.peak, (at, layer))
            store(ring, at + PREDICTION * layer, load(ring, at + FIT * layer))
            if len(windows.sizes):
                leverage = fit_windows(
                    ring, taps.windows, windows, unit, settings.peak, (at, layer, column, sheet.span)
                )
            _describe(block, taps, settings, sheet.area.width, (unit, leverage), inputs)
            value = _code(coder, block, taps.spikes, network, settings, unit, outcome)
            store(ring, at + CURRENT * layer, value)

            weight = sample_weight(value - load(ring, at + PREDICTION * layer), unit) * live
            teach_windows(windows, value - load(ring, at + FIT * layer), weight * weight * unit)
            if number < settings.hurry or number % settings.refit_period == 0:
                store(fits.terms, (fits.masks.shape[1] - 1) * LANES, value - left)
                refit(fits, refitted, weight, settings.keep)
                refitted += 1
            if (turn + column) % settings.learning_period == 0:
                _teach(network, settings, outcome, learned, examples)
                learned += 1
        write_turn(sheet, turn, out)
    return learned
