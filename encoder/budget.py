"""Shares a bitrate among a whole video's frames.

It sees only the source, and never what a chunk really cost. So savings and debts carry from chunk to chunk, and
yet chunks can be coded in any order.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from lfpcodec.coding.stretch import Stretch
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.encoder.effort import EFFORTS
from lfpcodec.encoder.planning.costs import QPS, CostEstimator, Costs, Curve, at, qp_for
from lfpcodec.encoder.planning.key_frames import KeyFrames
from lfpcodec.encoder.planning.rate_control import EMPTY_BITS, HALVING, REFINING, Allowance, clip_qp
from lfpcodec.encoder.segment import LossySegment
from lfpcodec.encoder.sequence import in_display_order
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.video.frame import Frame, Timeline

WINDOW = 96
"""The frames that it looks ahead, unless they are coded in display order."""

_PACKET_BITS, _KEY_BITS, _TIMING_BITS = 44, 80, 24
"""What the container adds to every frame, to a key frame, and to a frame that breaks the frame rate."""
_NEAREST, _FARTHEST = 16, 128
"""An error is spread over a quarter as many frames as have passed, within these limits: the end may come any time."""
_MOST_RESERVED = 0.07
"""The share of the bits so far that may be held back for the next key frame."""
_BORROWED = 3
"""The frames whose bits may be spent in advance on refining the picture."""
_KEY_LEAD = 2.5
"""How far a key frame's QP may rise in low delay, and still be well below those before it."""
_UNSEEN = 0.1
"""An inter frame's cost over a key frame's, until a scene has shown one."""
_RECENT = 8
_REHEARSED, _REHEARSED_IN_ORDER, _REHEARSAL_GAP = 33, 17, 24
_MOST_REHEARSALS = 4
_THOROUGH = 0.92
"""What inter frames cost with the slower presets, over what they do in a rehearsal."""


class _Entry(NamedTuple):
    frame: Frame
    cut: bool
    key: bool
    stretch: Stretch
    costs: Costs
    income: float
    """The bits that its time earns, less the container's."""


