"""The lossy frame loop. The encoder runs it too, with a writer and its own choices."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.compensation import compensate_frame
from lfpcodec.coding.correction import DEFAULT_WEIGHTS, OWN_TERMS, Weights, code_weights, correct, gather_terms
from lfpcodec.coding.enhancement import enhance
from lfpcodec.coding.estimation import CELL
from lfpcodec.coding.header import FrameHeader, Habits, code_header
from lfpcodec.coding.layout import coded_geometry, resample
from lfpcodec.coding.loop_filter import filter_candidates
from lfpcodec.coding.motion import MotionContext, code_motion, resolve_motion, velocity_of
from lfpcodec.coding.parameters import FILTER, SYNTAX
from lfpcodec.coding.picture import GREY, Picture, Plane
from lfpcodec.coding.quadtree import Fields, Surroundings
from lfpcodec.coding.quantiser import MIN_QP
from lfpcodec.coding.range_coder import RangeCoder
from lfpcodec.coding.references import Reference, ReferenceBuffer
from lfpcodec.coding.residual import PlaneContext, Residual, code_residual, measure_activity, reconstruct
from lfpcodec.coding.syntax_models import start_models
from lfpcodec.coding.toolkit import Toolkit
from lfpcodec.decoder.choices import Choices


class Decoded(NamedTuple):
    """A frame, and the predictor's picture of it unless it is a key frame."""

    picture: Picture
    predicted: Picture | None


class _Inter(NamedTuple):
    """What the residual is added to."""

    picture: Picture
    spread: Picture
    echo: Plane
    kind: int
    predicted: Picture | None
    velocity: NDArray[np.int32]


