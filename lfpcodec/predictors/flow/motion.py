"""True motion for `flow`: block matches made smooth and precise, and carried to another time.

Fields are in 256ths of a sample, over cells of 8 or 4 luma samples. A vector leads from a later frame to an earlier
one. A field may sit at any time between the two: `share` is the part of each vector, in 256ths, that leads from
there to the earlier frame.
"""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.edges import MARGIN
from lfpcodec.coding.filters.blending import PATCH, sum_fours
from lfpcodec.coding.inter.estimation import Field
from lfpcodec.coding.picture import Plane
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import absolute, fill8, fill16, load8, load16, scratch, shuffler, store, total
from lfpcodec.predictors.flow.planes import FINE_BITS, read_field

WHOLE = 256
"""The `share` of a field that sits on the later frame."""

_LONGEST = 1024 << FINE_BITS
YY, XY, XX, YE, XE, EE, _PRODUCTS = range(7)
"""The sums that `gradient_sums` gives."""
_LEFT, _ABOVE, _RIGHT, _BELOW, _INVERSE_YY, _INVERSE_XY, _INVERSE_XX, _PULL_Y, _PULL_X, _TERMS = range(10)
"""A cell's equations: its neighbours' weights, the inverse matrix with 30 fraction bits, and the data's pull."""

_to_left = shuffler([*range(1, 16), 15])
_to_right = shuffler([0, *range(15)])


def scaled(field: Field, numerator: int, denominator: int) -> Field:
    """The field times a fraction."""
    if numerator == denominator:
        return field
    factor = (numerator << 16) // denominator
    return ((field * np.int64(factor) + 32768) >> 16).clip(-_LONGEST, _LONGEST).astype(np.int32)


