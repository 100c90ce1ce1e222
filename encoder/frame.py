"""The encoder's decisions for lossy frames, which it feeds to the decoder's frame loop."""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.filters.correction import Terms, Weights
from lfpcodec.coding.frame_header import FrameHeader
from lfpcodec.coding.inter.estimation import CELL, build_pyramid
from lfpcodec.coding.inter.motion import MotionContext, MotionSyntax
from lfpcodec.coding.inter.references import Reference
from lfpcodec.coding.picture import Plane
from lfpcodec.coding.residual.blocks import UNIT
from lfpcodec.coding.residual.planes import QP_OFFSETS, PlaneContext, Residual
from lfpcodec.coding.residual.quantiser import MAX_QP, MIN_QP
from lfpcodec.decoder.choices import Choices
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.encoder.effort import Effort
from lfpcodec.encoder.planning.plan import FramePlan, pool, squared_spacing
from lfpcodec.encoder.search.motion import MotionSearch
from lfpcodec.encoder.search.residual import ResidualSearch
from lfpcodec.encoder.search.scrolling import estimate_with_scrolling
from lfpcodec.encoder.search.weights import fit_weights

PRICE = 0.26
"""The squared error that one bit is worth, in squared quantiser spacings."""
INTRA_PRICE = 0.24
CHROMA_OFFSET = -4
VARIATION = 0.6
"""The spread of a frame's ideal QPs above which they are sent."""
PREDICTION_PRICE, PREDICTION_KNEE = 1.3, 2.0
"""A bit spent on the prediction must save this much more error, since the residual would mend some of it anyway. It
mends most of a squared error that is worth more bits than the second."""


def multiplier(qp: NDArray[np.float64] | float) -> NDArray[np.float64]:
    """The squared error, in working units, that one bit is worth."""
    return PRICE * squared_spacing(qp)


class Decisions(Choices):
    """Decides the frames of one segment. Call `begin` before each is coded."""

    def __init__(self, toolkit: Toolkit, effort: Effort) -> None:
        self._geometry, self._limits = toolkit.geometry, toolkit.profile.limits
        self._effort = effort._replace(candidates=min(effort.candidates, self._limits.candidates))
        self._motion = MotionSearch(self._limits, self._effort, toolkit.threads)
        self._residual = ResidualSearch(effort, toolkit.threads, effort.intra and not toolkit.profile.predictor_only)
        self.newest = 0
        """The latest frame in display order that has been begun."""

    def begin(self, plan: FramePlan, qp: float) -> None:
        """Turns to a frame. `qp` is the user's, or the rate control's."""
        self.plan, self._qps = plan, np.clip(qp + plan.offsets, MIN_QP, MAX_QP)
        roots = self._root_qps(0)
        effort, varying = self._effort, bool(roots.std() > VARIATION)
        history = effort.between[plan.layer - 1] if plan.index < self.newest else effort.history
        inter_tools = (min(history, self._limits.history), plan.layer <= effort.corrected) if plan.index else (0, False)
        tools = *inter_tools, plan.layer <= effort.filtered
        self.newest = max(self.newest, plan.index)
        layer = min(plan.layer, self._limits.layers - 1)
        self._header = FrameHeader(layer, round(float(roots.mean())), CHROMA_OFFSET, varying, *tools)

    def header(self) -> FrameHeader:
        return self._header

    def motion(self, context: MotionContext, references: list[Reference], predicted: Plane) -> MotionSyntax:
        source, planes = self.plan.target[0], [reference.picture[0] for reference in references]
        searched = max(self._effort.references, 2 * (context.distances.min() < 0))
        pyramid = build_pyramid(source)
        hints = [
            estimate_with_scrolling(pyramid, build_pyramid(plane), fractional=False) for plane in planes[:searched]
        ]
        root = 1 << self._limits.motion_level
        multipliers = multiplier(pool(self._qps, root, root))
        return self._motion.run(source, predicted, planes, hints, context, multipliers, self.plan.layer)

    def weights(self, number: int, terms: Terms, last: Weights, final: bool) -> Weights:
        price = float(multiplier(self._header.plane_qp(number)))
        price, knee = (price, np.inf) if final else (PREDICTION_PRICE * price, PREDICTION_KNEE * price)
        return fit_weights(terms, self.plan.target[number], last, price, knee)

    def residual(self, number: int, context: PlaneContext) -> Residual:
        qps = self._root_qps(number) + (context.qp - self._header.qp)
        offsets = np.abs(qps[..., None] - context.qp - QP_OFFSETS).argmin(axis=2) * context.varying_qp
        multipliers = multiplier(qps) * (1 if self.plan.index else INTRA_PRICE / PRICE)
        arguments = self.plan.target[number], context, offsets.astype(np.int8), multipliers
        if self.plan.index == 0 and number < 2 and self._effort.rehearse:
            self._residual.run(*arguments)  # only to learn the rates
        return self._residual.run(*arguments)

    def _root_qps(self, number: int) -> NDArray[np.float64]:
        """The ideal QP of each root of a plane's transform tree."""
        cells, (down, across) = (UNIT << self._limits.transform_level) // CELL, self._geometry.subsampling[number]
        return pool(self._qps, cells << down, cells << across)
