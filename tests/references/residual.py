"""Transforms, intra prediction and the reconstruction of a plane."""

from functools import cache

import numpy as np

from references.basics import OFFSETS, clip, coding_position, leaves, spacing, wrap

NEXT_STATE = ((0, 5, 1, 6, 2, 4, 3, 7), (2, 7, 3, 4, 0, 6, 1, 5))
SLOPES = (-32, -26, -20, -16, -12, -8, -4, -2, 0, 2, 4, 8, 12, 16, 20, 26, 32)


@cache
def scan(size):
    return sorted(np.ndindex(size, size), key=lambda place: (sum(place), place[1]))


@cache
def bases(size, kind):
    k, i = np.mgrid[:size, :size]
    dct = np.sqrt(np.where(k, 2, 1) / size) * np.cos(np.pi * k * (2 * i + 1) / (2 * size))
    dst = np.sqrt(4 / (2 * size + 1)) * np.sin(np.pi * (2 * k + 1) * (i + 1) / (2 * size + 1))
    flipped, identity = dst[:, ::-1], np.eye(size)
    pair = ((dct, dct), (dst, dst), (flipped, dst), (dst, flipped), (flipped, flipped), (identity, identity))[kind]
    return np.rint(2048 * np.array(pair)).astype(np.int64)


def transform(block, kind, inverse=False):
    vertical, horizontal = (basis.T if inverse else basis for basis in bases(len(block), kind))
    return wrap((wrap(vertical @ block + 1024, 32) >> 11) @ horizontal.T + 1024, 32) >> 11


def dequantise(levels, qp):
    out, state, unit = np.zeros(levels.shape, np.int64), 0, spacing(qp)
    for place in scan(len(levels)):
        if magnitude := abs(int(levels[place])):
            out[place] = min((2 * magnitude - state % 2) * unit + unit // (8 * magnitude), 1 << 20)
        state = NEXT_STATE[magnitude % 2][state]
    return out * np.sign(levels)


def edge(plane, top, left, size, root):
    """An array that takes the format's indices, from -2 * size to 2 * size."""

    def reach(y, x, room):
        return min(2 * size, room) if coding_position(y, x, root) < coding_position(top, left, root) else size

    i, corner = np.arange(2 * size), plane[max(top - 1, 0), max(left - 1, 0)] if top or left else 8192
    above = beside = np.full(2 * size, corner)
    if top:
        above = plane[top - 1, left + np.minimum(i, reach(top - 1, left + size, plane.shape[1] - left) - 1)]
    if left:
        beside = plane[top + np.minimum(i, reach(top + size, left - 1, len(plane) - top) - 1), left - 1]
    return np.array([corner, *above, *beside[::-1]], np.int64)


def _fade(places, level):
    return 32 >> np.minimum(2 * places >> (0, 1, 1, 2)[level], 6)


def predict_smooth(e, level, planar):
    n = 4 << level
    y, x = np.mgrid[:n, :n]
    above, beside = e[1 + x], e[-1 - y]
    if planar:
        sums = (n - 1 - y) * above + (y + 1) * e[-1 - n] + (n - 1 - x) * beside + (x + 1) * e[1 + n]
    else:
        sums = e[1 : n + 1].sum() + e[-n:].sum()
    value = (sums + n) >> (level + 3)
    return value + (((above - value) * _fade(y, level) + (beside - value) * _fade(x, level) + 32) >> 6)


def predict_from_guide(e, g, block):
    e, g = (values[np.arange(-len(block), len(block) + 1)] for values in (e, g))
    n = len(e)
    slope = ((n * (g @ e) - g.sum() * e.sum()) << 10) // (n * (g @ g) - g.sum() ** 2 + 8192 * n * n)
    return clip(((block - g.sum() // n) * np.clip(slope, -4096, 4096) >> 10) + e.sum() // n)


def predict_angular(e, level, mode):
    if mode < 20:
        return predict_angular(e[-np.arange(len(e))], level, 40 - mode).T
    n, slope = 4 << level, SLOPES[mode - 20]
    (y, x), reach = np.mgrid[:n, :n], 8192 // max(abs(slope), 1)

    def line(i):
        return e[np.where(i >= 0, np.minimum(i, 2 * n), -np.minimum((np.abs(i) * reach + 128) >> 8, n))]

    whole, t = np.divmod((y + 1) * slope, 32)
    if abs(mode - 28) > (8, 7, 1, 0)[level]:
        c0, c2, c3 = 64 - 2 * t, 64 + 2 * t, 2 * t
    else:
        c0, c2, c3 = (128 + np.array([-t * (32 - t) ** 2, t * (1024 + 128 * t - 3 * t * t), -t * t * (32 - t)])) >> 8
    value = (sum(c * line(x + whole + k) for k, c in enumerate((c0, 256 - c0 - c2 - c3, c2, c3))) + 128) >> 8
    value = clip(value + (slope == 0) * ((_fade(x, level) * (e[-1 - y] - e[0]) + 32) >> 6))
    far = e[-np.minimum(y + 1 + (((x + 1) * reach + 128) >> 8), 2 * n)]
    return value + (slope >= 12) * (x < 3 << level) * (((far - value) * _fade(x, level) + 32) >> 6)


def reconstruct(prediction, guide, tree, levels, qp, root_level):
    """The plane, and the prediction with its intra blocks."""
    prediction, plane = prediction.astype(np.int64), np.zeros(prediction.shape, np.int64)
    for row, column, level in leaves(tree[0], root_level):
        _, coded, mode, kind, offset = tree[:, row, column].tolist()
        top, left, size = 4 * row, 4 * column, 4 << level
        block = np.s_[top : top + size, left : left + size]
        e, g = (edge(source, top, left, size, 4 << root_level) for source in (plane, guide))
        if mode > 3:
            prediction[block] = predict_angular(e, level, mode)
        elif mode:
            prediction[block] = (
                predict_smooth(e, level, mode == 1) if mode < 3 else predict_from_guide(e, g, guide[block])
            )
        coefficients = dequantise(levels[block] * coded, min(max(qp + OFFSETS[offset], -12), 75))
        plane[block] = clip(prediction[block] + transform(coefficients, kind, inverse=True))
    return plane, prediction
