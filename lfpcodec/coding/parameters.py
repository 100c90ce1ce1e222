"""The choices that hold for a whole stream, which its header carries."""

from dataclasses import dataclass
from typing import Literal

Preset = Literal["fast", "medium", "slow"]
PRESETS: tuple[Preset, ...] = ("fast", "medium", "slow")
"""In the order of their codes in a stream."""

DEEPEST_PLAIN = 12
"""Deeper samples are usually measurements. They are coded losslessly by default, and otherwise by the range in use."""

MAX_REORDER = 32
"""No frame is coded this many frames or more ahead of the next one to show."""


@dataclass(frozen=True)
class CodingParameters:
    """The header's fields that choose a stream's `Profile`.

    `max_error` is None in lossy coding, 0 in lossless coding, and otherwise the bound on each sample's error.
    """

    preset: Preset = "medium"
    max_error: int | None = None
    predictor_only: bool = False
