"""Reads a plane as bands of rows, which threads can read at the same time."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.design import Design
from lfpcodec.coding.lossless.guides import REACH, Guide, Kind, list_guides
from lfpcodec.coding.lossless.lanes import LANES, Floats
from lfpcodec.coding.lossless.levels import Scale
from lfpcodec.coding.lossless.syntax import Box, PlaneHeader
from lfpcodec.coding.picture import WORKING_DEPTH, Plane
from lfpcodec.decoder.format1.learner import Band, Learner
from lfpcodec.decoder.format1.ranks import Ranks
from lfpcodec.decoder.format1.wavefront import MAX_ROWS
from lfpcodec.video.geometry import Geometry

MAX_STRANDS = 8
"""A strand is a run of bands that one learner codes in turn. The geometry fixes their number."""
_SMALLEST_SHARED = 40_000
"""Frames with fewer pixels have one strand."""


class CodedPlane(NamedTuple):
    samples: NDArray[Any]
    errors: Floats  # of the least-squares predictions, in the plane's scale
    first: Plane | None  # its FIRST guide
    header: PlaneHeader


def spread_gain(scale: Scale) -> np.float32:
    """The SPREAD guide is errors' sizes times this."""
    return np.float32(64 >> max(scale.peak.bit_length() - 10, 0))


def _resample(plane: NDArray[Any], down: int, across: int, area: tuple[slice, ...]) -> NDArray[Any]:
    """An area of a plane, after halving it `down` times and `across` times. Negative counts double it."""
    for axis, (shift, part) in enumerate(zip((down, across), area, strict=True)):
        if shift > 0:
            first, end, length = part.start << shift, part.stop << shift, plane.shape[axis]
            plane = plane.swapaxes(0, axis)[first:end].astype(np.float32, copy=False)
            plane = np.concatenate([plane, *[plane[-1:]] * (end - length)]) if end > length else plane
            for _ in range(shift):
                plane = (plane[::2] + plane[1::2]) * np.float32(0.5)
        else:
            plane = plane.swapaxes(0, axis)[np.arange(part.start, part.stop) >> -shift if shift else part]
        plane = plane.swapaxes(0, axis)
    return plane


class PlaneCoder:
    """One plane of a segment's frames."""

    def __init__(self, geometry: Geometry, number: int, design: Design, tables: Mapping[str, Any]) -> None:
        self._geometry, self._number, self._design = geometry, number, design
        self._new_learner = partial(Learner, design, tables=tables)
        pairs = -(-geometry.height // (2 * MAX_ROWS))
        self._strands = min(2 * pairs, MAX_STRANDS) if geometry.height * geometry.width >= _SMALLEST_SHARED else 1
        self._ranks = Ranks(Scale(geometry.bit_depth, 0))
        self._kind: Kind | None = None
        self._learners: list[Learner] = []

    def code(
        self,
        header: PlaneHeader,
        pictures: Mapping[Guide, Plane],
        earlier: Sequence[CodedPlane],
        next_chunk: Callable[[], bytes],
        pool: Executor,
    ) -> CodedPlane:
        """Decodes the next chunks. `pictures` is the guides from other frames, if any."""
        samples, box, scale = header.background.copy(), header.box, header.scale
        errors, kind = (
            np.zeros(samples.shape, np.float32),
            Kind(bool(pictures), min(self._number, 2), (Guide.PREDICTOR,)),
        )
        if self._ranks.scale is not scale:
            self._ranks = Ranks(scale)
        if kind != self._kind:
            self._kind, self._learners = kind, [self._new_learner(kind) for _ in range(self._strands)]
        boxes = self._split(box)
        chunks, run = [next_chunk() for _ in boxes], -(-len(boxes) // self._strands)

        def code_strand(strand: int) -> None:
            for number in range(strand * run, min((strand + 1) * run, len(boxes))):
                band = self._band(kind, header._replace(box=boxes[number]), pictures, earlier)
                values, predictions = self._learners[strand].decode(band, chunks[number])
                boxes[number].of(samples)[:] = self._ranks.to_samples(values)
                np.subtract(values, predictions, out=boxes[number].of(errors))

        list(pool.map(code_strand, range(self._strands)))
        return CodedPlane(samples, errors, pictures.get(Guide.FIRST), header)

    def _split(self, box: Box) -> list[Box]:
        """Bands of whole blocks of rows, as many for each strand."""
        blocks = -(-box.height // LANES)
        count = min(-(-box.height // (MAX_ROWS * self._strands)) * self._strands, blocks)
        edges = [-(-blocks * number // count) * LANES for number in range(count)]
        return [Box(box.top + top, box.left, end - top, box.width) for top, end in pairwise([*edges, box.height])]

    def _band(
        self,
        kind: Kind,
        header: PlaneHeader,
        pictures: Mapping[Guide, Plane],
        earlier: Sequence[CodedPlane],
    ) -> Band:
        (background, box, active, scale), guides = header, list_guides(self._design, kind)
        rows, columns = area = tuple(
            slice(max(start - REACH, least), min(start + length + REACH, least + most))
            for start, length, least, most in zip(box[:2], box[2:], active[:2], active[2:], strict=True)
        )
        stack = np.zeros((len(guides), rows.stop - rows.start, columns.stop - columns.start), np.float32)
        for guide, out in zip(guides, stack, strict=True):
            if guide == Guide.STILL or (guide == Guide.FIRST and not kind.inter):
                self._ranks.from_samples(background[area], out)
            elif guide == Guide.SPREAD:
                np.divide(pictures[guide][area], spread_gain(scale), out=out)
            elif guide in pictures:
                self._ranks.from_picture(pictures[guide][area], out)
            elif guide != Guide.SOURCE:
                out[:] = self._from_earlier(guide, earlier, area)
        return Band(stack, (rows.start, columns.start), *box, scale.peak, scale.max_error)

    def _from_earlier(self, guide: Guide, earlier: Sequence[CodedPlane], area: tuple[slice, ...]) -> NDArray[Any]:
        """A guide from another plane of this frame, roughly in the scale of that plane's levels."""
        number = 0 if guide < Guide.OTHER else self._number - 1
        plane, subsampling = earlier[number], self._geometry.subsampling
        down, across = (own - other for own, other in zip(subsampling[self._number], subsampling[number], strict=True))
        gain = 2.0 ** min(plane.header.scale.peak.bit_length() - self._geometry.bit_depth, 0)
        if guide in (Guide.LUMA, Guide.OTHER):
            values = plane.samples
        elif guide in (Guide.LUMA_FIRST, Guide.OTHER_FIRST):
            assert plane.first is not None
            values, gain = plane.first, gain * 2.0 ** (self._geometry.bit_depth - WORKING_DEPTH)
        else:
            values, gain = np.abs(plane.errors) if guide == Guide.LUMA_SPREAD else plane.errors, 1.0
        scaled: Floats = _resample(values, down, across, area) * np.float32(gain)
        return scaled
