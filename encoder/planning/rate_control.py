"""Steers the QP of a chunk's frames so that they spend what the budget allows them."""

import math
from dataclasses import dataclass

from lfpcodec.encoder.planning.plan import FramePlan

HALVING = 5.5
"""About how far the QP rises for the bits to halve."""
LOWEST, HIGHEST = 0, 63
EMPTY_BITS = 16
"""What a payload takes at any QP. Allowances and costs leave it out."""

_MEMORY = 0.93
"""How much of what inter frames have cost is remembered from one to the next."""
_MOST_SAVED, _MOST_ADDED = 0.7, 1.0
"""The shares of the bits ahead by which an error may change them."""


@dataclass(frozen=True)
class Allowance:
    """What the budget plans for one frame. It follows from the source alone."""

    key: bool
    qp: float
    bits: float
    ahead: float
    """The bits planned for the frames after it, as far as an error should be spread."""
    slack: float
    """Bits too few to learn anything from."""
    key_offset: float
    """The most that a key frame's QP may lie above `qp`, even if few frames inherit from it."""
    rehearsed: bool
    """Whether the estimates were corrected at this frame."""


class RateControl:
    """Departs from the planned QPs as far as the estimates have been wrong, and to repay what that has cost."""

    def __init__(self) -> None:
        self._uncoded: dict[int, Allowance] = {}
        self._count = self._newest = 0
        self._owed = self._spent = self._expected = self._qp = 0.0

    @property
    def planned_qp(self) -> float:
        """That of the earliest frame that isn't coded yet."""
        return _clip(next(iter(self._uncoded.values())).qp)

    def allow(self, allowance: Allowance) -> None:
        """Takes each frame's allowance in display order, once the segments before its own are coded."""
        if allowance.key:
            self._count = 0
        self._uncoded[self._count] = allowance
        self._count += 1

    def choose(self, plan: FramePlan) -> float:
        """The QP for a frame. B-frames keep that of their group, whose cost is known only as a whole."""
        if 0 < plan.index < self._newest:
            return self._qp
        group = [allowance for index, allowance in self._uncoded.items() if index <= plan.index]
        last, self._newest = group[-1], plan.index
        if any(allowance.key or allowance.rehearsed for allowance in group):
            self._spent = self._expected = 0.0
        bits = sum(allowance.bits for allowance in group) + last.ahead + last.slack
        error = (self._spent + last.slack) / (self._expected + last.slack)
        change = min(max(-self._owed / bits, -_MOST_SAVED), _MOST_ADDED)
        planned = sum(allowance.qp for allowance in group) / len(group)
        self._qp = _clip(planned + HALVING * math.log2(error / (1 + change)))
        self._thrift = 2 ** ((planned - self._qp) / HALVING)
        self._spent, self._expected = (bits * _MEMORY ** len(group) for bits in (self._spent, self._expected))
        return self._qp - (max(float(plan.offsets.mean()) - last.key_offset, 0) if last.key else 0)

    def spend(self, index: int, bits: int) -> None:
        """Takes the size of a frame's payload."""
        allowance, bits = self._uncoded.pop(index), bits - EMPTY_BITS
        self._owed += bits - allowance.bits
        if index:
            self._spent += max(bits, 0)
            self._expected += allowance.bits * self._thrift


def _clip(qp: float) -> float:
    return min(max(qp, LOWEST), HIGHEST)
