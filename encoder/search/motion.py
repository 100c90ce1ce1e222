"""Chooses a frame's motion tree."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.entropy.quadtree import LEVEL, fill_node
from lfpcodec.coding.inter.compensation import as_tuple
from lfpcodec.coding.inter.estimation import CELL, Field
from lfpcodec.coding.inter.motion import (
    CANDIDATE,
    DOUBLE,
    LENGTH,
    LIST_CAPACITY,
    MODE,
    MOTION_FIELDS,
    MOTION_LENGTH,
    REFERENCE,
    SHARE,
    SHIFT,
    SINGLE,
    MotionContext,
    MotionField,
    MotionSyntax,
    list_candidates,
    resolve_leaf,
)
from lfpcodec.coding.limits import LEVEL_CAPACITY, REFERENCE_CAPACITY, Limits
from lfpcodec.coding.picture import Plane
from lfpcodec.encoder.effort import Effort
from lfpcodec.encoder.search.motion_leaf import AREA_CAPACITY, LEAF_LENGTH, Leaf, Patch, Trial, fetch
from lfpcodec.encoder.search.motion_trials import STARTS, try_merges, try_new, try_predictor, try_shifts
from lfpcodec.encoder.search.rates import Counts, Rates, count_tree, tree_prior
from lfpcodec.encoder.search.tree import DONE, KEEP, NEVER, TRY, WALK_CAPACITY, Step, next_step
from lfpcodec.encoder.search.wavefront import run_wavefront
from lfpcodec.kernels.direct import direct
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import scratch

_LEVEL_STARTS = STARTS * REFERENCE_CAPACITY
_ALL_STARTS = (LEVEL_CAPACITY + 2) * _LEVEL_STARTS
_ALL_LEAVES = (LEVEL_CAPACITY + 1) * LEAF_LENGTH

BIT_WEIGHT = 1.6
"""Motion's bits count for more than they cost: overlap and refinement take much of what a finer field would gain."""


class _Search(NamedTuple):
    source: Plane
    predicted: Plane
    references: tuple[Plane, ...]
    hints: NDArray[np.int32]  # a Field for each reference that is searched
    context: MotionContext
    chosen: MotionSyntax
    field: MotionField
    multipliers: NDArray[np.float64]  # for each cell
    bits: Counts  # [level, field, symbol]
    effort: Effort


@subroutine
def _make_final(chosen: MotionSyntax, leaf: NDArray[np.int32], row: int, column: int, level: int) -> None:
    """Writes a leaf's syntax over whatever its children left."""
    leaf[LEVEL], size = level, 1 << level
    for field in range(MOTION_FIELDS):
        fill_node(chosen.tree[field], row, column, level, leaf[field])
    for part in range(len(chosen.differences)):
        for y in range(row, row + size):
            for x in range(column, column + size):
                chosen.differences[part, y, x] = 0
        chosen.differences[part, row, column] = leaf[MOTION_FIELDS + part]


@subroutine
def _gather_starts(hints: NDArray[np.int32], row: int, column: int, starts: NDArray[np.int32]) -> None:
    """Each reference starts from the parent's vector, which lies in the next level's list, and from a cell's hint."""
    for reference in range(len(hints)):
        for axis in range(2):
            at = STARTS * reference + axis
            starts[at], starts[at + 2] = starts[_LEVEL_STARTS + at], hints[reference, row, column, axis]


