"""The shape of a frame: all that the coding tools know about a video's format."""

from __future__ import annotations

from dataclasses import dataclass

MAX_SIDE = 16384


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

    @property
    def peak(self) -> int:
        """The largest sample."""
        return (1 << self.bit_depth) - 1

    @property
    def frame_bytes(self) -> int:
        """The size of an uncompressed frame."""
        return sum(rows * columns for rows, columns in self.shapes) * (1 if self.bit_depth == 8 else 2)

    @property
    def problem(self) -> str | None:
        """Why such frames can't be coded, or None if they can."""
        if not (1 <= self.width <= MAX_SIDE and 1 <= self.height <= MAX_SIDE):
            return f"frames must have 1 to {MAX_SIDE} pixels a side, not {self.width}x{self.height}"
        if not 8 <= self.bit_depth <= 16:
            return f"samples must have 8 to 16 bits, not {self.bit_depth}"
        if not 1 <= len(self.subsampling) <= 4 or self.subsampling[0] != (0, 0):
            return "frames must have 1 to 4 planes, the first at full size"
        if not all(0 <= shift <= 2 for pair in self.subsampling for shift in pair):
            return "planes may be subsampled by 1, 2 or 4"
        if self.rgb and self.subsampling not in (((0, 0),) * 3, ((0, 0),) * 4):
            return "RGB frames must have 3 or 4 planes at full size"
        return None
