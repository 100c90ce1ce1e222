"""The ways to code one block's motion. Each takes the least cost so far, in bits, and returns the new least."""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.inter.interpolation import Block
from lfpcodec.coding.inter.motion import (
    CANDIDATE,
    DOUBLE,
    MERGE,
    MODE,
    PRECISION,
    REFERENCE,
    SHARE,
    SHIFT,
    SINGLE,
    Hypothesis,
    Motion,
    expected_vector,
    motion_at,
    shifted,
)
from lfpcodec.coding.limits import REFERENCE_CAPACITY
from lfpcodec.coding.picture import Plane
from lfpcodec.encoder.search.motion_leaf import (
    AREA_CAPACITY,
    Trial,
    block_cost,
    difference_bits,
    fetch,
    keep,
    keep_difference,
    mix,
    predict,
)
from lfpcodec.encoder.search.motion_vector import STEPS, find_vector
from lfpcodec.encoder.search.tree import NEVER
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import scratch

STARTS = 4
"""Each reference has two vectors to start from, in sixteenths. The one found replaces the first."""

_FOUND_CAPACITY = REFERENCE_CAPACITY * AREA_CAPACITY
_PAIR_MARGIN = 1.15
"""A pair of hypotheses is searched if it starts within this factor of the least cost."""


@subroutine
def try_merges(trial: Trial) -> float:
    """Tries the candidates as they are. This comes first, so it takes no cost."""
    block, bits, best = scratch(AREA_CAPACITY, np.int16), trial.bits, NEVER
    for index in range(trial.tried):
        cost = predict(trial.patch, trial.references, motion_at(trial.candidates, index), block)
        cost = cost + bits[MODE, MERGE] + bits[CANDIDATE, index]
        if cost < best:
            best = cost
            keep(trial.best, block, trial.patch.size, MERGE, index)
    return best


@subroutine
def try_shifts(trial: Trial, steps: int, best: float) -> float:
    """Moves the best merge candidate along its trajectory, a step at a time, while its prediction improves."""
    block, bits, index = scratch(AREA_CAPACITY, np.int16), trial.bits, trial.best.fields[CANDIDATE]
    candidate, fixed = motion_at(trial.candidates, index), bits[MODE, SHIFT] + bits[CANDIDATE, index]
    nearest, best_y, best_x, stale = best - bits[MODE, MERGE] - bits[CANDIDATE, index], 0, 0, 0
    for turn in range(steps):
        down, across = STEPS[turn & 3]
        y, x, stale = best_y + down, best_x + across, stale + 1
        motion = shifted(candidate, trial.context, y << PRECISION, x << PRECISION)
        cost = predict(trial.patch, trial.references, motion, block)
        if cost < nearest:
            nearest, best_y, best_x, stale = cost, y, x, 0
            cost += fixed + difference_bits(bits, trial.context.limits.vector_bits, 0, y, x)
            if cost < best:
                best = cost
                keep(trial.best, block, trial.patch.size, SHIFT, index)
                keep_difference(trial.best.fields, 0, 0, y, x)
        if stale == len(STEPS):
            break
    return best


@subroutine
def _send(trial: Trial, block: Block, mode: int, motion: Motion, best: float) -> float:
    """Tries new hypotheses, with vectors in quarter samples, from the candidate that makes them cheapest."""
    bits, cost = trial.bits, block_cost(trial.patch, block) + trial.bits[MODE, mode]
    lengths, differences = trial.context.limits.vector_bits, scratch(4, np.int64)
    for index in range(trial.tried):
        candidate, total = motion_at(trial.candidates, index), cost + bits[CANDIDATE, index]
        for slot in range(mode - SHIFT):
            new = motion[slot]
            y, x = expected_vector(candidate, trial.context, slot, new.reference)
            differences[2 * slot], differences[2 * slot + 1] = new.y - y, new.x - x
            total += difference_bits(bits, lengths, slot, new.y - y, new.x - x) + bits[REFERENCE + slot, new.reference]
        if total < best:
            best = total
            keep(trial.best, block, trial.patch.size, mode, index)
            for slot in range(mode - SHIFT):
                y, x = differences[2 * slot], differences[2 * slot + 1]
                keep_difference(trial.best.fields, slot, motion[slot].reference, y, x)
    return best


@subroutine
def _best_partner(trial: Trial, found: Block, first: int, count: int) -> tuple[int, float]:
    """Which other reference's block, as found, does best averaged with the first's; and what that costs."""
    block, second, lowest = scratch(AREA_CAPACITY, np.int16), first, NEVER
    for reference in range(count):
        if reference != first:
            mix(found[first * AREA_CAPACITY :], found[reference * AREA_CAPACITY :], 1, block, trial.patch.size)
            cost = block_cost(trial.patch, block) + trial.bits[REFERENCE + 1, reference]
            if cost < lowest:
                second, lowest = reference, cost
    return second, lowest


@subroutine
def try_new(trial: Trial, starts: NDArray[np.int32], count: int, polish: int, best: float) -> float:
    """Searches `count` references for one hypothesis, and then for a second. `starts` is flat [reference, STARTS]."""
    found, candidate = scratch(_FOUND_CAPACITY, np.int16), motion_at(trial.candidates, trial.best.fields[CANDIDATE])
    first, lowest = Hypothesis(0, 0, 0), 2 * NEVER
    for reference in range(count):
        own, block = starts[STARTS * reference : STARTS * (reference + 1)], found[reference * AREA_CAPACITY :]
        cost, y, x = find_vector(trial, candidate, 0, reference, own, polish, block, block)
        own[0], own[1], cost = y << PRECISION, x << PRECISION, cost + trial.bits[REFERENCE, reference]
        if cost < lowest:
            first, lowest = Hypothesis(reference, y, x), cost
    block = found[first.reference * AREA_CAPACITY :]
    best = _send(trial, block, SINGLE, (first, first), best)

    reference, cost = _best_partner(trial, found, first.reference, count)
    if cost >= _PAIR_MARGIN * best:
        return best
    other, at = found[reference * AREA_CAPACITY :], STARTS * reference
    _, y, x = find_vector(trial, candidate, 1, reference, starts[at : at + 2], polish, block, other)
    second = Hypothesis(reference, y, x)
    if polish:
        swapped, at = (candidate[1], candidate[0]), STARTS * first.reference
        _, y, x = find_vector(trial, swapped, 1, first.reference, starts[at : at + 2], polish, other, block)
        first = Hypothesis(first.reference, y, x)
    mix(block, other, 1, block, trial.patch.size)
    return _send(trial, block, DOUBLE, (first, second) if first.reference < reference else (second, first), best)


@subroutine
def try_predictor(trial: Trial, predicted: Plane, best: float) -> float:
    """Tries the predictor's picture for half of the best prediction, and for all of it."""
    own, block = scratch(AREA_CAPACITY, np.int16), scratch(AREA_CAPACITY, np.int16)
    patch, leaf, bits = trial.patch, trial.best, trial.bits
    fetch(patch, predicted, 0, 0, own)
    mix(leaf.prediction, own, 1, block, patch.size)
    halved = best - block_cost(patch, leaf.prediction) + block_cost(patch, block) + bits[SHARE, 1]
    whole, best = block_cost(patch, own) + bits[SHARE, 2], best + bits[SHARE, 0]
    if whole < min(halved, best):
        keep(leaf, own, patch.size, MERGE, 0)
        leaf.fields[SHARE] = 2
    elif halved < best:
        leaf.fields[SHARE] = 1
    return float(min(best, halved, whole))
