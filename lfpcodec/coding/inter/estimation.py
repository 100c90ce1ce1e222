"""Dense motion estimation in integers, which the decoder may run as well as the encoder."""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.edges import grown
from lfpcodec.coding.inter.interpolation import SUBPEL_BITS, Block, interpolate
from lfpcodec.coding.picture import Plane
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import absolute, clip, fill8, flatten, load8, scratch, shuffler, store, total

CELL = 8
"""A motion field has one vector for each square of this many luma samples."""

Field = NDArray[np.int32]
"""[rows, columns, 2]: (y, x) from a cell of the target to its match. The unit is a sixteenth of a sample, or in
`flow` a 256th."""

Pyramid = tuple[Plane, ...]

_SMOOTHNESS = 512
"""The sum of absolute differences, in working units, that straying by one sample must save."""

_to_left = shuffler([1, 2, 3, 4, 5, 6, 7, 7])
_to_right = shuffler([0, 0, 1, 2, 3, 4, 5, 6])
_evens = shuffler(range(0, 16, 2))
_odds = shuffler(range(1, 16, 2))


def _pad(plane: Plane, multiple: int) -> Plane:
    """Repeats the last row and column until both sides are multiples of `multiple`."""
    return grown(plane, (plane.shape[0] + -plane.shape[0] % multiple, plane.shape[1] + -plane.shape[1] % multiple))


@kernel
def _halve(plane: Plane, out: Plane) -> None:
    columns = plane.shape[1]
    for row in range(out.shape[0]):
        for column in range(0, out.shape[1], 8):
            at = 2 * (row * columns + column)
            left = load8(plane, at) + load8(plane, at + columns)
            right = load8(plane, at + 8) + load8(plane, at + columns + 8)
            store(out, row * out.shape[1] + column, (_evens(left, right) + _odds(left, right) + 2) >> 2)