@direct
@kernel
def _search_root(search: _Search, first_row: int, first_column: int) -> None:
    context, effort, root_level = search.context, search.effort, search.context.limits.motion_level
    _, rows, columns = search.chosen.tree.shape
    walk, candidates = scratch(WALK_CAPACITY, np.float64), scratch(LIST_CAPACITY, np.int32)
    target, best = scratch(AREA_CAPACITY, np.int16), scratch(AREA_CAPACITY, np.int16)
    leaves, all_starts = scratch(_ALL_LEAVES, np.int32), scratch(_ALL_STARTS, np.int32)
    for at in range(_ALL_STARTS):
        all_starts[at] = 0
    multiplier = search.multipliers[first_row >> root_level, first_column >> root_level]
    step = Step(TRY, first_row, first_column, root_level)
    while step.action != DONE:
        _, row, column, level = step
        leaf, size, cost, split_cost = Leaf(leaves[level * LEAF_LENGTH :], best), 1 << level, NEVER, 0.0
        if step.action == KEEP:
            _make_final(search.chosen, leaf.fields, row, column, level)
            resolve_leaf(search.chosen, context, search.field, row, column, level)
        elif row + size <= rows and column + size <= columns:
            patch = Patch(CELL * row, CELL * column, CELL * size, multiplier, target)
            bits, starts = search.bits[level], all_starts[level * _LEVEL_STARTS :]
            fetch(patch, search.source, 0, 0, target)
            list_candidates(search.field, context, row, column, level, candidates)
            _gather_starts(search.hints, row + size // 2, column + size // 2, starts)
            trial = Trial(patch, search.references, context, bits, candidates, effort.candidates, leaf)
            cost = try_merges(trial)
            if cost > 2 * effort.patience:
                cost = try_shifts(trial, effort.shifts, cost)
            if cost > 2 * effort.patience:
                cost = try_new(trial, starts, len(search.hints), effort.polish, cost)
            cost = try_predictor(trial, search.predicted, cost) if effort.shares else cost + bits[SHARE, 0]
            cost += bits[LEVEL, 0] if level else 0
            settled = cost < effort.patience * (2 + size) or level <= effort.smallest_motion
            split_cost = NEVER if settled else bits[LEVEL, 1]
        step = next_step(step, walk, cost, split_cost, rows, columns, root_level)


class MotionSearch:
    """Searches the frames of one segment, and learns what their symbols cost."""

    def __init__(self, limits: Limits, effort: Effort, threads: int) -> None:
        self._effort, self._threads, self._rates = effort, threads, Rates(tree_prior(_odds(limits)))

    def run(
        self,
        source: Plane,
        predicted: Plane,
        references: list[Plane],
        hints: list[Field],
        context: MotionContext,
        multipliers: NDArray[np.float64],
        kind: int,
    ) -> MotionSyntax:
        """The references that have `hints` are searched. `multipliers` is the squared error that a bit is worth."""
        rows, columns = cells = context.velocity.shape[:2]
        search = _Search(
            source,
            predicted,
            as_tuple(references),
            np.stack(hints),
            context,
            MotionSyntax.empty(cells),
            np.zeros((*cells, MOTION_LENGTH), np.int32),
            multipliers,
            np.ascontiguousarray(self._rates.bits(kind).swapaxes(0, 1) * np.float32(BIT_WEIGHT)),
            self._effort,
        )
        root_level = context.limits.motion_level
        root = 1 << root_level
        roots = -(-rows // root), -(-columns // root)
        run_wavefront(*roots, self._threads, lambda row, column: _search_root(search, row * root, column * root))
        self._rates.update(kind, count_tree(self._rates.blank(), search.chosen.tree, root_level, _sent))
        return search.chosen


def _odds(limits: Limits) -> dict[int, list[float]]:
    """How likely each field's values are taken to be at a key frame."""
    return {
        LEVEL: [8, 4],
        MODE: [12, 3, 3, 2],
        SHARE: [8, 2, 4],
        CANDIDATE: [16.0, 8, 4, 3, 2, 2, *[1] * limits.candidates][: limits.candidates],
        **{field: [6.0, 6, *[2] * limits.references][: limits.references] for field in range(REFERENCE, LENGTH)},
        **{field: [8 * 0.6**bits for bits in range(limits.vector_bits)] for field in range(LENGTH, MOTION_FIELDS)},
    }


def _sent(values: NDArray[np.int8]) -> dict[int, NDArray[np.bool_]]:
    moving, mode = values[SHARE] < 2, values[MODE]
    least = {REFERENCE: SINGLE, REFERENCE + 1: DOUBLE} | {
        LENGTH + part: SHIFT if part < 2 else DOUBLE for part in range(4)
    }
    return {SHARE: mode >= 0, MODE: moving, CANDIDATE: moving} | {field: mode >= low for field, low in least.items()}
