"""Approximate entropy (Pincus, 1991) of binary sequences, in linear time."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.eval.chaos.bits import Bits, Runs, as_bits
from lfpcodec.eval.chaos.settings import check_m
from lfpcodec.kernels.jit import kernel

_TABULATED = 4096
_N_LOG_N = np.arange(_TABULATED, dtype=np.float64) * np.log(np.maximum(np.arange(_TABULATED), 1))


def approximate_entropy(bits: Any, m: int) -> float:
    """ApEn(m, r) in nats, for any r below 1, which on bits means that patterns must match exactly.

    It is 0 for a constant sequence, near ln 2 for a random one, and 0 for one of m bits or fewer.
    """
    return float(approximate_entropies(Runs.of_rows(as_bits(bits)[None]), m)[0])


def approximate_entropies(runs: Runs, m: int) -> NDArray[np.float64]:
    """One figure for each run."""
    check_m(m)
    entropies, tables = np.zeros(len(runs.ends)), np.zeros((3, 2 << m), np.int64)
    _entropies(runs.bits, runs.ends, m, _N_LOG_N, tables, entropies)
    return entropies


@kernel
def _entropies(
    bits: Bits,
    ends: NDArray[np.int64],
    m: int,
    n_log_n: NDArray[np.float64],
    tables: NDArray[np.int64],
    entropies: NDArray[np.float64],
) -> None:
    """Counts the windows of m + 1 bits. Those of m bits are their beginnings, and the run's last m bits.

    With n windows, of which c match a pattern, Pincus's phi is sum(c ln c) / n - ln n. `tables` holds both kinds
    of count, which are left at zero, and the list of the longer patterns seen.
    """
    longer, shorter, seen = tables[0], tables[1], tables[2]
    mask = (2 << m) - 1
    for number in range(len(ends)):
        run = bits[ends[number - 1] if number else 0 : ends[number]]
        windows, pattern, kinds = len(run) - m, 0, 0
        if windows < 1:
            continue
        for at in range(m):
            pattern = pattern << 1 | run[at]
        for bit in run[m:]:
            pattern = (pattern << 1 | bit) & mask
            count = longer[np.uint64(pattern)]
            longer[np.uint64(pattern)] = count + 1
            if count == 0:
                seen[kinds] = pattern
                kinds += 1
        last, longer_sum, shorter_sum = pattern & mask >> 1, 0.0, 0.0
        shorter[last] = 1
        for pattern in seen[:kinds]:
            count, longer[pattern] = longer[pattern], 0
            shorter[pattern >> 1] += count
            longer_sum += n_log_n[count] if count < len(n_log_n) else count * math.log(count)
        for at in range(kinds + 1):
            pattern = seen[at] >> 1 if at < kinds else last
            count, shorter[pattern] = shorter[pattern], 0
            shorter_sum += n_log_n[count] if count < len(n_log_n) else count * math.log(count)
        if kinds > 1 or last != seen[0] >> 1:
            entropies[number] = shorter_sum / (windows + 1) - longer_sum / windows - math.log1p(1 / windows)
