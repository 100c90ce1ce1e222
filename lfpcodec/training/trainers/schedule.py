"""How far training has come, and the learning rate that follows from that."""

from __future__ import annotations

from dataclasses import dataclass

from lfpcodec.training.recipes import Recipe

PLATEAU_STEPS = 6000
WARM_UP_STEPS = 60
TUNING_RATE = 0.04
"""Where a decaying rate stands when quantisation-aware tuning begins."""


@dataclass
class Progress:
    """`loss` is a moving average over about 100 steps, and `best_loss` its lowest value, at `best_step`."""

    step: int = 0
    frames: int = 0
    seconds: float = 0
    loss: float = 0
    best_loss: float = 0
    best_step: int = 0
    halvings: int = 0

    def record(self, loss: float, frames: int, seconds: float) -> None:
        self.step += 1
        self.frames += frames
        self.seconds = seconds
        self.loss += (loss - self.loss) / min(self.step, 100)
        if self.step <= 100 or self.loss < self.best_loss:
            self.best_loss, self.best_step = self.loss, self.step
        elif self.step - self.best_step >= PLATEAU_STEPS:
            self.best_step, self.halvings = self.step, self.halvings + 1


def rate_factor(recipe: Recipe, progress: Progress, spent: float, tuning: float) -> float:
    """What the recipe's rate is multiplied by, with `spent` of the budget used and the last `tuning` for rounding."""
    if recipe.schedule == "constant":
        return 1
    if recipe.schedule == "plateau":
        return 0.5**progress.halvings
    warmth = min(1, (progress.step + 1) / WARM_UP_STEPS)
    if spent >= 1 - tuning:
        return warmth * TUNING_RATE * (1 - spent) / tuning
    return warmth * min(1, 1.1 * (1 - spent / (1 - tuning)))
