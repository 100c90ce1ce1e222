"""Format 1's lossless presets."""

from dataclasses import replace

from lfpcodec.coding.lossless.design import Design, Window
from lfpcodec.coding.parameters import Preset

_MEDIUM = Design(
    fit_taps=64,
    windows=(Window(20, 0.49, 0.4, 0.8),),
    widths=(80, 32, 32, 32),
    curves=3,
    history=3,
    refit_period=4,
    learning_period=1,
    rate=3.3e-4,
    keep=0.985,
)

DESIGNS: dict[Preset, Design] = {
    "fast": Design(
        fit_taps=32,
        windows=(Window(8, 0.47, 0.37, 0.8),),
        widths=(32, 16, 16, 16),
        curves=2,
        history=1,
        refit_period=16,
        learning_period=4,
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
