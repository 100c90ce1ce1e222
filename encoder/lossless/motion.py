"""Finds a motion field that predicts well and is cheap to send."""

import numpy as np

from lfpcodec.coding.inter.estimation import CELL, Field, build_pyramid, estimate_motion
from lfpcodec.coding.inter.interpolation import SUBPEL_BITS, interpolate
from lfpcodec.coding.lossless.motion import LIMIT, NEAR, STEP_BITS, candidate_at, vector_at
from lfpcodec.coding.lossless.syntax import Motion
from lfpcodec.coding.picture import Plane
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import absolute, bit_length, fill8, load8, scratch, shuffler, total

_BIT_COST = 2.2  # over 1, as a better match saves fewer bits than `_error_bits` says
_FINE_TOLL = 1.0  # what a cell must save with a vector of its own, as it loses the wider overlap
_CELL_AREA = CELL * CELL
_TRIAL_ROOM = 24

_from_left = shuffler([0, 0, 1, 2, 3, 4, 5, 6])


@subroutine
def _error_bits(target: Plane, reference: Plane, row: int, column: int, vector: tuple[int, int]) -> int:
    """64 times the base-2 logarithm of the part of a cell's error that its own neighbouring samples can't explain."""
    block, top, left = scratch(_CELL_AREA, np.int16), row * CELL, column * CELL
    interpolate(reference, (top << SUBPEL_BITS) + vector[0], (left << SUBPEL_BITS) + vector[1], block, CELL, CELL)
    sums = above = fill8(0)
    for line in range(CELL):
        error = load8(target, (top + line) * target.shape[1] + left) - load8(block, line * CELL)
        if line:
            sums += absolute(error * 8 - (above + _from_left(error, error)) * 3)
        above = error
    size = total(sums) + 8192
    length: int = bit_length(size)
    return 64 * length + int((size << 7) >> length)


@subroutine
def _vector_bits(vector: tuple[int, int], other: tuple[int, int]) -> int:
    if vector == other:
        return 0
    down, across = abs(vector[0] - other[0]) >> STEP_BITS, abs(vector[1] - other[1]) >> STEP_BITS
    return 5 + 2 * int(bit_length(down) + bit_length(across))


@kernel
def _simplify(target: Plane, reference: Plane, found: Field, last: Field, field: Field, span: int) -> float:
    """Gives each square of `span` cells the one vector that is cheapest, with its own bits counted.

    Returns their cost.
    """
    trials, spent = scratch(_TRIAL_ROOM, np.int64), 0.0
    for row in range(0, field.shape[0], span):
        for column in range(0, field.shape[1], span):
            bottom, right = min(row + span, field.shape[0]), min(column + span, field.shape[1])
            best, least, tried = (0, 0), np.inf, 0
            beside, below = vector_at(field, row, column + span), vector_at(field, row + span, column)
            first, above = candidate_at(field, last, row, column, 0), candidate_at(field, last, row, column, 1)
            for number in range(7 + span * span):
                if number < NEAR:
                    vector = candidate_at(field, last, row, column, number)
                elif number < 7:
                    vector = (vector_at(field, row, column), beside, below)[number - NEAR]
                else:
                    vector = vector_at(found, row + (number - 7) // span, column + (number - 7) % span)
                fresh = True
                for earlier in range(tried):
                    fresh &= (trials[2 * earlier], trials[2 * earlier + 1]) != vector
                if not fresh:
                    continue
                trials[2 * tried], trials[2 * tried + 1], tried = vector[0], vector[1], tried + 1
                bits = 0 if vector == first else 2 if vector == above else 4
                bits = bits if number < NEAR else _vector_bits(vector, first)
                cost = _BIT_COST * (bits + (vector != beside) + (vector != below))
                for cell_row in range(row, bottom):
                    for cell_column in range(column, right):
                        cost += _error_bits(target, reference, cell_row, cell_column, vector)
                if cost < least:
                    best, least = vector, cost
            for cell_row in range(row, bottom):
                for cell_column in range(column, right):
                    field[cell_row, cell_column, 0], field[cell_row, cell_column, 1] = best
            spent += least
    return spent


def choose_motion(target: Plane, reference: Plane, last: Field, thorough: bool) -> Motion:
    """The motion to send, given the last field. Only a `thorough` search tries a vector for every cell."""
    targets, references = build_pyramid(target), build_pyramid(reference)
    found = np.clip(estimate_motion(targets, references), -LIMIT, LIMIT)
    found = (found + (1 << STEP_BITS >> 1)) >> STEP_BITS << STEP_BITS
    field = found.copy()
    cost, coarse = _simplify(targets[0], references[0], found, last, field, 2), Motion(field[::2, ::2].copy(), 2)
    if (
        thorough
        and cost - _simplify(targets[0], references[0], found, last, field, 1) > _FINE_TOLL * field[..., 0].size
    ):
        return Motion(field)
    return coarse
