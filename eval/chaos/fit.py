"""The line from chaos to accuracy, and how well it predicts a coder that it hasn't seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

MIN_CODERS = 3


@dataclass(frozen=True)
class Fit:
    slope: float
    intercept: float
    left_out: list[float]
    """Each coder's accuracy, as estimated by the line through the others."""
    error: float
    """The mean absolute error of those estimates."""

    def accuracy(self, chaos: float) -> float:
        return float(np.clip(self.intercept + self.slope * chaos, 0, 1))


def fit_line(chaos: Sequence[float], accuracies: Sequence[float]) -> Fit | None:
    """Least squares. It needs `MIN_CODERS` coders that differ in chaos."""
    if len(set(chaos)) < MIN_CODERS:
        return None
    x, y = np.array(chaos), np.array(accuracies)
    lines = (np.polyfit(np.delete(x, number), np.delete(y, number), 1) for number in range(len(x)))
    left_out = np.clip([np.polyval(line, value) for line, value in zip(lines, x, strict=True)], 0, 1)
    slope, intercept = np.polyfit(x, y, 1).tolist()
    return Fit(slope, intercept, left_out.tolist(), float(np.abs(left_out - y).mean()))


def rank_correlation(chaos: Sequence[float], accuracies: Sequence[float]) -> float | None:
    """Spearman's, or None if either side doesn't vary enough to have one."""
    if len(set(chaos)) < MIN_CODERS or len(set(accuracies)) < 2:
        return None
    return float(spearmanr(chaos, accuracies).statistic)
