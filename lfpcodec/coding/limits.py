"""The limits of lossy coding's syntax, and the capacities of the arrays that must hold what they allow."""

from typing import NamedTuple

LEVEL_CAPACITY = 3
"""Scratch arrays and tables have room for blocks of `1 << LEVEL_CAPACITY` cells a side."""
REFERENCE_CAPACITY = 4
CANDIDATE_CAPACITY = 16


class Limits(NamedTuple):
    """A profile's limits. It is a named tuple so that kernels can take it."""

    layers: int  # that a frame may be in
    references: int  # the most frames that a frame's motion refers to
    history: int  # the most that its prediction is refined from
    recent: int  # frames above layer 0 that are kept for the history
    candidates: int  # merge candidates
    vector_bits: int  # of a component's magnitude, in sixteenths of a sample
    motion_level: int  # of the motion tree's roots, which are `8 << level` luma samples a side
    transform_level: int  # of a transform tree's roots, which are `4 << level` samples a side

    def check(self) -> None:
        """Kernels check no bounds, so they must never see limits beyond their capacities."""
        ranges = {
            "layers": (1, 16),  # a frame's kind is a feature of the networks
            "references": (2, REFERENCE_CAPACITY),
            "history": (self.recent + 1, 32),
            "recent": (0, 31),
            "candidates": (2, CANDIDATE_CAPACITY),
            "vector_bits": (8, 14),
            "motion_level": (0, LEVEL_CAPACITY),
            "transform_level": (1, LEVEL_CAPACITY),
        }
        for name, (least, most) in ranges.items():
            if not least <= getattr(self, name) <= most:
                raise ValueError(f"a profile's {name} must be from {least} to {most}, not {getattr(self, name)}")


FORMAT_1 = Limits(
    layers=6, references=4, history=11, recent=8, candidates=8, vector_bits=14, motion_level=3, transform_level=3
)
