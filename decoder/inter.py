"""Inter prediction: the predictor's picture, transmitted motion, and the predictor's refinement of the result."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.entropy.quadtree import Fields, Surroundings, list_leaves
from lfpcodec.coding.entropy.range_coder import RangeCoder
from lfpcodec.coding.entropy.symbol_model import SymbolModel
from lfpcodec.coding.frame_header import FrameHeader, frame_features
from lfpcodec.coding.inter.compensation import Compensated, compensate_frame
from lfpcodec.coding.inter.estimation import CELL
from lfpcodec.coding.inter.motion import MotionContext, code_motion, resolve_motion, velocity_of
from lfpcodec.coding.inter.references import Reference, ReferenceBuffer
from lfpcodec.coding.layout import coded_geometry
from lfpcodec.coding.picture import GREY, Errors, Picture, Plane
from lfpcodec.coding.residual.planes import measure_activity
from lfpcodec.decoder.choices import Choices
from lfpcodec.decoder.corrections import Corrections
from lfpcodec.decoder.toolkit import Toolkit


class Inter(NamedTuple):
    """The picture that a frame's residual is added to, with hints at the residual, as in `PlaneContext`."""

    picture: Picture
    spread: Picture
    doubt: Picture
    echo: Plane
    errors: Sequence[Errors]  # none if the predictor makes no guess
    kind: int  # 0 for a key frame, and otherwise as in `Compensated`
    predicted: Picture | None
    velocity: NDArray[np.int32]


class InterPrediction:
    """Predicts the frames of one segment from those already decoded."""

    def __init__(self, toolkit: Toolkit, models: Mapping[str, SymbolModel]) -> None:
        self._toolkit, self._models, self._geometry = toolkit, models, coded_geometry(toolkit.geometry)
        self._predictor = toolkit.predictor.start(self._geometry, toolkit.profile.predictor_form, toolkit.threads)
        self._limits = toolkit.profile.limits
        self._references, self._corrections = ReferenceBuffer(self._limits), Corrections(final=False)
        self._trees: dict[int, Fields] = {}

    def observe(self, frame: Reference) -> None:
        """Takes a decoded frame."""
        self._references.add(frame)
        self._predictor.observe(frame.index, frame.picture)

    def code(self, coder: RangeCoder, index: int, header: FrameHeader, choices: Choices) -> Inter:
        """Reads or writes a frame's motion and weights, and predicts it."""
        if index == 0:
            return self._nothing()
        predicted, references = self._predictor.predict(index), self._references.select(index, header.layer)
        distances = np.array([index - reference.index for reference in references])
        two_sided = bool(distances.min() < 0)
        kind = 1 + 2 * header.layer + two_sided
        if self._toolkit.profile.predictor_only:
            return self._nothing()._replace(picture=predicted, predicted=predicted, kind=kind)

        context = MotionContext(distances, references[distances.argmin() * two_sided].velocity, self._limits)
        chosen = choices.motion(context, references, predicted[0])
        around = Surroundings(
            frame_features(header.qp, kind, len(references), self._toolkit.profile.tools),
            _motion_activity(predicted[0], references, header.qp),
            self._trees.get(kind, np.zeros_like(chosen.tree)),
        )
        syntax = coder.run("motion", partial(code_motion, self._limits, self._models, around), chosen)
        self._trees[kind], field = syntax.tree, resolve_motion(syntax, context)
        leaves = list_leaves(syntax.tree, self._limits.motion_level)
        pictures = compensate_frame(references, predicted, syntax.tree, leaves, field, self._geometry)
        history = self._references.history(index, references)[: header.history]
        moved = Compensated(
            *pictures, predicted, references, history, self._geometry, syntax.tree, field, index, header.qp, kind
        )
        picture, doubt = self._improve(coder, header, choices, moved)
        errors = self._predictor.expect_errors()
        return Inter(picture, moved.spread, doubt, moved.echo, errors, kind, predicted, velocity_of(field, context))

    def _improve(
        self, coder: RangeCoder, header: FrameHeader, choices: Choices, moved: Compensated
    ) -> tuple[Picture, Picture]:
        """The final prediction, and how far the predictor's last word is from it."""
        if self._toolkit.recorder:
            self._toolkit.recorder.add_compensated(moved)
        refined = self._predictor.refine(moved) if moved.history and self._toolkit.predictor.uses_motion else ()
        best, *others = refined or [moved.picture]
        picture = list(best)
        for number, plane in enumerate(moved.picture if header.corrected else ()):
            echo = np.zeros_like(plane) if number else moved.echo
            terms = [best[number] - plane, moved.spread[number], moved.predicted[number] - plane, echo]
            terms += [other[number] - plane for other in others]
            picture[number] = self._corrections.apply(coder, choices, moved.kind, number, plane, terms)
        rival = others[-1] if others else moved.predicted
        return tuple(picture), tuple(other - plane for other, plane in zip(rival, picture, strict=True))

    def _nothing(self) -> Inter:
        zeros = tuple(np.zeros(shape, np.int16) for shape in self._geometry.shapes)
        velocity = np.zeros((self._geometry.height // CELL, self._geometry.width // CELL, 2), np.int32)
        return Inter(tuple(plane + GREY for plane in zeros), zeros, zeros, zeros[0], (), 0, None, velocity)


def _motion_activity(predicted: Plane, references: list[Reference], qp: int) -> NDArray[np.int32]:
    """For each cell: the predictor's detail, how far it is from the two nearest frames, and the first's residual."""
    first, second = references[0], references[:2][-1]
    planes = (
        predicted,
        predicted - first.picture[0],
        first.picture[0] - first.prediction,
        predicted - second.picture[0],
    )
    return measure_activity(planes, CELL, qp)
