"""What is computed from a block's taps: the fits' predictions, and the network's inputs."""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.guides import FIT
from lfpcodec.coding.lossless.lanes import LANES, Floats, fill, load, multiply, rough_log
from lfpcodec.coding.lossless.regression import FITS, Fits
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import Vector, absolute, clip, convert, flatten, store, where_less

FIXED_INPUTS = 12
"""The network's last inputs, which come from no tap."""
UNIT_TAPS = 12
"""The errors nearby whose mean size is the unit of the network's inputs and outputs."""

Places = NDArray[np.int32]
"""Offsets into the flat ring. A tap is a pair of them, and its value is the first one's minus the second one's."""


@subroutine
def gather(ring: Floats, places: Places, out: Floats, count: int) -> None:
    """Reads the first `count` taps into a block."""
    for tap in range(count):
        store(out, tap * LANES, load(ring, places[2 * tap]) - load(ring, places[2 * tap + 1]))


@subroutine
def mean_size(ring: Floats, places: Places, count: int) -> Vector:
    """The mean magnitude of the first `count` taps."""
    size = fill(0.0)
    for tap in range(count):
        size += absolute(load(ring, places[2 * tap]) - load(ring, places[2 * tap + 1]))
    return size * (1 / count)


@subroutine
def apply_fits(ring: Floats, places: Places, fits: Fits, left: Vector, peak: int, here: tuple[int, int]) -> None:
    """Writes the predictions of the area's fits. `here` is the block's offset in the ring, and that between layers."""
    (at, layer), size = here, fits.masks.shape[1]
    changes = fits.terms[size * LANES :]
    gather(ring, places, fits.terms, size - 1)
    multiply(flatten(fits.state), (size, 1), fits.terms, LANES, changes, (FITS, size - 1, LANES))
    for fit in range(FITS):
        store(ring, at + (FIT + fit) * layer, clip(left + load(changes, fit * LANES), 0.0, peak))


@subroutine
def describe(ring: Floats, places: Places, groups: NDArray[np.int64], unit: Vector, step: int, inputs: Floats) -> None:
    """Fills a block of inputs with taps, and then with the log sizes of groups of taps, all relative to `unit`."""
    taps, log_unit, inverse = len(inputs) // LANES - len(groups), rough_log(unit), fill(1.0) / unit
    for group in range(len(groups)):
        size = rough_log(mean_size(ring, places, groups[group]) + 0.05 * step) - log_unit
        store(inputs, (taps + group) * LANES, clip(size, -7.0, 7.0) * 0.5)
        places = places[2 * groups[group] :]
    for tap in range(taps):
        value = (load(ring, places[2 * tap]) - load(ring, places[2 * tap + 1])) * inverse
        store(inputs, tap * LANES, value / (absolute(value) * 0.25 + 1.5))


@subroutine
def locate(inputs: Floats, position: Vector, inside: Vector) -> None:
    """Four inputs that show the area's edge, and the grid of any block transform that the video has been through."""
    phase = convert(position, np.int32) & 7
    store(inputs, 0, convert(where_less(phase, 1, phase + 1, 0), np.float32))
    store(inputs, LANES, convert((phase + 1) >> 3, np.float32))
    store(inputs, 2 * LANES, convert(phase & 1, np.float32) - 0.5)
    store(inputs, 3 * LANES, where_less(inside, 1.0, fill(1.0), 0.0))


@subroutine
def describe_levels(
    inputs: Floats, leverage: Vector, unit: Vector, prediction: Vector, limits: tuple[int, int]
) -> None:
    """Four inputs: the windows' doubt, the size of the errors, the brightness and a constant.

    `limits` is the peak and the quantiser's step.
    """
    store(inputs, 0, rough_log(clip(leverage, 2.0**-7, 64.0)) * 0.5 + 1.0)
    store(inputs, LANES, rough_log(clip(unit * (1 / limits[1]) - 0.28, 0.02, 256.0)) * 0.5 - 0.5)
    store(inputs, 2 * LANES, prediction * (2 / (limits[0] + 1)) - 1.0)
    store(inputs, 3 * LANES, fill(1.0))
