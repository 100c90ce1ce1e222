"""Reads whatever FFmpeg can, through PyAV."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from typing import IO, NoReturn, cast

import av
from av.container import InputContainer
from av.sidedata.sidedata import Type as SideData
from av.stream import Disposition

from lfpcodec.errors import InputError
from lfpcodec.files import name_of, peek
from lfpcodec.video.av_frames import from_av, is_exact
from lfpcodec.video.av_log import logged_errors
from lfpcodec.video.format import Scan
from lfpcodec.video.frame import Frame
from lfpcodec.video.geometry import MAX_SIDE
from lfpcodec.video.pixel_formats import describe
from lfpcodec.video.readers.av_input import fraction, open_container
from lfpcodec.video.readers.base import VideoReader

_MATROSKA = bytes.fromhex("1a45dfa3")
"""How its files begin, and WebM's."""
_TEXT_ART = {"ansi", "bintext", "idf", "xbin"}
"""Codecs that would draw any .txt or .bin file as a picture."""
_SCANS: dict[int, Scan] = {2: "top-first", 3: "bottom-first", 4: "top-first", 5: "bottom-first"}
_LEFT_SITED = {"h264", "hevc", "mpeg2video", "mpeg4"}
"""PyAV doesn't tell the chroma siting, so these codecs get their standards' default."""
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
"""FFmpeg's own decoders drop WebM's alpha."""
_OTHER_STREAMS = {"audio": "sound", "subtitle": "subtitles", "attachment": "attachments", "video": "other pictures"}
_SIDE_DATA = {
    SideData.A53_CC: "closed captions",
    SideData.CONTENT_LIGHT_LEVEL: "HDR metadata",
    SideData.DOVI_METADATA: "HDR metadata",
    SideData.DYNAMIC_HDR_PLUS: "HDR metadata",
    SideData.GOP_TIMECODE: "timecode",
    SideData.ICC_PROFILE: "an ICC profile",
    SideData.MASTERING_DISPLAY_METADATA: "HDR metadata",
    SideData.S12M_TIMECODE: "timecode",
    SideData.SPHERICAL: "a spherical projection",
    SideData.STEREO3D: "a stereo layout",
}
_MUXER_TAGS = {"compatible_brands", "duration", "encoder", "handler_name", "language", "major_brand", "minor_version"}
_MUXER_TAGS |= {"alpha_mode", "software", "vendor_id"}


