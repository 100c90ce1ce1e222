"""How large each preset's models are, and how quickly they adapt."""

from dataclasses import dataclass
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
    windows: tuple[Window, ...]  # one or two
    widths: Widths
    curves: int
    history: int  # how many of the guides in `guides.HISTORY` are made
    refit_period: int  # the band's fits learn from one front in this many
    learning_period: int  # and the network from one in this many
    rate: float  # the network's learning rate, once it has settled
    keep: float  # the share of the fits' sums that outlasts each batch
    costs: tuple = ()


DESIGNS: dict[Preset, Design] = {
    "fast": Design(32, (Window(8, 0.47, 0.37, 0.8),), (32, 16, 16, 16), 2, 1, 16, 4, 1e-3, 0.985),
    "medium": Design(64, (Window(20, 0.49, 0.4, 0.8),), (80, 32, 16, 48), 2, 3, 4, 1, 4e-4, 0.985),
    "slow": Design(
        128, (Window(44, 0.49, 0.4, 0.8), Window(24, 0.54, 0.44, 2.5)), (160, 64, 32, 80), 3, 4, 1, 1, 3e-4, 0.994
    ),
}
