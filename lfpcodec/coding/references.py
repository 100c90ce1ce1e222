"""Which decoded frames are kept, and which of them a frame refers to. Both follow from the frames' layers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.motion import MAX_REFERENCES
from lfpcodec.coding.picture import Picture, Plane


@dataclass(frozen=True)
class Reference:
    """A decoded frame. Frames of lower layers are coded more finely, and are referred to for longer."""

    index: int
    layer: int
    picture: Picture
    prediction: Plane  # of its luma
    velocity: NDArray[np.int32]


class ReferenceBuffer:
    """The decoded frames of one segment that later ones may still refer to."""

    def __init__(self) -> None:
        self._frames: list[Reference] = []  # in display order
        self._next_shown = 0

    def add(self, frame: Reference) -> None:
        """Keeps a frame, and drops those that a later frame of the same or a lower layer has replaced."""
        self._frames = sorted([*self._frames, frame], key=lambda kept: kept.index)
        for kept in self._frames:
            self._next_shown += kept.index == self._next_shown
        past = [kept for kept in self._frames if kept.index < self._next_shown]
        anchors = [kept.index for kept in past if kept.layer == 0][-MAX_REFERENCES:]
        self._frames = [
            kept
            for at, kept in enumerate(self._frames)
            if kept.index in anchors or all(kept.layer < later.layer for later in past[at + 1 :])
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
        return [kept for *_, kept in sorted(ranked, key=lambda entry: entry[:2])[:MAX_REFERENCES]]
