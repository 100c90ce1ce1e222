"""Decides whether a plane is coded as ranks among the levels that it uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.binary import Integers
from lfpcodec.coding.lossless.levels import rank_error
from lfpcodec.kernels.jit import kernel


@kernel
def _count(samples: NDArray[Any], counts: NDArray[np.int64]) -> None:
    """`np.bincount` would first widen every sample to 64 bits."""
    for sample in samples:
        counts[sample] += 1


def choose_levels(samples: NDArray[Any], known: Integers, max_error: int) -> Integers | None:
    """The levels to code a plane with: just its own, those and the `known` ones, or None for all."""
    counts = np.zeros(max(samples.max(initial=0), known.max(initial=0)).item() + 1, np.int64)
    _count(np.require(samples, requirements=["C", "W"]).reshape(-1), counts)
    lowest = samples.min(initial=len(counts) - 1).item()
    own = np.flatnonzero(counts[lowest:]).astype(np.int32) + lowest
    best, most = None, 32 + samples.size / 200
    joined = np.union1d(known, own) if len(known) else own
    for levels, new in ((joined, len(joined) - len(known)), (own, len(own))) if len(own) > 1 else ():
        used, gaps = counts[levels], np.diff(levels)
        # A gap only saves bits if the levels on both sides of it are common.
        saved = np.minimum(used[1:], used[:-1]) @ np.log2(gaps)
        saved -= samples.size * np.log2((2 * max_error + 1) / (2 * rank_error(levels, max_error) + 1))
        if saved <= most:
            continue
        shares = np.unique(gaps, return_counts=True)[1] / len(gaps)
        saved -= 2 * new * (shares @ -np.log2(shares) + np.log2(gaps).mean() / 4)
        if saved > most:
            best, most = levels, float(saved)
    return best
