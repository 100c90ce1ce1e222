"""Bjøntegaard-delta rate, with piecewise cubic Hermite interpolation of the rate's logarithm against PSNR."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lfpcodec.errors import InputError

Curve = Sequence[tuple[float, float]]
"""(rate, dB) pairs in any order."""

MIN_SHARED_DB = 3.0
MIN_SHARED_PART = 0.75
"""Two curves must share `MIN_SHARED_DB`, or this part of the range that they span together."""


class IncomparableError(InputError):
    """Two curves have no meaningful BD-rate. The message says why."""


def bd_rate(anchor: Curve, test: Curve) -> float:
    """The mean extra rate of `test` at equal PSNR, in per cent. A negative figure is a saving."""
    curves = _interpolate(anchor, "the anchor"), _interpolate(test, "the row")
    lows, highs = ([float(curve.x[end]) for curve in curves] for end in (0, -1))
    low, high = max(lows), min(highs)
    if high - low < min(MIN_SHARED_DB, MIN_SHARED_PART * (max(highs) - min(lows))):
        shared = f"share only {high - low:.1f} dB" if high > low else "don't overlap"
        raise IncomparableError(
            f"the curves {shared}: the row spans {lows[1]:.1f} to {highs[1]:.1f} dB, "
            f"and the anchor {lows[0]:.1f} to {highs[0]:.1f} dB"
        )
    anchor_area, test_area = (curve.integrate(low, high) for curve in curves)
    return float(100 * np.expm1((test_area - anchor_area) / (high - low)))


def _interpolate(curve: Curve, name: str) -> Any:
    from scipy.interpolate import PchipInterpolator  # which would add to the memory that workers measure

    if len(curve) < 2:
        raise IncomparableError(f"{name} has {'only one point' if curve else 'no points'}")
    rates, decibels = np.array(sorted(set(curve))).T
    if len(rates) < 2 or (np.diff(decibels) <= 0).any():
        raise IncomparableError(f"{name}'s PSNR doesn't rise with its rate")
    return PchipInterpolator(decibels, np.log(rates))
