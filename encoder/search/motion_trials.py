"""Finds the best motion for one block. Costs are in bits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.inter.estimation import CELL, gradient_step
from lfpcodec.coding.inter.interpolation import Block, interpolate
from lfpcodec.coding.inter.motion import (
    CANDIDATE,
    DOUBLE,
    LENGTH,
    MAX_REFERENCES,
    MAX_VECTOR,
    MERGE,
    MODE,
    MOTION_FIELDS,
    PRECISION,
    REFERENCE,
    SHARE,
    SHIFT,
    SINGLE,
    Motion,
    MotionContext,
    expected_vector,
    motion_at,
    shifted,
)
from lfpcodec.coding.picture import Plane
from lfpcodec.encoder.effort import Effort
from lfpcodec.encoder.search.estimates import residual_cost
from lfpcodec.encoder.search.rates import Counts
from lfpcodec.encoder.search.tree import NEVER
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import bit_length, load16, scratch, store

AREA = 64 * 64
LEAF_LENGTH = MOTION_FIELDS + 4
"""A leaf's fields, then its vector differences."""

_FOUND_AREA = MAX_REFERENCES * AREA


class Trial(NamedTuple):
    """A block on trial."""

    top: int
    left: int
    level: int
    multiplier: float
    target: Block
    references: tuple[Plane, ...]
    context: MotionContext
    bits: Counts  # [field, symbol]
    effort: Effort
    candidates: NDArray[np.int32]
    leaf: NDArray[np.int32]  # the best syntax so far
    best: Block  # and its prediction


@subroutine
def _mix(first: Block, second: Block, weight: int, out: Block, area: int) -> None:
    """(first * (2 - weight) + second * weight) / 2"""
    for at in range(0, area, 16):
        store(out, at, (load16(first, at) * (2 - weight) + load16(second, at) * weight) >> 1)


@subroutine
def _fetch(trial: Trial, plane: Plane, y: int, x: int, out: Block) -> None:
    interpolate(plane, 16 * trial.top + y, 16 * trial.left + x, out, CELL << trial.level, CELL << trial.level)


@subroutine
def _cost(trial: Trial, block: Block) -> float:
    return residual_cost(trial.target, block, CELL << trial.level, trial.multiplier)


@subroutine
def _predict(trial: Trial, motion: Motion, out: Block) -> float:
    _fetch(trial, trial.references[motion[0]], motion[1], motion[2], out)
    if motion[:3] != motion[3:]:
        second = scratch(AREA, np.int16)
        _fetch(trial, trial.references[motion[3]], motion[4], motion[5], second)
        _mix(out, second, 1, out, 64 << 2 * trial.level)
    return _cost(trial, out)


@subroutine
def _difference_bits(bits: Counts, slot: int, y: int, x: int) -> float:
    length_y, length_x = bit_length(abs(y)), bit_length(abs(x))
    if max(length_y, length_x) >= bits.shape[1]:
        return NEVER
    return float(bits[LENGTH + 2 * slot, length_y] + bits[LENGTH + 2 * slot + 1, length_x] + length_y + length_x)


@subroutine
def _keep(trial: Trial, block: Block, mode: int, candidate: int) -> None:
    _mix(block, block, 0, trial.best, 64 << 2 * trial.level)
    for field in range(LEAF_LENGTH):
        trial.leaf[field] = 0
    trial.leaf[MODE], trial.leaf[CANDIDATE] = mode, candidate


@subroutine
def _keep_hypothesis(leaf: NDArray[np.int32], slot: int, reference: int, y: int, x: int) -> None:
    leaf[REFERENCE + slot] = reference
    leaf[LENGTH + 2 * slot], leaf[LENGTH + 2 * slot + 1] = bit_length(abs(y)), bit_length(abs(x))
    leaf[MOTION_FIELDS + 2 * slot], leaf[MOTION_FIELDS + 2 * slot + 1] = y, x


