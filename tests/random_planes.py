"""Seeded input for comparing kernels with their references."""

import numpy as np
import pytest
from scipy import ndimage

from lfpcodec.coding.picture import PEAK

styles = pytest.mark.parametrize("style", ["texture", "noise", "extremes"])
"""A smooth texture stays under the filters' limits, noise passes them, and black and white overshoot the most."""


def seeded(*case):
    return np.random.default_rng(list(repr(case).encode()))


def plane(random, shape, style, low=0):
    if style == "texture":
        values = ndimage.gaussian_filter(random.normal(size=shape), 1.5)
        return ((low + PEAK) / 2 + 3000 * values).astype(np.int16)
    if style == "noise":
        return random.integers(low, PEAK + 1, shape, np.int16)
    return random.choice(np.array([low, PEAK], np.int16), shape)


def field(random, shape, reach):
    """Vectors up to `reach`, some much shorter or zero."""
    return (random.integers(-reach, reach + 1, (*shape, 2)) * random.choice([1, 0.1, 0.01, 0], (*shape, 1))).astype(
        "i4"
    )


def tree(random, cells, alphabets, root_level=3):
    """Levels, and a field of values under each of `alphabets`. Nodes that cross the edge split."""
    fields = np.zeros((1 + len(alphabets), *cells), np.int8)

    def grow(row, column, level):
        size = 1 << level
        if row + size <= cells[0] and column + size <= cells[1] and (not level or random.random() < 0.45):
            values = [level, *random.integers(alphabets)]
            fields[:, row : row + size, column : column + size] = np.reshape(values, (-1, 1, 1))
        elif level:
            for y, x in np.ndindex(2, 2):
                grow(row + y * size // 2, column + x * size // 2, level - 1)

    for row, column in np.ndindex(*(-(-side >> root_level) for side in cells)):
        grow(row << root_level, column << root_level, root_level)
    return fields
