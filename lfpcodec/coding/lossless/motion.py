"""The syntax of the motion field that is sent with each frame."""

import numpy as np

from lfpcodec.coding.inter.estimation import Field
from lfpcodec.coding.lossless.binary import Coder, Integers, code_flag, code_number
from lfpcodec.kernels.jit import kernel, subroutine

STEP_BITS = 2
"""Vectors are sent in quarters of a sample."""
CONTEXTS = 3
LIMIT = 1 << 15
NEAR = 4


@subroutine
def vector_at(field: Field, row: int, column: int) -> tuple[int, int]:
    row, column = min(max(row, 0), field.shape[0] - 1), min(max(column, 0), field.shape[1] - 1)
    return np.int64(field[row, column, 0]), np.int64(field[row, column, 1])  # type: ignore[return-value]


@subroutine
def candidate_at(field: Field, last: Field, row: int, column: int, number: int) -> tuple[int, int]:
    """The vectors that are cheap to repeat: from the left, above, above right, and the last frame."""
    if number == 0 and column:
        return vector_at(field, row, column - 1)
    if number < 3 and row:
        return vector_at(field, row - 1, column + (number == 2))
    return vector_at(last, row, column)


@kernel
def code_field(coder: Coder, counts: Integers, field: Field, last: Field) -> None:
    """Writes a field, or reads into it. Each vector is one of its candidates, or the first plus a difference."""
    for row in range(field.shape[0]):
        for column in range(field.shape[1]):
            vector, alike = vector_at(field, row, column), 0
            first = candidate_at(field, last, row, column, 0)
            for number in range(1, NEAR):
                alike = 2 * alike + (candidate_at(field, last, row, column, number) == first)
            context = NEAR * (4 * alike + 2 * (row & 1) + (column & 1))
            for number in range(NEAR):
                candidate, fresh = candidate_at(field, last, row, column, number), True
                for earlier in range(number):
                    fresh &= candidate_at(field, last, row, column, earlier) != candidate
                if fresh and code_flag(coder, counts[0], context + number, int(vector == candidate)):
                    field[row, column, 0], field[row, column, 1] = candidate
                    break
            else:
                for axis in range(2):
                    change = (vector[axis] - first[axis]) >> STEP_BITS
                    size = code_number(coder, counts[1 + axis], abs(change))
                    change = -size if size and code_flag(coder, counts[1 + axis], 0, int(change < 0)) else size
                    field[row, column, axis] = min(max(first[axis] + (change << STEP_BITS), -LIMIT), LIMIT)
