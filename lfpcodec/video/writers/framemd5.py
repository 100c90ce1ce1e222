"""Writes the hashes that `ffmpeg -i SOURCE -f framemd5` does, from what a stream holds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from typing import IO

import av
from av.container import OutputContainer
from av.stream import Disposition

from lfpcodec.errors import OutputError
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
from lfpcodec.video.spool import Spool
from lfpcodec.video.tracks.batches import unpack_batch
from lfpcodec.video.tracks.description import TRACKS, Description, Track
from lfpcodec.video.tracks.parameters import REFUSALS
from lfpcodec.video.tracks.support import as_pcm, can_decode
from lfpcodec.video.writers.encoding import open_container
from lfpcodec.video.writers.other_track import SoundConverter

_BRIEF_WAITS = {"max_interleave_delta": "2000000"}
"""Otherwise 10 seconds of pictures wait for sound that has ended."""
_DECODERS = {"JPEG": "mjpeg", "JPEG 2000": "jpeg2000", "Netpbm": "pam", "TGA": "targa"}
"""Where FFmpeg's name isn't ours in lower case."""


class _Sound:
    """FFmpeg takes one track, as 16-bit PCM: the default one, or else the first of those with most channels."""

    def __init__(self, container: OutputContainer, tracks: Sequence[Track]) -> None:
        def rank(track: Track) -> tuple[int, int]:
            return track.disposition & Disposition.default, track.channels

        self._container, self._tracks = container, tracks
        self._track = max(
            (each for each in tracks if each.kind == "audio" and can_decode(each)), key=rank, default=None
        )
        self._waiting = Spool[Record](lambda record: len(record.data))
        self._converter: SoundConverter | None = None
        self._zero = 0

    def begin(self, time: float) -> float:
        """Takes the time of the first frame, and returns the time that is zero in the table."""
        if track := self._track:
            time = time if track.start is None else min(time, float(track.start * track.time_base))
            form = replace(as_pcm(track), codec="pcm_s16le", sample_format="s16")
            self._converter, self._zero = SoundConverter(self._container, track, form), round(time / track.time_base)
            for record in self._waiting.take():
                self.add(record)
        return time

    def add(self, record: Record) -> None:
        if self._converter:
            number, packets = unpack_batch(record.data, self._tracks)
            for packet in packets if self._tracks[number] is self._track else ():
                self._converter.write(packet._replace(pts=packet.pts - self._zero, dts=packet.dts - self._zero))
        elif self._track:
            self._waiting.put(record)

    def finish(self) -> None:
        if self._converter:
            self._converter.flush()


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
        self._sound = _Sound(container, Description.among(channels).tracks)

    def passing(self, items: Iterator[Frame | Record]) -> Iterator[Frame | Record]:
        """Hashes each frame on its way."""
        for item in items:
            with _explaining():
                self._add(item)
            yield item
        with _explaining():
            self._sound.finish()

    def _add(self, item: Frame | Record) -> None:
        if isinstance(item, Frame):
            self._add_frame(item)
        elif item.channel == stored.CHANNEL and item.frame is not None:
            self._skeletons.add(*stored.read_record(item.data), item.frame)
        elif item.channel == TRACKS:
            self._sound.add(item)

    def _add_frame(self, frame: Frame) -> None:
        picture, aspect_ratio = self._picture(frame)
        if self._orientation != Orientation():
            picture = self._upright(picture)
            aspect_ratio = 1 / aspect_ratio if aspect_ratio and self._orientation.transposed else aspect_ratio
        rate = self._video.nominal_rate
        if self._stream is None:
            self._stream = self._container.add_stream("rawvideo", rate)
            encoder = self._stream.codec_context
            encoder.width, encoder.height, encoder.pix_fmt = picture.width, picture.height, picture.format.name
            if aspect_ratio:
                encoder.sample_aspect_ratio = aspect_ratio
            self._zero = self._sound.begin(frame.time)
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
    with open_container(file, "framemd5", _BRIEF_WAITS) as container:
        yield FrameHashes(container, video, channels, layout)
        with _explaining():
            container.close()


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except REFUSALS as error:
        if isinstance(error, BrokenPipeError):
            raise
        raise OutputError(f"can't write the frames' hashes: {error}") from error
