"""Checks a stream, alone or against the video that it was made from."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from lfpcodec.decoder.files import StreamReader
from lfpcodec.errors import LfpError
from lfpcodec.files import PathOrFile, name_of, path_of
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.pixel_formats import describe, format_name
from lfpcodec.video.readers.base import VideoReader
from lfpcodec.video.readers.inputs import RAW_SUFFIXES, open_video
from lfpcodec.video.writers.outputs import EXTENSIONS
from lfpcodec.video.y4m_header import spell_header

_TAGS = {
    "frame_rate": "frame rate",
    "aspect_ratio": "aspect ratio",
    "scan": "field order",
    "chroma_siting": "chroma siting",
    "color_range": "colour range",
    "color_primaries": "colour tags",
    "color_transfer": "colour tags",
    "color_matrix": "colour tags",
    "display_matrix": "rotation",
    "y4m_header": "Y4M header",
}
_TIME_TOLERANCE = 0.001
"""In seconds: Matroska rounds to this."""


class MismatchError(LfpError):
    """A stream's frames are not those of the source."""


@dataclass(frozen=True)
class Verification:
    frames: int
    max_error: int | None
    """The largest difference of any sample from the source's, or None without a source."""
    missing: tuple[str, ...]
    """What the source holds and the stream doesn't. Unless this is empty, deleting the source loses something."""


def verify(
    stream: PathOrFile | StreamReader,
    source: PathOrFile | VideoReader | None = None,
    *,
    on_frame: Callable[[Frame], object] | None = None,
) -> Verification:
    """Decodes without writing. Raises `StreamError` on damage, and `MismatchError` if the source's samples differ.

    A near-lossless stream may differ by its bound. A raw source is read in the stream's size and pixel format.
    """
    with ExitStack() as stack:
        reader = stream if isinstance(stream, StreamReader) else stack.enter_context(StreamReader(stream))
        frames = _reporting(reader, on_frame)
        if source is None:
            return Verification(sum(1 for _ in frames), None, ())
        original = (
            source if isinstance(source, VideoReader) else stack.enter_context(_open_source(source, reader.video))
        )
        return _compare(reader, frames, original)


def _reporting(reader: StreamReader, on_frame: Callable[[Frame], object] | None) -> Iterator[Frame]:
    for frame in reader:
        yield frame
        if on_frame:
            on_frame(frame)


def _open_source(source: PathOrFile, video: VideoFormat) -> VideoReader:
    geometry = video.geometry
    if name_of(source).lower().endswith(RAW_SUFFIXES) or (video.raw_format and not _is_self_describing(source)):
        return open_video(
            source, size=(geometry.width, geometry.height), pix_fmt=video.raw_format or format_name(geometry)
        )
    return open_video(source)


def _is_self_describing(source: PathOrFile) -> bool:
    path = path_of(source)
    return path is not None and path.suffix.lower()[1:] in EXTENSIONS


def _compare(reader: StreamReader, frames: Iterator[Frame], source: VideoReader) -> Verification:
    if source.geometry != reader.geometry:
        raise MismatchError(
            f"{reader.name} is {describe(reader.geometry)}, but {source.name} is {describe(source.geometry)}"
        )
    bound, count, worst = reader.header.parameters.max_error, 0, 0
    missing = dict.fromkeys(_missing_tags(reader.video, source.video))
    for decoded, original in zip_longest(frames, source):
        if decoded is None or original is None:
            shorter, longer = (reader, source) if decoded is None else (source, reader)
            raise MismatchError(f"{shorter.name} ends after {count:,} frames, but {longer.name} goes on")
        pairs = zip(decoded.planes, original.planes, strict=True)
        worst = max(worst, *(int(np.abs(np.subtract(a, b, dtype=np.int32)).max()) for a, b in pairs))
        if worst > (bound or 0):
            reason = ", and it was coded lossily" if bound is None else ""
            raise MismatchError(f"frame {count} of {reader.name} differs from {source.name} by up to {worst}{reason}")
        if original.pts is not None and abs(original.time - decoded.time) > _TIME_TOLERANCE:
            missing["timestamps"] = None
        if original.y4m_parameters not in (b"", decoded.y4m_parameters):
            missing["FRAME parameters"] = None
        count += 1
    precision = [f"the full precision of {source.inexact}"] if source.inexact else []
    return Verification(count, worst, (*source.extras, *precision, *missing))


def _missing_tags(kept: VideoFormat, source: VideoFormat) -> Iterator[str]:
    untagged = VideoFormat(source.geometry, y4m_header=spell_header(source))
    for field, name in _TAGS.items():
        if getattr(source, field) not in (getattr(kept, field), getattr(untagged, field)):
            yield name
