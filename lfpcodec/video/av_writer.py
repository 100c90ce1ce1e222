"""Writes video containers through PyAV, in a lossless codec unless another is asked for."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import IO, cast

import av

from lfpcodec.errors import OutputError
from lfpcodec.video.av_frames import RANGES, to_av
from lfpcodec.video.base import VideoWriter
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.pixel_formats import describe, holds

CONTAINERS = {
    "mkv": ("matroska", ("ffv1", "png")),
    "mov": ("mov", ("libx264", "libx264rgb", "png", "ffv1")),
    "mp4": ("mp4", ("libx264", "libx264rgb", "png", "ffv1")),
    "avi": ("avi", ("ffv1", "png")),
    "nut": ("nut", ("ffv1", "png")),
    "webm": ("webm", ("libvpx-vp9",)),
}
"""For each extension: FFmpeg's muxer, and the lossless codecs to try, most widely played first."""

_LOSSLESS = {"libx264": {"qp": "0"}, "libx264rgb": {"qp": "0"}, "libvpx-vp9": {"lossless": "1"}}
_FIELD_ORDERS = {"progressive": 1, "top-first": 4, "bottom-first": 5}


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


def lossless_codec(extension: str, geometry: Geometry) -> Codec | None:
    """The codec from which every sample, and nothing more, comes back."""
    planes = len(geometry.subsampling)
    odd = any(geometry.height % (1 << down) or geometry.width % (1 << across) for down, across in geometry.subsampling)
    for name in CONTAINERS[extension][1]:
        if (name == "libx264" and (odd or planes == 1)) or (name == "libvpx-vp9" and planes == 4):
            continue
        if pix_fmt := find_pix_fmt(name, geometry):
            # FFV1's level 3 has checksums, but its slices need some room.
            sliced = name == "ffv1" and min(geometry.width, geometry.height) >= 16
            return Codec(name, pix_fmt, {"level": "3"} if sliced else _LOSSLESS.get(name, {}))
    return None


class AvWriter(VideoWriter):
    def __init__(self, stream: av.VideoStream, video: VideoFormat, codec: Codec, extension: str) -> None:
        super().__init__(video)
        self._stream, self._pix_fmt, self._steady = stream, codec.pix_fmt, extension == "avi"
        self._start: int | None = None
        self._durations: dict[int | None, int] = {}
        self._leave_out(rotation=extension in ("avi", "nut"), color=extension in ("avi", "nut"))

        context = stream.codec_context
        context.width, context.height, context.pix_fmt = video.geometry.width, video.geometry.height, codec.pix_fmt
        stream.time_base = context.time_base = (not self._steady and video.time_base) or 1 / video.nominal_rate
        context.color_range, context.colorspace = RANGES.index(video.color_range), video.color_matrix
        context.color_primaries, context.color_trc = video.color_primaries, video.color_transfer
        context.field_order = _FIELD_ORDERS.get(video.scan, 0)
        if video.aspect_ratio:
            context.sample_aspect_ratio = video.aspect_ratio
        stream.set_display_matrix(video.display_matrix)

    def write(self, frame: Frame) -> None:
        if self._steady:
            self._leave_out_timestamp(frame)
            frame = replace(frame, pts=None)
        picture = to_av(frame, self._pix_fmt)
        assert picture.pts is not None
        if self._start is None:  # an excerpt starts at time zero
            self._start = picture.pts if frame.index else 0
        picture.pts -= self._start
        self._durations[picture.pts] = picture.duration
        self.encode(picture)

    def encode(self, picture: av.VideoFrame | None) -> None:
        """Takes a frame, or None after the last."""
        for packet in self._stream.encode(picture):
            packet.duration = self._durations.pop(packet.pts, 0)
            cast(av.container.OutputContainer, self._stream.container).mux(packet)


@contextmanager
def create_container(file: IO[bytes], video: VideoFormat, extension: str, codec: Codec) -> Iterator[AvWriter]:
    muxer = CONTAINERS[extension][0]
    options = {"movflags": "frag_keyframe+empty_moov"} if muxer in ("mov", "mp4") and not file.seekable() else {}
    container = av.open(file, "w", format=muxer, container_options=options)
    try:
        stream = container.add_stream(codec.name, video.nominal_rate, dict(codec.options))
        writer = AvWriter(cast(av.VideoStream, stream), video, codec, extension)
        yield writer
        writer.encode(None)
        container.close()
    except (av.FFmpegError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise OutputError(f"can't write {describe(video.geometry)} as {codec.name} in .{extension}: {cause}") from error
    finally:
        with suppress(av.FFmpegError, OSError):
            container.close()
