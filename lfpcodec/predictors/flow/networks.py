"""The shapes of `flow`'s networks."""

from typing import NamedTuple


class Blend(NamedTuple):
    """The channels that a blend network takes and gives."""

    features: int
    hypotheses: int


BLENDS = {"between": Blend(24, 10), "ahead_medium": Blend(32, 8), "ahead_slow": Blend(60, 16)}

HISTORIES = {"refine_medium": 7, "refine_slow": 11}
"""The most frames that each refinement network blends."""
REFINEMENTS = {name: Blend(26 + 8 * frames, 16 + 3 * frames) for name, frames in HISTORIES.items()}