def build_pyramid(plane: Plane) -> Pyramid:
    """The plane and its halvings down to about 32 samples, each padded to whole cells."""
    levels = [_pad(plane, CELL)]
    while min(levels[-1].shape) > 40:
        even = _pad(levels[-1], 2 * CELL)
        levels.append(np.empty((even.shape[0] // 2, even.shape[1] // 2), np.int16))
        _halve(even, levels[-1])
    return tuple(levels)


@subroutine
def gradient_step(target: Block, start: int, stride: int, block: Block, size: int) -> tuple[int, int]:
    """The shift (y, x), in sixteenths and at most a sample, that brings a square block closest to the target.

    This is one step of Lucas and Kanade's method. The target's rows begin at `start` and lie `stride` apart.
    """
    yy = xy = xx = ye = xe = 0
    for top in range(0, size, 8):
        for column in range(0, size, 8):
            sum_yy = sum_xy = sum_xx = sum_ye = sum_xe = fill8(0)
            for row in range(top, top + 8):
                here = load8(block, row * size + column)
                above = load8(block, max(row - 1, 0) * size + column)
                down = (load8(block, min(row + 1, size - 1) * size + column) - above + 8) >> 4
                across = (_to_left(here, here) - _to_right(here, here) + 8) >> 4
                error = clip(load8(target, start + row * stride + column) - here + 8, -32768, 32767) >> 4
                sum_yy += down * down
                sum_xy += down * across
                sum_xx += across * across
                sum_ye += down * error
                sum_xe += across * error
            yy, xy, xx = yy + total(sum_yy), xy + total(sum_xy), xx + total(sum_xx)
            ye, xe = ye + total(sum_ye), xe + total(sum_xe)
    damping = (xx + yy) // 32 + size * size
    scale = 1 + ((xx + yy + abs(ye) + abs(xe)) >> 24)  # keeps the products within 64 bits
    yy, xx, xy, ye, xe = (yy + damping) // scale, (xx + damping) // scale, xy // scale, ye // scale, xe // scale
    determinant = max(yy * xx - xy * xy, 1)
    shift_y = (28 * (xx * ye - xy * xe) + determinant // 2) // determinant
    shift_x = (28 * (yy * xe - xy * ye) + determinant // 2) // determinant
    return min(max(shift_y, -16), 16), min(max(shift_x, -16), 16)


@subroutine
def _mismatch(target: Plane, top: int, left: int, source: Block, start: int, stride: int) -> int:
    """The sum of absolute differences over one cell."""
    sums = fill8(0)
    for row in range(CELL):
        sums += absolute(load8(target, (top + row) * target.shape[1] + left) - load8(source, start + row * stride))
    return int(total(sums))


@kernel
def _search_whole(target: Plane, reference: Plane, coarse: Field, field: Field) -> None:
    """Finds whole-sample vectors, from the next coarser level's and the neighbours', by steps of one sample."""
    rows, columns = target.shape
    for row in range(field.shape[0]):
        for column in range(field.shape[1]):
            top, left = row * CELL, column * CELL
            expected_y, expected_x = 2 * coarse[row // 2, column // 2, 0], 2 * coarse[row // 2, column // 2, 1]
            near_row = min(max(row // 2 + 2 * (row & 1) - 1, 0), coarse.shape[0] - 1)
            near_column = min(max(column // 2 + 2 * (column & 1) - 1, 0), coarse.shape[1] - 1)
            best, best_y, best_x, trial, last_trial = 1 << 60, 0, 0, 0, 13
            while trial <= last_trial:
                if trial < 3:
                    vector = coarse[near_row if trial == 1 else row // 2, near_column if trial == 2 else column // 2]
                    y, x = 2 * vector[0], 2 * vector[1]
                elif trial == 3 and column:
                    y, x = field[row, column - 1, 0], field[row, column - 1, 1]
                elif trial == 4 and row:
                    y, x = field[row - 1, column, 0], field[row - 1, column, 1]
                elif trial < 6:
                    y = x = 0
                else:
                    y = best_y + (-1, 0, 1, 0, -1, 1, 1, -1)[trial & 7]
                    x = best_x + (0, -1, 0, 1, -1, 1, -1, 1)[trial & 7]
                y, x = min(max(y, -top), rows - CELL - top), min(max(x, -left), columns - CELL - left)
                cost = _mismatch(target, top, left, flatten(reference), (top + y) * columns + left + x, columns)
                cost += _SMOOTHNESS * min(abs(y - expected_y) + abs(x - expected_x), 8)
                if cost < best:
                    best, best_y, best_x, last_trial = cost, y, x, min(max(trial + 8, 13), 80)
                trial += 1
            field[row, column, 0], field[row, column, 1] = best_y, best_x


@kernel
def _try_guesses(target: Plane, reference: Plane, guesses: NDArray[np.int64], field: Field) -> None:
    """Replaces whole-sample vectors by guesses that match clearly better."""
    rows, columns = target.shape
    for row in range(field.shape[0]):
        for column in range(field.shape[1]):
            top, left, vector = row * CELL, column * CELL, field[row, column]
            start = (top + vector[0]) * columns + left + vector[1]
            best = _mismatch(target, top, left, flatten(reference), start, columns) // 2
            for index in range(len(guesses)):
                y, x = top + guesses[index, 0], left + guesses[index, 1]
                if 0 <= y <= rows - CELL and 0 <= x <= columns - CELL:
                    cost = _mismatch(target, top, left, flatten(reference), y * columns + x, columns)
                    if cost < best:
                        best, vector[0], vector[1] = cost, y - top, x - left


@kernel
def _search_fractional(target: Plane, reference: Plane, field: Field) -> None:
    """Refines a field by trying the neighbours' vectors and then gradient steps."""
    block = scratch(64, np.int16)
    for row in range(field.shape[0]):
        for column in range(field.shape[1]):
            top, left = row * CELL, column * CELL
            beside, above = field[row, max(column - 1, 0)], field[max(row - 1, 0), column]
            best, best_y, best_x, step_y, step_x = 1 << 60, 0, 0, 0, 0
            for trial in range(5):
                if trial < 3:
                    vector = field[row, column] if trial == 0 else beside if trial == 1 else above
                    y, x = int(vector[0]), int(vector[1])
                else:
                    y, x, step_y, step_x = best_y + step_y, best_x + step_x, 0, 0
                if trial and y == best_y and x == best_x:
                    continue
                interpolate(reference, (top << SUBPEL_BITS) + y, (left << SUBPEL_BITS) + x, block, CELL, CELL)
                roughness = min(abs(y - beside[0]) + abs(x - beside[1]), abs(y - above[0]) + abs(x - above[1]))
                cost = _mismatch(target, top, left, block, 0, CELL) + _SMOOTHNESS * min(roughness, 16) // 8
                if cost < best:
                    best, best_y, best_x = cost, y, x
                    step_y, step_x = gradient_step(
                        flatten(target), top * target.shape[1] + left, target.shape[1], block, CELL
                    )
            field[row, column, 0], field[row, column, 1] = best_y, best_x


def estimate_motion(
    target: Pyramid,
    reference: Pyramid,
    fractional: bool = True,
    guesses: NDArray[np.int64] | None = None,
) -> Field:
    """Matches each cell of the target in the reference.

    `guesses` are more vectors to try everywhere, in whole samples.
    """
    field = np.zeros((*target[-1].shape, 2), np.int32)
    for level, reference_level in zip(reversed(target), reversed(reference), strict=True):
        coarse, field = field, np.empty((level.shape[0] // CELL, level.shape[1] // CELL, 2), np.int32)
        _search_whole(level, reference_level, coarse, field)
    if guesses is not None:
        _try_guesses(target[0], reference[0], guesses, field)
    field <<= SUBPEL_BITS
    if fractional:
        _search_fractional(target[0], reference[0], field)
    return field
