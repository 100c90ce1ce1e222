"""Codes a tile of a picture: all its planes, with nothing from the picture's other tiles."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from numpy.typing import NDArray

from lfpcodec.coding.inter.estimation import CELL
from lfpcodec.coding.lossless.design import Design
from lfpcodec.coding.lossless.guides import Guide, Kind, list_guides
from lfpcodec.coding.lossless.history import CARRIED, carry
from lfpcodec.coding.lossless.lane_coder import LaneCoder
from lfpcodec.coding.lossless.lanes import Floats
from lfpcodec.coding.lossless.learner import Learner, Recorder
from lfpcodec.coding.lossless.resampling import resample
from lfpcodec.coding.lossless.strips import new_sheet
from lfpcodec.coding.lossless.syntax import Box, Motion, PlaneHeader
from lfpcodec.coding.lossless.warp import warp
from lfpcodec.coding.lossless.workspace import Workspace
from lfpcodec.video.geometry import Geometry

_MOST_ROWS, _MOST_COLUMNS, _GRAIN = 384, 1024, 16
_SMALLEST_SHARED = 40_000
"""Pictures with this many pixels have an even number of tiles."""


class PlaneWork(NamedTuple):
    """A whole plane's inputs and outputs. Each tile writes its own part of the last two."""

    header: PlaneHeader
    source: NDArray[Any] | None
    past: Floats | None  # what the reference carries, unless this is a key frame
    extras: Mapping[Guide, Floats]  # in the samples' levels, and unmoved
    samples: NDArray[Any]  # to begin with, the background
    carried: Floats


class _Done(NamedTuple):
    """A tile's plane, for the later planes, in the values that it was coded in."""

    values: Floats
    errors: Floats
    first: Floats


def split_into_tiles(geometry: Geometry) -> list[Box]:
    """The tiles of the first plane. The geometry alone fixes them, whatever the number of threads."""
    down, across = -(-geometry.height // _MOST_ROWS), -(-geometry.width // _MOST_COLUMNS)
    down += down * across % 2 * (geometry.height * geometry.width >= _SMALLEST_SHARED)

    def cut(length: int, count: int) -> list[tuple[int, int]]:
        edges = {min((length * number // count + _GRAIN // 2) // _GRAIN * _GRAIN, length) for number in range(count)}
        return [(start, end - start) for start, end in pairwise(sorted({*edges, length}))]

    rows, columns = cut(geometry.height, down), cut(geometry.width, across)
    return [Box(top, left, height, width) for top, height in rows for left, width in columns]


class TileCoder:
    """One tile of a segment's pictures. Only one thread may use it at a time."""

    def __init__(
        self, geometry: Geometry, tile: Box, design: Design, tables: Mapping[str, Any], recorder: Recorder | None
    ) -> None:
        self._subsampling, self._design, self._tables, self._recorder = geometry.subsampling, design, tables, recorder
        self.boxes = [
            Box(tile.top >> down, tile.left >> across, -(-tile.height >> down), -(-tile.width >> across))
            for down, across in geometry.subsampling
        ]
        """Its place in each plane."""
        self._learners: dict[int, Learner] = {}

    def areas(self, planes: Sequence[PlaneWork]) -> list[Box]:
        """What it codes of each plane, from its own corner."""
        return [plane.header.box.within(tile) for plane, tile in zip(planes, self.boxes, strict=True)]

    def code(self, coder: LaneCoder, planes: Sequence[PlaneWork], motion: Motion, space: Workspace) -> None:
        """Writes the planes' sources, or reads. Either way it fills in its part of their outputs."""
        done: list[_Done] = []
        for plane, tile, area in zip(planes, self.boxes, self.areas(planes), strict=True):
            done.append(
                self._code_plane(coder, plane, area, motion, done, space)
                if area.height
                else _skip(plane, tile, len(done), space)
            )

    def _code_plane(
        self, coder: LaneCoder, plane: PlaneWork, area: Box, motion: Motion, done: list[_Done], space: Workspace
    ) -> _Done:
        number, scale = len(done), plane.header.scale
        tile, kind = self.boxes[number], Kind(plane.past is not None, min(number, 2), tuple(plane.extras))
        if number not in self._learners or self._learners[number].kind != kind:
            self._learners[number] = Learner(self._design, kind, self._tables, self._recorder)
        moved = self._move(plane, number, motion, space)
        guides = list_guides(self._design, kind)
        stack = space.empty(("guides", number), len(guides), *tile[2:])
        for guide, layer in zip(guides, stack, strict=True):
            if guide >= Guide.LUMA:
                self._from_earlier(guide, done, layer)
            elif guide == Guide.SPREAD:
                layer[:] = moved[guide]
            elif guide == Guide.SOURCE:
                scale.to_values(0 if plane.source is None else tile.of(plane.source), layer)
            else:
                scale.to_values(moved.get(guide, tile.of(plane.header.background)), layer)

        out = space.empty(("out", number), 2, *tile[2:])
        if area[2:] != tile[2:]:
            out[0], out[1] = stack[guides.index(Guide.STILL if kind.inter else Guide.FIRST)], 0
        sheet = new_sheet(stack, area, plane.header.active.within(tile), space)
        self._learners[number].code(coder, sheet, tile[:2], scale, out, space)
        area.of(tile.of(plane.samples))[:] = scale.to_samples(area.of(out[0]))
        carry(
            tile.of(plane.samples),
            out[1],
            [moved[guide] for guide in CARRIED if guide in moved],
            tile.of(plane.carried),
        )
        return _Done(out[0], out[1], stack[guides.index(Guide.FIRST)])

    def _move(self, plane: PlaneWork, number: int, motion: Motion, space: Workspace) -> dict[Guide, Floats]:
        """The guides from other pictures."""
        tile, moved = self.boxes[number], {}
        field, where = motion.field, (CELL * motion.size, self._subsampling[number], tile)
        for guide, past in zip(CARRIED, () if plane.past is None else plane.past, strict=False):
            moved[guide] = warp(past, plane.header.active, field, *where, partial(space.zeros, guide))
        for guide, extra in plane.extras.items():
            moved[guide] = (
                warp(extra, plane.header.active, field >> 1, *where, partial(space.zeros, guide))
                if guide == Guide.FIELD
                else tile.of(extra)
            )
        return moved

    def _from_earlier(self, guide: Guide, done: Sequence[_Done], out: Floats) -> None:
        """A guide from another plane of this tile."""
        number = 0 if guide < Guide.OTHER else len(done) - 1
        own, other = self._subsampling[len(done)], self._subsampling[number]
        if guide in (Guide.LUMA, Guide.OTHER):
            plane = done[number].values
        else:
            plane = done[number].first if guide in (Guide.LUMA_FIRST, Guide.OTHER_FIRST) else done[number].errors
        resample(plane, (own[0] - other[0], own[1] - other[1]), guide == Guide.LUMA_SPREAD, out)


def _skip(plane: PlaneWork, tile: Box, number: int, space: Workspace) -> _Done:
    """A tile's plane that repeats its background hands on what it took over, unmoved."""
    samples, (values, errors) = tile.of(plane.samples), space.zeros(("out", number), 2, *tile[2:])
    if plane.past is None:
        carry(samples, errors, [], tile.of(plane.carried))
    else:
        tile.of(plane.carried)[:] = tile.of(plane.past)
    values[:] = samples
    return _Done(values, errors, values)
