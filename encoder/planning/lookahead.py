"""Plans the frames of one segment: their order, their QPs and their temporal filtering."""

from collections.abc import Iterator

import numpy as np

from lfpcodec.coding.inter.estimation import CELL, build_pyramid
from lfpcodec.coding.layout import to_coded
from lfpcodec.coding.picture import Picture
from lfpcodec.encoder.effort import Effort
from lfpcodec.encoder.planning.dependence import Dependence, Map, carry_back, measure_dependence, steadiness
from lfpcodec.encoder.planning.plan import FramePlan, coding_order, squared_spacing
from lfpcodec.encoder.planning.temporal_filter import filter_frame
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.samples import Samples

GROUP_SIZE = 16
GROUPS_AHEAD = 3
STRENGTH = 2.5
"""How far the QP falls when a cell's importance doubles."""
LEAF_OFFSET, LEAF_SLOPE = 4.2, 1.7
"""Steady clips lower their base frames' QPs further, so all QPs rise to keep the PSNR that the user's stands for."""
TOLERANCE, FILTER_STRENGTH = 1.2, 0.7
"""As in `filter_frame`, with the tolerance in squared spacings."""
FILTERED_LAYERS = 3


class Lookahead:
    """Plans hierarchical groups of B-frames, a few groups behind its input."""

    def __init__(self, geometry: Geometry, effort: Effort, qp: float) -> None:
        self._geometry, self._effort, self.qp = geometry, effort, qp
        self._sources: dict[int, Samples] = {}
        self._dependences: dict[int, list[Dependence]] = {}
        self._ends = [0]  # of the groups analysed, from the last one planned
        self._count, self._shift = 0, 0.0

    def push(self, planes: Samples) -> Iterator[FramePlan]:
        """Takes the next frame, and gives those that are now ready, in coding order."""
        self._sources[self._count] = planes
        self._count += 1
        if self._count - 1 - self._ends[-1] == GROUP_SIZE:
            self._analyse_group()
        if len(self._ends) > GROUPS_AHEAD:
            yield from self._plan_group()

    def flush(self) -> Iterator[FramePlan]:
        """Ends the segment."""
        if self._count - 1 > self._ends[-1]:
            self._analyse_group()
        if self._count == 1:
            yield self._plan(0, 0, {})
        while len(self._ends) > 1:
            yield from self._plan_group()

    def _picture(self, index: int) -> Picture:
        return to_coded(self._sources[index], self._geometry)

    def _analyse_group(self) -> None:
        first, last = self._ends[-1], self._count - 1
        pyramids = {index: build_pyramid(self._picture(index)[0]) for index in range(first, last + 1)}
        for index, _, *nearest in coding_order(first, last):
            references = {other: pyramids[other] for other in nearest if other is not None}
            self._dependences[index] = measure_dependence(pyramids[index], references, float(squared_spacing(self.qp)))
        self._ends.append(last)

    def _plan_group(self) -> Iterator[FramePlan]:
        inherited: dict[int, Map] = {}
        for index, dependences in reversed(self._dependences.items()):
            for dependence in dependences:
                importance = inherited.get(index, np.zeros_like(dependence.shares)) + 1
                inherited[dependence.reference] = inherited.get(dependence.reference, 0) + carry_back(
                    dependence, importance
                )
        if self._effort.offsets and (self._ends[0] == 0 or len(self._ends) > GROUPS_AHEAD):
            self._shift = LEAF_SLOPE * steadiness(self._dependences.values())
        first, last = self._ends.pop(0), self._ends[0]
        if first == 0:
            yield self._plan(0, 0, inherited)
        for index, layer, *_ in coding_order(first, last):
            yield self._plan(index, layer, inherited)
            del self._dependences[index]
        self._sources = {
            index: planes for index, planes in self._sources.items() if index >= last - self._effort.neighbours
        }

    def _plan(self, index: int, layer: int, inherited: dict[int, Map]) -> FramePlan:
        picture, reach = self._picture(index), self._effort.neighbours
        importance = inherited.get(index, np.zeros([side // CELL for side in picture[0].shape])) + 1
        if layer < FILTERED_LAYERS and reach:
            near = [
                other for other in range(index - reach, index + reach + 1) if other != index and other in self._sources
            ]
            strength = FILTER_STRENGTH / (1 + layer)
            picture = filter_frame(
                picture,
                [*map(self._picture, near)],
                self._geometry,
                TOLERANCE * float(squared_spacing(self.qp + self._shift)),
                strength,
            )
        offset = LEAF_OFFSET + self._shift if self._count > 1 else 0
        return FramePlan(index, layer, picture, (offset - STRENGTH * np.log2(importance)) * self._effort.offsets)
