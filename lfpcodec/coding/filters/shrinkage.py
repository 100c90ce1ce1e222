"""Finds the part of a plane that looks like quantisation noise: the small coefficients of every 4x4 block in it."""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.edges import MARGIN
from lfpcodec.coding.picture import Plane
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import Vector, absolute, clip, fill8, load8, maximum, store

_Four = tuple[Vector, Vector, Vector, Vector]


@subroutine
def _forward(a: Vector, b: Vector, c: Vector, d: Vector) -> _Four:
    """A four-point DCT with a gain of 2."""
    outer, inner = a - d, b - c
    return a + d + b + c, (outer * 21 + inner * 9) >> 4, a + d - b - c, (outer * 9 - inner * 21) >> 4


@subroutine
def _inverse(a: Vector, b: Vector, c: Vector, d: Vector) -> _Four:
    outer, inner = (b * 21 + d * 9) >> 4, (b * 9 - d * 21) >> 4
    return a + c + outer, a - c + inner, a - c - inner, a + c - outer


@subroutine
def _small(value: Vector, limit: int) -> Vector:
    """The value up to half of `limit`, falling to zero at it."""
    room = maximum(fill8(limit) - absolute(value), 0)
    return clip(value, fill8(0) - room, room)


@kernel
def _shrink(framed: Plane, limit: int, base: Plane, lines: NDArray[np.int32], out: Plane) -> None:
    """`lines` holds 4 vertical frequencies, 4 horizontal phases of one of them, and the sums for 4 rows."""
    rows, columns = out.shape
    stride, width = framed.shape[1], lines.shape[1]
    for top in range(-3, rows):
        for x in range(0, columns + 16, 8):
            at = (top + MARGIN) * stride + MARGIN - 3 + x
            a, b, c, d = _forward(
                load8(framed, at),
                load8(framed, at + stride),
                load8(framed, at + 2 * stride),
                load8(framed, at + 3 * stride),
            )
            store(lines, x, a)
            store(lines, width + x, b)
            store(lines, 2 * width + x, c)
            store(lines, 3 * width + x, d)
        for line in range(0, 4 * width, width):
            for x in range(0, columns + 8, 8):
                at = line + x
                a, b, c, d = _forward(
                    load8(lines, at), load8(lines, at + 1), load8(lines, at + 2), load8(lines, at + 3)
                )
                a, b, c, d = _inverse(
                    _small(a, limit if line else 0), _small(b, limit), _small(c, limit), _small(d, limit)
                )
                store(lines, 4 * width + x, a)
                store(lines, 5 * width + x, b)
                store(lines, 6 * width + x, c)
                store(lines, 7 * width + x, d)
            for x in range(0, columns, 8):
                at = 4 * width + x
                sums = load8(lines, at + 3) + load8(lines, at + width + 2)
                store(lines, line + x, sums + load8(lines, at + 2 * width + 1) + load8(lines, at + 3 * width))
        for x in range(0, columns, 8):
            a, b, c, d = _inverse(
                load8(lines, x), load8(lines, width + x), load8(lines, 2 * width + x), load8(lines, 3 * width + x)
            )
            at = 8 * width + x
            if top >= 0:
                noise = clip((load8(lines, at) + a + 128) >> 8, -4096, 4096)
                store(out, top * columns + x, load8(base, top * columns + x) - noise)
            store(lines, at, load8(lines, at + width) + b)
            store(lines, at + width, load8(lines, at + 2 * width) + c)
            store(lines, at + 2 * width, d)


def remove_noise(framed: Plane, limit: int, base: Plane, out: Plane) -> None:
    """Writes `base` less the noise of a framed plane, which is its coefficients below about `limit`."""
    _shrink(framed, 4 * limit, base, np.zeros((11, out.shape[1] + 16), np.int32), out)
