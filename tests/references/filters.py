"""Corrections, blending, and the loop filter's hypotheses."""

import numpy as np

from references.basics import clip, moved, read, spacing, square_sums

DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
RAMPS = ((27, 16, 5), (28, 20, 12, 4), (30, 26, 22, 18, 14, 10, 6, 2))


def correction_terms(plane, given):
    x = plane.astype(np.int64)
    taps = [(moved(x, i, j) + moved(x, -i, -j) - 2 * x) >> 1 for i, j in (*DIRECTIONS, (0, 2), (2, 0))]
    return np.stack([*taps, (x - 8192) >> 2, np.full_like(x, 1024), *given])


def correct(plane, given, weights):
    return clip((64 * plane.astype(np.int64) + 32 + np.tensordot(weights, correction_terms(plane, given), 1)) >> 6)


def widen(plane):
    return read(plane, np.arange(len(plane)), np.arange(plane.shape[1] + -plane.shape[1] % 16))


def distances(stack, plane):
    return np.stack([square_sums(((other.astype(np.int64) - plane + 4) >> 3) ** 2, 4) for other in stack], axis=2)


def energies(stack, plane, qp):
    def logarithm(values):
        return (np.asarray(values, np.float32).view(np.int32) >> 20) - (127 << 3)

    floor = (spacing(qp) ** 2 >> 14) + 1
    return np.minimum(logarithm(distances(stack, plane) + floor) - logarithm(floor) + 80, 255)


def blend(stack, codes, subsampling):
    y, x = (((2 * np.arange(side) + 1) << shift) - 4 for side, shift in zip(stack.shape[1:], subsampling, strict=True))
    down, across = (y & 7)[:, None, None], (x & 7)[:, None]
    left, right = (
        read(codes, y >> 3, column) * (8 - down) + read(codes, (y >> 3) + 1, column) * down
        for column in (x >> 3, (x >> 3) + 1)
    )
    weights = left + (((right - left) * across + 4) >> 3) - 1024
    return clip(stack[0] + ((256 + (weights.transpose(2, 0, 1) * (stack.astype(np.int64) - stack[0])).sum(0)) >> 9))


def smooth(plane, limit, base, count):
    def pull(y, x):
        return (moved(plane, y, x) - plane).clip(-limit, limit)

    return [base + ((pull(y, x) + pull(-y, -x) + 2) >> 2) for y, x in DIRECTIONS[:count]]


def remove_noise(plane, limit, base):
    def forward(a, b, c, d):
        return a + b + c + d, (21 * (a - d) + 9 * (b - c)) >> 4, a - b - c + d, (9 * (a - d) - 21 * (b - c)) >> 4

    def inverse(a, b, c, d):
        p, q = (21 * b + 9 * d) >> 4, (9 * b - 21 * d) >> 4
        return a + c + p, a - c + q, a - c - q, a + c - p

    def spectra(values):
        """Of every run of four rows, from -3 on."""
        return np.array(forward(*(values[at : len(values) - 3 + at] for at in range(4))))

    def overlap(spectra):
        return sum(part[3 - at : len(part) - at] for at, part in enumerate(inverse(*spectra)))

    lines = []
    for frequency, line in enumerate(spectra(np.pad(plane, 3, "edge"))):
        both = spectra(line.T)
        room = np.maximum(4 * limit - np.abs(both), 0)
        room[0] *= frequency > 0
        lines.append(overlap(both.clip(-room, room)).T)
    return base - ((overlap(lines) + 128) >> 8).clip(-4096, 4096)


def deblock(plane, levels, limit):
    """At horizontal edges. `plane` may have been widened."""
    out = plane.copy()
    for (row, column), level in np.ndenumerate(levels):
        if row and row % (1 << int(level)) == 0:
            x, edge, columns = plane[:, 4 * column : 4 * column + 4], 4 * row, np.s_[4 * column : 4 * column + 4]
            step = ((3 * (x[edge] - x[edge - 1]) - x[edge + 1] + x[edge - 2]) >> 1).clip(-limit, limit)
            for i, ramp in enumerate(RAMPS[min(level, levels[row - 1, column], 2)]):
                out[edge - 1 - i, columns] += (step * ramp + 32) >> 6
                out[edge + i, columns] += (-step * ramp + 32) >> 6
    return out


def smooth_along(plane, guide, limit):
    sums = 512
    for y, x in (*DIRECTIONS, (0, 3), (3, 0)):
        for offset in ((y, x), (-y, -x)):
            likeness = np.maximum(limit - np.abs(moved(guide, *offset) - guide), 0) * (65536 // limit) >> 10
            sums = sums + (moved(plane, *offset) - plane) * likeness
    return plane + (sums >> 10)


def loop_hypotheses(plane, added, spread, echo, guide, levels, qp, key):
    x, added, spread, echo, guide = map(widen, (plane, added, spread, echo, guide))
    unit, residual = min(spacing(qp), 4096), added >> key
    return np.stack(
        [
            x,
            deblock(x, levels, unit),
            deblock(x.T, levels.T, unit).T,
            *(x + hint.clip(-8192, 8192) for hint in (-added, spread, echo)),
            *smooth(x, 3 * unit // 4, x, 2),
            *smooth(x, 6 * unit, x, 4),
            *smooth(residual, 2 * unit, x, 2),
            *(remove_noise(source, times * unit, x) for source, times in ((x, 1), (x, 3), (residual, 2))),
            smooth_along(x, guide, 2 * unit + 256),
        ]
    )
