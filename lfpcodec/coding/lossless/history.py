"""The earlier pictures that a picture may refer to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.guides import HISTORY, Guide
from lfpcodec.coding.lossless.lanes import Floats
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.samples import Samples

CARRIED = (Guide.FIRST, *HISTORY)
"""The guides that a picture hands on, as far as the design has them. One motion field moves them all."""

_MOST_KEPT, _MOST_SAMPLES = 16, 1 << 25


@dataclass(eq=False)
class Kept:
    """A coded picture. `carried` is [guides, rows, columns] for each plane, until a later picture takes it over."""

    samples: Samples
    carried: list[Floats] | None = None

    def hand_on(self, guides: int) -> list[Floats]:
        """What it carries. The second time, that is only its samples."""
        carried, self.carried = self.carried, None
        gains = np.array([guide != Guide.SPREAD for guide in CARRIED[:guides]], np.float32)[:, None, None]
        return carried or [plane * gains for plane in self.samples]


def most_kept(geometry: Geometry) -> int:
    """How many pictures may be referred to."""
    return min(max(_MOST_SAMPLES // sum(rows * columns for rows, columns in geometry.shapes), 2), _MOST_KEPT)


def carry(samples: NDArray[Any], errors: Floats, moved: Sequence[Floats], out: Floats) -> None:
    """Writes what a tile hands on, given what it took over, after the motion."""
    out[0] = samples
    for number, guide in enumerate(CARRIED[1 : len(out)], 1):
        layer = out[number]
        if guide == Guide.SPREAD:
            np.abs(errors, out=layer)
            layer += np.float32(2**-10)  # keeps slow subnormals away
        else:
            layer[:] = moved[0] if moved and guide == Guide.SECOND else out[0]
        if moved and guide != Guide.SECOND:  # a running mean
            layer -= moved[number]
            layer *= np.float32(0.25)
            layer += moved[number]
