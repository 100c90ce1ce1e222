"""`flow` at work on a segment: which frames it keeps, and how its guesses become one picture."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from lfpcodec.coding.edges import grown
from lfpcodec.coding.filters.blending import blend
from lfpcodec.coding.parameters import MAX_REORDER
from lfpcodec.kernels.threads import together
from lfpcodec.predictors.base import PredictorState
from lfpcodec.predictors.flow.adaptation import SampleAdaptation
from lfpcodec.predictors.flow.ahead import FORMS, Extrapolation
from lfpcodec.predictors.flow.between import Interpolation
from lfpcodec.predictors.flow.hypotheses import Frame, Hypotheses
from lfpcodec.predictors.flow.networks import HISTORIES
from lfpcodec.predictors.flow.planes import padded_width
from lfpcodec.predictors.flow.refinement import refine

if TYPE_CHECKING:
    from collections.abc import Sequence

    from lfpcodec.coding.inter.compensation import Compensated
    from lfpcodec.coding.parameters import Preset
    from lfpcodec.coding.picture import Errors, Picture, Plane
    from lfpcodec.inference.model import Model
    from lfpcodec.video.geometry import Geometry


class FlowState(PredictorState):
    def __init__(self, geometry: Geometry, preset: Preset, model: Model, threads: int) -> None:
        self._geometry, self._preset, self._model, self._threads = geometry, preset, model, threads
        rows, columns = geometry.height + -geometry.height % 16, padded_width(geometry)
        self._shapes = [(rows >> down, columns >> across) for down, across in geometry.subsampling]
        self._ahead: Extrapolation | None = None
        self._corrected: int | None = None
        """The frame that the adaptations last guessed at."""
        self._gaps: list[tuple[Frame, Frame]] = []
        """The observed frames on each side of each run of frames that are yet to come."""
        self._errors: Sequence[Errors] = ()

    def observe(self, index: int, picture: Picture) -> None:
        planes = [*map(grown, picture, self._shapes)]
        frame = Frame(index, planes, self._geometry.subsampling)
        if self._ahead is None:
            self._ahead = Extrapolation(frame, FORMS[self._preset])
        elif index > self._ahead.latest.index:
            self._gaps.append((self._ahead.latest, frame))
            adaptations = self._adaptations if index == self._corrected else []
            lessons = [partial(adaptation.learn, plane) for adaptation, plane in zip(adaptations, planes, strict=False)]
            together([partial(self._ahead.advance, frame), *lessons], self._threads)
        elif gap := self._gap_around(index):
            self._gaps.remove(gap)
            self._gaps += [(gap[0], frame), (frame, gap[1])]
        oldest = self._ahead.latest.index - MAX_REORDER
        self._gaps = [gap for gap in self._gaps if gap[1].index > max(gap[0].index + 1, oldest)]

    def predict(self, index: int) -> Picture:
        ahead, self._errors = self._ahead, ()
        if ahead is None:
            raise ValueError("observe the key frame before predicting")
        planes: Sequence[Plane]
        if gap := self._gap_around(index):
            between = Interpolation(*gap, index)
            planes = self._blend("between", between.hypotheses()) if self._preset == "slow" else between.main_guess()
        elif index <= ahead.latest.index or not ahead.has_motion:
            planes = ahead.latest.planes
        elif self._preset != "fast" and index == ahead.latest.index + 1:
            planes = self._next_frame(ahead)
        else:
            planes = ahead.main_guess(index)
        pairs = zip(planes, self._geometry.shapes, strict=True)
        return tuple(np.ascontiguousarray(plane[:rows, :columns]) for plane, (rows, columns) in pairs)

    @cached_property
    def _adaptations(self) -> list[SampleAdaptation]:
        return [SampleAdaptation(shape) for shape in self._shapes]

    def refine(self, compensated: Compensated) -> Sequence[Picture]:
        if self._preset == "fast":
            return ()
        name = f"refine_{self._preset}"
        network = self._model.executor(name, self._threads)
        pictures, self._errors = refine(network, HISTORIES[name], compensated, self._threads)
        return pictures

    def expect_errors(self) -> Sequence[Errors]:
        return self._errors

    def _next_frame(self, ahead: Extrapolation) -> list[Plane]:
        hypotheses = ahead.hypotheses()
        blended = self._blend(f"ahead_{self._preset}", hypotheses)
        if self._preset != "slow":
            return blended
        self._corrected = ahead.latest.index + 1
        older = zip(*(frame.planes for frame in ahead.older), strict=True)
        planes = zip(self._adaptations, blended, hypotheses.stacks, older, strict=True)
        return together(
            [partial(each.correct, plane, stack, past) for each, plane, stack, past in planes], self._threads
        )

    def _gap_around(self, index: int) -> tuple[Frame, Frame] | None:
        return next((gap for gap in self._gaps if gap[0].index < index < gap[1].index), None)

    def _blend(self, network: str, hypotheses: Hypotheses) -> list[Plane]:
        (codes,) = self._model.executor(network, self._threads)(hypotheses.features[None])
        return blend(hypotheses.stacks, self._geometry.subsampling, codes[0])
