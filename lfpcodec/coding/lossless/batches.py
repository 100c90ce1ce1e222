"""The work on one batch of a wavefront: predict its samples, and learn from them once they are coded."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.jit import kernel, subroutine
from lfpcodec.coding.lossless.design import FIXED_INPUTS
from lfpcodec.coding.lossless.lanes import LANE_NUMBERS, LANES, Floats, fill, load, rough_log, transpose
from lfpcodec.coding.lossless.mixture import HIGH, HIT, LOW, differentiate, fill_counts, normalise
from lfpcodec.coding.lossless.network import OUTPUTS, WEIGHTS, Network, evaluate, learn
from lfpcodec.coding.lossless.regression import add_to_window, refit, slide, solve
from lfpcodec.coding.lossless.wavefront import BLOCK, COUNT, DROPPED, FRONT, PARITY, REACH, ROW, Sheet, extend_edges
from lfpcodec.coding.range_coder import Symbols
from lfpcodec.coding.simd import Vector, absolute, clip, convert, flatten, load16, maximum, store, where_less

UNIT, LEFT, PLANE_FIT, WINDOW_FIT, SPIKE, ORIGIN, VALUE, TERMS = range(8)
"""The rows of a block of terms. The plane's features follow from row TERMS, and then the window's.

A sample is coded as a count of quantiser steps from ORIGIN. UNIT is the size of the errors nearby."""
SYMBOLS, STEPS = range(2)


class Settings(NamedTuple):
    """All that is fixed while a plane is coded. The plane may be a part, at `top` and `left`, of a larger one."""

    peak: int
    max_error: int
    top: int
    left: int
    window_taps: int
    curves: int
    refit_period: int
    learning_period: int
    rate: float
    ridge: float
    memory: float
    keep: float
    borrow: float


class Work(NamedTuple):
    """A plane's coding state."""

    sheet: Sheet
    network: Network
    batches: NDArray[np.int64]
    taps: NDArray[np.int64]  # [3, 2 * taps]: each place's start in the sheet, its front's offset, and its address now
    groups: NDArray[np.int64]  # the lengths of the groups of taps that give sizes
    planes: NDArray[np.int32]  # [2, rows, columns]: the samples, which start as the source, and 16 times their errors
    fit: Floats  # see `refit`
    fit_rows: Floats  # [batch * features]
    windows: Floats  # [2, blocks of a front * window_size]
    factor: Floats
    terms: Floats  # [blocks, terms * 16]
    edge_table: Floats
    edges: Floats  # [blocks, (bins + 1) * 16]
    counts: NDArray[np.float64]  # [batch, bins]
    coded: Symbols  # [2, batch]: each sample's bin, and its count of steps


@subroutine
def _gather(values: Floats, places: NDArray[np.int64], row: int, out: Floats, count: int) -> NDArray[np.int64]:
    """Reads the next `count` taps into a block, and returns the places of the rest."""
    for tap in range(count):
        store(out, tap * LANES, load(values, places[2 * tap] + row) - load(values, places[2 * tap + 1] + row))
    return places[2 * count :]


@subroutine
def _squash(value: Vector) -> Vector:
    return value / (absolute(value) * 0.25 + 2.0)


@subroutine
def _whole(value: Vector) -> Vector:
    return convert(convert(value, np.int32), np.float32)


@subroutine
def _phases(inputs: Floats, at: int, position: Vector) -> None:
    """Three inputs that show the grid of any block transform that the video has been through."""
    phase = convert(position, np.int32) & 7
    store(inputs, at, convert(where_less(phase, 1, phase + 1, 0), np.float32))
    store(inputs, at + LANES, convert((phase + 1) >> 3, np.float32))
    store(inputs, at + 2 * LANES, convert(phase & 1, np.float32) - 0.5)


