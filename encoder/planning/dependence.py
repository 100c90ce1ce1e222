"""How much of a reference's coding error each cell of a frame inherits, and so how much each cell matters."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.inter.estimation import CELL, Field, Pyramid
from lfpcodec.coding.inter.overlap import warp
from lfpcodec.coding.picture import Plane
from lfpcodec.encoder.search.estimates import floats64, hadamard
from lfpcodec.encoder.search.scrolling import estimate_with_scrolling
from lfpcodec.kernels.jit import kernel
from lfpcodec.kernels.simd import load8, scratch, store, total

LOST, ACTIVE = 1.2, 0.15
"""As in `_compare`, in squared spacings."""
BOTH = 0.5
"""Each reference's share in a cell that averages the two."""

_SHARE, _ENERGY = range(2)
"""What `_compare` measures."""

Map = NDArray[np.float64]
"""One value for each motion cell."""


class Dependence(NamedTuple):
    """A frame's dependence on one reference."""

    reference: int
    field: Field
    shares: Map


@kernel
def _compare(source: Plane, prediction: Plane, lost: float, active: float, out: NDArray[np.float64]) -> None:
    """For each cell: the share of error inherited, and the residual's energy.

    A coefficient passes its error on while the residual there is too small to code, which is below about `lost`.
    Only those above about `active` in the prediction count, since finer quantisation improves no others.
    """
    blocks, columns = scratch(128, np.float32), source.shape[1]
    for row in range(out.shape[1]):
        for column in range(out.shape[2]):
            for line in range(CELL):
                at = (row * CELL + line) * columns + column * CELL
                store(blocks, 8 * line, load8(prediction, at))
                store(blocks, 64 + 8 * line, load8(source, at) - load8(prediction, at))
            signal, residual = hadamard(floats64(blocks, 0)), hadamard(floats64(blocks, 64))
            signal, residual = signal * signal * (1 / 64), residual * residual * (1 / 64)
            weights = signal / (signal + active)
            out[_SHARE, row, column] = total(weights * lost / (residual + lost)) / max(total(weights), 1e-9)
            out[_ENERGY, row, column] = total(residual)


def measure_dependence(frame: Pyramid, references: dict[int, Pyramid], energy: float) -> list[Dependence]:
    """Predicts each cell from the better of one or two references, or from both. `energy` is the squared spacing."""
    fields = [estimate_with_scrolling(frame, reference) for reference in references.values()]
    pictures = [warp(reference[0], field) for reference, field in zip(references.values(), fields, strict=True)]
    if len(pictures) == 2:
        pictures.append((pictures[0] + pictures[1]) >> 1)
    measures = np.empty((len(pictures), 2, *fields[0].shape[:2]))
    for picture, out in zip(pictures, measures, strict=True):
        _compare(frame[0], picture, LOST * energy, ACTIVE * energy, out)
    measures[2:, _ENERGY] *= 0.8  # averaging also averages the references' coding errors
    best = measures[:, _ENERGY].argmin(axis=0)
    shares = np.take_along_axis(measures[:, _SHARE], best[None], axis=0)[0]
    return [
        Dependence(index, field, shares * ((best == side) + BOTH * (best == 2)))
        for side, (index, field) in enumerate(zip(references, fields, strict=True))
    ]


def carry_back(dependence: Dependence, importance: Map) -> Map:
    """What a frame's cells add to the importance of the reference's, shared among those that they overlap."""
    rows, columns = importance.shape
    places = np.indices(importance.shape) + np.moveaxis(dependence.field, 2, 0) / (16 * CELL)
    (top, left), (down, across) = np.divmod(np.clip(places, 0, [[[rows - 1]], [[columns - 1]]]), 1)
    corners = (top * (columns + 1) + left).astype(int).ravel() + np.array([[0], [1], [columns + 1], [columns + 2]])
    weights = np.stack([(1 - down) * (1 - across), (1 - down) * across, down * (1 - across), down * across])
    sums = np.bincount(corners.ravel(), (weights * importance * dependence.shares).ravel(), (rows + 1) * (columns + 1))
    return sums.reshape(rows + 1, columns + 1)[:-1, :-1].astype(np.float64)


def steadiness(dependences: Iterable[Sequence[Dependence]]) -> float:
    """How much more than usual some frames inherit, as the octaves by which their errors outlast a frame."""
    share = np.mean([sum(dependence.shares.mean() for dependence in frame) for frame in dependences])
    return float(-np.log2(1.02 - share) - 2.7)