@subroutine
def _refine(
    trial: Trial, slot: int, reference: int, partner: Block, starts: NDArray[np.int32], candidate: Motion, out: Block
) -> tuple[float, int, int]:
    """The best vector for one hypothesis, in quarter samples, from some starting vectors.

    In slot 1 the hypothesis is averaged with `partner`. `out` gets the hypothesis alone.
    """
    size = CELL << trial.level
    block, mixed, aim = scratch(AREA, np.int16), scratch(AREA, np.int16), scratch(AREA, np.int16)
    _mix(partner if slot else trial.target, trial.target, 4, aim, size * size)
    expected_y, expected_x = expected_vector(candidate, trial.context, slot, reference)
    best, best_y, best_x, step_y, step_x, tries = NEVER, 1 << 20, 0, 0, 0, len(starts) // 2
    half, limit, stale = 1 << PRECISION >> 1, MAX_VECTOR >> PRECISION, 0
    for attempt in range(tries + 3 + 4 * trial.effort.polish):
        if attempt < tries:
            y, x = (starts[2 * attempt] + half) >> PRECISION, (starts[2 * attempt + 1] + half) >> PRECISION
        elif attempt == tries:
            y, x = expected_y, expected_x
        elif attempt < tries + 3:
            if attempt == tries + 1 or not stale:
                step_y, step_x = gradient_step(aim, 0, size, out, size)
            y, x, step_y, step_x = (
                best_y + ((step_y + half) >> PRECISION),
                best_x + ((step_x + half) >> PRECISION),
                0,
                0,
            )
        elif stale < 4:
            y, x = best_y + (1, 0, -1, 0)[attempt & 3], best_x + (0, 1, 0, -1)[attempt & 3]
        else:
            break
        stale = stale + 1 if attempt != tries + 3 else 1
        y, x = min(max(y, -limit), limit), min(max(x, -limit), limit)
        if y == best_y and x == best_x:
            continue
        _fetch(trial, trial.references[reference], y << PRECISION, x << PRECISION, block)
        if slot:
            _mix(block, partner, 1, mixed, size * size)
        cost = _cost(trial, mixed if slot else block) + _difference_bits(
            trial.bits, slot, y - expected_y, x - expected_x
        )
        if cost < best or attempt == 0:
            best, best_y, best_x, stale = cost, y, x, 0
            _mix(block, block, 0, out, size * size)
    return best, best_y, best_x


@subroutine
def _send(trial: Trial, block: Block, mode: int, motion: Motion, best: float) -> float:
    """Tries new hypotheses, with vectors in quarter samples, from the candidate that makes them cheapest."""
    bits, cost = trial.bits, _cost(trial, block) + trial.bits[MODE, mode]
    for index in range(trial.effort.candidates):
        candidate, total = motion_at(trial.candidates, index), cost + bits[CANDIDATE, index]
        for keep in range(2):
            for slot in range(mode - SHIFT):
                y, x = expected_vector(candidate, trial.context, slot, motion[3 * slot])
                y, x = motion[3 * slot + 1] - y, motion[3 * slot + 2] - x
                if keep:
                    _keep_hypothesis(trial.leaf, slot, motion[3 * slot], y, x)
                else:
                    total += _difference_bits(bits, slot, y, x) + bits[REFERENCE + slot, motion[3 * slot]]
            if keep or total >= best:
                break
            best = total
            _keep(trial, block, mode, index)
    return best


