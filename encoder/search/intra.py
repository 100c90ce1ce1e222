"""Shortlists a block's intra modes."""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.picture import Plane
from lfpcodec.coding.residual.blocks import AREA_CAPACITY, UNIT, Square, copy_block
from lfpcodec.coding.residual.intra import DC, FIRST_ANGLE, FROM_GUIDE, MODES, PLANAR, predict_intra
from lfpcodec.coding.residual.transform import transform
from lfpcodec.encoder.search.estimates import residual_cost, spectrum_cost, subtract
from lfpcodec.encoder.search.tree import NEVER
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import scratch


@subroutine
def mode_bits(mode: int, beside: int, above: int) -> float:
    """About what an intra mode costs, given the neighbours' modes."""
    if mode in (beside, above):
        return 1.3 if beside == above else 2.2
    if mode < FIRST_ANGLE:
        return 3.4 if mode == DC else 2.2
    return 4.2 if min(abs(mode - beside), abs(mode - above)) == 1 else 6.0


@subroutine
def cheapest_mode(costs: NDArray[np.float64], first: int) -> int:
    """The mode from `first` on that costs least."""
    best = first
    for mode in range(first, MODES):
        best = mode if costs[mode] < costs[best] else best
    return best


@subroutine
def rank_modes(
    target: Square,
    edge: Square,
    guide: Plane,
    place: tuple[int, int, int],
    neighbours: tuple[int, int],
    chroma: bool,
    multiplier: float,
    to_beat: float,
    costs: NDArray[np.float64],
) -> None:
    """Estimates modes' costs from coarse angles to fine. It gives up early if they are well above `to_beat`."""
    top, left, level = place
    block, size = scratch(AREA_CAPACITY, np.int32), UNIT << level
    short_target, short_block = scratch(AREA_CAPACITY, np.int16), scratch(AREA_CAPACITY, np.int16)
    copy_block(target, short_target, size * size)
    for mode in range(MODES):
        costs[mode] = NEVER
    centre = FIRST_ANGLE
    for trial in range(18):
        if trial < 5:
            mode = (PLANAR, FROM_GUIDE if chroma else PLANAR, neighbours[0], neighbours[1], DC)[trial]
        elif trial < 14:
            mode = FIRST_ANGLE + 4 * (trial - 5)
        else:
            centre = centre if trial & 1 else cheapest_mode(costs, FIRST_ANGLE)
            mode = min(max(centre + (2, -2, 1, -1)[trial - 14], FIRST_ANGLE), MODES - 1)
        if trial in (4, 14) and costs[cheapest_mode(costs, PLANAR)] > to_beat * (1.35 if trial == 4 else 1.15):
            return
        if mode >= PLANAR and costs[mode] == NEVER:
            predict_intra(edge, guide, top, left, level, mode, block)
            if level:
                copy_block(block, short_block, size * size)
                cost = residual_cost(short_target, short_block, size, multiplier)
            else:
                subtract(target, block, block, 16)
                transform(block, block, 0, 0, 0)
                cost = spectrum_cost(block, 16, multiplier)
            costs[mode] = cost + mode_bits(mode, neighbours[0], neighbours[1])
