"""Estimates from the source alone of what frames cost at every QP."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.inter.estimation import Pyramid, build_pyramid
from lfpcodec.coding.inter.overlap import warp
from lfpcodec.coding.layout import to_coded
from lfpcodec.coding.picture import Picture, Plane
from lfpcodec.encoder.planning.plan import squared_spacing
from lfpcodec.encoder.search.scrolling import estimate_with_scrolling
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.samples import Samples

QPS = np.arange(-12.0, 76.0)
"""Wider than a segment's, so that a wrong estimate can still ask for any rate."""
Curve = NDArray[np.float64]
"""Bits at each of `QPS`."""

_SIZE, _MOST_BLOCKS = 8, 1000
_DCT = np.cos(np.outer(np.arange(_SIZE), np.arange(_SIZE) + 0.5) * np.pi / _SIZE)
_DCT /= np.linalg.norm(_DCT, axis=1, keepdims=True)
_ENERGIES = np.exp2(np.arange(40.0))
_RATIOS = _ENERGIES / squared_spacing(QPS)[:, None]
_KEY_BITS, _INTER_BITS = np.log2(1 + 1.5 * _RATIOS), 2.5 * np.log2(1 + (_RATIOS / 16) ** 0.625)
"""What a coefficient costs, by QP and energy. Only the shapes matter much, as rehearsals correct the scales."""


class Costs(NamedTuple):
    """A frame's cost as a key frame, and its share in the cost of a group of inter frames."""

    key: Curve
    inter: Curve


class CostEstimator:
    """Prices the DCT coefficients of a frame, and of what the frame before leaves unexplained."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._last: tuple[Picture, Pyramid] | None = None

    def estimate(self, planes: Samples) -> Costs:
        """Takes each frame in turn."""
        picture = to_coded(planes, self._geometry)
        pyramid = build_pyramid(picture[0])
        last, last_pyramid = self._last or (picture, pyramid)
        self._last = picture, pyramid
        field = estimate_with_scrolling(pyramid, last_pyramid)
        moved = [warp(plane, field, shifts) for plane, shifts in zip(last, self._geometry.subsampling, strict=True)]
        key = (_KEY_BITS * sum(map(_count, picture))).sum(axis=1)
        inter = (_INTER_BITS * sum(map(_count, map(np.subtract, picture, moved)))).sum(axis=1)
        return Costs(key, np.minimum(inter, key))


def at(curve: Curve, qp: float) -> float:
    return float(np.interp(qp, QPS, curve))


def qp_for(curve: Curve, bits: float) -> float:
    """The inverse of `at`."""
    return float(np.interp(-bits, -np.minimum.accumulate(curve), QPS))


def _count(plane: Plane) -> NDArray[np.float64]:
    """How many coefficients have about each of `_ENERGIES`. Large planes are sampled."""
    rows, columns = (side // _SIZE for side in plane.shape)
    step = 1 + int(np.sqrt(rows * columns / _MOST_BLOCKS))
    blocks = plane[: rows * _SIZE, : columns * _SIZE].reshape(rows, _SIZE, columns, _SIZE).swapaxes(1, 2)
    coefficients = _DCT @ blocks[::step, ::step] @ _DCT.T
    coefficients[..., 0, 0] = np.diff(coefficients[..., 0, 0], prepend=coefficients[:, :1, 0, 0]) / 2
    octaves = np.frexp(coefficients.ravel() ** 2)[1].clip(0, len(_ENERGIES) - 1)
    counts = np.bincount(octaves, minlength=len(_ENERGIES)) * (plane.size / max(octaves.size, 1))
    counts[0] = 0
    return counts.astype(np.float64)
