"""Interpolation, overlapped blocks, compensation and motion estimation."""

import numpy as np

from references.basics import PEAK, clip, leaves, moved, read, square_sums

_HALF = [
    (0, 0, 0, 256, 0, 0, 0, 0),
    (-2, 5, -13, 254, 16, -6, 2, 0),
    (-3, 9, -24, 249, 33, -12, 5, -1),
    (-4, 13, -34, 241, 53, -18, 6, -1),
    (-5, 15, -39, 229, 73, -24, 9, -2),
    (-5, 17, -44, 215, 94, -30, 11, -2),
    (-5, 17, -45, 198, 116, -35, 13, -3),
    (-5, 18, -46, 180, 138, -40, 15, -4),
    (-4, 16, -43, 159, 159, -43, 16, -4),
]
TAPS = np.array(_HALF + [taps[::-1] for taps in _HALF[7:0:-1]])
FADES = ((3, 9, 17, 27, 37, 47, 55, 61), (6, 22, 42, 58), (14, 50))


def filtered(samples, phase, axis):
    """Eight taps along an axis, which loses 7 samples."""
    return (np.lib.stride_tricks.sliding_window_view(samples, 8, axis) @ TAPS[phase & 15] + 128) >> 8


def interpolate(plane, y, x, height, width):
    around = read(plane, (y >> 4) + np.arange(-3, height + 4), (x >> 4) + np.arange(-3, width + 4))
    return np.minimum(filtered(np.minimum(filtered(around, x, 1), 32767), y, 0), 32767)


class Window:
    """A luma block with its overlap, in a plane of this shape."""

    def __init__(self, corner, size, subsampling, shape):
        self.shifts, self.places, weights = subsampling, [], []
        for start, shift, side in zip(corner, subsampling, shape, strict=True):
            places = ((start - 4) >> shift) + np.arange((size + 8) >> shift)
            along, fade = np.full(len(places), 64), FADES[shift]
            if places[0] > 0:
                along[: len(fade)] = fade
            if places[-1] < side - 1:
                along[-len(fade) :] = fade[::-1]
            self.places.append(places)
            weights.append(along * (places >= 0) * (places < side))
        self.weights = np.outer(*weights)

    def fetch(self, plane, vector):
        axes = zip(self.places, vector, self.shifts, strict=True)
        y, x = (16 * places[0] + ((int(v) + (1 << shift >> 1)) >> shift) for places, v, shift in axes)
        return interpolate(plane, y, x, *self.weights.shape)

    def paint(self, sums, values):
        inside = (places.clip(0, side - 1) for places, side in zip(self.places, sums.shape, strict=True))
        np.add.at(sums, np.ix_(*inside), values * self.weights)


def warp(plane, field, subsampling):
    sums = np.zeros((8 * field.shape[0] >> subsampling[0], 8 * field.shape[1] >> subsampling[1]), np.int64)
    for row, column in np.ndindex(field.shape[:2]):
        window = Window((8 * row, 8 * column), 8, subsampling, sums.shape)
        window.paint(sums, window.fetch(plane, field[row, column]))
    return clip((sums + 2048) >> 12)[: plane.shape[0], : plane.shape[1]]


def compensate(references, predicted, levels, shares, field, subsampling):
    """One plane's picture and spread."""
    means, spreads = np.zeros((2, *predicted.shape), np.int64)
    for row, column, level in leaves(levels):
        window, share = Window((8 * row, 8 * column), 8 << level, subsampling, means.shape), int(shares[row, column])
        a, b = (window.fetch(references[number], vector) for number, *vector in field[row, column].reshape(2, 3))
        window.paint(means, (((a + b + 1) >> 1) * (2 - share) + window.fetch(predicted, (0, 0)) * share) >> 1)
        window.paint(spreads, ((a - b) >> 1) * (share < 2))
    return clip((means + 2048) >> 12), ((spreads + 2048) >> 12).clip(-PEAK, PEAK)


def pyramid(plane):
    def padded(level, multiple):
        return read(level, *(np.arange(side + -side % multiple) for side in level.shape))

    levels = [padded(plane, 8)]
    while min(levels[-1].shape) > 40:
        levels.append((square_sums(padded(levels[-1], 16), 2) + 2) >> 2)
    return levels


def length(vector):
    return int(np.abs(vector).sum())


def clamped(field, row, column):
    return field[min(max(row, 0), len(field) - 1), min(max(column, 0), field.shape[1] - 1)].astype(np.int64)


def _search_whole(target, reference, coarse):
    field, zero = np.zeros((len(target) // 8, target.shape[1] // 8, 2), np.int64), np.zeros(2, np.int64)
    steps = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (1, 1), (1, -1), (-1, 1))
    for r, c in np.ndindex(field.shape[:2]):
        corner, cell = 8 * np.array([r, c]), target[8 * r : 8 * r + 8, 8 * c : 8 * c + 8]
        near = (0, 0), (2 * (r & 1) - 1, 0), (0, 2 * (c & 1) - 1)
        starts = [2 * clamped(coarse, (r >> 1) + y, (c >> 1) + x) for y, x in near]
        starts += [field[r, c - 1] if c else zero, field[r - 1, c] if r else zero, zero]
        best, least, last, trial = None, np.inf, 13, 0
        while trial <= last:
            vector = starts[trial] if trial < 6 else best + steps[trial & 7]
            y, x = place = np.minimum(np.maximum(corner + vector, 0), np.subtract(target.shape, 8))
            cost = length(cell - reference[y : y + 8, x : x + 8]) + 512 * min(length(place - corner - starts[0]), 8)
            if cost < least:
                least, best, last = cost, place - corner, min(max(trial + 8, 13), 80)
            trial += 1
        field[r, c] = best
    return field


def gradient_step(target, block):
    y, x = ((moved(block, *step) - moved(block, *np.negative(step)) + 8) >> 4 for step in ((1, 0), (0, 1)))
    e = (target - block + 8).clip(-32768, 32767) >> 4
    yy, xy, xx, ye, xe = (int(product.sum()) for product in (y * y, x * y, x * x, y * e, x * e))
    damping, scale = (xx + yy) // 32 + 64, 1 + ((xx + yy + abs(ye) + abs(xe)) >> 24)
    yy, xx, xy, ye, xe = (value // scale for value in (yy + damping, xx + damping, xy, ye, xe))
    determinant = max(yy * xx - xy * xy, 1)
    return ((28 * np.array([xx * ye - xy * xe, yy * xe - xy * ye]) + determinant // 2) // determinant).clip(-16, 16)


def estimate(target, reference):
    targets, references = pyramid(target), pyramid(reference)
    field = np.zeros((1, 1, 2), np.int64)
    for pair in zip(targets[::-1], references[::-1], strict=True):
        field = _search_whole(*pair, field)
    field *= 16
    for r, c in np.ndindex(field.shape[:2]):
        starts = [clamped(field, r - y, c - x) for y, x in ((0, 0), (0, 1), (1, 0))]
        cell, best, least, shift = targets[0][8 * r : 8 * r + 8, 8 * c : 8 * c + 8], None, np.inf, 0
        for trial in range(5):
            vector, shift = (starts[trial], shift) if trial < 3 else (best + shift, 0)
            if trial and (vector == best).all():
                continue
            block = interpolate(references[0], 128 * r + vector[0], 128 * c + vector[1], 8, 8)
            cost = length(cell - block) + 64 * min(length(vector - starts[1]), length(vector - starts[2]), 16)
            if cost < least:
                least, best, shift = cost, vector, gradient_step(cell, block)
        field[r, c] = best
    return field
