"""What is kept of past frames. All of it is aligned with the last frame, so one motion field moves it all."""

from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np

from lfpcodec.coding.inter.estimation import Field
from lfpcodec.coding.inter.overlap import warp
from lfpcodec.coding.lossless.design import Design
from lfpcodec.coding.lossless.guides import HISTORY, Guide
from lfpcodec.coding.picture import PEAK, Picture, Plane, to_picture, to_samples
from lfpcodec.decoder.format1.planes import CodedPlane, spread_gain
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.samples import Samples

Pictures = list[dict[Guide, Plane]]
"""For each plane, its guides from other frames."""


class History:
    """The frames of one segment that are already coded."""

    def __init__(self, geometry: Geometry, design: Design) -> None:
        self._geometry, self._guides = geometry, (Guide.FIRST, *HISTORY[: design.history])
        self._pictures: Pictures = []
        self.samples: Samples = ()
        self.picture: Picture = ()
        """The last frame. Both are empty before the key frame."""

    def replace(self, picture: Picture) -> None:
        """Puts the predictor's picture in the place of every past frame."""
        self.samples = to_samples(picture, self._geometry.bit_depth)
        for guides, plane in zip(self._pictures, picture, strict=True):
            guides.update({guide: plane for guide in guides if guide != Guide.SPREAD})

    def move(self, field: Field | None, pool: Executor) -> Pictures:
        """The next frame's guides."""
        if field is None or not field.any():
            return self._pictures
        jobs = [
            {guide: pool.submit(warp, plane, field, subsampling) for guide, plane in guides.items()}
            for guides, subsampling in zip(self._pictures, self._geometry.subsampling, strict=True)
        ]
        return [{guide: job.result() for guide, job in plane.items()} for plane in jobs]

    def add(self, frame: Sequence[CodedPlane], moved: Pictures) -> None:
        """Takes a coded frame, with the guides that it had. A repeated frame has none, and changes nothing."""
        self.samples = tuple(plane.samples for plane in frame)
        self.picture = to_picture(self.samples, self._geometry.bit_depth)
        if self._pictures and not moved[0]:
            return
        self._pictures = []
        for plane, picture, old in zip(frame, self.picture, moved, strict=True):
            new = {Guide.FIRST: picture, Guide.SECOND: old.get(Guide.FIRST, picture)}
            if Guide.AVERAGE in self._guides:
                average = old.get(Guide.AVERAGE, picture)
                new[Guide.AVERAGE] = average + ((picture - average + 2) >> 2)
            if Guide.SPREAD in self._guides:
                size = np.minimum(np.abs(plane.errors) * spread_gain(plane.header.scale), PEAK).astype(np.int16)
                spread = old.get(Guide.SPREAD, size)
                new[Guide.SPREAD] = spread + ((size - spread) >> 2)
            self._pictures.append({guide: plane.header.active.extend(new[guide]) for guide in self._guides})
