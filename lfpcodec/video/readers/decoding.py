"""Decodes a track's whole pictures, and none that FFmpeg would patch up or predict from a lost one."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import av
import numpy as np

from lfpcodec.video.av_frames import from_av
from lfpcodec.video.av_log import Message, listening
from lfpcodec.video.readers.av_input import PIXEL_LIMIT, tags_of
from lfpcodec.video.readers.demuxing import Damage, Join, VideoPacket

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
"""FFmpeg's own decoders drop WebM's alpha."""
_CONCEALED = re.compile("[Cc]oncealing|error while decoding MB")
_HARMLESS = re.compile("SEI|APP|EXIF|VUI|ICC|[Mm]etadata|Skipping invalid undecodable")
"""Errors about what accompanies the picture."""
_TALKATIVE = {"h264"}
"""Decoders that log errors for sound streams too, and always say when they conceal."""
_UNFRAMED = {"h264", "hevc", "vvc", "mpegts", "mpeg"}
"""Formats that don't state how long a coded picture is."""
_ARITHMETIC = {"h264", "hevc", "vvc"}
"""Codecs that decode any bits, and so may not notice that a picture is cut."""
_PICTURE_A_PACKET = {"h264", "hevc", "vvc", "mpeg1video", "mpeg2video"}
"""Codecs with no hidden frames, whose decoders drop without a word what they can't use."""
_END_CODE = 8
"""The most bytes in a packet that only ends a sequence."""
_UNDECODABLE = "a frame is incomplete, or can't be decoded"
_MAX_LEADING = 32
_MAX_REPLAY = 1 << 28
"""In bytes."""


@dataclass(frozen=True)
class Picture:
    frame: av.VideoFrame
    timestamp: int | None
    after_join: bool = False


class TrackDecoder:
    """At the start, after damage and where another recording begins, it waits for a key frame."""

    def __init__(self, track: av.VideoStream, kind: str) -> None:
        self.skipped = 0
        """How many frames need earlier ones that the file lacks. Complete at the end."""
        self._kind, self._decoder = kind, track.codec_context
        if tags_of(track).get("alpha_mode") == "1" and self._decoder.name in _ALPHA_DECODERS:
            self._decoder = _new_decoder(_ALPHA_DECODERS[self._decoder.name])
        _prepare(self._decoder)
        self._hides_cuts = kind in _UNFRAMED and self._decoder.name in _ARITHMETIC
        self._group = _Group(self._decoder)
        self._key: VideoPacket | None = None
        """Where decoding began, or None while it waits."""
        self._serial = 0
        """The number of the latest packet. Packets and their pictures hold it in `opaque`."""
        self._unshown: dict[int, bool] = {}
        """The packets that owe a picture, and whether each is a key frame."""
        self._joins: set[int] = set()
        self._last: Picture | None = None
        self._is_damaged = self._has_fields = False

    def decode(self, items: Iterable["VideoPacket | Damage | Join"]) -> Iterator[Picture | Damage]:
        held: VideoPacket | None = None  # until it is known whether it is the last of its recording
        for item in items:
            if held is not None:
                yield from self._decode(held, may_be_cut=isinstance(item, Join))
                held = None
            if isinstance(item, Damage):
                yield from self._stop([], item.cause)
            elif isinstance(item, Join):
                self._joins.add(self._serial + 1)
                if item.is_break:
                    yield from self._stop([])
            elif self._hides_cuts:
                held = item
            else:
                yield from self._decode(item)
        yield from self._stop([])
        if not self._is_damaged:
            self.skipped += len(self._unshown)
            if any(self._unshown.values()):
                yield Damage("some key frames give no picture, as when the codec changes")

    def _decode(self, packet: VideoPacket, may_be_cut: bool = False) -> Iterator[Picture | Damage]:
        if not packet.size:
            if self._last is not None and self._key is not None and self._decoder.name == "theora":
                yield Picture(self._last.frame, packet.pts)  # that is how it repeats a frame
            return
        packet.opaque = self._serial = self._serial + 1
        if self._key is None and not self._begins_with(packet):
            self.skipped += not (self._is_damaged or packet.is_discard)
            return
        if self._hides_cuts:
            self._group.add(packet)
        is_leading = self._is_leading(packet)
        if (is_leading or self._owes_a_picture(packet)) and not packet.is_discard:
            may_be_gradual = self._decoder.name == "h264" and self._last is None
            self._unshown[self._serial] = packet.is_keyframe and not (is_leading or may_be_gradual)
        frames, failed = _run(self._decoder, packet)
        if failed or (may_be_cut and self._group.reads_past_its_end()):
            frames, failed = [frame for frame in frames if frame.opaque not in (self._serial, None)], not is_leading
        if failed or any(frame.is_corrupt for frame in frames):
            yield from self._stop(frames, _UNDECODABLE, self._serial)
        else:
            yield from self._pictures(frames)

    def _begins_with(self, packet: VideoPacket) -> bool:
        if not packet.is_keyframe:
            frames, failed = _run(self._decoder, packet)  # it may hold parameters, or be an unmarked key frame
            if failed or not any(frame.key_frame and frame.opaque == self._serial for frame in frames):
                return False
        self._decoder.flush_buffers()
        self._key = packet
        return True

    def _is_leading(self, packet: VideoPacket) -> bool:
        """Whether it follows the key frame where decoding began but is shown before it, and so may need lost frames."""
        key = self._key
        if key is None or key.pts is None or packet.pts is None:
            return False
        return packet.pts < key.pts and self._serial - cast(int, key.opaque) <= _MAX_LEADING

    def _owes_a_picture(self, packet: VideoPacket) -> bool:
        return self._decoder.name in _PICTURE_A_PACKET and packet.size > _END_CODE and not self._has_fields

    def _stop(
        self, frames: list[av.VideoFrame], cause: str | None = None, damaged: int | None = None
    ) -> Iterator[Picture | Damage]:
        """Gives the whole pictures that the decoder still holds, and then any damage. `damaged` is its packet."""
        rest, failed = _run(self._decoder, None)
        self._decoder.flush_buffers()
        if self._key is not None:
            corrupt = [cast(int, frame.opaque or 0) for frame in frames + rest if frame.is_corrupt]
            first_bad = min([damaged or self._serial + 1, *corrupt])
            yield from self._pictures([frame for frame in frames + rest if cast(int, frame.opaque or 0) < first_bad])
            cause = cause or (_UNDECODABLE if failed or corrupt else None)
        self._key = None
        if cause:
            self._is_damaged = True
            yield Damage(cause)

    def _pictures(self, frames: list[av.VideoFrame]) -> Iterator[Picture]:
        for frame in frames:
            self._unshown.pop(cast(int, frame.opaque), None)
            if frame.interlaced_frame and self._decoder.name == "h264" and not self._has_fields:
                self._has_fields = True  # each may have a packet of its own
                self._unshown.clear()
            # AVI has no presentation times, and FFmpeg guesses them wrongly around B-frames.
            timestamp = frame.dts if self._kind == "avi" else frame.best_effort_timestamp
            self._last = Picture(frame, timestamp, frame.opaque in self._joins)
            yield self._last