class AvReader(VideoReader):
    """The first video stream of a file. Damage that FFmpeg would hide is an error."""

    def __init__(self, file: IO[bytes], resources: ExitStack) -> None:
        super().__init__(name_of(file))
        self._count, self._seekable = 0, file.seekable()
        start, file = peek(file, len(_MATROSKA))
        self._hides_damage = start == _MATROSKA
        container = resources.enter_context(self._open(file))
        stream = self._choose_stream(container)
        if stream.codec_context.name == "ffv1":
            self._hides_damage, stream.codec_context.thread_count = True, 1  # only this thread's log is heard
        self.extras = _extras(container, stream)
        self.frame_count = stream.frames or None
        pictures = self._decode(container, stream)
        first = next(pictures, None)
        if first is None:
            raise InputError(f"{self.name} holds no frames that can be decoded")
        self._pictures = chain([first], pictures)
        self.video = replace(
            from_av(first).video,
            frame_rate=_frame_rate(stream),
            time_base=fraction(stream.time_base),
            aspect_ratio=fraction(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio),
            scan=_SCANS.get(stream.codec_context.field_order, "unknown" if first.interlaced_frame else "progressive"),
        )
        if stream.codec_context.name in _LEFT_SITED and (1, 1) in self.geometry.subsampling:
            self.video = replace(self.video, chroma_siting="left")
        self._has_no_pts = container.format.name == "avi"  # FFmpeg guesses them, wrongly around B-frames
        self.inexact = None if is_exact(first.format) else first.format.name
        if self.video.problem:
            raise InputError(f"{self.name}: {self.video.problem}")

    def __iter__(self) -> Iterator[Frame]:
        previous: int | None = None
        for index, picture in enumerate(self._pictures):
            frame = from_av(picture)
            if frame.video.geometry != self.geometry:
                raise InputError(
                    f"{self.name} changes from {describe(self.geometry)} to {describe(frame.video.geometry)} "
                    f"at frame {index}, and a stream holds one format"
                )
            found = {name for kind, name in _SIDE_DATA.items() if kind in picture.side_data}
            self.extras += sorted(found.difference(self.extras))
            pts = picture.dts if self._has_no_pts else picture.best_effort_timestamp
            if pts is None or (previous is not None and pts <= previous):  # missing or disordered: keep the rate
                step = self.video.regular_timestamp(index) - self.video.regular_timestamp(max(index - 1, 0))
                pts = 0 if previous is None else previous + max(step, 1)
            previous = pts
            yield replace(frame, video=self.video, index=index, pts=pts)

    def _open(self, file: IO[bytes]) -> InputContainer:
        try:
            with self._watching_for_damage():
                return open_container(file, self._refuse_reference)
        except (av.FFmpegError, OSError) as error:
            raise InputError(
                f"{self.name} is no video that can be read: it is of another kind, truncated, damaged, "
                f"or over {MAX_SIDE} pixels a side (raw video needs --size)"
            ) from error

    def _refuse_reference(self, *details: object) -> NoReturn:
        raise InputError(f"{self.name} refers to other files, so give lfpcodec those instead")

    def _choose_stream(self, container: InputContainer) -> av.VideoStream:
        for stream in container.streams.video:
            if stream.codec_context is None:
                raise InputError(f"{self.name} is truncated, or in a video codec that PyAV can't decode")
            if Disposition.attached_pic not in stream.disposition and stream.codec_context.name not in _TEXT_ART:
                if max(stream.codec_context.width, stream.codec_context.height) > MAX_SIDE:
                    raise InputError(f"{self.name} is over the limit of {MAX_SIDE} pixels a side")
                return stream
        raise InputError(f"{self.name} holds no video")

    def _decode(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        packets, decoder = container.demux(stream), stream.codec_context
        tags = {tag.lower(): value for tag, value in stream.metadata.items()}
        if tags.get("alpha_mode") == "1" and decoder.name in _ALPHA_DECODERS:
            decoder = cast(av.VideoCodecContext, av.CodecContext.create(_ALPHA_DECODERS[decoder.name], "r"))
        try:
            while True:
                with self._watching_for_damage():
                    packet = next(packets, None)
                    self._refuse_pages(decoder.name, packet)
                    pictures = [] if packet is None else decoder.decode(packet)
                if packet is None:
                    return
                if packet.is_corrupt or any(picture.is_corrupt for picture in pictures):
                    raise self._damaged("the data is incomplete")
                self._count += len(pictures)
                yield from pictures
        except av.FFmpegError as error:
            raise self._damaged(error.strerror) from error

    def _refuse_pages(self, codec: str, packet: "av.Packet[av.VideoStream] | None") -> None:
        """FFmpeg reads only the first page of a TIFF stack, and nothing of an animated WebP."""
        if packet and packet.size and codec in ("tiff", "webp") and _has_several_pages(bytes(packet)):
            raise InputError(f"{self.name} holds several pictures, which PyAV can't read; save them as numbered images")

    @contextmanager
    def _watching_for_damage(self) -> Iterator[None]:
        """Matroska's demuxer skips damage, and FFV1's decoder conceals it. Both tell only the log."""
        if not self._hides_damage:
            yield
            return
        with logged_errors() as errors:
            yield
        for component, message in errors:
            if component in ("matroska,webm", "ffv1"):
                raise self._damaged(message)

    def _damaged(self, cause: str | None) -> InputError:
        if not (self._count or self._seekable):
            return InputError(f"{self.name} is damaged, or a file that can't be piped, like most MP4s: {cause}")
        if not self._count:
            return InputError(f"{self.name} is truncated, damaged or over {MAX_SIDE} pixels a side: {cause}")
        return InputError(f"{self.name} is truncated or damaged near frame {self._count}: {cause}")


def _has_several_pages(image: bytes) -> bool:
    if image.startswith(b"RIFF"):
        return image[12:16] == b"VP8X" and bool(int.from_bytes(image[20:21]) & 2)

    def number(at: int, size: int) -> int:
        return int.from_bytes(image[at : at + size], "little" if image.startswith(b"II") else "big")

    directory = number(4, 4)
    return bool(number(directory + 2 + 12 * number(directory, 2), 4))


def _frame_rate(stream: av.VideoStream) -> Fraction | None:
    """FFmpeg's guess, unless the frames come so unevenly that it is far from their mean rate."""
    guessed, mean = fraction(stream.guessed_rate), fraction(stream.average_rate)
    return mean if mean and not (guessed and 0.4 < guessed / mean < 1.1) else guessed or None


def _extras(container: InputContainer, chosen: av.VideoStream) -> list[str]:
    tags = {tag.lower() for tag in (*container.metadata, *chosen.metadata)} - _MUXER_TAGS
    found = [
        "timecode" if "timecode" in stream.metadata else _OTHER_STREAMS.get(stream.type, "a data track")
        for stream in container.streams
        if stream.index != chosen.index
    ]
    if "timecode" in tags:
        found.append("timecode")
    if container.chapters():
        found.append("chapters")
    if tags := tags - {"timecode"}:
        found.append(f"metadata ({', '.join(sorted(tags))})")
    return list(dict.fromkeys(found))
