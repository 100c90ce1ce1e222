"""Improving a plane with a network that blends hypotheses about it, as the loop filter does.

The network sees how far each hypothesis is from the plane, in quantiser spacings, so one set of weights serves every
QP and depth. It gives only weights, so samples keep their full precision.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lfpcodec.coding.edges import MARGIN
from lfpcodec.coding.filters.blending import PATCH, Stack, blend, distances, logarithm
from lfpcodec.coding.picture import Plane
from lfpcodec.coding.residual.quantiser import frame_spacing
from lfpcodec.errors import ModelError
from lfpcodec.kernels.jit import kernel
from lfpcodec.kernels.simd import clip, load16, store

Network = Callable[[NDArray[np.uint8]], Sequence[NDArray[np.uint8]]]

_DIRECTIONS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])


class Candidates(NamedTuple):
    """Hypotheses about a plane of this `shape`, widened, with the plane itself first; and a network's input."""

    stack: Stack
    features: NDArray[np.uint8]
    shape: tuple[int, ...]


@kernel
def smooth(framed: Plane, limit: int, base: Plane, out: Stack) -> None:
    """Adds to `base` what a blur along each direction adds to a framed plane, with differences kept to `limit`."""
    count, rows, columns = out.shape
    stride = framed.shape[1]
    for index in range(count):
        step = _DIRECTIONS[index, 0] * stride + _DIRECTIONS[index, 1]
        for row in range(rows):
            for column in range(0, columns, 16):
                at, to = (row + MARGIN) * stride + MARGIN + column, row * columns + column
                here = load16(framed, at)
                sums = clip(load16(framed, at - step) - here, -limit, limit)
                sums += clip(load16(framed, at + step) - here, -limit, limit)
                store(out, index * base.size + to, load16(base, to) + ((sums + 2) >> 2))


def energies(stack: Stack, plane: Plane, qp: int) -> NDArray[np.uint8]:
    """[rows, columns, planes]: the logarithm of each patch's distance from `plane`, in quantiser spacings."""
    floor = (frame_spacing(qp) ** 2 >> 14) + 1  # a distance of a 64th of the spacing
    codes = logarithm(distances(stack, plane) + floor, 3) + (80 - logarithm(np.array([floor]), 3))
    return np.asarray(np.minimum(codes, 255), np.uint8)


def describe(
    stack: Stack, plane: Plane, notes: Sequence[ArrayLike], qp: int, shape: tuple[int, ...]
) -> NDArray[np.uint8]:
    """A network's input: the distances of a stack from the plane, the QP, and small signed notes on each patch."""
    codes = energies(stack, plane, qp)
    rows, columns, count = codes.shape
    features = np.full((rows, columns, count + 1 + len(notes)), 128, np.uint8)
    features[..., :count] = codes
    for channel, note in enumerate((2 * (qp - 30), *notes), count):
        features[:, : shape[1] // PATCH, channel] = np.add(note, 128, dtype=np.int16)
    return features


def weigh(network: Network, candidates: Candidates) -> NDArray[np.uint8]:
    """[rows, columns, hypotheses]: the network's codes for each patch. It may have some for more than there are."""
    try:
        (codes,) = network(candidates.features[None])
        count = len(candidates.stack)
        return codes[..., :count].reshape(*candidates.features.shape[:2], count)  # the kernel trusts this
    except ValueError as error:
        raise ModelError("a model's network doesn't fit this version of lfpcodec") from error


def enhance(candidates: Candidates, codes: NDArray[np.uint8]) -> Plane:
    """The blend of the hypotheses."""
    return np.ascontiguousarray(blend([candidates.stack], ((0, 0),), codes)[0][:, : candidates.shape[1]])