@subroutine
def try_inherited(trial: Trial) -> float:
    """Tries the candidates as they are, and then the best one shifted."""
    block, bits, best = scratch(AREA, np.int16), trial.bits, NEVER
    for index in range(trial.effort.candidates):
        cost = _predict(trial, motion_at(trial.candidates, index), block) + bits[MODE, MERGE] + bits[CANDIDATE, index]
        if cost < best:
            best = cost
            _keep(trial, block, MERGE, index)
    index = trial.leaf[CANDIDATE]
    candidate, fixed = motion_at(trial.candidates, index), bits[MODE, SHIFT] + bits[CANDIDATE, index]
    nearest, best_y, best_x, stale = best - bits[MODE, MERGE] - bits[CANDIDATE, index], 0, 0, 0
    for attempt in range(12 if best > 2 * trial.effort.patience and trial.effort.kinds else 0):
        y, x, stale = best_y + (1, 0, -1, 0)[attempt & 3], best_x + (0, 1, 0, -1)[attempt & 3], stale + 1
        cost = _predict(trial, shifted(candidate, trial.context, y << PRECISION, x << PRECISION), block)
        if cost < nearest:
            nearest, best_y, best_x, stale = cost, y, x, 0
            cost += fixed + _difference_bits(bits, 0, y, x)
            if cost < best:
                best = cost
                _keep(trial, block, SHIFT, index)
                _keep_hypothesis(trial.leaf, 0, 0, y, x)
        if stale == 4:
            break
    return best


@subroutine
def try_new(trial: Trial, starts: NDArray[np.int32], count: int, best: float) -> float:
    """Searches `count` references, alone and in pairs. `starts` is [reference, 2 vectors], and gets those found."""
    found, block, area = scratch(_FOUND_AREA, np.int16), scratch(AREA, np.int16), 64 << 2 * trial.level
    costs = scratch(MAX_REFERENCES, np.float64)
    candidate, first = motion_at(trial.candidates, trial.leaf[CANDIDATE]), 0
    for reference in range(count):
        own = starts[4 * reference : 4 * reference + 4]
        cost, y, x = _refine(trial, 0, reference, block, own, candidate, found[reference * AREA :])
        own[0], own[1], costs[reference] = y << PRECISION, x << PRECISION, cost + trial.bits[REFERENCE, reference]
        first = reference if costs[reference] < costs[first] else first
    partner, y, x = found[first * AREA :], starts[4 * first] >> PRECISION, starts[4 * first + 1] >> PRECISION
    best = _send(trial, partner, SINGLE, (first, y, x, first, y, x), best)

    second, lowest = first, NEVER
    for reference in range(count):
        if reference != first:
            _mix(partner, found[reference * AREA :], 1, block, area)
            cost = _cost(trial, block) + trial.bits[REFERENCE + 1, reference]
            second, lowest = (reference, cost) if cost < lowest else (second, lowest)
    if lowest < 1.15 * best:
        other = found[second * AREA :]
        _, y2, x2 = _refine(trial, 1, second, partner, starts[4 * second : 4 * second + 2], candidate, other)
        if trial.effort.polish:
            swapped = (candidate[3], candidate[4], candidate[5], candidate[0], candidate[1], candidate[2])
            _, y, x = _refine(trial, 1, first, other, starts[4 * first : 4 * first + 2], swapped, partner)
        _mix(partner, other, 1, block, area)
        motion = (first, y, x, second, y2, x2) if first < second else (second, y2, x2, first, y, x)
        best = _send(trial, block, DOUBLE, motion, best)
    return best


@subroutine
def try_predictor(trial: Trial, predicted: Plane, best: float) -> float:
    """Tries the predictor's picture for half of the best prediction, and for all of it."""
    own, block, bits = scratch(AREA, np.int16), scratch(AREA, np.int16), trial.bits
    _fetch(trial, predicted, 0, 0, own)
    _mix(trial.best, own, 1, block, 64 << 2 * trial.level)
    halved = best - _cost(trial, trial.best) + _cost(trial, block) + bits[SHARE, 1]
    whole, best = _cost(trial, own) + bits[SHARE, 2], best + bits[SHARE, 0]
    if whole < min(halved, best):
        _keep(trial, own, MERGE, 0)
        trial.leaf[SHARE] = 2
    elif halved < best:
        trial.leaf[SHARE] = 1
    return float(min(best, halved, whole))
