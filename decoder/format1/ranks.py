"""Between samples, pictures and the values that a plane is coded in."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.lanes import Floats
from lfpcodec.coding.lossless.levels import Scale
from lfpcodec.coding.picture import PEAK, WORKING_DEPTH, Plane


class Ranks:
    def __init__(self, scale: Scale) -> None:
        self.scale, self._depth, self.levels = scale, scale.bit_depth, scale.levels

    def from_samples(self, samples: NDArray[Any], out: Floats) -> None:
        out[:] = samples if self.levels is None else self._sample_ranks[samples]

    def from_picture(self, plane: Plane, out: Floats) -> None:
        if self.levels is None:
            np.multiply(plane, np.float32(2.0 ** (self._depth - WORKING_DEPTH)), out=out)
        else:
            out[:] = self._picture_ranks[plane]

    def to_samples(self, values: Floats) -> NDArray[Any]:
        return values if self.levels is None else self.levels[values.astype(np.int32)]

    @cached_property
    def _sample_ranks(self) -> Floats:
        return self._ranks(np.arange(1 << self._depth) << WORKING_DEPTH)

    @cached_property
    def _picture_ranks(self) -> Floats:
        return self._ranks(np.arange(PEAK + 1) << self._depth)

    def _ranks(self, fine: NDArray[Any]) -> Floats:
        """The ranks, in 64ths, of samples that have WORKING_DEPTH fraction bits."""
        assert self.levels is not None
        levels = self.levels.astype(np.int64) << WORKING_DEPTH
        fine = np.clip(fine, levels[0], levels[-1])
        below = np.searchsorted(levels, fine, side="right") - 1
        gaps = np.diff(levels, append=levels[-1] + 1)
        ranks: Floats = (below * 64 + (fine - levels[below]) * 64 // gaps[below]).astype(np.float32) / np.float32(64)
        return ranks
