"""The training losses, of an error that is [batch, 1, rows, columns]."""

from __future__ import annotations

from collections.abc import Callable

from torch import Tensor

from lfpcodec.training.recipes import Loss

NOISE_FLOOR = 6 / 128**2
"""The mean squared error below which a residual is nearly free: about what fine quantisation leaves."""


def rate_proxy(error: Tensor) -> Tensor:
    """Bits a pixel for a Gaussian residual with each patch's variance. Fast motion can't swamp the other patches."""
    return 0.5 * (1 + error.square().mean(dim=(1, 2, 3)) / NOISE_FLOOR).log2().mean()


LOSSES: dict[Loss, Callable[[Tensor], Tensor]] = {
    "mse": lambda error: error.square().mean(),
    "l1": lambda error: error.abs().mean(),
    "rate": rate_proxy,
}
