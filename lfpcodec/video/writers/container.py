"""Writes video containers through PyAV, in a lossless codec unless another is asked for."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import IO, cast

import av
import av.filter
from av.container import OutputContainer

from lfpcodec.errors import OutputError
from lfpcodec.video.av_planes import RANGES
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.pixel_formats import describe, holds
from lfpcodec.video.writers.base import VideoWriter

H264 = ("libx264", "libx264rgb")
LOSSLESS_CODECS = {
    "mkv": ("ffv1", *H264),
    "mov": (*H264, "png"),
    "mp4": (*H264, "png", "ffv1"),
    "avi": ("ffv1", *H264, "png"),
    "nut": ("ffv1", *H264, "png"),
    "webm": ("libvpx-vp9",),
}
"""What each container takes, in order of preference."""

_FIELD_ORDERS = {"progressive": 1, "top-first": 4, "bottom-first": 5}
_FIRST_FIELDS = {"top-first": "tff", "bottom-first": "bff"}


@dataclass(frozen=True)
class Codec:
    """An FFmpeg encoder, with the pixel format and options to give it."""

    name: str
    pix_fmt: str
    options: Mapping[str, str] = field(default_factory=dict)


def find_pix_fmt(codec: str, geometry: Geometry) -> str | None:
    """One of an encoder's pixel formats that holds such frames exactly."""
    try:
        formats = av.Codec(codec, "w").video_formats or []
    except ValueError:
        return None
    return next((format.name for format in formats if holds(format.name, geometry)), None)


def lossless_codec(extension: str, video: VideoFormat) -> Codec | None:
    """The codec from which the same planes come back, if the container takes one."""
    names = LOSSLESS_CODECS[extension]
    if video.aspect_ratio not in (None, 1):  # PyAV can put this in H.264, but not in most containers
        names = tuple(sorted(names, key=lambda name: name not in H264))
    for name in names:
        options, pix_fmt = _lossless_options(name, video), find_pix_fmt(name, video.geometry)
        if pix_fmt and options is not None:
            return Codec(name, pix_fmt, options)
    return None


def _lossless_options(codec: str, video: VideoFormat) -> dict[str, str] | None:
    geometry, interlaced = video.geometry, video.scan in _FIRST_FIELDS
    down, across = max(geometry.subsampling)
    even = geometry.width % (1 << across) == geometry.height % (1 << down + interlaced) == 0
    if codec in H264:  # its decoder turns grey into 4:2:0
        fields = {"flags": "+ildct", "x264-params": f"{_FIRST_FIELDS[video.scan]}=1"} if interlaced else {}
        return {"qp": "0", **fields} if even and len(geometry.shapes) > 1 else None
    if codec == "ffv1":  # level 3 has checksums, but its slices lose samples of tiny or odd frames
        return {"level": "3" if even and min(geometry.width, geometry.height) >= 16 else "1"}
    if codec == "libvpx-vp9":  # its decoder drops alpha
        return {"lossless": "1"} if len(geometry.shapes) == 3 else None
    return {}


class AvWriter(VideoWriter):
    def __init__(self, container: OutputContainer, video: VideoFormat, codec: Codec, extension: str) -> None:
        super().__init__(video)
        self._container, self._pix_fmt, self._steady = container, codec.pix_fmt, extension == "avi"
        self._start: int | None = None
        self._durations: dict[int | None, int] = {}
        self._field_marker: av.filter.Graph | None = None
        bare = extension in ("avi", "nut")
        self._leave_out(
            aspect_ratio=codec.name in ("ffv1", "libvpx-vp9") and extension != "mp4",
            rotation=bare,
            color=bare and codec.name == "ffv1",
        )
        self._stream = cast(av.VideoStream, container.add_stream(codec.name, video.nominal_rate, dict(codec.options)))
        self._stream.set_display_matrix(video.display_matrix)
        context = self._stream.codec_context
        context.width, context.height, context.pix_fmt = video.geometry.width, video.geometry.height, codec.pix_fmt
        self._stream.time_base = context.time_base = (not self._steady and video.time_base) or 1 / video.nominal_rate
        context.color_range, context.colorspace = RANGES.index(video.color_range), video.color_matrix
        context.color_primaries, context.color_trc = video.color_primaries, video.color_transfer
        context.field_order = _FIELD_ORDERS.get(video.scan, 0)
        if video.aspect_ratio:
            context.sample_aspect_ratio = video.aspect_ratio

    def write(self, frame: Frame) -> None:
        if self._steady:
            self._leave_out_timestamp(frame)
            frame = replace(frame, pts=None)
        picture = frame.to_av(self._pix_fmt)
        time = picture.pts or 0
        if self._start is None:  # an excerpt starts at time zero
            self._start = time if frame.index else 0
        picture.pts = time - self._start
        self._durations[picture.pts] = picture.duration
        self.encode(self._mark_fields(picture) if self.video.scan in _FIRST_FIELDS else picture)

    def encode(self, picture: av.VideoFrame | None) -> None:
        """Takes a frame, or None after the last."""
        for packet in self._stream.encode(picture):
            packet.duration = self._durations.pop(packet.pts, 0)
            self._container.mux(packet)

    def _mark_fields(self, picture: av.VideoFrame) -> av.VideoFrame:
        """Only a filter can set a frame's interlacing flags."""
        if self._field_marker is None:
            graph = self._field_marker = av.filter.Graph()
            source = graph.add(
                "buffer",
                f"video_size={picture.width}x{picture.height}:pix_fmt={self._pix_fmt}:time_base={picture.time_base}"
                f":colorspace={picture.colorspace}:range={picture.color_range}",
            )
            graph.link_nodes(source, graph.add("setfield", _FIRST_FIELDS[self.video.scan]), graph.add("buffersink"))
        self._field_marker.vpush(picture)
        return self._field_marker.vpull()


@contextmanager
def create_container(file: IO[bytes], video: VideoFormat, extension: str, codec: Codec) -> Iterator[AvWriter]:
    fragmented = extension in ("mov", "mp4") and not file.seekable()
    options = {"movflags": "frag_keyframe+empty_moov"} if fragmented else {}
    container = av.open(file, "w", format="matroska" if extension == "mkv" else extension, container_options=options)
    try:
        writer = AvWriter(container, video, codec, extension)
        yield writer
        writer.encode(None)
        container.close()
    except (av.FFmpegError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise OutputError(f"can't write {describe(video.geometry)} as {codec.name} in .{extension}: {cause}") from error
    finally:
        with suppress(av.FFmpegError, OSError):
            container.close()
