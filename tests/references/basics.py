"""The conventions of the format's pages."""

import numpy as np

PEAK = 16383
OFFSETS = (0, 2, -2, 4, -4, 6, -6, 9, -9, 12, -12)


def clip(values):
    return np.clip(values, 0, PEAK)


def wrap(values, bits):
    return ((values + (1 << bits - 1)) & ((1 << bits) - 1)) - (1 << bits - 1)


def read(array, rows, columns):
    """The entries at these rows and columns, or the nearest inside."""
    return array.take(rows, 0, mode="clip").take(columns, 1, mode="clip").astype(np.int64)


def moved(array, y, x):
    """Each entry's neighbour at an offset."""
    return read(array, np.arange(array.shape[0]) + y, np.arange(array.shape[1]) + x)


def squares(array, size):
    """[rows, columns, size, size]"""
    return array.reshape(len(array) // size, size, -1, size).swapaxes(1, 2)


def square_sums(array, size):
    return squares(array, size).sum(axis=(2, 3))


def spacing(qp):
    return (419, 470, 528, 593, 665, 747)[qp % 6] << (qp // 6 + 2) >> 6


def cat(value):
    length = int(value).bit_length()
    return int(value) if value < 4 else min(2 * length - 2 + (int(value) >> (length - 2) & 1), 39)


def coding_position(y, x, root):
    """Sorts positions into coding order."""
    return y // root, x // root, sum((y % root >> b & 1) << 2 * b + 1 | (x % root >> b & 1) << 2 * b for b in range(6))


def leaves(levels, root_level=3):
    """The row, column and level of each, in coding order."""
    found = [(y, x, int(level)) for (y, x), level in np.ndenumerate(levels) if not (y | x) % (1 << int(level))]
    return sorted(found, key=lambda leaf: coding_position(*leaf[:2], 1 << root_level))
