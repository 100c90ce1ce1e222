"""A track's packets, and the damage that shows without decoding them."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, TypeAlias, cast

import av
from av.container import InputContainer
from av.stream import Stream

from lfpcodec.errors import InputError
from lfpcodec.files import name_of, os_errors_as
from lfpcodec.video.av_log import Message, listening
from lfpcodec.video.readers.av_input import clock_may_jump, kind_of
from lfpcodec.video.readers.endings import after_gif_image, goes_on, is_cut_short, known_size

VideoPacket: TypeAlias = "av.Packet[av.VideoStream]"

_LOSS = re.compile("mismatch|checksum|damaged|partial file|sync")
"""Errors that mean lost data. While a header is read, most demuxers also log harmless ones."""
_JOIN_DISTANCE = 2
"""How many packets before a join FFmpeg may report it."""
_GOES_ON = "another file is joined to its end, and can't be read"
_THEORA_COMMENT = b"\x81theora"


@dataclass(frozen=True)
class Damage:
    cause: str


@dataclass(frozen=True)
class Join:
    """What follows may be another recording, and what came before may have been cut anywhere."""

    is_break: bool = False
    """Whether the clock starts anew here, so that nothing before can be predicted from."""


class Demuxer:
    """Gives whole packets in the file's order, with `Damage` wherever some are missing, and a `Join` at the end.

    `on_other` gets each packet of the other tracks, and how many of this one's came before it.
    """

    def __init__(
        self,
        file: IO[bytes],
        container: InputContainer,
        track: av.VideoStream,
        log: list[Message],
        on_other: Callable[["av.Packet[Stream]", int], object],
    ) -> None:
        self._file, self._container = file, container
        self._kind, self._codec = kind_of(container), track.codec_context.name
        self._packets = container.demux()
        self._index, self._on_other = track.index, on_other
        self._ahead: deque[VideoPacket | Damage] = deque()
        self._clock_may_jump = clock_may_jump(container)
        self._ended = False
        self._count = self._bytes = 0
        losses = (error for error in self._errors(log) if self._kind == "matroska" or _LOSS.search(error))
        self._unplaced = next(losses, None)
        """Damage that FFmpeg met as it read ahead to open the file."""

    def __iter__(self) -> Iterator["VideoPacket | Damage | Join"]:
        previous: VideoPacket | None = None
        joining = False
        while self._read_ahead(1):
            packet = self._ahead.popleft()
            if isinstance(packet, Damage):
                yield packet
                continue
            self._count, self._bytes = self._count + 1, self._bytes + packet.size
            is_suspect = self._unplaced or (joining and not packet.is_keyframe)
            if is_suspect and previous is not None and _is_gap_between(previous, packet):
                yield Damage(self._unplaced or "frames are missing")
                self._unplaced = None
            if previous is not None and self._clock_may_jump and _goes_back(previous, packet):
                yield Join(is_break=True)
                joining = False
            elif previous is not None and joining and packet.is_keyframe:
                yield Join(_is_gap_between(previous, packet))
                joining = False
            previous = packet
            if packet.is_corrupt and self._is_near_a_join():
                joining = True
            elif packet.is_corrupt or not self._has_its_end(packet):
                yield Damage("the data is incomplete")
                continue
            if not (self._codec == "theora" and bytes(packet).startswith(_THEORA_COMMENT)):
                yield packet
            if self._kind == "gif" and (rest := after_gif_image(bytes(packet)) or b"").startswith(b";"):
                yield from [Damage(_GOES_ON)] * rest.startswith(b";GIF")
                return
        yield Join()
        if goes_on(self._file, self._kind, (previous.pos or 0) if previous is not None else 0):
            yield Damage(_GOES_ON)
        elif self._unplaced or self._kind == "gif" or is_cut_short(self._file, self._kind, self._count, self._bytes):
            yield Damage(self._unplaced or "the file ends too early")

    def skip(self, seconds: float, while_true: Callable[[], bool]) -> None:
        """Reads on for the other tracks' sake, through at most so much of this one."""
        while seconds > 0 and while_true() and self._read_ahead(1):
            packet = self._ahead.popleft()
            if not isinstance(packet, Damage):
                seconds -= float((packet.duration or 0) * packet.time_base) or 0.04

    def _read_ahead(self, count: int) -> bool:
        while len(self._ahead) < count and not self._ended:
            packet, failure = None, []
            with listening() as log, os_errors_as(InputError, f"read {name_of(self._file)}"):
                try:
                    packet = next(self._packets, None)
                except av.FFmpegError:
                    failure = ["the rest can't be read"]
            self._ahead += [Damage(cause) for cause in (self._errors(log) + failure)[:1]]
            if packet is None or (not packet.size and packet.dts is None):  # PyAV's packet to flush the decoder
                self._ended = True
            elif packet.stream_index == self._index:
                self._ahead.append(cast(VideoPacket, packet))
            else:
                self._on_other(packet, self._count)
        return len(self._ahead) >= count

    def _errors(self, log: list[Message]) -> list[str]:
        return [line.text for line in log if line.is_error and line.component == self._container.format.name]

    def _is_near_a_join(self) -> bool:
        """Where MPEG streams are joined or cut, the packets just before are flagged, whole or not."""
        if self._kind not in ("mpegts", "mpeg"):
            return False
        ends = not self._read_ahead(_JOIN_DISTANCE)
        return ends or any(not isinstance(packet, Damage) and packet.is_keyframe for packet in self._ahead)

    def _has_its_end(self, packet: VideoPacket) -> bool:
        """For formats whose demuxer and decoder both take part of a picture for the whole."""
        if self._kind == "dv":  # the demuxer fills a short frame up with the one before
            return self._bytes <= known_size(self._file)
        return self._kind != "gif" or after_gif_image(bytes(packet)) is not None


def _goes_back(first: VideoPacket, second: VideoPacket) -> bool:
    """Whether the clock is set back: at a key frame, or by more than the second that a stray timestamp may be off."""
    if first.dts is None or second.dts is None:
        return False
    return second.dts < first.dts and (second.is_keyframe or (first.dts - second.dts) * second.time_base > 1)


def _is_gap_between(first: VideoPacket, second: VideoPacket) -> bool:
    if first.dts is None or second.dts is None or not first.duration:
        return False
    return second.dts - first.dts > 1.5 * first.duration
