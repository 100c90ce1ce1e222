"""Checks a stream, alone or against the video that it was made from."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from itertools import zip_longest

import numpy as np

from lfpcodec.bitstream.limits import MAX_PIXELS
from lfpcodec.decoder.files import StreamReader
from lfpcodec.errors import LfpError, StreamError, switch
from lfpcodec.files import PathOrFile, create_output, name_of, path_of
from lfpcodec.video.array_layout import ARRAY, gives_layout
from lfpcodec.video.format import VideoFormat, differences
from lfpcodec.video.frame import Frame
from lfpcodec.video.pixel_formats import describe, format_name
from lfpcodec.video.readers.base import VideoReader
from lfpcodec.video.readers.inputs import RAW_SUFFIXES, open_video
from lfpcodec.video.records import Comparison, Record, held
from lfpcodec.video.writers.outputs import EXTENSIONS
from lfpcodec.video.y4m_header import spell_header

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
    notes: tuple[str, ...] = ()
    """What has been proved of the rest of the source, as sentences."""


def verify(
    stream: PathOrFile | StreamReader,
    source: PathOrFile | VideoReader | None = None,
    *,
    on_frame: Callable[[Frame], object] | None = None,
    max_pixels: int = MAX_PIXELS,
    framemd5: PathOrFile | None = None,
    overwrite: bool = False,
) -> Verification:
    """Decodes without writing. Raises `StreamError` on damage, and `MismatchError` if the source's samples differ.

    A near-lossless stream may differ by its bound. A raw source is read in the stream's size and pixel format.
    A damaged source is compared by its whole frames, and the rest of it counts as missing. `framemd5` gets the hashes
    that FFmpeg would write for the source, worked out from the stream.
    """
    with ExitStack() as stack:
        reader = (
            stream
            if isinstance(stream, StreamReader)
            else stack.enter_context(StreamReader(stream, max_pixels=max_pixels))
        )
        original = source if isinstance(source, VideoReader) else None
        if source is not None and not isinstance(source, VideoReader):
            original = stack.enter_context(_open_source(source, reader.video))
        items = _items(reader)
        if framemd5 is not None:
            from lfpcodec.video.writers.framemd5 import hashing

            inputs = [*reader.files, *(original.files if original else ())]
            file = stack.enter_context(create_output(framemd5, switch("overwrite", overwrite), inputs))
            hashes = hashing(file, reader.video, reader.channels, original.decoded_as if original else None)
            items = stack.enter_context(hashes).passing(items)
        if original is None:
            return Verification(sum(1 for _ in _frames(items, lambda _: None, on_frame)), None, ())
        if path := path_of(reader.files[0]):
            original.pass_over(path)
        others = original.comparison(reader.channels)
        return _compare(reader, _frames(items, lambda record: others.add(record, False), on_frame), original, others)


def _items(reader: VideoReader) -> Iterator[Frame | Record]:
    yield from reader.with_records()
    yield from reader.appendix()
    if isinstance(reader, StreamReader) and reader.repairs:
        raise StreamError(f"{reader.repairs[0]}; decode gives every frame, but replace the file")


def _frames(
    items: Iterator[Frame | Record],
    on_record: Callable[[Record], object],
    on_frame: Callable[[Frame], object] | None = None,
) -> Iterator[Frame]:
    for item in items:
        if isinstance(item, Record):
            on_record(item)
            continue
        yield item
        if on_frame:
            on_frame(item)


def _open_source(source: PathOrFile, video: VideoFormat) -> VideoReader:
    geometry = video.geometry
    if name_of(source).lower().endswith(RAW_SUFFIXES) or (video.raw_format and not _is_self_describing(source)):
        size, pix_fmt = (geometry.width, geometry.height), video.raw_format or format_name(geometry)
        return open_video(source, size=size, pix_fmt=pix_fmt, salvage=True)
    return open_video(source, salvage=True)


def _is_self_describing(source: PathOrFile) -> bool:
    path = path_of(source)
    return path is not None and path.suffix.lower()[1:] in EXTENSIONS


def _compare(reader: StreamReader, frames: Iterator[Frame], source: VideoReader, others: Comparison) -> Verification:
    if source.geometry != reader.geometry:
        raise MismatchError(
            f"{reader.name} is {describe(reader.geometry)}, but {source.name} is {describe(source.geometry)}"
        )
    bound, count, worst = reader.header.parameters.max_error, 0, 0
    missing = dict.fromkeys(_missing_tags(reader.video, source.video))
    last = None
    for decoded, original in zip_longest(frames, _frames(_items(source), lambda record: others.add(record, True))):
        if decoded is None or original is None:
            shorter, longer = (reader, source) if decoded is None else (source, reader)
            raise _mismatch(f"{shorter.name} ends after {count:,} frames, but {longer.name} goes on", source)
        pairs = zip(decoded.planes, original.planes, strict=True)
        worst = max(worst, *(int(np.abs(np.subtract(a, b, dtype=np.int32)).max()) for a, b in pairs))
        if worst > (bound or 0):
            reason = ", and it was coded lossily" if bound is None else ""
            raise _mismatch(
                f"frame {count} of {reader.name} differs from {source.name} by up to {worst}{reason}", source
            )
        if original.pts is not None and abs(original.time - decoded.time) > _TIME_TOLERANCE:
            missing["timestamps"] = None
        if original.y4m_parameters not in (b"", decoded.y4m_parameters):
            missing["FRAME parameters"] = None
        count, last = count + 1, (decoded, original)
    if last and last[1].duration and abs(_seconds_shown(last[0]) - _seconds_shown(last[1])) > _TIME_TOLERANCE:
        missing["the last frame's duration"] = None  # each of the others lasts until the next
    if source.damage:
        missing["its damaged part"] = None
    precision = [f"the full precision of {source.inexact}"] if source.inexact else []
    extras = [*others.missing(), *(name for name in source.extras if name not in held(source.channels))]
    return Verification(count, worst, (*dict.fromkeys(extras), *precision, *missing), tuple(others.notes))


def _mismatch(finding: str, source: VideoReader) -> MismatchError:
    return MismatchError("; ".join([finding, *source.damage[:1]]))


def _seconds_shown(frame: Frame) -> float:
    video = frame.video
    return float(frame.duration * video.time_base if frame.duration and video.time_base else 1 / video.nominal_rate)


def _missing_tags(kept: VideoFormat, source: VideoFormat) -> list[str]:
    """Every field of the source's format counts, unless it says nothing or is only a way to store the frames."""
    untagged = VideoFormat(source.geometry, y4m_header=spell_header(source))
    unset = {tag.name for tag in fields(source) if getattr(source, tag.name) == getattr(untagged, tag.name)}
    ignored = {name: getattr(kept, name) for name in (*unset, "time_base", "raw_format", "documents")}
    lacking = [name for name, data in source.documents if (name, data) not in kept.documents]
    documents = [f"its {name}" for name in lacking if not (name == ARRAY and gives_layout(kept, source))]
    return differences(kept, replace(source, **ignored)) + documents
