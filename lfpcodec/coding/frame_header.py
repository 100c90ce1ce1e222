"""A lossy frame's header, and the cheap coding of values that seldom change from frame to frame."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from lfpcodec.coding.entropy.quadtree import FrameFeatures
from lfpcodec.coding.entropy.range_coder import PRECISION, RangeCoder
from lfpcodec.coding.limits import Limits
from lfpcodec.coding.parameters import PRESETS, Preset
from lfpcodec.coding.residual.quantiser import MAX_QP, MIN_QP

MAX_CHROMA_OFFSET = 12


@dataclass(frozen=True)
class FrameHeader:
    """`varying_qp` says whether blocks have QP offsets.

    The predictor refines the prediction if it is given a `history` of so many frames. The last two switch on the
    correction of the prediction, and the loop filter.
    """

    layer: int = 0
    qp: int = 0
    chroma_offset: int = 0
    varying_qp: bool = False
    history: int = 0
    corrected: bool = True
    filtered: bool = True

    def plane_qp(self, plane: int) -> int:
        """A plane's QP. Alpha is coded like luma."""
        return min(max(self.qp + self.chroma_offset * (plane in (1, 2)), MIN_QP), MAX_QP)


def frame_features(qp: int, kind: int, extra: int, preset: Preset) -> FrameFeatures:
    """`Surroundings.frame`, for a tree with this QP."""
    return FrameFeatures(int(qp - MIN_QP) // 3, int(kind), extra, PRESETS.index(preset))


class Habits:
    """Codes a value as a repeat of the last one with its name and context, or else in full."""

    def __init__(self) -> None:
        self._last: dict[Hashable, int] = {}
        self._repeats: dict[str, list[int]] = {}

    def code(self, coder: RangeCoder, name: str, context: Hashable, value: int, options: range) -> int:
        """Codes one of `options`. A new context starts from the name's last value in any context."""
        last = self._last.get((name, context), self._last.get(name, options[0]))
        seen = self._repeats.setdefault(name, [1, 2])
        share = ((1 << PRECISION) - 2) * seen[0] // sum(seen)
        counts = np.array([[share, (1 << PRECISION) - 2 - share]], np.float64)
        repeat = int(coder.categorical(np.array([value == last], np.int32), counts)[0])
        seen[repeat] += 2
        value = last if repeat else options[coder.choice((value - options[0]) * options.step, len(options))]
        self._last[name] = self._last[name, context] = value
        return value


def code_header(limits: Limits, habits: Habits, index: int, coder: RangeCoder, chosen: FrameHeader) -> FrameHeader:
    """Codes the header of frame `index` of a segment."""
    layer = habits.code(coder, "layer", min(index & -index, 32), chosen.layer, range(limits.layers)) if index else 0
    context = layer if index else None
    offsets = range(-MAX_CHROMA_OFFSET, MAX_CHROMA_OFFSET + 1)

    def code_tool(name: str, used: bool) -> bool:
        return bool(habits.code(coder, "tool", (name, context), used, range(1, -1, -1)))

    return FrameHeader(
        layer,
        habits.code(coder, "qp", context, chosen.qp, range(MIN_QP, MAX_QP + 1)),
        habits.code(coder, "chroma offset", context, chosen.chroma_offset, offsets),
        bool(habits.code(coder, "varying qp", context, chosen.varying_qp, range(2))),
        habits.code(coder, "history", context, chosen.history, range(limits.history + 1)) if index else 0,
        index > 0 and code_tool("corrected", chosen.corrected),
        code_tool("filtered", chosen.filtered),
    )
