"""A linear correction of a plane, with weights that the encoder fits to each frame.

Its terms are symmetric taps on the plane itself; a gain and an offset, which follow fades; and some given planes, the
first of which is a network's suggestion.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.edges import repeat_edges
from lfpcodec.coding.entropy.range_coder import RangeCoder, bit_lengths
from lfpcodec.coding.frame_header import Habits
from lfpcodec.coding.picture import GREY, PEAK, Plane
from lfpcodec.coding.residual.blocks import load4
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import Vector, clip, fill16, load16, store

WEIGHT_BITS = 6
MAX_WEIGHT = 127
_TAPS = np.array([(0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0)])
OWN_TERMS = len(_TAPS) + 2
MAX_GIVEN = 8
MARGIN = 2

Weights = NDArray[np.int32]
"""One for each term, in 64ths."""

DEFAULT_WEIGHTS: Weights = np.array([0] * OWN_TERMS + [1 << WEIGHT_BITS] + [0] * (MAX_GIVEN - 1), np.int32)

COARSENESS = np.array([0] * OWN_TERMS + [3] + [1] * (MAX_GIVEN - 1), np.int32)
"""The low bits of each weight that are always zero."""

_LENGTH_COUNTS = np.array([[6, 3, 3, 2, 1, 0.5, 0.25, 0.25]]) * (1 << 20) - 1


class Terms(NamedTuple):
    """The planes of a correction, each [rows + 2 * MARGIN, columns + 2 * MARGIN + 16] with repeated edges."""

    planes: NDArray[np.int16]  # the plane to correct, then the given ones
    rows: int
    columns: int


def gather_terms(plane: Plane, given: Sequence[Plane]) -> Terms:
    """Lays out a plane and up to MAX_GIVEN planes of differences from it."""
    rows, columns = plane.shape
    planes = np.zeros((1 + len(given), rows + 2 * MARGIN, columns + 2 * MARGIN + 16), np.int16)
    planes[0] = repeat_edges(plane, (planes.shape[1], planes.shape[2]), MARGIN)
    for out, values in zip(planes[1:], given, strict=True):
        out[MARGIN:-MARGIN, MARGIN : MARGIN + columns] = values
    return Terms(planes, rows, columns)


@subroutine
def term_at(planes: NDArray[np.int16], term: int, at: int) -> Vector:
    """Sixteen samples of one term, from a flat position in the first plane."""
    _, height, stride = planes.shape
    if term >= OWN_TERMS:
        return load16(planes, (term - OWN_TERMS + 1) * height * stride + at)
    if term < len(_TAPS):
        offset = _TAPS[term, 0] * stride + _TAPS[term, 1]
        return (load16(planes, at + offset) + load16(planes, at - offset) - load16(planes, at) * 2) >> 1
    return (load16(planes, at) - GREY) >> 2 if term == len(_TAPS) else fill16(GREY >> 3)


@kernel
def _correct(terms: Terms, weights: Weights, sums: NDArray[np.int32], out: Plane) -> None:
    for row in range(terms.rows):
        start = (row + MARGIN) * terms.planes.shape[2] + MARGIN
        for column in range(0, terms.columns, 16):
            store(sums, column, (load16(terms.planes, start + column) << WEIGHT_BITS) + (1 << WEIGHT_BITS >> 1))
        for term in range(len(weights)):
            if weights[term]:
                for column in range(0, terms.columns, 16):
                    store(
                        sums, column, load16(sums, column) + term_at(terms.planes, term, start + column) * weights[term]
                    )
        for column in range(0, terms.columns, 4):
            store(out, row * terms.columns + column, clip(load4(sums, column) >> WEIGHT_BITS, 0, PEAK))


def correct(terms: Terms, weights: Weights) -> Plane:
    """The plane plus the weighted terms."""
    out = np.empty((terms.rows, terms.columns), np.int16)
    _correct(terms, weights, np.empty(terms.columns + 16, np.int32), out)
    return out


def weight_bits(weights: Weights) -> float:
    """What sending new weights costs."""
    lengths = bit_lengths((weights - DEFAULT_WEIGHTS[: len(weights)]) >> COARSENESS[: len(weights)])
    return float((lengths + 24 - np.log2(_LENGTH_COUNTS[0, lengths])).sum())


def code_weights(habits: Habits, context: Hashable, last: Weights, coder: RangeCoder, chosen: Weights) -> Weights:
    """Codes weights as the same as the `last` ones, as the defaults, or in full."""
    default, coarseness = DEFAULT_WEIGHTS[: len(last)], COARSENESS[: len(last)]
    way = 0 if np.array_equal(chosen, last) else 1 if np.array_equal(chosen, default) else 2
    way = habits.code(coder, "weights", context, way, range(3))
    if way < 2:
        return (last, default)[way]
    changes = (chosen - default) >> coarseness
    lengths = coder.categorical(bit_lengths(changes), _LENGTH_COUNTS.repeat(len(last), axis=0))
    return default + (coder.signed(changes, lengths) << coarseness)