@subroutine
def _predict(work: Work, settings: Settings, batch: NDArray[np.int64], block: int, places: NDArray[np.int64]) -> None:
    """Fills one block's terms and network inputs."""
    sheet, terms, inputs = work.sheet, work.terms[block], work.network.units[block]
    values, (_, fronts, stride), row = flatten(sheet.values), sheet.values.shape, batch[ROW] + block * LANES
    step, features, lanes = 2 * settings.max_error + 1, work.fit.shape[1], load(LANE_NUMBERS, 0)
    here = places[0] + row
    base, places = load(values, places[1] + row), places[2:]

    unit = log_unit = fill(0.0)
    for group in range(len(work.groups)):
        size = fill(0.0)
        for tap in range(work.groups[group]):
            size += absolute(load(values, places[2 * tap] + row) - load(values, places[2 * tap + 1] + row))
        size, places = size * (1 / work.groups[group]), places[2 * work.groups[group] :]
        if group == 0:
            unit = size + 0.3 * step
            log_unit = rough_log(unit)
            size = rough_log(unit * (1 / step)) - 1.0
        else:
            size = rough_log(size + 0.1 * step) - log_unit
        store(inputs, (FIXED_INPUTS + group) * LANES, clip(size, -8.0, 5.0) * 0.5)
    inverse = fill(1.0) / unit

    plane_terms, window_terms = terms[TERMS * LANES :], terms[(TERMS + features) * LANES :]
    places = _gather(values, places, row, plane_terms, features - 1)
    plane_fit = base
    for feature in range(features - 1):
        plane_fit += load(plane_terms, feature * LANES) * work.fit[0, feature]
    plane_fit, kept = clip(plane_fit, 0.0, settings.peak), load(values, here)
    store(values, here, plane_fit + 2.0**-10)  # no feature is zero, so no sum fades into slow subnormals

    places = _gather(values, places, row, window_terms, settings.window_taps)
    old, new, fading = work.windows[1 - batch[PARITY]], work.windows[batch[PARITY]], (settings.keep, settings.borrow)
    slide(old, new, batch[BLOCK] + block, batch[DROPPED], settings.window_taps, work.factor, fading)
    change, early, leverage = solve(work.factor, window_terms, settings.window_taps, settings.ridge)
    window_fit = clip(plane_fit + change, 0.0, settings.peak)
    store(values, here, window_fit)

    first = FIXED_INPUTS + len(work.groups)
    _gather(values, places, row, inputs[first * LANES :], work.network.widths[0] - first)
    store(values, here, where_less(lanes, batch[COUNT] - block * LANES, window_fit, kept))
    store(terms, SPIKE * LANES, load(inputs, first * LANES) * inverse)
    for at in range(first * LANES, work.network.widths[0] * LANES, LANES):
        store(inputs, at, _squash(load(inputs, at) * inverse))
    rows = lanes + row
    columns = rows * -sheet.slope + batch[FRONT]
    inside = clip(clip(rows, 0.0, columns), 0.0, fill(sheet.width - 1) - columns)
    store(inputs, 0, fill(1.0))
    store(inputs, LANES, window_fit * (2 / (settings.peak + 1)) - 1.0)
    store(inputs, 2 * LANES, _squash((plane_fit - window_fit) * inverse * 3.0))
    store(inputs, 3 * LANES, _squash(clip((early - change) * inverse * 3.0, -99.0, 99.0)))
    store(inputs, 4 * LANES, rough_log(clip(leverage * inverse * inverse, 2.0**-6, 64.0)) * 0.5)
    store(inputs, 5 * LANES, where_less(inside, 1.0, fill(1.0), 0.0))
    _phases(inputs, 6 * LANES, rows + settings.top)
    _phases(inputs, 9 * LANES, columns + settings.left)
    store(terms, UNIT * LANES, inverse)
    store(terms, LEFT * LANES, base)
    store(terms, PLANE_FIT * LANES, plane_fit)
    store(terms, WINDOW_FIT * LANES, window_fit)


@subroutine
def _distribute(work: Work, settings: Settings, block: int) -> None:
    """Fills one block's bins and counts. If `coded[STEPS]` holds the source's samples, it gets their symbols."""
    network, terms, edges, table = work.network, work.terms[block], work.edges[block], work.edge_table
    outputs = evaluate(network.widths, network.parameters[WEIGHTS], network.units[block])
    mean, deviation = normalise(outputs, settings.curves)
    inverse, window_fit = load(terms, UNIT * LANES), load(terms, WINDOW_FIT * LANES)
    step, slack = 2 * settings.max_error + 1, settings.max_error + 0.5
    centre = _whole(clip(window_fit + mean / inverse, 0.0, settings.peak) + 0.5)
    middle = _whole((centre + slack) / step)
    origin = centre - middle * step
    end = _whole((fill(settings.peak + slack) - origin) / step) + 1.0
    steps = _whole((convert(load16(work.coded[STEPS], block * LANES), np.float32) + slack - origin) / step)
    width, symbol = clip(deviation / inverse * (table[0] / step), 1.0, 8192.0), fill(0.0)
    for index in range(1, len(table)):
        edge = clip(middle + _whole(width * table[index]), 0.0, end)
        store(edges, index * LANES, edge)
        symbol = where_less(steps, edge, symbol, index)
    store(edges, len(table) * LANES, end)
    store(terms, ORIGIN * LANES, origin)
    store(work.coded[SYMBOLS], block * LANES, symbol)
    store(work.coded[STEPS], block * LANES, steps)
    line = (origin - 0.5 * step - window_fit) * inverse, inverse * step, load(terms, SPIKE * LANES)
    fill_counts(outputs, settings.curves, edges, line, work.counts[block * LANES : (block + 1) * LANES])


