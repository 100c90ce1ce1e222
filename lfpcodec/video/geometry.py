"""The shape of a frame: all that the coding tools know about a video's format."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Geometry:
    """A frame's size, depth and planes.

    `subsampling` holds one (vertical, horizontal) pair of base-2 logarithms for each plane, so 4:2:0 is
    ((0, 0), (1, 1), (1, 1)). The first plane is luma, or green, at full size.
    """

    width: int
    height: int
    bit_depth: int
    subsampling: tuple[tuple[int, int], ...]
    rgb: bool = False

    @property
    def shapes(self) -> tuple[tuple[int, int], ...]:
        """Each plane's (rows, columns). Subsampled sizes round up."""
        return tuple((-(-self.height >> down), -(-self.width >> across)) for down, across in self.subsampling)
