"""Sources that use only some of their levels are coded as ranks among the levels in use."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.binary import Integers
from lfpcodec.coding.lossless.lanes import Floats
from lfpcodec.coding.picture import PEAK, WORKING_DEPTH, Plane


class Scale:
    """The values that a plane is coded in: its samples, or their ranks in `levels` if that is given."""

    def __init__(self, bit_depth: int, max_error: int, levels: Integers | None = None) -> None:
        self._depth, self.levels = bit_depth, levels
        self.peak = (1 << bit_depth) - 1 if levels is None else len(levels) - 1
        self.max_error = max_error if levels is None else _rank_error(levels, max_error)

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


def _rank_error(levels: Integers, max_error: int) -> int:
    """The most ranks that a sample may be off by."""
    reach = np.searchsorted(levels, levels + max_error, side="right")
    return int(np.min(reach - np.arange(len(levels)) - 1, where=reach < len(levels), initial=max_error))


def choose_levels(samples: NDArray[Any], known: Integers, bit_depth: int, max_error: int) -> Integers | None:
    """The levels to code a plane with: just its own, those and the `known` ones, or None for all."""
    counts = np.bincount(samples.ravel(), minlength=1 << bit_depth)
    own = np.flatnonzero(counts).astype(np.int32)
    best, most = None, 32 + samples.size / 200
    joined = np.union1d(known, own)
    for levels, new in ((joined, len(joined) - len(known)), (own, len(own))) if len(own) > 1 else ():
        used, gaps = counts[levels], np.diff(levels)
        # A gap only saves bits if the levels on both sides of it are common.
        saved = np.minimum(used[1:], used[:-1]) @ np.log2(gaps)
        saved -= samples.size * np.log2((2 * max_error + 1) / (2 * _rank_error(levels, max_error) + 1))
        shares = np.unique(gaps, return_counts=True)[1] / len(gaps)
        saved -= 2 * new * (shares @ -np.log2(shares) + np.log2(gaps).mean() / 4)
        if saved > most:
            best, most = levels, float(saved)
    return best