class FrameLoop:
    """Codes the frames of one segment, in coding order."""

    def __init__(self, toolkit: Toolkit) -> None:
        self._toolkit = toolkit
        self._geometry = coded_geometry(toolkit.geometry)
        self._predictor = toolkit.predictor.start(self._geometry, toolkit.parameters.preset, toolkit.threads)
        self._models = start_models(toolkit.models[SYNTAX].tables, toolkit.recorder)
        self._network = toolkit.models[FILTER].executor(toolkit.parameters.preset, toolkit.threads)
        self._references, self._habits = ReferenceBuffer(), Habits()
        self._trees: dict[Hashable, Fields] = {}
        self._weights: dict[Hashable, Weights] = {}

    def code(self, coder: RangeCoder, index: int, choices: Choices) -> Decoded:
        """Reads or writes one frame, and reconstructs it."""
        header = code_header(coder, self._habits, index, choices.header())
        coder.account("headers")
        inter = self._predict(coder, index, header, choices) if index else self._nothing()
        planes: list[Plane] = []
        echo, earlier = inter.echo, self._trees.get(("luma", inter.kind))
        for number, prediction in enumerate(inter.picture):
            shape = prediction.shape
            context = PlaneContext(
                header.plane_qp(number),
                header.varying_qp,
                _frame_features(header.plane_qp(number), inter.kind, number),
                prediction,
                inter.spread[number],
                resample(echo, shape),
                resample(planes[0], shape) if number else prediction,
                Residual.empty(shape).tree if earlier is None else _resample_tree(earlier, shape),
            )
            residual = code_residual(coder, self._models, context, choices.residual(number, context))
            coder.account("residual")
            plane, prediction = reconstruct(context, residual)
            suggested = self._filter(context, number, residual.tree, plane, prediction)
            echo, earlier = plane - prediction, residual.tree
            planes.append(self._correct(coder, choices, (True, number, inter.kind), plane, (suggested, echo)))
            if number == 0:
                self._trees["luma", inter.kind], luma_prediction = earlier, prediction if index else planes[0]
        picture = tuple(planes)
        self._references.add(Reference(index, header.layer, picture, luma_prediction, inter.velocity))
        self._predictor.observe(index, picture)
        return Decoded(picture, inter.predicted)

    def _predict(self, coder: RangeCoder, index: int, header: FrameHeader, choices: Choices) -> _Inter:
        predicted = self._predictor.predict(index)
        references = self._references.select(index, header.layer)
        distances = np.array([index - reference.index for reference in references])
        kind = 1 + 2 * header.layer + int(distances.min() < 0)
        if self._toolkit.parameters.predictor_only:
            return self._nothing()._replace(picture=predicted, predicted=predicted, kind=kind)

        context = MotionContext(
            distances, references[distances.argmin() if kind % 2 == 0 else 0].velocity, header.precision
        )
        chosen = choices.motion(context, references, predicted[0])
        around = Surroundings(
            _frame_features(header.qp, kind, len(references)),
            _motion_activity(predicted[0], references, header.qp),
            self._trees.get(("motion", kind), np.zeros_like(chosen.tree)),
        )
        syntax = code_motion(coder, self._models, around, chosen)
        coder.account("motion")
        self._trees["motion", kind] = syntax.tree
        field = resolve_motion(syntax, context)
        moved = compensate_frame(references, predicted, syntax.tree, field, self._geometry, header.qp, kind)
        if self._toolkit.recorder:
            self._toolkit.recorder.add_compensated(moved)

        refined = self._predictor.refine(moved) if self._toolkit.predictor.uses_motion else ()
        best, *others = refined or [moved.picture]
        picture = []
        for number, plane in enumerate(moved.picture):
            echo = np.zeros_like(plane) if number else moved.echo
            terms = [best[number] - plane, moved.spread[number], predicted[number] - plane, echo]
            terms += [other[number] - plane for other in others]
            picture.append(self._correct(coder, choices, (False, number, kind), plane, terms))
        return _Inter(tuple(picture), moved.spread, moved.echo, kind, predicted, velocity_of(field, context))

    def _nothing(self) -> _Inter:
        """A key frame's inter prediction."""
        zeros = tuple(np.zeros(shape, np.int16) for shape in self._geometry.shapes)
        velocity = np.zeros((self._geometry.height // CELL, self._geometry.width // CELL, 2), np.int32)
        return _Inter(tuple(plane + GREY for plane in zeros), zeros, zeros[0], 0, None, velocity)

    def _filter(self, context: PlaneContext, number: int, tree: Fields, plane: Plane, prediction: Plane) -> Plane:
        """The change that the loop filter suggests."""
        candidates = filter_candidates(context, tree, plane, prediction)
        if self._toolkit.recorder:
            self._toolkit.recorder.add_filtered(number, candidates, context.qp)
        return enhance(self._network, candidates) - plane

    def _correct(
        self, coder: RangeCoder, choices: Choices, key: tuple[int, ...], plane: Plane, given: Sequence[Plane]
    ) -> Plane:
        final, number, *_ = key
        key += (len(given),)
        terms, last = gather_terms(plane, given), self._weights.get(key, DEFAULT_WEIGHTS[: OWN_TERMS + len(given)])
        chosen = choices.weights(number, terms, last, bool(final))
        self._weights[key] = code_weights(coder, self._habits, key, last, chosen)
        coder.account("headers")
        return correct(terms, self._weights[key])


def _frame_features(qp: int, kind: int, other: int) -> NDArray[np.uint8]:
    return np.array([(qp - MIN_QP) // 3, kind, other], np.uint8)


def _resample_tree(tree: Fields, shape: tuple[int, ...]) -> Fields:
    """A transform tree's values at the cells of a plane of another size."""
    rows, columns = (
        np.arange(side // 4) * cells * 4 // side for side, cells in zip(shape, tree.shape[1:], strict=True)
    )
    return tree.take(rows, axis=1).take(columns, axis=2)


def _motion_activity(predicted: Plane, references: list[Reference], qp: int) -> NDArray[np.int32]:
    """For each cell: the predictor's detail, how far it is from the nearest frame, and that frame's own residual."""
    nearest = references[0].picture[0]
    planes = (predicted, predicted - nearest, nearest - references[0].prediction)
    return measure_activity(planes, CELL, qp)
