"""The motion field that is sent with each frame: how the encoder makes it cheap, and its syntax."""

import numpy as np

from lfpcodec.coding.inter.estimation import CELL, Field, Pyramid, estimate_motion
from lfpcodec.coding.inter.interpolation import SUBPEL_BITS, interpolate
from lfpcodec.coding.lossless.binary import Coder, Integers, code_flag, code_number
from lfpcodec.coding.picture import Plane
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import absolute, bit_length, fill8, load8, scratch, shuffler, total

STEP_BITS = 2
"""Vectors are sent in quarters of a sample."""
CONTEXTS = 3
_LIMIT = 1 << 15
_NEAR = 4
_BIT_COST = 1.75  # over 1, as a better match saves fewer bits than `_error_bits` says
_CELL_AREA = CELL * CELL
_TRIAL_ROOM = 24

_from_left = shuffler([0, 0, 1, 2, 3, 4, 5, 6])


@subroutine
def _vector(field: Field, row: int, column: int) -> tuple[int, int]:
    row, column = min(max(row, 0), field.shape[0] - 1), min(max(column, 0), field.shape[1] - 1)
    return np.int64(field[row, column, 0]), np.int64(field[row, column, 1])  # type: ignore[return-value]


@subroutine
def _candidate(field: Field, last: Field, row: int, column: int, number: int) -> tuple[int, int]:
    """The vectors that are cheap to repeat: from the left, above, above right, and the last frame."""
    if number == 0 and column:
        return _vector(field, row, column - 1)
    if number < 3 and row:
        return _vector(field, row - 1, column + (number == 2))
    return _vector(last, row, column)


@kernel
def code_field(coder: Coder, counts: Integers, field: Field, last: Field) -> None:
    """Writes a field, or reads into it. Each vector is one of its candidates, or the first plus a difference."""
    for row in range(field.shape[0]):
        for column in range(field.shape[1]):
            vector, alike = _vector(field, row, column), 0
            first = _candidate(field, last, row, column, 0)
            for number in range(1, _NEAR):
                alike = 2 * alike + (_candidate(field, last, row, column, number) == first)
            context = _NEAR * (4 * alike + 2 * (row & 1) + (column & 1))
            for number in range(_NEAR):
                candidate, fresh = _candidate(field, last, row, column, number), True
                for earlier in range(number):
                    fresh &= _candidate(field, last, row, column, earlier) != candidate
                if fresh and code_flag(coder, counts[0], context + number, int(vector == candidate)):
                    field[row, column, 0], field[row, column, 1] = candidate
                    break
            else:
                for axis in range(2):
                    change = (vector[axis] - first[axis]) >> STEP_BITS
                    size = code_number(coder, counts[1 + axis], abs(change))
                    change = -size if size and code_flag(coder, counts[1 + axis], 0, int(change < 0)) else size
                    field[row, column, axis] = min(max(first[axis] + (change << STEP_BITS), -_LIMIT), _LIMIT)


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
def _simplify(target: Plane, reference: Plane, found: Field, last: Field, field: Field, span: int) -> None:
    """Gives each square of `span` cells the one vector that is cheapest, with its own bits counted."""
    trials = scratch(_TRIAL_ROOM, np.int64)
    for row in range(0, field.shape[0], span):
        for column in range(0, field.shape[1], span):
            bottom, right = min(row + span, field.shape[0]), min(column + span, field.shape[1])
            best, least, tried = (0, 0), np.inf, 0
            beside, below = _vector(field, row, column + span), _vector(field, row + span, column)
            first, above = _candidate(field, last, row, column, 0), _candidate(field, last, row, column, 1)
            for number in range(7 + span * span):
                if number < _NEAR:
                    vector = _candidate(field, last, row, column, number)
                elif number < 7:
                    vector = (_vector(field, row, column), beside, below)[number - _NEAR]
                else:
                    vector = _vector(found, row + (number - 7) // span, column + (number - 7) % span)
                fresh = True
                for earlier in range(tried):
                    fresh &= (trials[2 * earlier], trials[2 * earlier + 1]) != vector
                if not fresh:
                    continue
                trials[2 * tried], trials[2 * tried + 1], tried = vector[0], vector[1], tried + 1
                bits = 0 if vector == first else 2 if vector == above else 4
                bits = bits if number < _NEAR else _vector_bits(vector, first)
                cost = _BIT_COST * (bits + (vector != beside) + (vector != below))
                for cell_row in range(row, bottom):
                    for cell_column in range(column, right):
                        cost += _error_bits(target, reference, cell_row, cell_column, vector)
                if cost < least:
                    best, least = vector, cost
            for cell_row in range(row, bottom):
                for cell_column in range(column, right):
                    field[cell_row, cell_column, 0], field[cell_row, cell_column, 1] = best


def choose_field(target: Pyramid, reference: Pyramid, last: Field) -> Field:
    """The field to send, given the one that was sent with the last frame."""
    found = np.clip(estimate_motion(target, reference), -_LIMIT, _LIMIT)
    found = (found + (1 << STEP_BITS >> 1)) >> STEP_BITS << STEP_BITS
    field = found.copy()
    for span in (2, 1):
        _simplify(target[0], reference[0], found, last, field, span)
    return field
