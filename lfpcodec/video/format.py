"""All that holds for a whole video, besides its samples."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from fractions import Fraction
from typing import Literal

from lfpcodec.errors import SettingsError
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.pixel_formats import PixelFormat, format_name, pixel_format, planar

Scan = Literal["progressive", "top-first", "bottom-first", "mixed", "unknown"]
Siting = Literal["center", "left", "top-left"]
ColorRange = Literal["unknown", "limited", "full"]
Documents = tuple[tuple[str, bytes], ...]

MAX_DOCUMENTS, MAX_DOCUMENT_BYTES = 64, 1 << 24
UNSPECIFIED = 2
ASSUMED_RATE = Fraction(25)
MAX_RATIO_TERM = (1 << 31) - 1
"""The largest numerator or denominator of a rate, an aspect ratio or a time base."""
_TAG_NAMES = {
    "scan": "field order",
    "color_range": "colour range",
    "color_primaries": "colour tags",
    "color_transfer": "colour tags",
    "color_matrix": "colour tags",
    "display_matrix": "rotation",
    "y4m_header": "Y4M header",
}


@dataclass(frozen=True)
class VideoFormat:
    """A video's geometry, timing and tags. None means that the source doesn't say."""

    geometry: Geometry
    frame_rate: Fraction | None = None
    time_base: Fraction | None = None
    """Seconds in a unit of the frames' timestamps. Without it, frames have none and follow `frame_rate`."""
    aspect_ratio: Fraction | None = None
    """A pixel's width over its height."""
    scan: Scan = "progressive"
    chroma_siting: Siting = "center"
    color_range: ColorRange = "unknown"
    color_primaries: int = UNSPECIFIED
    """This and the next two are code points of ITU-T H.273."""
    color_transfer: int = UNSPECIFIED
    color_matrix: int = UNSPECIFIED
    display_matrix: tuple[int, ...] | None = None
    """Rotation and mirroring, as the nine integers of an MP4 track header."""
    y4m_header: bytes | None = None
    """The first line of a Y4M source, without its line feed."""
    raw_format: str | None = None
    """The pixel format of a raw source."""
    documents: Documents = field(default=(), repr=False)
    """Named data about the source, which a stream's header keeps for the writers that understand it."""

    @classmethod
    def of(
        cls, width: int, height: int, pix_fmt: str = "yuv420p", fps: Fraction | float | str | None = None
    ) -> VideoFormat:
        """Describes a video by its size, its pixel format as FFmpeg names it, and its rate."""
        layout = pixel_format(pix_fmt)
        if layout is None:
            raise SettingsError(f"{pix_fmt!r} is no pixel format that lfpcodec reads; try yuv420p, gray or rgb24")
        geometry = layout.geometry(width, height)
        if geometry.problem:
            raise SettingsError(geometry.problem)
        return cls(geometry, parse_rate(fps), color_range="full" if pix_fmt.startswith("yuvj") else "unknown")

    @property
    def raw_layout(self) -> PixelFormat:
        """How a raw file holds the frames: as a raw source did, and otherwise planar."""
        return pixel_format(self.raw_format or format_name(self.geometry) or "") or planar(self.geometry)

    @property
    def nominal_rate(self) -> Fraction:
        """The frame rate, or 25 where it is unknown."""
        return self.frame_rate or ASSUMED_RATE

    @property
    def usual_duration(self) -> int:
        """How long a frame is shown if the rate is steady, in whole units of `time_base`."""
        return int(1 / (self.nominal_rate * self.time_base)) if self.time_base else 1

    def regular_timestamp(self, index: int) -> int:
        """When a frame is shown if the rate is steady, in units of `time_base`.

        Streams store times as changes to this and to `usual_duration`, so both are part of the stream format.
        """
        return int(index / (self.nominal_rate * self.time_base) + Fraction(1, 2)) if self.time_base else index

    @property
    def problem(self) -> str | None:
        """Why such a video can't be coded, or None if it can."""
        for ratio in (self.frame_rate, self.time_base, self.aspect_ratio):
            if ratio is not None and (ratio <= 0 or max(ratio.numerator, ratio.denominator) > MAX_RATIO_TERM):
                return f"a rate or aspect ratio must be positive, with terms up to {MAX_RATIO_TERM}, not {ratio}"
        if not all(0 <= code <= 255 for code in (self.color_primaries, self.color_transfer, self.color_matrix)):
            return "colour tags must be from 0 to 255"
        matrix = self.display_matrix
        if matrix is not None and (len(matrix) != 9 or not all(-(1 << 31) <= entry < 1 << 31 for entry in matrix)):
            return "a display matrix must be nine 32-bit integers"
        if len(self.documents) > MAX_DOCUMENTS or sum(len(data) for _, data in self.documents) > MAX_DOCUMENT_BYTES:
            return f"its metadata is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB, in {MAX_DOCUMENTS} parts"
        return self.geometry.problem


def differences(first: VideoFormat, second: VideoFormat) -> list[str]:
    """What two formats differ in, in a user's words."""
    names = (tag.name for tag in fields(VideoFormat) if getattr(first, tag.name) != getattr(second, tag.name))
    return list(dict.fromkeys(_TAG_NAMES.get(name, name.replace("_", " ")) for name in names))


def parse_rate(fps: Fraction | float | str | None) -> Fraction | None:
    """Reads 30, `30000/1001` or `30000:1001`. The rounded NTSC rates, such as 29.97, mean the exact ones."""
    if fps is None:
        return None
    try:
        rate = Fraction(fps) if isinstance(fps, Fraction) or "/" in str(fps) else _rate_from_text(str(fps))
    except (ValueError, ZeroDivisionError, OverflowError):
        rate = Fraction(0)
    if rate <= 0 or max(rate.numerator, rate.denominator) > MAX_RATIO_TERM:
        raise SettingsError(f"fps must be a positive number or ratio, such as 25 or 30000/1001, not {fps}")
    return rate


def _rate_from_text(text: str) -> Fraction:
    if ":" in text:
        return Fraction(text.replace(":", "/"))
    rate = float(text)
    exact = (Fraction(whole * 1000, 1001) for whole in (24, 30, 48, 60, 120))
    return next((ntsc for ntsc in exact if abs(ntsc - rate) < 0.005), Fraction(rate).limit_denominator(100_000))
