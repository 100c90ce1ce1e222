"""Deep samples often use a small part of their range, so lossy coding stretches that part over all of it."""

from typing import NamedTuple

import numpy as np

from lfpcodec.fields import FieldReader, varint
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.samples import Samples


class Stretch(NamedTuple):
    """A segment's sample `s` is coded as `(s - low) << shift`, with a `low` for each plane, if there are any."""

    shift: int = 0
    lows: tuple[int, ...] = ()

    def holds(self, planes: Samples, geometry: Geometry) -> bool:
        width = geometry.peak >> self.shift
        return all(
            low <= plane.min() and plane.max() <= low + width for plane, low in zip(planes, self.lows, strict=False)
        )

    def apply(self, planes: Samples) -> Samples:
        """For planes that it `holds`."""
        return tuple(plane - low << self.shift for plane, low in zip(planes, self.lows, strict=False)) or planes

    def undo(self, planes: Samples, geometry: Geometry) -> Samples:
        half, width = 1 << self.shift >> 1, geometry.peak >> self.shift
        narrow = (np.minimum(plane.astype(np.int32) + half >> self.shift, width) for plane in planes)
        return tuple((plane + low).astype(np.uint16) for low, plane in zip(self.lows, narrow, strict=False)) or planes

    def to_bytes(self) -> bytes:
        """What precedes the key frame's payload."""
        return varint(self.shift, *self.lows) if self.lows else b""


def read_stretch(fields: FieldReader, geometry: Geometry) -> Stretch:
    shift = fields.varint(geometry.bit_depth - 1, "the samples' shift")
    most = geometry.peak - (geometry.peak >> shift)
    return Stretch(shift, tuple(fields.varint(most, "the lowest sample") for _ in geometry.shapes))
