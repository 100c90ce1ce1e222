"""The lossy frame loop. The encoder runs it too, with a writer and its own choices."""

from functools import partial
from typing import NamedTuple

import numpy as np

from lfpcodec.coding.entropy.quadtree import Fields
from lfpcodec.coding.entropy.range_coder import RangeCoder
from lfpcodec.coding.filters.enhancement import enhance, weigh
from lfpcodec.coding.filters.loop_filter import filter_candidates
from lfpcodec.coding.frame_header import FrameHeader, Habits, code_header, frame_features
from lfpcodec.coding.inter.references import Reference
from lfpcodec.coding.layout import resample
from lfpcodec.coding.picture import Picture, Plane
from lfpcodec.coding.profile import FILTER, SYNTAX
from lfpcodec.coding.residual.planes import (
    PlaneContext,
    Reconstruction,
    Residual,
    code_residual,
    in_spacings,
    reconstruct,
)
from lfpcodec.coding.syntax_models import start_models
from lfpcodec.decoder.choices import Choices
from lfpcodec.decoder.corrections import Corrections
from lfpcodec.decoder.inter import Inter, InterPrediction
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.kernels.threads import together


class Decoded(NamedTuple):
    """A frame, and the predictor's picture of it unless it is a key frame."""

    picture: Picture
    predicted: Picture | None


class FrameLoop:
    """Codes the frames of one segment, in coding order."""

    def __init__(self, toolkit: Toolkit) -> None:
        self._toolkit, self._limits = toolkit, toolkit.profile.limits
        self._models = start_models(self._limits, toolkit.models[SYNTAX].tables, toolkit.recorder)
        self._network = toolkit.models[FILTER].executor(toolkit.profile.tools, toolkit.threads)
        self._inter, self._corrections = InterPrediction(toolkit, self._models), Corrections(final=True)
        self._habits = Habits()
        self._trees: dict[int, Fields] = {}

    def code(self, coder: RangeCoder, index: int, choices: Choices) -> Decoded:
        """Reads or writes one frame, and reconstructs it."""
        header = coder.run("headers", partial(code_header, self._limits, self._habits, index), choices.header())
        inter = self._inter.code(coder, index, header, choices)

        planes: list[Reconstruction] = []
        for number in range(len(inter.picture)):
            context = self._plane_context(header, inter, planes)
            chosen = choices.residual(number, context)
            residual = coder.run("residual", partial(code_residual, self._models, context), chosen)
            planes.append(reconstruct(context, residual))
        self._trees[inter.kind] = planes[0].tree

        picture = [plane.samples for plane in planes]
        if header.filtered:
            filtered = together([partial(self._filter, plane) for plane in planes], self._toolkit.threads)
            for number, plane in enumerate(planes):
                terms = (filtered[number] - plane.samples, plane.added)
                picture[number] = self._corrections.apply(coder, choices, inter.kind, number, plane.samples, terms)

        prediction = planes[0].prediction if index else picture[0]
        self._inter.observe(Reference(index, header.layer, header.qp, tuple(picture), prediction, inter.velocity))
        return Decoded(tuple(picture), inter.predicted)

    def _plane_context(self, header: FrameHeader, inter: Inter, done: list[Reconstruction]) -> PlaneContext:
        number = len(done)
        prediction, qp = inter.picture[number], header.plane_qp(number)
        shape, earlier = prediction.shape, done[-1].tree if done else self._trees.get(inter.kind)
        tree = Residual.empty(shape).tree if earlier is None else _resample_tree(earlier, shape)
        return PlaneContext(
            qp,
            header.varying_qp,
            frame_features(qp, inter.kind, number, self._toolkit.profile.tools),
            prediction,
            inter.spread[number],
            resample(done[-1].added, shape) if done else inter.echo,
            inter.doubt[number],
            in_spacings(inter.errors[number], qp) if inter.errors else np.zeros(tree.shape[1:], np.int32),
            resample(done[0].samples, shape) if done else prediction,
            tree,
            self._limits,
        )

    def _filter(self, plane: Reconstruction) -> Plane:
        candidates = filter_candidates(plane)
        if self._toolkit.recorder:
            self._toolkit.recorder.add_filtered(plane.context.number, candidates, plane.context.qp)
        return enhance(candidates, weigh(self._network, candidates))


def _resample_tree(tree: Fields, shape: tuple[int, ...]) -> Fields:
    """A transform tree's values at the cells of a plane of another size."""
    if tree.shape[1:] == (shape[0] // 4, shape[1] // 4):
        return tree
    rows, columns = (
        np.arange(side // 4) * cells * 4 // side for side, cells in zip(shape, tree.shape[1:], strict=True)
    )
    resampled: Fields = tree.take(rows, axis=1).take(columns, axis=2)
    return resampled
