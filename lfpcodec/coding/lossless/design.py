"""How large each preset's models are, and how quickly they adapt."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from lfpcodec.coding.lossless.network import Widths
from lfpcodec.coding.parameters import Preset


class Window(NamedTuple):
    """A fit around each sample. Its sums are a blend of those of two neighbours, to its left and above right."""

    taps: int
    left: float
    above: float
    ridge: float


@dataclass(frozen=True)
class Design:
    fit_taps: int  # with the target; a multiple of 16
    windows: tuple[Window, ...]  # up to two
    widths: Widths
    curves: int
    history: int  # how many of the guides in `guides.HISTORY` are made
    refit_period: int  # the area's fits learn from one block in this many
    learning_period: int  # and the network from one in this many
    rate: float  # the network's learning rate, once it has settled
    keep: float  # the share of the fits' sums that outlasts each batch


_MEDIUM = Design(
    fit_taps=64,
    windows=(Window(12, 0.49, 0.4, 0.8),),
    widths=(64, 32, 16, 32),
    curves=3,
    history=3,
    refit_period=11,
    learning_period=1,
    rate=3.5e-4,
    keep=0.985,
)

DESIGNS: dict[Preset, Design] = {
    "fast": Design(
        fit_taps=32,
        windows=(),
        widths=(32, 16, 16, 16),
        curves=2,
        history=1,
        refit_period=23,
        learning_period=7,
        rate=1e-3,
        keep=0.985,
    ),
    "medium": _MEDIUM,
    # The same network, and so the same model, on better fits.
    "slow": replace(
        _MEDIUM,
        fit_taps=128,
        windows=(Window(44, 0.48, 0.395, 0.8), Window(28, 0.53, 0.435, 2.0)),
        refit_period=1,
        keep=0.994,
    ),
}
