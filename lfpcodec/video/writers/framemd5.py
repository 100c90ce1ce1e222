"""Writes the hashes that `ffmpeg -i SOURCE -f framemd5` does, from what a stream holds."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import IO

import av
from av.container import OutputContainer

from lfpcodec.video.av_planes import make_picture, read_picture
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.images import stored
from lfpcodec.video.images.ffmpeg import decode_picture
from lfpcodec.video.images.signatures import identify
from lfpcodec.video.images.skeleton import rebuild
from lfpcodec.video.images.still import ImageError
from lfpcodec.video.orientation import Orientation
from lfpcodec.video.pixel_formats import holds
from lfpcodec.video.records import LAYOUT, Channels, Record

_DECODERS = {"JPEG": "mjpeg", "JPEG 2000": "jpeg2000", "Netpbm": "pam", "TGA": "targa"}
"""Where FFmpeg's name isn't ours in lower case."""


class FrameHashes:
    """FFmpeg hashes a picture upright, and laid out as its decoder gives it."""

    def __init__(self, container: OutputContainer, video: VideoFormat, channels: Channels, layout: str | None) -> None:
        self._container, self._video, self._orientation = container, video, Orientation.of(video)
        kept = next((channel.description for channel in channels if channel.name == LAYOUT), b"")
        names = (layout, kept.decode(errors="replace"), video.raw_format)
        self._layout = next((name for name in names if name and holds(name, video.geometry)), None)
        self._skeletons = stored.Skeletons()
        self._stream: av.VideoStream | None = None
        self._zero, self._last = 0.0, -1

    def passing(self, items: Iterator[Frame | Record]) -> Iterator[Frame | Record]:
        """Hashes each frame on its way."""
        for item in items:
            if isinstance(item, Frame):
                self._add_frame(item)
            elif item.channel == stored.CHANNEL and item.frame is not None:
                self._skeletons.add(*stored.read_record(item.data), item.frame)
            yield item

    def _add_frame(self, frame: Frame) -> None:
        picture, aspect_ratio = self._picture(frame)
        if self._orientation != Orientation():
            picture = self._upright(picture)
            aspect_ratio = 1 / aspect_ratio if aspect_ratio and self._orientation.transposed else aspect_ratio
        rate = self._video.nominal_rate
        if self._stream is None:
            self._stream, self._zero = self._container.add_stream("rawvideo", rate), frame.time
            encoder = self._stream.codec_context
            encoder.width, encoder.height, encoder.pix_fmt = picture.width, picture.height, picture.format.name
            if aspect_ratio:
                encoder.sample_aspect_ratio = aspect_ratio
        self._last = max(round((frame.time - self._zero) * rate), self._last + 1)
        picture.pts, picture.duration, picture.time_base = self._last, 1, 1 / rate
        self._container.mux(self._stream.encode(picture))

    def _picture(self, frame: Frame) -> tuple[av.VideoFrame, Fraction | None]:
        """An image is rebuilt for FFmpeg to decode, since it scales and packs the samples of some in its own way."""
        if image := self._skeletons.take(frame.index):
            data = rebuild(image[1], frame.planes)
            kind = identify(data, image[0].name.decode(errors="replace")) or ""
            with suppress(ImageError, ValueError):  # then FFmpeg has no hash for it
                return decode_picture(_DECODERS.get(kind, kind.lower()), data)
        return make_picture(frame.planes, frame.video, self._layout), frame.video.aspect_ratio

    def _upright(self, picture: av.VideoFrame) -> av.VideoFrame:
        planes, video = read_picture(picture)
        turned, name = self._orientation.turned(video), picture.format.name
        planes = tuple(map(self._orientation.apply, planes))
        return make_picture(planes, turned, name if holds(name, turned.geometry) else None)


@contextmanager
def hashing(file: IO[bytes], video: VideoFormat, channels: Channels, layout: str | None) -> Iterator[FrameHashes]:
    """`layout` is the source's pixel format, if that is known apart from the stream."""
    with av.open(file, "w", "framemd5") as container:
        yield FrameHashes(container, video, channels, layout)
