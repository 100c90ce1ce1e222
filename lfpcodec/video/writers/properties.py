"""What a video has besides its samples. A writer says which of these it keeps, and the rest are named as left out."""

from collections.abc import Collection
from dataclasses import fields
from enum import StrEnum

from lfpcodec.video.format import VideoFormat
from lfpcodec.video.pixel_formats import FULL

UPRIGHT = (1 << 16, 0, 0, 1 << 16)
"""The entries of a display matrix that turn and scale, when they do neither."""


class Property(StrEnum):
    """Each value is what messages call it."""

    ASPECT_RATIO = "aspect ratio"
    ROTATION = "rotation"
    FIELD_ORDER = "field order"
    CHROMA_SITING = "chroma siting"
    COLOR_RANGE = "colour range"
    COLOR_TAGS = "colour tags"
    FRAME_RATE = "frame rate"
    TIMESTAMPS = "variable timestamps"
    FINE_TIMESTAMPS = "timestamps finer than a millisecond"
    LAST_DURATION = "the last frame's duration"
    DISORDER = "repeated or backward timestamps"


FIELDS = {
    "aspect_ratio": Property.ASPECT_RATIO,
    "display_matrix": Property.ROTATION,
    "scan": Property.FIELD_ORDER,
    "chroma_siting": Property.CHROMA_SITING,
    "color_range": Property.COLOR_RANGE,
    "color_primaries": Property.COLOR_TAGS,
    "color_transfer": Property.COLOR_TAGS,
    "color_matrix": Property.COLOR_TAGS,
    "frame_rate": Property.FRAME_RATE,
}
"""The property that each field of `VideoFormat` belongs to."""

_SPELLINGS = {"geometry", "time_base", "y4m_header", "raw_format"}
"""Fields that only say how a file laid out what the others hold."""


def left_out(video: VideoFormat, kept: Collection[str]) -> list[str]:
    """What the video states and isn't in `kept`. A document, or a field with no property, goes by its own name."""
    defaults, names = {field.name: field.default for field in fields(video)}, []
    for name in dict.fromkeys([*FIELDS, *defaults]):
        if name == "documents":
            names += [title for title, _ in video.documents]
        elif name not in _SPELLINGS and getattr(video, name) != defaults[name] and _matters(video, name):
            names.append(str(FIELDS.get(name, name.replace("_", " "))))
    return [name for name in dict.fromkeys(names) if name not in kept]


def linear_part(video: VideoFormat) -> tuple[int, ...]:
    """The four entries of the display matrix that turn, mirror and scale."""
    return (*video.display_matrix[:2], *video.display_matrix[3:5]) if video.display_matrix else UPRIGHT


def _matters(video: VideoFormat, name: str) -> bool:
    """Whether a field that differs from its default says anything about such a video."""
    geometry = video.geometry
    return {
        "aspect_ratio": video.aspect_ratio != 1,
        "display_matrix": linear_part(video) != UPRIGHT,
        "scan": video.scan != "unknown",
        "chroma_siting": max(geometry.subsampling) != FULL,
        "color_range": not geometry.rgb,
        "color_matrix": len(geometry.subsampling) > 2 and not geometry.rgb,
    }.get(name, True)
