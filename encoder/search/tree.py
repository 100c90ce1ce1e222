"""The order in which a quadtree is searched: each node whole, then its four children, keeping the cheaper."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.limits import LEVEL_CAPACITY
from lfpcodec.kernels.jit import subroutine

TRY, KEEP, DONE = range(3)
"""What the search does next: try a node as a leaf, or make that trial final."""

NEVER = 1e30
WALK_CAPACITY = 2 * (LEVEL_CAPACITY + 1)


class Step(NamedTuple):
    """An action, and its node."""

    action: int
    row: int
    column: int
    level: int


@subroutine
def next_step(
    step: Step, costs: NDArray[np.float64], cost: float, split_cost: float, rows: int, columns: int, root_level: int
) -> Step:
    """Follows a step. A trial passes its cost, and the split flag's or NEVER. `costs` is scratch of WALK_CAPACITY."""
    action, row, column, level = step
    if action == TRY:
        costs[2 * level], costs[2 * level + 1] = cost, split_cost
        return Step(TRY, row, column, level - 1) if level and split_cost < cost else Step(KEEP, row, column, level)
    cost = costs[2 * level]
    while level < root_level:
        size = 1 << level
        costs[2 * level + 3] += cost
        whole, children = costs[2 * level + 2], costs[2 * level + 3]
        top, left = row & -2 * size, column & -2 * size
        if whole <= children:
            return Step(KEEP, top, left, level + 1)
        if column == left and column + size < columns:
            return Step(TRY, row, column + size, level)
        if row == top and row + size < rows:
            return Step(TRY, row + size, left, level)
        row, column, level, cost = top, left, level + 1, children
    return Step(DONE, row, column, level)
