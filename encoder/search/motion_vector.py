"""Searches one reference for a hypothesis's vector. Vectors here are in quarter samples, and costs in bits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.inter.estimation import gradient_step
from lfpcodec.coding.inter.interpolation import Block
from lfpcodec.coding.inter.motion import PRECISION, Motion, expected_vector, longest_vector
from lfpcodec.coding.picture import Plane
from lfpcodec.encoder.search.motion_leaf import AREA_CAPACITY, Patch, Trial, block_cost, difference_bits, fetch, mix
from lfpcodec.encoder.search.rates import Counts
from lfpcodec.encoder.search.tree import NEVER
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import scratch

STEPS = ((1, 0), (0, 1), (-1, 0), (0, -1))
"""The one-step moves of a vector."""

_HALF = 1 << PRECISION >> 1
_GRADIENT_STEPS = 2


class Found(NamedTuple):
    """A vector, and its cost."""

    cost: float
    y: int
    x: int


_NOTHING = Found(2 * NEVER, 1 << 20, 0)


class _Goal(NamedTuple):
    patch: Patch
    plane: Plane
    slot: int
    partner: Block
    bits: Counts
    lengths: int  # as in `difference_bits`
    longest: int
    expected_y: int
    expected_x: int
    out: Block


@subroutine
def _try(goal: _Goal, best: Found, y: int, x: int) -> Found:
    """The cheaper of the best vector and another. `goal.out` follows it."""
    y, x = min(max(y, -goal.longest), goal.longest), min(max(x, -goal.longest), goal.longest)
    if y == best.y and x == best.x:
        return best
    block, mixed = scratch(AREA_CAPACITY, np.int16), scratch(AREA_CAPACITY, np.int16)
    fetch(goal.patch, goal.plane, y << PRECISION, x << PRECISION, block)
    if goal.slot:
        mix(block, goal.partner, 1, mixed, goal.patch.size)
    cost = block_cost(goal.patch, mixed if goal.slot else block)
    cost += difference_bits(goal.bits, goal.lengths, goal.slot, y - goal.expected_y, x - goal.expected_x)
    if cost >= best.cost:
        return best
    mix(block, block, 0, goal.out, goal.patch.size)
    return Found(cost, y, x)


@subroutine
def _descend(goal: _Goal, best: Found) -> Found:
    """Takes gradient steps while they help."""
    size, target, aim = goal.patch.size, goal.patch.target, scratch(AREA_CAPACITY, np.int16)
    mix(goal.partner if goal.slot else target, target, 4, aim, size)  # what the hypothesis alone should be
    for _ in range(_GRADIENT_STEPS):
        (y, x), before = gradient_step(aim, 0, size, goal.out, size), best.cost
        best = _try(goal, best, best.y + ((y + _HALF) >> PRECISION), best.x + ((x + _HALF) >> PRECISION))
        if best.cost == before:
            break
    return best


@subroutine
def _polish(goal: _Goal, best: Found, first: int, rounds: int) -> Found:
    """Tries STEPS in turn from the `first`, until none of them helps."""
    stale = 0
    for turn in range(first, first + len(STEPS) * rounds):
        (y, x), before = STEPS[turn & 3], best.cost
        best = _try(goal, best, best.y + y, best.x + x)
        stale = stale + 1 if best.cost == before else 0
        if stale == len(STEPS):
            break
    return best


@subroutine
def find_vector(
    trial: Trial,
    candidate: Motion,
    slot: int,
    reference: int,
    starts: NDArray[np.int32],
    polish: int,
    partner: Block,
    out: Block,
) -> Found:
    """The best vector from `starts`, a flat list in sixteenths, and from the one that the candidate suggests.

    In slot 1 the hypothesis is averaged with `partner`. `out` gets the hypothesis alone.
    """
    (y, x), limits = expected_vector(candidate, trial.context, slot, reference), trial.context.limits
    plane, longest = trial.references[reference], longest_vector(limits) >> PRECISION
    goal, best = _Goal(trial.patch, plane, slot, partner, trial.bits, limits.vector_bits, longest, y, x, out), _NOTHING
    count, first_cost = len(starts) // 2, 0.0
    for at in range(count):
        best = _try(goal, best, (starts[2 * at] + _HALF) >> PRECISION, (starts[2 * at + 1] + _HALF) >> PRECISION)
        first_cost = first_cost if at else best.cost
    best = _descend(goal, _try(goal, best, y, x))
    settled = count > 1 and best.cost == first_cost  # the first start beat all its rivals
    return best if settled else _polish(goal, best, count + 1 + _GRADIENT_STEPS, polish)
