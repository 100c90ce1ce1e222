"""How a video's rotation and mirroring turn its stored frames into what a player shows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from lfpcodec.video.format import VideoFormat


@dataclass(frozen=True)
class Orientation:
    """One of the eight ways to lay a rectangle on its axes. The flips come after the transposition."""

    transposed: bool = False
    flips_rows: bool = False
    flips_columns: bool = False

    @classmethod
    def of(cls, video: VideoFormat) -> Orientation:
        """A display matrix that turns by anything but right angles counts as none."""
        a, b, _, c, d, *_ = video.display_matrix or (1, 0, 0, 0, 1)
        straight, crossed = abs(a) + abs(d), abs(b) + abs(c)
        if 100 * crossed < straight:
            return cls(False, d < 0, a < 0)
        return cls(True, b < 0, c < 0) if 100 * straight < crossed else cls()

    @property
    def inverse(self) -> Orientation:
        return Orientation(True, self.flips_columns, self.flips_rows) if self.transposed else self

    def apply(self, image: NDArray[Any]) -> NDArray[Any]:
        """A view of a plane, or of [rows, columns, channels]."""
        image = image.swapaxes(0, 1) if self.transposed else image
        return image[:: -1 if self.flips_rows else 1, :: -1 if self.flips_columns else 1]

    def turned(self, video: VideoFormat) -> VideoFormat:
        """The format of a video after `apply` on each plane."""
        geometry, aspect_ratio = video.geometry, video.aspect_ratio
        if self.transposed:
            subsampling = tuple((across, down) for down, across in geometry.subsampling)
            geometry = replace(geometry, width=geometry.height, height=geometry.width, subsampling=subsampling)
            aspect_ratio = aspect_ratio and 1 / aspect_ratio
        return replace(video, geometry=geometry, aspect_ratio=aspect_ratio, display_matrix=None)


def image_shape(video: VideoFormat) -> tuple[int, ...]:
    """The shape of what `Frame.to_ndarray` gives."""
    geometry = Orientation.of(video).turned(video).geometry
    channels = len(geometry.subsampling)
    return (geometry.height, geometry.width, channels)[: 3 if channels > 1 else 2]
