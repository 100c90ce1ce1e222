"""A video track in a container, through PyAV."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import IO, cast

import av
from av.container import OutputContainer
from av.video.frame import PictureType

from lfpcodec.errors import OutputError
from lfpcodec.video.av_filters import FilterChain
from lfpcodec.video.av_log import logged_errors
from lfpcodec.video.av_planes import CHROMA_LOCATIONS, RANGES
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.pixel_formats import CHROMA, FULL, describe
from lfpcodec.video.tracks.description import Description
from lfpcodec.video.tracks.hdr import add_hdr_stream
from lfpcodec.video.writers.codecs import FIRST_FIELDS, H264, Codec
from lfpcodec.video.writers.kept import container_keeps
from lfpcodec.video.writers.properties import Property

_FIELD_ORDERS = {"progressive": 1, "top-first": 4, "bottom-first": 5}


@contextmanager
def open_container(file: IO[bytes] | str, extension: str, options: Mapping[str, str]) -> Iterator[OutputContainer]:
    """Close it inside the block to hear of errors. After a failure it is closed quietly."""
    container = av.open(file, "w", "matroska" if extension == "mkv" else extension, container_options=dict(options))
    try:
        yield container
    finally:
        with suppress(av.FFmpegError, OSError):
            container.close()


@contextmanager
def explaining(video: VideoFormat, codec: Codec, extension: str) -> Iterator[None]:
    """Reports FFmpeg's failures with the cause from its log, since its error codes seldom tell one."""
    failure: Exception | None = None
    with logged_errors() as log:
        try:
            yield
        except (av.FFmpegError, ValueError, OverflowError) as error:
            if isinstance(error, OSError):
                raise
            failure = error
    if failure:
        cause = log[0][1] if log else "FFmpeg refuses it" if isinstance(failure, av.FFmpegError) else str(failure)
        cause, what = cause.partition("\n")[0].rstrip(".:"), f"{describe(video.geometry)} as {codec.name}"
        raise OutputError(f"can't write {what} in .{extension}: {cause}") from failure


def track_time_base(video: VideoFormat, codec: Codec, extension: str) -> Fraction:
    """The source's, if the track can hold timestamps, and otherwise a frame's length."""
    is_timed = Property.TIMESTAMPS in container_keeps(extension, codec, video)
    return (is_timed and video.time_base) or 1 / video.nominal_rate


class VideoTrack:
    """Adds a stream that is tagged with all that FFmpeg has a place for, and encodes its pictures."""

    def __init__(
        self,
        container: OutputContainer,
        video: VideoFormat,
        codec: Codec,
        time_base: Fraction,
        hdr: Description | None = None,
    ) -> None:
        self._container = container
        self._durations: dict[int | None, int] = {}
        self._waiting: list[av.VideoFrame] = []
        self._delay = 3 if container.format.name in ("mp4", "mov") and codec.name in (*H264, "libx265") else 0
        options = {name: str(value) for name, value in codec.options.items()}
        chroma = max(video.geometry.subsampling)
        if chroma == CHROMA["420"] or (chroma != FULL and video.chroma_siting != "center"):  # else it is a mere default
            options.setdefault("chroma_sample_location", CHROMA_LOCATIONS[video.chroma_siting])
        if hdr:
            self.stream = add_hdr_stream(container, codec.name, hdr, video.nominal_rate, options)
        else:
            self.stream = cast(av.VideoStream, container.add_stream(codec.name, video.nominal_rate, options))
        self.stream.set_display_matrix(video.display_matrix)
        context = self.stream.codec_context
        context.width, context.height, context.pix_fmt = video.geometry.width, video.geometry.height, codec.pix_fmt
        self.stream.time_base = context.time_base = time_base
        context.color_range, context.colorspace = RANGES.index(video.color_range), video.color_matrix
        context.color_primaries, context.color_trc = video.color_primaries, video.color_transfer
        context.field_order = _FIELD_ORDERS.get(video.scan, 0)
        marks = [("setfield", FIRST_FIELDS[video.scan])] if video.scan in FIRST_FIELDS else []
        if ratio := video.aspect_ratio:
            context.sample_aspect_ratio = ratio
            marks.append(("setsar", f"r={ratio}:max={max(ratio.numerator, ratio.denominator)}"))
        self._marker = FilterChain(marks)  # only filters can set these on a picture

    def start(self) -> list[str]:
        """Opens the encoder, and gives the options that it doesn't know."""
        with warnings.catch_warnings(action="ignore"):  # PyAV's about the same options
            self.stream.codec_context.open()
        return list(self.stream.codec_context.options)

    def encode(self, picture: av.VideoFrame) -> None:
        """Takes a picture that is timed in the track's time base."""
        self._durations[picture.pts] = picture.duration
        self._waiting += self._marker.filter(picture)
        while len(self._waiting) > self._delay:
            self._mux(self._waiting.pop(0))

    def flush(self) -> None:
        """MP4 keeps the last frame's duration only if it is also coded last, so no B-frame may come just before."""
        if len(self._waiting) > 2:
            self._waiting[-2].pict_type = PictureType.P
        for picture in (*self._waiting, None):
            self._mux(picture)

    def _mux(self, picture: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(picture):
            packet.duration = self._durations.pop(packet.pts, 0)
            self._container.mux(packet)