class _Group:
    """The packets since the last key frame."""

    def __init__(self, decoder: av.VideoCodecContext) -> None:
        self._codec, self._extradata = decoder.name, decoder.extradata
        self._packets: list[VideoPacket] = []
        self._size = 0

    def add(self, packet: VideoPacket) -> None:
        if packet.is_keyframe:
            self._packets, self._size = [], 0
        self._size += packet.size
        if self._size <= _MAX_REPLAY:
            self._packets.append(packet)

    def reads_past_its_end(self) -> bool:
        """Whether the last picture depends on bytes that follow it. Decoders read zeros there, and say nothing."""
        if self._size > _MAX_REPLAY:
            return False
        plain, padded = self._last_picture(b""), self._last_picture(b"\xaa\x55" * 64)
        if plain is None or padded is None:
            return False
        return not all(map(np.array_equal, from_av(plain).planes, from_av(padded).planes))

    def _last_picture(self, padding: bytes) -> av.VideoFrame | None:
        decoder = _new_decoder(self._codec)
        decoder.extradata = self._extradata
        _prepare(decoder)
        for packet in self._packets[:-1]:
            _run(decoder, packet)
        last = cast(VideoPacket, av.Packet(self._packets[-1].size + len(padding)))
        last.update(bytes(self._packets[-1]) + padding)
        last.opaque = -1
        frames = _run(decoder, last)[0] + _run(decoder, None)[0]
        return next((frame for frame in frames if frame.opaque == -1), None)


def _new_decoder(name: str) -> av.VideoCodecContext:
    return cast(av.VideoCodecContext, av.CodecContext.create(name, "r"))


def _prepare(decoder: av.VideoCodecContext) -> None:
    decoder.thread_count = 1  # only this thread's log is heard, and H.264 looks for lost slices only then
    decoder.copy_opaque = True  # so that a picture tells which packet it came from
    decoder.options = {**PIXEL_LIMIT, "err_detect": "crccheck"}


def _run(decoder: av.VideoCodecContext, packet: "VideoPacket | None") -> tuple[list[av.VideoFrame], bool]:
    """The pictures that a packet releases, and whether it was damaged."""
    frames = None
    with listening() as log, suppress(av.FFmpegError):
        frames = decoder.decode(packet)
    failed = frames is None or any(_tells_of_damage(line, decoder.name) for line in log)
    return frames or [], failed


def _tells_of_damage(line: Message, codec: str) -> bool:
    is_serious = line.is_error and codec not in _TALKATIVE and not _HARMLESS.search(line.text)
    return is_serious or bool(_CONCEALED.search(line.text))
