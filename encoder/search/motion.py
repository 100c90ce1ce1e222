"""Chooses a frame's motion tree."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.entropy.quadtree import LEVEL, ROOT, ROOT_LEVEL, fill_node
from lfpcodec.coding.inter.compensation import as_tuple
from lfpcodec.coding.inter.estimation import CELL, Field
from lfpcodec.coding.inter.interpolation import interpolate
from lfpcodec.coding.inter.motion import (
    CANDIDATE,
    DOUBLE,
    LENGTH,
    LENGTHS,
    LIST_LENGTH,
    MAX_REFERENCES,
    MODE,
    MOTION_FIELDS,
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
from lfpcodec.coding.picture import Plane
from lfpcodec.encoder.effort import Effort
from lfpcodec.encoder.search.motion_trials import AREA, LEAF_LENGTH, Trial, try_inherited, try_new, try_predictor
from lfpcodec.encoder.search.rates import Counts, Rates, count_tree, tree_prior
from lfpcodec.encoder.search.tree import DONE, KEEP, NEVER, TRY, WALK_LENGTH, Step, next_step
from lfpcodec.encoder.search.wavefront import run_wavefront
from lfpcodec.kernels.direct import direct
from lfpcodec.kernels.jit import kernel
from lfpcodec.kernels.simd import scratch

_STARTS = 4 * MAX_REFERENCES
_ALL_STARTS = (ROOT_LEVEL + 2) * _STARTS
_ALL_LEAVES = (ROOT_LEVEL + 1) * LEAF_LENGTH
_LENGTH_ODDS = [8 * 0.6**length for length in range(LENGTHS)]
_ODDS = {
    LEVEL: [8, 4],
    MODE: [12, 3, 3, 2],
    SHARE: [8, 2, 4],
    CANDIDATE: [16, 8, 4, 3, 2, 2, 1, 1],
    **dict.fromkeys(range(REFERENCE, LENGTH), (6, 6, 2, 2)),
    **dict.fromkeys(range(LENGTH, MOTION_FIELDS), _LENGTH_ODDS),
}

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


@direct
@kernel
def _search_root(search: _Search, first_row: int, first_column: int) -> None:
    tree, hints, effort = search.chosen.tree, search.hints, search.effort
    _, rows, columns = tree.shape
    walk, candidates = scratch(WALK_LENGTH, np.float64), scratch(LIST_LENGTH, np.int32)
    target, best = scratch(AREA, np.int16), scratch(AREA, np.int16)
    leaves, starts = scratch(_ALL_LEAVES, np.int32), scratch(_ALL_STARTS, np.int32)
    for at in range(_ALL_STARTS):
        starts[at] = 0
    multiplier = search.multipliers[first_row // ROOT, first_column // ROOT]
    step = Step(TRY, first_row, first_column, ROOT_LEVEL)
    while step.action != DONE:
        _, row, column, level = step
        leaf, size, cost, split_cost = leaves[level * LEAF_LENGTH :], 1 << level, NEVER, 0.0
        if step.action == KEEP:
            leaf[LEVEL] = level
            for field in range(MOTION_FIELDS):
                fill_node(tree[field], row, column, level, leaf[field])
            for part in range(4):
                for y in range(row, row + size):
                    search.chosen.differences[part, y, column : column + size] = 0
                search.chosen.differences[part, row, column] = leaf[MOTION_FIELDS + part]
            resolve_leaf(search.chosen, search.context, search.field, row, column, level)
        elif row + size <= rows and column + size <= columns:
            top, left, bits, own = CELL * row, CELL * column, search.bits[level], starts[level * _STARTS :]
            interpolate(search.source, 16 * top, 16 * left, target, CELL * size, CELL * size)
            list_candidates(search.field, search.context, row, column, level, candidates)
            trial = Trial(
                top,
                left,
                level,
                multiplier,
                target,
                search.references,
                search.context,
                bits,
                effort,
                candidates,
                leaf,
                best,
            )
            cost = try_inherited(trial)
            for at in range(2 * len(hints)):  # the parent's vector, and the dense estimate
                reference, axis = at >> 1, at & 1
                own[4 * reference + axis] = own[_STARTS + 4 * reference + axis]
                own[4 * reference + 2 + axis] = hints[reference, row + size // 2, column + size // 2, axis]
            if cost > 2 * effort.patience:
                cost = try_new(trial, own, len(hints), cost)
            cost = try_predictor(trial, search.predicted, cost) + (bits[LEVEL, 0] if level else 0)
            settled = cost < effort.patience * (2 + size) or level <= effort.smallest_motion
            split_cost = NEVER if settled else bits[LEVEL, 1]
        step = next_step(step, walk, cost, split_cost, rows, columns)


class MotionSearch:
    """Searches the frames of one segment, and learns what their symbols cost."""

    def __init__(self, effort: Effort, threads: int) -> None:
        self._effort, self._threads, self._rates = effort, threads, Rates(tree_prior(_ODDS))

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
            np.zeros((*cells, 6), np.int32),
            multipliers,
            np.ascontiguousarray(self._rates.bits(kind).swapaxes(0, 1) * np.float32(BIT_WEIGHT)),
            self._effort,
        )
        roots = -(-rows // ROOT), -(-columns // ROOT)
        run_wavefront(*roots, self._threads, lambda row, column: _search_root(search, row * ROOT, column * ROOT))
        self._rates.update(kind, count_tree(self._rates.blank(), search.chosen.tree, _sent))
        return search.chosen


def _sent(values: NDArray[np.int8]) -> dict[int, NDArray[np.bool_]]:
    moving, mode = values[SHARE] < 2, values[MODE]
    least = {REFERENCE: SINGLE, REFERENCE + 1: DOUBLE} | {
        LENGTH + part: SHIFT if part < 2 else DOUBLE for part in range(4)
    }
    return {SHARE: mode >= 0, MODE: moving, CANDIDATE: moving} | {field: mode >= low for field, low in least.items()}
