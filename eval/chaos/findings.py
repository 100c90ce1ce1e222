"""What a study found."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Study:
    """`coders` maps each name to its chaos by m, its size, and what `learn` gave."""

    name: str
    digest: str
    m: int
    images: int
    test_images: int
    classes: int
    training: dict[str, float]
    coders: dict[str, dict[str, Any]]
    provenance: dict[str, str]

    def chaos(self, m: int | None = None) -> list[float]:
        return [coder["chaos"][str(m or self.m)] for coder in self.coders.values()]

    @property
    def accuracies(self) -> list[float]:
        return [coder["accuracy"] for coder in self.coders.values()]
