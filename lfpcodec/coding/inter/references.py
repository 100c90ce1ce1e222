"""Which decoded frames are kept, and which of them a frame refers to. Both follow from the frames' layers."""

from collections import deque
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.limits import Limits
from lfpcodec.coding.picture import Picture, Plane


@dataclass(frozen=True)
class Reference:
    """A decoded frame. Frames of lower layers are coded more finely, and are referred to for longer."""

    index: int
    layer: int
    qp: int
    picture: Picture
    prediction: Plane  # of its luma
    velocity: NDArray[np.int32]


class ReferenceBuffer:
    """The decoded frames of one segment that later ones may still refer to."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._frames: list[Reference] = []  # in display order
        self._next_shown = 0
        self._recent: deque[Reference] = deque(maxlen=limits.recent)  # the last coded above layer 0, newest first

    def add(self, frame: Reference) -> None:
        """Keeps a frame, and drops those that a later frame of the same or a lower layer has replaced."""
        if frame.layer:
            self._recent.appendleft(frame)
        self._frames = sorted([*self._frames, frame], key=lambda kept: kept.index)
        for kept in self._frames:
            self._next_shown += kept.index == self._next_shown
        past = [kept for kept in self._frames if kept.index < self._next_shown]
        bases = [kept.index for kept in past if kept.layer == 0][-self._limits.references :]
        self._frames = [
            kept
            for at, kept in enumerate(self._frames)
            if kept.index in bases or all(kept.layer < later.layer for later in past[at + 1 :])
        ]

    def select(self, index: int, layer: int) -> list[Reference]:
        """The nearest frame on each side, then the nearest of lower layers on alternate sides."""
        sides = (
            [kept for kept in self._frames[::-1] if kept.index < index],
            [k for k in self._frames if k.index > index],
        )
        ranked = [
            (rank, side, kept)
            for side, frames in enumerate(sides)
            for rank, kept in enumerate(frames[:1] + [kept for kept in frames[1:] if kept.layer < max(layer, 1)])
        ]
        return [kept for *_, kept in sorted(ranked, key=lambda entry: entry[:2])[: self._limits.references]]

    def history(self, index: int, references: list[Reference]) -> list[Reference]:
        """The frames for the predictor's refinement, the most useful first.

        Between frames, those are the references and then recent frames. Otherwise they are by turns the latest
        frames of layer 0 and the latest of the rest.
        """
        if any(reference.index > index for reference in references):
            others = [kept for kept in self._recent if all(kept is not reference for reference in references)]
            return [*references, *sorted(others, key=lambda kept: abs(kept.index - index))][: self._limits.history]
        bases = [kept for kept in self._frames[::-1] if kept.layer == 0][: self._limits.history - self._limits.recent]
        return [kept for pair in zip_longest(bases, self._recent) for kept in pair if kept]
