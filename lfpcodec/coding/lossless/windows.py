"""The fits in a window around each sample, as they move along the strips. Each corrects the area's first fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.design import Window
from lfpcodec.coding.lossless.features import Places, gather
from lfpcodec.coding.lossless.guides import EARLY, FIT, MIDDLE, PREDICTION
from lfpcodec.coding.lossless.lanes import LANES, Floats, aligned_zeros, fill, load
from lfpcodec.coding.lossless.regression import SPARE_ROWS, factor_size, solve
from lfpcodec.coding.lossless.strips import from_left
from lfpcodec.coding.lossless.workspace import Workspace
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import Vector, absolute, clip, store

_GROUP = 4
"""So many columns share one window of the row above, that of their last. This keeps the windows in the cache."""


class Windows(NamedTuple):
    """A triangle holds the sums of products of a window's features and its target."""

    sizes: NDArray[np.int64]  # [windows]: their features
    settings: Floats  # [windows, 3]: the weights of the left and the upper window, and the ridge
    terms: Floats  # [windows, block]: the last samples' features, target and weight
    sums: Floats  # [windows, 1 + groups, triangle]: the last samples' windows, and then the row above's
    factor: Floats


def new_windows(windows: Sequence[Window], sizes: Sequence[int], span: int, space: Workspace) -> Windows:
    most = max(sizes, default=0)
    return Windows(
        np.array(sizes, np.int64),
        np.array([window[1:] for window in windows], np.float32).reshape(-1, 3),
        aligned_zeros(len(sizes), (most + 2) * LANES),
        space.zeros("windows", len(sizes), 1 + -(-span // _GROUP), most * (most + 3) // 2 * LANES),
        aligned_zeros(factor_size(most)),
    )


@subroutine
def _slide(windows: Windows, number: int, column: int, span: int) -> None:
    """Adds the last samples to their windows, moves those on to `column`, and copies them to `factor`."""
    size, terms, sums, factor = windows.sizes[number], windows.terms[number], windows.sums[number], windows.factor
    own, upper, done = sums[0], sums[1 + column // _GROUP], sums[1 + ((column or span) - 1) // _GROUP]
    left, above = fill(windows.settings[number, 0]), fill(windows.settings[number, 1])
    weight, at = load(terms, (size + 1) * LANES), 0
    for first in range(size):
        weighted = load(terms, first * LANES) * weight
        for second in range(first, size + 1):
            here, over = load(own, at) + weighted * load(terms, second * LANES), load(upper, at)
            if column % _GROUP == 0:
                store(done, at, here)
                if column == 0:
                    here = from_left(over, here)
            blend = here * left + over * above + 1e-12
            store(own, at, blend)
            store(factor, (first * (size + SPARE_ROWS) + second) * LANES, blend)
            at += LANES


@subroutine
def fit_windows(
    ring: Floats, places: Places, windows: Windows, unit: Vector, peak: int, here: tuple[int, int, int, int]
) -> Vector:
    """Writes PREDICTION, EARLY and MIDDLE, and returns the windows' leverage.

    `here` is the block's offset in the ring, that between layers, its column in the strips, and their width.
    """
    at, layer, column, span = here
    base, mean, leverages = load(ring, at + FIT * layer), fill(0.0), fill(0.0)
    for number in range(len(windows.sizes)):
        terms, size = windows.terms[number], windows.sizes[number]
        _slide(windows, number, column, span)
        gather(ring, places, terms, size)
        early, middle, change, leverage = solve(windows.factor, terms, size, unit * windows.settings[number, 2])
        if number == 0:
            store(ring, at + EARLY * layer, clip(base + early, 0.0, peak))
            store(ring, at + MIDDLE * layer, clip(base + middle, 0.0, peak))
        mean, leverages, places = mean + clip(base + change, 0.0, peak), leverages + leverage, places[2 * size :]
    store(ring, at + PREDICTION * layer, mean * (1 / len(windows.sizes)))
    return leverages / unit


@subroutine
def sample_weight(error: Vector, unit: Vector) -> Vector:
    """The root of a sample's weight in the fits. Outliers count for less."""
    return fill(1.0) / (absolute(error) * 0.15 + unit * 0.85)


@subroutine
def teach_windows(windows: Windows, target: Vector, weight: Vector) -> None:
    for number in range(len(windows.sizes)):
        store(windows.terms[number], windows.sizes[number] * LANES, target)
        store(windows.terms[number], (windows.sizes[number] + 1) * LANES, weight)