def dominant(field: Field) -> Field:
    """A field that holds the median vector everywhere."""
    vectors = np.sort(field[::2, ::2].reshape(-1, 2), axis=0)
    return np.tile(vectors[len(vectors) // 2], (*field.shape[:2], 1))


@kernel
def _look_up(field: Field, offsets: Field, share: int, cell: int, out: Field) -> None:
    scale = 256 * share // cell
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            y, x = (offsets[row, column, 0] * scale) >> 16, (offsets[row, column, 1] * scale) >> 16
            out[row, column, 0], out[row, column, 1] = read_field(field, 256 * row + y, 256 * column + x)


def look_up(field: Field, offsets: Field, cell: int, share: int = WHOLE) -> Field:
    """The field where `share` of each offset leads."""
    out = np.empty_like(field)
    _look_up(field, offsets, share, cell, out)
    return out


def carried(field: Field, cell: int, share: int) -> Field:
    """Moves a field forward in time by `share` of its own vectors. Where layers meet, what was there stays."""
    return look_up(field, look_up(field, field, cell, share), cell, share)


@kernel
def _throw(field: Field, background: Field, share: int, cell: int, out: Field) -> None:
    still_y, still_x = background[0, 0, 0], background[0, 0, 1]
    for row in range(field.shape[0]):
        for column in range(field.shape[1]):
            y, x = field[row, column, 0], field[row, column, 1]
            down, across = row - ((y * share // cell + 32768) >> 16), column - ((x * share // cell + 32768) >> 16)
            if 0 <= down < field.shape[0] and 0 <= across < field.shape[1]:
                held = abs(out[down, across, 0] - still_y) + abs(out[down, across, 1] - still_x)
                if abs(y - still_y) + abs(x - still_x) > held + 128:
                    out[down, across, 0], out[down, across, 1] = y, x


def thrown(field: Field, cell: int, share: int) -> Field:
    """As `carried`, but where layers meet, the one that differs more from the dominant motion goes in front."""
    out = carried(field, cell, share)
    _throw(field, dominant(field), share, cell, out)
    return out


@subroutine
def _mismatch(earlier: Plane, later: Plane, top: int, left: int, y: int, x: int, share: int, size: int) -> int:
    """The sum of absolute differences between two framed planes, over a square on a path, at whole samples."""
    last_row, last_column, stride = earlier.shape[0] - size, earlier.shape[1] - size, earlier.shape[1]
    top, left = top + MARGIN + ((y * share + 32768) >> 16), left + MARGIN + ((x * share + 32768) >> 16)
    first = min(max(top, 0), last_row) * stride + min(max(left, 0), last_column)
    top, left = top - ((y + 128) >> 8), left - ((x + 128) >> 8)
    second = min(max(top, 0), last_row) * stride + min(max(left, 0), last_column)
    sums = fill8(0)
    for column in range(0, size, 8):
        for at in range(column, size * stride, stride):
            sums += absolute(load8(earlier, first + at) - load8(later, second + at))
    return int(total(sums))


@kernel
def choose(earlier: Plane, later: Plane, others: NDArray[np.int32], share: int, field: Field) -> None:
    """Replaces a vector by a neighbour's, or by one from the fields in `others`, if the frames agree better along it.

    The planes are framed. A sample's distance from one neighbour must save half an 8-bit level of mean difference.
    """
    rows, columns = field.shape[0], field.shape[1]
    cell = (earlier.shape[0] - 2 * MARGIN) // rows
    near = scratch(16, np.int64)
    for row in range(rows):
        for column in range(columns):
            for index in range(8):
                reach = 1 + (index >> 2)
                down = min(max(row + reach * (0, -1, 0, 1)[index & 3], 0), rows - 1)
                across = min(max(column + reach * (-1, 0, 1, 0)[index & 3], 0), columns - 1)
                near[2 * index], near[2 * index + 1] = field[down, across, 0], field[down, across, 1]
            own_y, own_x = np.int64(field[row, column, 0]), np.int64(field[row, column, 1])
            best, best_y, best_x, contested = 1 << 60, own_y, own_x, False
            for trial in range(9 + len(others)):
                if trial < 8:
                    y, x = near[2 * trial], near[2 * trial + 1]
                elif trial < 8 + len(others):
                    y, x = others[trial - 8, row, column, 0], others[trial - 8, row, column, 1]
                else:
                    y, x = own_y, own_x
                distinct = min(abs(y - own_y) + abs(x - own_x), abs(y - best_y) + abs(x - best_x)) > 192
                if distinct or (contested and trial == 8 + len(others)):
                    contested, roughness = True, 0
                    for index in range(4):
                        roughness += min(abs(y - near[2 * index]) + abs(x - near[2 * index + 1]), 1024)
                    top, left = row * cell - cell // 2, column * cell - cell // 2
                    cost = _mismatch(earlier, later, top, left, y, x, share, 2 * cell)
                    cost += (roughness * cell * cell) >> 1
                    if cost <= best:
                        best, best_y, best_x = cost, y, x
            field[row, column, 0], field[row, column, 1] = best_y, best_x


@kernel
def _gradient_sums(earlier: Plane, later: Plane, sums: NDArray[np.int32]) -> None:
    rows, columns = earlier.shape
    for top in range(0, rows, PATCH):
        for column in range(0, columns, 16):
            yy = xy = xx = ye = xe = ee = fill16(0)
            for row in range(top, top + PATCH):
                at = row * columns + column
                up, down = at - (columns if row else 0), at + (columns if row < rows - 1 else 0)
                first, second = load16(earlier, at), load16(later, at)
                both = first + second
                left = load16(earlier, at - 1) + load16(later, at - 1) if column else _to_right(both, both)
                last = column == columns - 16
                right = _to_left(both, both) if last else load16(earlier, at + 1) + load16(later, at + 1)
                y = (load16(earlier, down) + load16(later, down) - load16(earlier, up) - load16(later, up) + 32) >> 6
                x, error = (right - left + 32) >> 6, (second - first + 8) >> 4
                yy, xy, xx = yy + y * y, xy + x * y, xx + x * x
                ye, xe, ee = ye + y * error, xe + x * error, ee + error * error
            at = top // PATCH * sums.shape[2] + column // PATCH
            for index, lanes in enumerate((yy, xy, xx, ye, xe, ee)):
                store(sums, index * sums.shape[1] * sums.shape[2] + at, sum_fours(lanes))


def gradient_sums(earlier: Plane, later: Plane) -> NDArray[np.int32]:
    """Each patch's sums of yy, xy, xx, ye, xe and ee, for the gradient (y, x) and the error e, in 8-bit quarters."""
    sums = np.empty((_PRODUCTS, earlier.shape[0] // PATCH, earlier.shape[1] // PATCH), np.int32)
    _gradient_sums(earlier, later, sums)
    return sums


@kernel
def _set_up(
    sums: NDArray[np.int32], start: Field, field: Field, share: int, stiffness: int, terms: NDArray[np.int64]
) -> None:
    """Solves each cell's equations for its vector, as a function of its four neighbours' vectors."""
    rows, columns = field.shape[0], field.shape[1]
    patches = sums.shape[1] // rows
    cell, data = patches * PATCH, scratch(_PRODUCTS, np.int64)
    for row in range(rows):
        for column in range(columns):
            term, weights = terms[row, column], 0
            for index in range(4):
                down = min(max(row + (0, -1, 0, 1)[index], 0), rows - 1)
                across = min(max(column + (-1, 0, 1, 0)[index], 0), columns - 1)
                step = abs(field[down, across, 0] - field[row, column, 0])
                step += abs(field[down, across, 1] - field[row, column, 1])
                term[index] = 1 + (stiffness << 8) // (step + 16)
                weights += term[index]
            for index in range(_PRODUCTS):
                data[index] = sums[index, row * patches, column * patches]
                if patches == 2:
                    data[index] += sums[index, 2 * row, 2 * column + 1] + sums[index, 2 * row + 1, 2 * column]
                    data[index] += sums[index, 2 * row + 1, 2 * column + 1]
            y, x = start[row, column, 0], start[row, column, 1]
            top, left = row * cell + cell // 2 + ((y * share) >> 16), column * cell + cell // 2 + ((x * share) >> 16)
            seen = min(top, top - (y >> 8)) > 0 and max(top, top - (y >> 8)) < rows * cell
            seen &= min(left, left - (x >> 8)) > 0 and max(left, left - (x >> 8)) < columns * cell
            trust = (1 << 20) // (data[EE] // (cell * cell) + 16) if seen else 0  # 16 / the error's variance
            yy, xy, xx = (data[YY] * trust) >> 16, (data[XY] * trust) >> 16, (data[XX] * trust) >> 16
            term[_PULL_Y] = yy * y + xy * x + ((data[YE] * trust * 3) >> 10)
            term[_PULL_X] = xy * y + xx * x + ((data[XE] * trust * 3) >> 10)
            inverse = (1 << 58) // max((yy + weights) * (xx + weights) - xy * xy, 1)
            term[_INVERSE_YY], term[_INVERSE_XY] = ((xx + weights) * inverse) >> 28, (-xy * inverse) >> 28
            term[_INVERSE_XX] = ((yy + weights) * inverse) >> 28


@kernel
def _relax(terms: NDArray[np.int64], sweeps: int, field: Field) -> None:
    """Red-black Gauss-Seidel sweeps, over-relaxed by a half."""
    rows, columns = field.shape[0], field.shape[1]
    for sweep in range(2 * sweeps):
        for row in range(rows):
            above, line, below = field[max(row - 1, 0)], field[row], field[min(row + 1, rows - 1)]
            for signed in range((row + sweep) & 1, columns, 2):
                at, left, right = (
                    np.uint64(signed),
                    np.uint64(max(signed - 1, 0)),
                    np.uint64(min(signed + 1, columns - 1)),
                )
                term = terms[row, at]
                y = term[_PULL_Y] + term[_LEFT] * line[left, 0] + term[_ABOVE] * above[at, 0]
                y += term[_RIGHT] * line[right, 0] + term[_BELOW] * below[at, 0]
                x = term[_PULL_X] + term[_LEFT] * line[left, 1] + term[_ABOVE] * above[at, 1]
                x += term[_RIGHT] * line[right, 1] + term[_BELOW] * below[at, 1]
                y, x = term[_INVERSE_YY] * y + term[_INVERSE_XY] * x, term[_INVERSE_XY] * y + term[_INVERSE_XX] * x
                y, x = (y + (1 << 29)) >> 30, (x + (1 << 29)) >> 30
                if sweep < 2 * sweeps - 2:
                    y, x = y + ((y - line[at, 0]) >> 1), x + ((x - line[at, 1]) >> 1)
                line[at, 0], line[at, 1] = min(max(y, -_LONGEST), _LONGEST), min(max(x, -_LONGEST), _LONGEST)


def polished(earlier: Plane, later: Plane, start: Field, share: int, stiffness: int, rounds: int) -> Field:
    """One step of variational optical flow, given both frames as warped along `start`.

    It weighs each cell's squared error, relative to its present error, against `stiffness` times the field's total
    variation. Each round renews the neighbours' weights.
    """
    sums = gradient_sums(earlier, later)
    field, terms = start.copy(), np.empty((*start.shape[:2], _TERMS), np.int64)
    for _ in range(rounds):
        _set_up(sums, start, field, share, stiffness, terms)
        _relax(terms, 5, field)
    return field