@subroutine
def _absorb(work: Work, settings: Settings, index: int, positions: Symbols) -> None:
    """Reconstructs a batch from its coded steps, and lets the fits and the network learn from it."""
    batch, sheet, network, steps, listed = work.batches[index], work.sheet, work.network, work.coded[STEPS], 0
    count, features, size = batch[COUNT], work.fit.shape[1], settings.window_taps
    for sample in range(count):
        if steps[sample] < 0:
            steps[sample] = positions[listed] - 1 - steps[sample]
            listed += 1
    refits, learns = index % settings.refit_period == 0, index % settings.learning_period == 0
    current, step = sheet.values[0, batch[FRONT] % sheet.values.shape[1]], 2 * settings.max_error + 1
    for block in range((count + LANES - 1) // LANES):
        terms, row, live = work.terms[block], batch[ROW] + block * LANES, min(count - block * LANES, LANES)
        inverse, window_fit = load(terms, UNIT * LANES), load(terms, WINDOW_FIT * LANES)
        exact = load(terms, ORIGIN * LANES) + convert(load16(steps, block * LANES), np.float32) * step
        value, lanes = clip(exact, 0.0, settings.peak), load(LANE_NUMBERS, 0)
        store(current, row + REACH, where_less(lanes, live, value, load(current, row + REACH)))
        store(terms, VALUE * LANES, value)
        for lane in range(live):
            sample, column = terms[VALUE * LANES + lane], batch[FRONT] - sheet.slope * (row + lane)
            work.planes[0, row + lane, column] = sample
            work.planes[1, row + lane, column] = 16 * (sample - terms[WINDOW_FIT * LANES + lane])
        weight = where_less(lanes, live, inverse / (absolute(value - window_fit) * inverse * 0.15 + 0.85), 0.0)
        window_terms = terms[(TERMS + features) * LANES :]
        store(window_terms, size * LANES, value - load(terms, PLANE_FIT * LANES))
        window = work.windows[batch[PARITY]][(batch[BLOCK] + block + 1) * (size * (size + 3) // 2 * LANES) :]
        add_to_window(window, window_terms, size, weight * weight)
        if refits:
            store(terms, (TERMS + features - 1) * LANES, value - load(terms, LEFT * LANES))
            for at in range(TERMS * LANES, (TERMS + features) * LANES, LANES):
                store(terms, at, load(terms, at) * weight)
            for feature in range(0, features, LANES):
                at = block * LANES * features + feature
                transpose(terms, (TERMS + feature) * LANES, LANES, work.fit_rows, at, features)
        if learns:
            outputs = network.units[block][network.units.shape[1] - OUTPUTS * LANES :]
            low, high = (exact - 0.5 * step - window_fit) * inverse, (exact + 0.5 * step - window_fit) * inverse
            spike = load(terms, SPIKE * LANES)
            store(outputs, LOW * LANES, where_less(exact, 0.5 * step, fill(-6e4), low))
            store(outputs, HIGH * LANES, where_less(exact, settings.peak - 0.5 * step, high, 6e4))
            store(outputs, HIT * LANES, where_less(spike, low, fill(0.0), where_less(spike, high, fill(1.0), 0.0)))
            for at in range(0, 3 * LANES, LANES):
                store(terms, at, load(outputs, LOW * LANES + at))  # for training to record
            differentiate(outputs, settings.curves)
    extend_edges(sheet, 2, batch[FRONT], batch[ROW], count)
    if refits:
        refit(work.fit, work.fit_rows, count, settings.memory)
    if learns:
        learn(network, count, settings.rate)


@kernel
def advance(work: Work, settings: Settings, index: int, positions: Symbols) -> None:
    """Finishes the batch before `index`, given its samples' positions in their bins, and prepares batch `index`."""
    if index:
        _absorb(work, settings, index - 1, positions)
    if index == len(work.batches):
        return
    batch, sheet = work.batches[index], work.sheet
    starts, offsets, places = work.taps[0], work.taps[1], work.taps[2]
    fronts, stride = sheet.values.shape[1:]
    front = batch[FRONT] % fronts
    for place in range(len(places)):
        turned = front + offsets[place]
        places[place] = starts[place] + (turned if turned < fronts else turned - fronts) * stride
    for sample in range(batch[COUNT]):
        row = batch[ROW] + sample
        work.coded[STEPS, sample] = work.planes[0, row, batch[FRONT] - sheet.slope * row]
    for block in range((batch[COUNT] + LANES - 1) // LANES):
        _predict(work, settings, batch, block, places)
        _distribute(work, settings, block)
