"""`flow`'s operations on planes and fields, and its fits."""

import numpy as np

from references.basics import clip, moved, read, square_sums
from references.inter import clamped, filtered, length

SIDES = ((0, -1), (-1, 0), (0, 1), (1, 0))


def mix(first, second, share):
    return first + (((second.astype(np.int64) - first) * share + 128) >> 8)


def blur(plane, y, x):
    return (moved(plane, -y, -x) + 2 * moved(plane, 0, 0) + moved(plane, y, x) + 2) >> 2


def read_field(field, y, x):
    (i, a), (j, b) = divmod(int(y), 256), divmod(int(x), 256)
    upper, lower = ((256 - b) * clamped(field, row, j) + b * clamped(field, row, j + 1) for row in (i, i + 1))
    return ((256 - a) * upper + a * lower + 32768) >> 16


def look(field, offsets, cell, share):
    places = 256 * _cells(field) + ((offsets.astype(np.int64) * (256 * share // cell)) >> 16)
    return np.array([[read_field(field, *place) for place in row] for row in places])


def _cells(field):
    return np.moveaxis(np.indices(field.shape[:2]), 0, 2)


def throw(field, cell, share):
    out, sampled = look(field, look(field, field, cell, share), cell, share), field[::2, ::2].reshape(-1, 2)
    dominant = np.sort(sampled, axis=0)[len(sampled) // 2]
    for place in np.ndindex(field.shape[:2]):
        vector = field[place].astype(np.int64)
        y, x = place - ((vector * share // cell + 32768) >> 16)
        inside = 0 <= y < len(field) and 0 <= x < field.shape[1]
        if inside and length(vector - dominant) > length(out[y, x] - dominant) + 128:
            out[y, x] = vector
    return out


def warp(plane, field, cell, subsampling):
    out, shifts = np.empty(plane.shape, np.int64), np.array(subsampling)
    for corner in 4 * np.array([*np.ndindex(len(plane) // 4, plane.shape[1] // 4)]):
        vector = read_field(field, *((corner + 2) * (256 << shifts) // cell - 128))
        y, x = 16 * corner + ((vector + (8 << shifts)) >> (4 + shifts))
        around = read(plane, (y >> 4) + np.arange(-3, 8), (x >> 4) + np.arange(-3, 8))
        out[corner[0] : corner[0] + 4, corner[1] : corner[1] + 4] = clip(filtered(filtered(around, y, 0), x, 1))
    return out


def choose(earlier, later, field, others, share):
    field, n = field.astype(np.int64), len(earlier) // len(field)

    def cost(place, vector, near):
        a = n * np.array(place) - n // 2 + ((vector * share + 32768) >> 16)
        b = a - ((vector + 128) >> 8)
        first, second = (read(plane, *(at[:, None] + np.arange(2 * n))) for plane, at in ((earlier, a), (later, b)))
        return length(first - second) + (sum(min(length(vector - other), 1024) for other in near[:4]) * n * n >> 1)

    for r, c in np.ndindex(field.shape[:2]):
        near = [clamped(field, r + k * y, c + k * x) for k in (1, 2) for y, x in SIDES]
        own = best = clamped(field, r, c)
        least = np.inf
        for vector in [*near, *others[:, r, c].astype(np.int64)]:
            if (
                min(length(vector - own), length(vector - best)) > 192
                and (tried := cost((r, c), vector, near)) <= least
            ):
                least, best = tried, vector
        field[r, c] = own if cost((r, c), own, near) <= least else best
    return field


def gradients(earlier, later, cell):
    both, e = earlier.astype(np.int64) + later, (later.astype(np.int64) - earlier + 8) >> 4
    y, x = ((moved(both, i, j) - moved(both, -i, -j) + 32) >> 6 for i, j in ((1, 0), (0, 1)))
    return np.stack([square_sums(product, cell) for product in (y * y, x * y, x * x, y * e, x * e, e * e)])


def polish(earlier, later, start, share, stiffness, rounds):
    field, start, n = start.astype(np.int64), start.astype(np.int64), len(earlier) // len(start)
    yy, xy, xx, ye, xe, ee = gradients(earlier, later, n)
    there = n * _cells(field) + n // 2 + ((start * share) >> 16)
    seen = np.all([(place > 0) & (place < earlier.shape) for place in (there, there - (start >> 8))], axis=(0, 3))
    trust, (y, x) = (1 << 20) // (ee // (n * n) + 16) * seen, np.moveaxis(start, 2, 0)
    a, b, c = (yy * trust) >> 16, (xy * trust) >> 16, (xx * trust) >> 16
    pull = np.dstack([a * y + b * x + ((3 * ye * trust) >> 10), b * y + c * x + ((3 * xe * trust) >> 10)])
    for _ in range(rounds):
        weights = [1 + (stiffness << 8) // (np.abs(moved(field, *side) - field).sum(axis=2) + 16) for side in SIDES]
        s = sum(weights)
        k = (1 << 58) // np.maximum((a + s) * (c + s) - b * b, 1)
        p, q, r = ((c + s) * k) >> 28, (-b * k) >> 28, ((a + s) * k) >> 28
        for sweep in range(10):
            sums = pull + sum(w[..., None] * moved(field, *side) for w, side in zip(weights, SIDES, strict=True))
            y, x = np.moveaxis(sums, 2, 0)
            new = (np.dstack([p * y + q * x, q * y + r * x]) + (1 << 29)) >> 30
            new += ((new - field) >> 1) * (sweep < 8)
            turn = (_cells(field).sum(axis=2) + sweep) % 2 == 0
            field[turn] = new[turn].clip(-262144, 262144)
    return field


class Fit:
    """In float32, in the format's order. Python's floats act as float32 beside a float32 array."""

    def __init__(self, shape):
        self.sums = np.zeros((-(-shape[0] // 16), shape[1] // 16, 32, 32), np.float32)
        self.mean = np.zeros((32, 32), np.float32)

    def learn(self, terms):
        sampled, blocks = terms[31, ::2, ::2].astype(np.int64), [*np.ndindex(self.sums.shape[:2])]
        error, self.mean[:] = int((sampled**2).sum()) // sampled.size, 0
        for r, c in blocks:
            block = terms[:, 16 * r : 16 * r + 16, 16 * c : 16 * c + 16].reshape(32, -1, 8).astype(np.float32)
            a = sum(run[:, :, None] * run[:, None] for run in block.transpose(1, 2, 0))
            products = ((a[0] + a[4]) + (a[2] + a[6])) + ((a[1] + a[5]) + (a[3] + a[7]))
            weight = float(1 / (256 * np.sqrt((float(products[31, 31]) / 256 + 4096) * (error + 4096))))
            self.sums[r, c] = self.sums[r, c] * 0.85 + products * weight + 0.000001
            self.mean += self.sums[r, c] * (1 / len(blocks))

    def _solve(self, r, c):
        matrix, around = self.mean * 0.3, np.pad(self.sums, ((1, 1), (1, 1), (0, 0), (0, 0)), "edge")
        for i, j in np.ndindex(3, 3):
            matrix += around[r + i, c + j] * ((1 + i % 2) * (1 + j % 2) / 16)
        diagonal = matrix.diagonal().astype(np.float64)
        np.fill_diagonal(matrix, diagonal + (diagonal * 0.01 + 0.15))
        for k in range(31):
            row = matrix[k] / matrix[k, k]
            matrix[:31] -= row * matrix[:31, k, None]
            matrix[k] = row
        return matrix[:, 31]

    def apply(self, terms, base):
        rows, columns = self.sums.shape[:2]
        weights = np.array([[self._solve(r, c) for c in range(columns)] for r in range(rows)])
        r, c = np.indices(base.shape)
        i, f = np.divmod((2 * r - 15).clip(0, 32 * (rows - 1)), 32)
        f, blended = (f / 32).astype(np.float32)[..., None], 0
        for j in (-1, 0, 1):
            column = ((c >> 4) + j).clip(0, columns - 1)
            near = weights[i, column] * (1 - f) + weights[np.minimum(i + 1, rows - 1), column] * f
            blended += np.maximum(1 - abs((c % 16 + 0.5) / 16 - 0.5 - j), 0).astype(np.float32)[..., None] * near
        samples = base.astype(np.float32) + 0.5
        for k in range(31):
            samples += terms[k].astype(np.float32) * blended[..., k]
        return clip(np.nan_to_num(samples)).astype(np.int64)
