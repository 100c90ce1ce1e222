"""The chaos measure of Piau, Maugey and Roumy (2023), which predicts how well a network learns from coded data.

Each name is imported when it is first used, and only `study` needs torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lfpcodec.eval.chaos.coders import make_coder
    from lfpcodec.eval.chaos.entropy import approximate_entropy
    from lfpcodec.eval.chaos.measure import Chaos, measure_chaos

__all__ = ["Chaos", "approximate_entropy", "make_coder", "measure_chaos"]

_MODULES = {"Chaos": "measure", "approximate_entropy": "entropy", "make_coder": "coders", "measure_chaos": "measure"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
