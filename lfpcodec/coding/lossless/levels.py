"""Sources that use only some of their levels are coded as ranks among the levels in use."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.binary import Integers
from lfpcodec.coding.lossless.lanes import Floats
from lfpcodec.kernels.jit import kernel


class Scale:
    """The values that a plane is coded in: its samples, or their ranks in `levels` if that is given."""

    def __init__(self, bit_depth: int, max_error: int, levels: Integers | None = None) -> None:
        self.bit_depth, self.levels = bit_depth, levels
        self.peak = (1 << bit_depth) - 1 if levels is None else len(levels) - 1
        self.max_error = max_error if levels is None else rank_error(levels, max_error)

    def to_values(self, samples: NDArray[Any] | int, out: Floats) -> None:
        """Samples between two levels, as moved ones may be, get fractional ranks."""
        out[:] = samples
        if self.levels is not None:
            _look_up(out.reshape(-1), self._ranks)

    def to_samples(self, values: Floats) -> NDArray[Any]:
        return values if self.levels is None else self.levels.take(values.astype(np.intp))

    @cached_property
    def _ranks(self) -> Floats:
        assert self.levels is not None
        ranks = np.empty(int(self.levels[-1]) + 2, np.float32)
        _fill_ranks(self.levels, ranks)
        return ranks


@kernel
def _fill_ranks(levels: Integers, ranks: Floats) -> None:
    """Each sample's rank, rising evenly from one level to the next, up to one past the last."""
    for sample in range(levels[0]):
        ranks[sample] = 0
    for rank in range(len(levels) - 1):
        gap = levels[rank + 1] - levels[rank]
        for part in range(gap):
            ranks[levels[rank] + part] = np.float32(rank) + np.float32(part) / np.float32(gap)
    ranks[-2] = ranks[-1] = len(levels) - 1


@kernel
def _look_up(samples: Floats, ranks: Floats) -> None:
    for at in range(len(samples)):
        sample = min(samples[at], np.float32(len(ranks) - 2)) if samples[at] > 0 else np.float32(0)
        below = np.uint32(sample)
        samples[at] = ranks[below] + (ranks[below + np.uint32(1)] - ranks[below]) * (sample - np.float32(below))


def rank_error(levels: Integers, max_error: int) -> int:
    """The most ranks that a sample may be off by."""
    reach = np.searchsorted(levels, levels + max_error, side="right")
    return int(np.min(reach - np.arange(len(levels)) - 1, where=reach < len(levels), initial=max_error))
