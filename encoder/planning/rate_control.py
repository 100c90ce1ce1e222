"""Steers the QP of a chunk's frames so that they spend what the budget allows them."""

import math
from dataclasses import dataclass

from lfpcodec.coding.stretch import Stretch
from lfpcodec.encoder.planning.costs import Curve, at, qp_for
from lfpcodec.encoder.planning.low_delay import PERIOD
from lfpcodec.encoder.planning.plan import FramePlan

HALVING = 5.5
"""About how far the QP rises for the bits to halve."""
LOWEST, HIGHEST = 0, 63
EMPTY_BITS = 16
"""What a payload takes at any QP. Allowances and costs leave it out."""
REFINING = 1.5
"""What it costs to refine a picture, over what coding it that finely would have added at first."""

_MEMORY = 0.5
"""How much of what groups have cost is remembered from one to the next."""
_MOST_SAVED, _MOST_ADDED = 0.7, 1.0
"""The shares of the bits ahead by which an error may change them."""
_CAUTION = 0.7
"""The share of a fall in QP that is made, as the bits may rise far more steeply below."""
_MOST_BORROWED = 0.25
"""The share of them that may go on refining the picture. That costs nothing until the QP is low enough, and then
much at once."""


@dataclass(frozen=True)
class Allowance:
    """What the budget plans for one frame. It follows from the source alone."""

    key: bool
    qp: float
    halving: float
    """As `HALVING`, for inter frames like this one."""
    bits: float
    ahead: float
    """The bits planned for the frames after it, as far as an error should be spread."""
    slack: float
    """Bits too few to learn anything from."""
    as_key: Curve
    """What it would cost as a key frame, by its own QP."""
    key_offset: float
    """The most that a key frame's QP may lie above `qp`, even if few frames inherit from it."""
    rehearsed: bool
    """Whether the estimates were corrected at this frame."""
    stretch: Stretch


class RateControl:
    """Departs from the planned QPs as far as the estimates have been wrong, and to repay what that has cost.

    A base frame takes much of what its group is allowed, so only whole groups show how wrong the estimates are.
    """

    def __init__(self, in_order: bool) -> None:
        self._in_order = in_order
        self._uncoded: dict[int, Allowance] = {}
        self._count = self._newest = 0
        self._owed = self._lump = 0.0  # bits over the allowances: in all, and in the last base frame in order
        self._spent = self._expected = 0.0
        self._error = 1.0
        self._planned = self._qp = 0.0
        self._reached = 0.0  # the frame QP that what stands still in the picture has been coded at

    @property
    def planned_qp(self) -> float:
        """That of the earliest frame that isn't coded yet."""
        return clip_qp(next(iter(self._uncoded.values())).qp)

    def allow(self, allowance: Allowance) -> None:
        """Takes each frame's allowance in display order, once the segments before its own are coded."""
        if allowance.key:
            self._count = 0
        self._uncoded[self._count] = allowance
        self._count += 1

    def choose(self, plan: FramePlan) -> float:
        """The segment's QP for a frame."""
        if 0 < plan.index < self._newest:
            return self._qp
        group = [allowance for index, allowance in self._uncoded.items() if index <= plan.index]
        last, offset, self._newest = group[-1], float(plan.offsets.mean()), plan.index
        self._steer(plan, group)
        if last.key:
            return self._qp - max(offset - last.key_offset, 0)
        affordable = sum(allowance.bits for allowance in group) - self._owed + _MOST_BORROWED * last.ahead
        finest = qp_for(last.as_key, at(last.as_key, self._reached) + max(affordable, 0) / REFINING)
        self._qp = clip_qp(max(self._qp, min(finest, self._reached) - offset))
        return self._qp

    def spend(self, plan: FramePlan, qp: int, bits: int) -> None:
        """Takes a frame's own QP, and the size of its payload."""
        allowance, bits = self._uncoded.pop(plan.index), max(bits - EMPTY_BITS, 0)
        self._owed += bits - allowance.bits
        if allowance.key:
            self._reached, self._lump = qp, 0.0
            return
        if self._in_order and plan.layer == 0:
            self._lump = max(bits - allowance.bits, 0)
        if plan.index >= PERIOD or not self._in_order:
            self._spent += bits
            self._expected += allowance.bits * 2 ** ((self._planned - self._qp) / allowance.halving)
        if plan.index < self._newest:
            return
        if qp < self._reached:
            self._reached = max(
                qp, min(qp_for(allowance.as_key, at(allowance.as_key, self._reached) + bits), self._reached)
            )
        else:
            self._reached += (qp - self._reached) * min(bits / (at(allowance.as_key, qp) + 1), 1)

    def _steer(self, plan: FramePlan, group: list[Allowance]) -> None:
        last = group[-1]
        if any(allowance.key or allowance.rehearsed for allowance in group):
            self._spent, self._expected, self._error = 0.0, 0.0, 1.0
        elif plan.layer == 0:
            self._error = (self._spent + last.slack) / (self._expected + last.slack)
            self._spent, self._expected = _MEMORY * self._spent, _MEMORY * self._expected
        owed = self._owed - self._lump * (-plan.index % PERIOD / PERIOD - 0.5)
        bits = sum(allowance.bits for allowance in group) + last.ahead + last.slack
        change = min(max(-owed / bits, -_MOST_SAVED), _MOST_ADDED)
        self._planned = sum(allowance.qp for allowance in group) / len(group)
        octaves = math.log2(self._error / (1 + change))
        self._qp = clip_qp(self._planned + last.halving * octaves * (1 if octaves > 0 else _CAUTION))


def clip_qp(qp: float) -> float:
    return min(max(qp, LOWEST), HIGHEST)
