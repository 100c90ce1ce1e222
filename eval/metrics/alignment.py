"""Brings two videos to the same orientation, range and matrix, so that equal pictures have equal samples."""

from dataclasses import replace

from lfpcodec.errors import InputError
from lfpcodec.video.conversion import MATRICES, convert
from lfpcodec.video.format import UNSPECIFIED, VideoFormat
from lfpcodec.video.levels import is_limited
from lfpcodec.video.orientation import Orientation
from lfpcodec.video.pixel_formats import describe
from lfpcodec.video.readers.base import VideoReader
from lfpcodec.video.samples import Samples


class Alignment:
    """Changes only what differs. Full range becomes limited, as that way round no copy's rounding counts as error."""

    def __init__(self, first: VideoReader, second: VideoReader, as_stored: bool = False) -> None:
        one, other = (VideoFormat(reader.geometry) if as_stored else reader.video for reader in (first, second))
        one, other = _completed(one, other), _completed(other, one)
        shown, other_shown = Orientation.of(one), Orientation.of(other)
        self._turns = () if shown == other_shown else (other_shown, shown.inverse)
        for turn in self._turns:
            other = turn.turned(other)
        geometry, layouts = other.geometry, (first.geometry.subsampling, second.geometry.subsampling)
        is_lopsided = any(down != across for layout in layouts for down, across in layout)
        if is_lopsided and shown.transposed != other_shown.transposed and len(layouts[0]) == len(layouts[1]):
            geometry = replace(geometry, subsampling=layouts[0])  # turning 4:2:2 upright resamples its chroma
        if geometry != one.geometry:
            raise InputError(_mismatch(first, second, bool(self._turns)))
        self._sources = one, other
        self._target = replace(one, color_range="limited") if is_limited(other) else one
        differences = {
            "rotation": bool(self._turns),
            "range": is_limited(one) != is_limited(other),
            "matrix": MATRICES.get(one.color_matrix) != MATRICES.get(other.color_matrix),
        }
        self.differences = [name for name, differs in differences.items() if differs]

    def align(self, one: Samples, other: Samples) -> tuple[Samples, Samples]:
        for turn in self._turns:
            other = tuple(turn.apply(plane) for plane in other)
        return convert(one, self._sources[0], self._target), convert(other, self._sources[1], self._target)


def _completed(video: VideoFormat, other: VideoFormat) -> VideoFormat:
    """A raw file, which can't state its range, has the other's. Matrices count only if both videos state theirs."""
    if video.raw_format and video.color_range == "unknown":
        video = replace(video, color_range=other.color_range)
    is_yuv = len(video.geometry.subsampling) > 2 and not video.geometry.rgb
    comparable = is_yuv and {video.color_matrix, other.color_matrix} <= MATRICES.keys()
    return video if comparable else replace(video, color_matrix=UNSPECIFIED)


def _mismatch(first: VideoReader, second: VideoReader, turned: bool) -> str:
    if turned and first.geometry == second.geometry:
        return f"{first.name} and {second.name} are shown at right angles; use --as-stored to ignore their rotation"
    one, other = (
        describe(reader.geometry) + " shown on its side" * (turned and Orientation.of(reader.video).transposed)
        for reader in (first, second)
    )
    return f"{first.name} is {one}, but {second.name} is {other}"
