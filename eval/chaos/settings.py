"""The options of the chaos commands."""

import math
from dataclasses import dataclass

from lfpcodec.errors import SettingsError

CODERS = ("none", *(f"{family}-{bits}" for family in ("huffman", "arithmetic") for bits in (2, 4, 6, 8)))
M = 2
"""The length of the patterns, which is the one that Pincus uses."""
MAX_M = 16
OTHER_MS = (1, 2, 3, 4, 6, 8)
"""Those for which a study also gives the correlation."""
MEASURED_IMAGES = 10_000


def check_m(m: int) -> None:
    if not 1 <= m <= MAX_M:
        raise SettingsError(f"m must be from 1 to {MAX_M}, not {m}")


@dataclass(frozen=True)
class Training:
    """How each network is trained. A width of 64 is VGG-11's own."""

    width: int = 16
    epochs: int = 10
    batch: int = 32
    rate: float = 1e-4
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least, most in (("width", 1, 128), ("epochs", 1, 10_000), ("batch", 2, 65_536), ("seed", 0, 2**32)):
            if not least <= getattr(self, name) <= most:
                raise SettingsError(f"{name} must be from {least} to {most:,}, not {getattr(self, name)}")
        if not 0 < self.rate < math.inf:
            raise SettingsError(f"rate must be a positive number, not {self.rate}")


@dataclass(frozen=True)
class StudySettings:
    """`images` limits the training images. `test_images` limits the data's own test set, or is held out."""

    coders: tuple[str, ...] = CODERS
    m: int = M
    images: int | None = None
    test_images: int | None = None
    training: Training = Training()

    def __post_init__(self) -> None:
        check_m(self.m)
        if not self.coders:
            raise SettingsError("give at least one coder")
