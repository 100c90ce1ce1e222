"""Motion estimation that also finds scrolling, which a pyramid misses because text looks all alike when shrunk."""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.inter.estimation import Field, Pyramid, estimate_motion

_PEAKS = 2


def _likely_shifts(target: NDArray[np.int64], reference: NDArray[np.int64]) -> list[int]:
    """The highest peaks of two profiles' phase correlation, away from zero."""
    length = 2 * len(target)
    cross = np.fft.rfft(np.diff(reference), length) * np.fft.rfft(np.diff(target), length).conj()
    correlation = np.fft.irfft(cross / np.sqrt(np.abs(cross) + 1))
    correlation[[-1, 0, 1]] = 0
    return [int(at + len(target)) % length - len(target) for at in np.argsort(-correlation)[:_PEAKS]]


def estimate_with_scrolling(target: Pyramid, reference: Pyramid, fractional: bool = True) -> Field:
    """As `estimate_motion`."""
    down, across = (_likely_shifts(target[0].sum(axis), reference[0].sum(axis)) for axis in (1, 0))
    guesses = [*((y, 0) for y in down), *((0, x) for x in across), (down[0], across[0])]
    return estimate_motion(target, reference, fractional, guesses=np.array(guesses))
