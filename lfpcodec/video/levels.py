"""What a plane's samples stand for, by depth and range, as ITU-T H.273 defines it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.video.format import VideoFormat
from lfpcodec.video.packing import sample_type


class Levels(NamedTuple):
    """`zero` is black, or no colour. `span` reaches from black to white, or across all colours."""

    bit_depth: int
    zero: int
    span: int

    @classmethod
    def full(cls, bit_depth: int) -> "Levels":
        return cls(bit_depth, 0, (1 << bit_depth) - 1)


def is_limited(video: VideoFormat) -> bool:
    """As players take it: RGB is never limited, YUV is unless it says otherwise, and grey only if it says so."""
    if video.geometry.rgb or video.color_range == "full":
        return False
    return video.color_range == "limited" or len(video.geometry.subsampling) > 2


def plane_levels(video: VideoFormat) -> tuple[Levels, ...]:
    depth, count = video.geometry.bit_depth, len(video.geometry.subsampling)
    full, shift = Levels.full(depth), depth - 8
    luma = Levels(depth, 16 << shift, 219 << shift) if is_limited(video) else full
    chroma = Levels(depth, 128 << shift, 224 << shift if is_limited(video) else full.span)
    return ((luma, full) if count < 3 else (full,) * 4 if video.geometry.rgb else (luma, chroma, chroma, full))[:count]


def rescale(plane: NDArray[Any], source: Levels, target: Levels) -> NDArray[Any]:
    """The nearest samples that stand for the same values."""
    if source == target:
        return plane
    table = (np.arange(1 << source.bit_depth) - source.zero) * target.span / source.span + target.zero
    table = np.floor(table + 0.5).clip(0, (1 << target.bit_depth) - 1).astype(sample_type(target.bit_depth))
    return np.asarray(table.take(plane, mode="clip"))
