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
_MAX_LEADING = 32
_MAX_REPLAY = 1 << 28
"""In bytes."""


@dataclass(frozen=True)
class Picture:
    frame: av.VideoFrame
    timestamp: int | None
    after_join: bool = False


class TrackDecoder:
    """After damage, and at the start, it waits for a key frame."""

    def __init__(self, track: av.VideoStream, kind: str) -> None:
        self.skipped = 0
        """How many frames at the start need earlier ones that the file lacks."""
        self._kind, self._decoder = kind, track.codec_context
        if tags_of(track).get("alpha_mode") == "1" and self._decoder.name in _ALPHA_DECODERS:
            self._decoder = _new_decoder(_ALPHA_DECODERS[self._decoder.name])
        _prepare(self._decoder)
        self._hides_cuts = kind in _UNFRAMED and self._decoder.name in _ARITHMETIC
        self._key: VideoPacket | None = None
        """Where decoding began, or None while it waits."""
        self._serial, self._begun = 0, False
        self._leading: set[int] = set()
        """The packets that have given no picture yet, and are shown before the file's first key frame."""
        self._joins: set[int] = set()
        self._last: Picture | None = None
        self._group: list[VideoPacket] = []
        """The packets since the last key frame, in formats that may need them again."""
        self._group_size = 0

    def decode(self, items: Iterable["VideoPacket | Damage | Join"]) -> Iterator[Picture | Damage]:
        held: VideoPacket | None = None  # an unframed packet, until it is known whether it is the last
        for item in items:
            if held is not None:
                yield from self._decode(held, may_be_cut=isinstance(item, Join))
                held = None
            if isinstance(item, Join):
                self._joins.add(self._serial + 1)
            elif isinstance(item, Damage):
                yield from self._stop([], item.cause)
            elif self._hides_cuts:
                held = item
            else:
                yield from self._decode(item)
        frames, fault = _run(self._decoder, None)
        if self._key is not None:
            yield from self._pictures(frames)
            if fault or any(frame.is_corrupt for frame in frames):
                yield Damage(fault or "a frame is incomplete")
        self.skipped += len(self._leading)

    def _decode(self, packet: VideoPacket, may_be_cut: bool = False) -> Iterator[Picture | Damage]:
        if not packet.size:
            if (
                self._last is not None and self._key is not None and self._decoder.name == "theora"
            ):  # it repeats a frame so
                yield Picture(self._last.frame, packet.pts)
            return
        packet.opaque = self._serial = self._serial + 1
        if self._key is None and not packet.is_keyframe:
            frames, fault = _run(self._decoder, packet)  # it may hold parameters, or be an unmarked key frame
            if fault or not any(frame.key_frame and frame.opaque == self._serial for frame in frames):
                self.skipped += not (self._begun or packet.is_discard)
                return
        if self._key is None:
            self._decoder.flush_buffers()
            self._key, self._begun = packet, True
        self._remember(packet)
        is_leading = None not in (packet.pts, self._key.pts) and self._is_leading(packet, self._key)
        if is_leading and self._serial == self._key.opaque + len(self._leading) + 1 and not packet.is_discard:
            self._leading.add(self._serial)
        frames, fault = _run(self._decoder, packet)
        if not fault and may_be_cut and self._reads_past_its_end():
            fault = "a frame is incomplete"
        if fault:
            frames = [frame for frame in frames if frame.opaque not in (self._serial, None)]
        if (fault and not is_leading) or any(frame.is_corrupt for frame in frames):
            yield from self._stop(frames, fault or "a frame is incomplete", self._serial)
        else:
            yield from self._pictures(frames)

    def _is_leading(self, packet: VideoPacket, key: VideoPacket) -> bool:
        """Whether it is one of the frames that follow a key frame but are shown before it."""
        return cast(int, packet.pts) < cast(int, key.pts) and self._serial - cast(int, key.opaque) <= _MAX_LEADING

    def _stop(self, frames: list[av.VideoFrame], cause: str, damaged: int = 0) -> Iterator[Picture | Damage]:
        """Gives the whole pictures that the decoder still holds, and then the damage."""
        frames = frames + _run(self._decoder, None)[0]
        self._decoder.flush_buffers()
        if self._key is not None:
            corrupt = [cast(int, frame.opaque or 0) for frame in frames if frame.is_corrupt]
            first_bad = min([damaged or self._serial + 1, *corrupt])
            yield from self._pictures([frame for frame in frames if cast(int, frame.opaque or 0) < first_bad])
        self._key, self._begun = None, True
        yield Damage(cause)

    def _pictures(self, frames: list[av.VideoFrame]) -> Iterator[Picture]:
        for frame in frames:
            if not frame.is_corrupt:
                self._leading.discard(cast(int, frame.opaque))
                # AVI has no presentation times, and FFmpeg guesses them wrongly around B-frames.
                timestamp = frame.dts if self._kind == "avi" else frame.best_effort_timestamp
                self._last = Picture(frame, timestamp, frame.opaque in self._joins)
                yield self._last

    def _remember(self, packet: VideoPacket) -> None:
        if packet.is_keyframe:
            self._group, self._group_size = [], 0
        self._group_size += packet.size
        if self._hides_cuts and self._group_size <= _MAX_REPLAY:
            self._group.append(packet)

    def _reads_past_its_end(self) -> bool:
        """Whether the last picture depends on bytes that follow it. Decoders read zeros there, and say nothing."""
        if not self._group or self._group_size > _MAX_REPLAY:
            return False
        *earlier, last = self._group
        plain, padded = (self._replay(earlier, bytes(last) + padding) for padding in (b"", b"\xaa\x55" * 64))
        if plain is None or padded is None:
            return False
        return not all(map(np.array_equal, from_av(plain).planes, from_av(padded).planes))

    def _replay(self, earlier: list[VideoPacket], data: bytes) -> av.VideoFrame | None:
        decoder = _new_decoder(self._decoder.name)
        decoder.extradata = self._decoder.extradata
        _prepare(decoder)
        for packet in earlier:
            _run(decoder, packet)
        last = cast(VideoPacket, av.Packet(len(data)))
        last.update(data)
        last.opaque = -1
        frames = _run(decoder, last)[0] + _run(decoder, None)[0]
        return next((frame for frame in frames if frame.opaque == -1), None)


def _new_decoder(name: str) -> av.VideoCodecContext:
    return cast(av.VideoCodecContext, av.CodecContext.create(name, "r"))


def _prepare(decoder: av.VideoCodecContext) -> None:
    decoder.thread_count = 1  # only this thread's log is heard, and H.264 looks for lost slices only then
    decoder.copy_opaque = True  # so that a picture tells which packet it came from
    decoder.options = {**PIXEL_LIMIT, "err_detect": "crccheck"}


def _run(decoder: av.VideoCodecContext, packet: "VideoPacket | None") -> tuple[list[av.VideoFrame], str | None]:
    """The pictures that a packet releases, and what was wrong with it."""
    frames = None
    with listening() as log, suppress(av.FFmpegError):
        frames = decoder.decode(packet)
    failed = frames is None or any(_tells_of_damage(line, decoder.name) for line in log)
    return frames or [], "a frame can't be decoded" if failed else None


def _tells_of_damage(line: Message, codec: str) -> bool:
    is_serious = line.is_error and codec not in _TALKATIVE and not _HARMLESS.search(line.text)
    return is_serious or bool(_CONCEALED.search(line.text))
