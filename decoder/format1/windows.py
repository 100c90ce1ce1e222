"""Moves the windows of the fits around each sample along the wavefront."""

from lfpcodec.coding.lossless.lanes import LANES, Floats, fill, load
from lfpcodec.coding.lossless.regression import SPARE_ROWS
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import shuffler, store

_from_above = shuffler(range(LANES - 1, 2 * LANES - 1))
_first_everywhere = shuffler([0] * LANES)


def window_size(features: int) -> int:
    """The floats in a block's window: its last features, target and weight, then a triangle of sums of products."""
    return (features + 2 + features * (features + 3) // 2) * LANES


@subroutine
def slide(window: Floats, upper: Floats, size: int, top: bool, fading: tuple[float, float], factor: Floats) -> None:
    """Adds a block's last samples to their windows, moves the windows on by a column, and copies them to `factor`.

    Each new window is a blend of those of its own row and of the row above, with the weights in `fading`.
    `upper` hands the sums from one block to the next, and is ignored by the `top` one.
    """
    weight, at = load(window, (size + 1) * LANES), (size + 2) * LANES
    own, above = fill(fading[0]), fill(fading[1])
    for column in range(size):
        weighted = load(window, column * LANES) * weight
        for row in range(column, size + 1):
            here = load(window, at) + weighted * load(window, row * LANES)
            last = _first_everywhere(here, here) if top else load(upper, at)
            store(upper, at, here)
            sums = here * own + _from_above(last, here) * above + 1e-12
            store(window, at, sums)
            store(factor, (column * (size + SPARE_ROWS) + row) * LANES, sums)
            at += LANES