class Budget:
    """Plans the one QP at which the frames ahead would spend their own bits and whatever is left over."""

    def __init__(self, toolkit: Toolkit, settings: EncoderSettings, header_size: int) -> None:
        assert settings.bitrate
        self._toolkit = replace(toolkit, profile=replace(toolkit.profile, tools="fast", predictor_form="fast"))
        self._rate, self._keyint = 1000 * settings.bitrate, settings.key_interval
        self._in_order = in_display_order(toolkit, settings)
        self._effort = EFFORTS["fast"]._replace(neighbours=settings.effort.neighbours)  # the filter removes noise
        self._thrift = 1.0 if settings.preset == "fast" else _THOROUGH
        self._keys, self._estimator = KeyFrames(toolkit.geometry), CostEstimator(toolkit.geometry)
        self._timeline = Timeline()
        self._window: deque[_Entry] = deque()
        self._length = min(_REHEARSED_IN_ORDER if self._in_order else _REHEARSED, settings.key_interval)
        self._past: deque[_Entry] = deque(maxlen=self._length - 1)  # of this scene
        self._incomes: deque[float] = deque(maxlen=_RECENT)
        self._usual, self._seen = np.zeros_like(QPS), 0  # the mean cost of the newest scene's recent inter frames
        self._balance, self._earned, self._ended = -8.0 * header_size, 0.0, False
        self._last_excess = 0.0
        self._key_scale, self._inter_scale, self._key_offset = 1.0, np.ones_like(QPS), 0.0
        self._rehearsed_at, self._rehearsed_qp, self._rehearsed_cost = 0, 0.0, np.zeros_like(QPS)
        self._reached = float(QPS[-1])  # the QP that what stands still in the picture has been refined to

    def push(self, frame: Frame) -> Iterator[tuple[Frame, Allowance]]:
        """Takes the next frame, and gives those that it has now seen far enough beyond."""
        cut = self._keys.is_due(frame.planes)
        key, costs = (
            cut or frame.index % self._keyint == 0,
            self._estimator.estimate(self._keys.stretch.apply(frame.planes)),
        )
        before = self._timeline.seconds
        self._timeline.add(frame)
        seconds = self._timeline.seconds - before
        regular = math.isclose(seconds, 1 / frame.video.nominal_rate, rel_tol=0.1)
        income = self._rate * seconds - EMPTY_BITS - _PACKET_BITS - (not regular) * _TIMING_BITS
        self._incomes.append(income)
        self._newest = _Entry(frame, cut, key, self._keys.stretch, costs, income - key * _KEY_BITS)
        self._window.append(self._newest)
        self._seen = 1 if cut else min(self._seen + 1, _RECENT)
        self._usual += ((_UNSEEN * costs.key if cut else costs.inter) - self._usual) / self._seen
        if self._in_order or len(self._window) == WINDOW:
            yield self._release()

    def flush(self) -> Iterator[tuple[Frame, Allowance]]:
        """Gives the rest."""
        self._ended = True
        while self._window:
            yield self._release()

    def _release(self) -> tuple[Frame, Allowance]:
        entry = self._window[0]
        index = entry.frame.index
        if entry.cut:
            self._past.clear()
            self._inter_scale = np.ones_like(QPS)
        qp = self._solve()
        if rehearsed := self._is_rehearsal_due(qp):
            qp = self._calibrate(qp)
        if self._in_order and entry.key and not entry.cut:
            qp = self._economise(qp)
        bits = at(self._cost(entry), qp) + max(at(self._refinement(), qp), 0)
        self._reached = (
            qp if entry.key or qp < self._reached else self._reached + (qp - self._reached) * self._change(qp)
        )
        self._balance, self._earned = self._balance + entry.income - bits, self._earned + entry.income
        self._past.append(self._window.popleft())
        if index and index % self._keyint == 0:
            self._last_excess = at(self._excess(), qp)
        left = min(-(index + 1) % self._keyint, self._horizon(index))
        beyond = max(min(_NEAREST, self._keyint // 2, self._horizon(index)) - left, 0)
        ahead = at(self._costs_of(left) + beyond * self._inter_scale * self._usual, qp)
        steepening = math.log2(at(self._inter_scale, qp - 2) / at(self._inter_scale, qp + 2)) / 4
        halving = 1 / (1 / HALVING + max(steepening, 0))
        slack = max(self._usual_income(), EMPTY_BITS) * min(2, self._keyint / 8)
        as_key = self._key_scale * np.interp(QPS - self._key_offset, QPS, entry.costs.key)
        return entry.frame, Allowance(
            entry.key, qp, halving, bits, ahead, slack, as_key, self._key_offset, rehearsed, entry.stretch
        )

    def _horizon(self, index: int) -> int:
        if self._ended:
            return len(self._window)
        return max(len(self._window), min(max(index // 4, _NEAREST), _FARTHEST))

    def _solve(self) -> float:
        window, index = self._window, self._window[0].frame.index
        count = self._horizon(index)
        income = sum(entry.income for entry in window) + (count - len(window)) * self._usual_income()
        costs = self._costs_of(count)
        reserve = 0 if self._ended else self._reserve(index, index + count, self._earned + income)
        refinement = self._refinement()
        qp = qp_for(costs + reserve + np.maximum(refinement, 0), self._balance + income)
        if self._in_order and refinement.any():  # it is paid at once, and the frames that would repay it may not come
            qp = max(qp, qp_for(refinement, max(self._balance + _BORROWED * self._usual_income(), 0)))
        return min(qp, max(qp_for(costs, income / 6), self._reached))  # no debt stops the picture altogether

    def _economise(self, qp: float) -> float:
        """Coarsens a key frame that the video could ill afford to end on. Where it moves, those before are coarser."""
        entry = self._window[0]
        affordable = qp_for(self._cost(entry), self._balance + entry.income + _MOST_RESERVED * self._earned)
        return min(max(affordable, qp), qp + _KEY_LEAD * (1 - (1 - self._change(qp)) ** _RECENT))

    def _costs_of(self, count: int) -> Curve:
        """That of the next frames. Those that are yet to come are taken to be like the newest."""
        known = list(islice(self._window, count))
        costs: Curve = sum(map(self._cost, known), np.zeros_like(QPS))
        if self._ended or count <= len(known):
            return costs
        first, unseen = self._timeline.frames, count - len(known)
        keys = (first + unseen - 1) // self._keyint - (first - 1) // self._keyint
        costs += keys * self._newest_key() + (unseen - keys) * self._inter_scale * self._usual
        return costs

    def _newest_key(self) -> Curve:
        return self._key_scale * self._newest.costs.key

    def _reserve(self, start: int, end: int, earned: float) -> Curve:
        """What should be in hand at frame `end`, to pay for the next multiple of `keyint`.

        With no look-ahead the video may end on either side of it unseen, so up to half is saved and the rest repaid.
        """
        excess, to_go = self._excess(), -end % self._keyint / self._keyint
        if not self._in_order:
            return (1 - to_go) * excess
        saved = np.minimum(excess / 2, _MOST_RESERVED * max(earned, 0))
        if end <= self._keyint:
            return (1 - to_go) * saved
        return saved - to_go * (excess if (end - 1) // self._keyint * self._keyint >= start else self._last_excess)

    def _excess(self) -> Curve:
        """What a key frame costs beyond an inter frame."""
        excess: Curve = self._newest_key() - self._inter_scale * self._usual
        return excess.clip(0)

    def _usual_income(self) -> float:
        """Leaves out the largest, which may be a pause."""
        return float(np.mean(sorted(self._incomes)[:-1] or list(self._incomes)))

    def _cost(self, entry: _Entry) -> Curve:
        return self._key_scale * entry.costs.key if entry.key else self._inter_scale * entry.costs.inter

    def _change(self, qp: float) -> float:
        """How much of the picture the next frame replaces."""
        key, inter = self._window[0].costs
        return min(at(self._inter_scale * inter, qp) / (at(key, qp) + 1), 1.0)

    def _refinement(self) -> Curve:
        """What the still parts of the picture cost if the QP falls. It is negative where the QP would rise."""
        entry = self._window[0]
        finer = entry.costs.key - at(entry.costs.key, self._reached)
        return REFINING * finer * (not entry.key) * self._key_scale * (1 - self._change(self._reached)) ** _RECENT

    def _sample(self) -> list[_Entry]:
        """Frames of the next one's scene: from it on, and before it if too few of those are known."""
        first = self._window[0]
        later = takewhile(lambda entry: not entry.cut, islice(self._window, 1, self._length))
        return [*self._past, first, *later][-self._length :]

    def _is_rehearsal_due(self, qp: float) -> bool:
        """It is at a new scene, at a key frame, and when the motion or the QP has changed much."""
        entry = self._window[0]
        since = entry.frame.index - self._rehearsed_at
        if entry.cut or (entry.key and since >= _REHEARSAL_GAP):
            return True
        if since % _RECENT:
            return False
        if not self._rehearsed_cost.any():
            return bool(_inter_cost(self._sample()).any())
        slack = max(self._usual_income(), EMPTY_BITS)
        now, then = (at(cost, qp) + slack for cost in (_inter_cost(self._sample()), self._rehearsed_cost))
        return not 1 / 3 < now / then < 3 or abs(clip_qp(qp) - self._rehearsed_qp) > HALVING

    def _calibrate(self, qp: float) -> float:
        """Rehearses until the plan's QP has been tried, and returns it.

        The correction varies with the QP, since noise costs nothing above some QP and very much below.
        """
        sample, before = self._sample(), self._inter_scale
        self._rehearsed_at, self._rehearsed_cost = self._window[0].frame.index, _inter_cost(sample)
        slack = max(self._usual_income(), EMPTY_BITS) / 4
        corrections: dict[float, float] = {}
        while len(corrections) < _MOST_REHEARSALS and all(abs(clip_qp(qp) - tried) > 1 for tried in corrections):
            qp = self._rehearsed_qp = clip_qp(qp)
            key, inter, self._key_offset = self._rehearse(sample, qp)
            self._key_scale = (key + slack) / (at(sample[0].costs.key, qp) + slack)
            scale = self._thrift * (inter + slack) / (at(self._rehearsed_cost, qp) + slack)
            corrections[qp] = math.log(scale / at(before, qp))
            self._inter_scale = before * np.exp(np.interp(QPS, *np.transpose(sorted(corrections.items()))))
            qp = self._solve()
        return qp

    def _rehearse(self, sample: list[_Entry], qp: float) -> tuple[int, int, float]:
        """Codes quickly. Returns the key frame's bits, the others' bits, and the key frame's offset from `qp`."""
        segment = LossySegment(self._toolkit, self._effort, qp, self._in_order, sample[0].stretch)
        coded = segment.code(entry.frame.planes for entry in sample)
        (key, key_qp), *others = ((max(8 * len(frame.payload) - EMPTY_BITS, 0), frame.qp) for frame in coded)
        return key, sum(bits for bits, _ in others), key_qp - qp + 0.5


def _inter_cost(sample: list[_Entry]) -> Curve:
    return sum((entry.costs.inter for entry in sample[1:]), np.zeros_like(QPS))
