"""Holds the other tracks' packets as the demuxer meets them, and gives them out as records beside the frames.

Sound goes with a frame that is shown after it has ended. So decoding from any frame finds all the sound from there
on, with a little before it to prime the decoder.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import av
from av.stream import Stream

from lfpcodec.video.readers.survey import Survey
from lfpcodec.video.records import Record
from lfpcodec.video.spool import Spool
from lfpcodec.video.tracks.batches import MAX_PACKETS, SIDE_DATA, TrackPacket, pack_batch
from lfpcodec.video.tracks.description import TRACKS, Track

_PRIMING, _BATCH, _JUMP, _STRAY = 0.125, 0.5, 0.5, 10
"""In seconds."""
_BATCH_BYTES = 1 << 20
_SETTLED = 32
"""After how many more pictures it is known whether the video's clock has jumped too."""
_PLAIN = {"mpegts_stream_id", "strings_metadata"}


class _Held(NamedTuple):
    packet: TrackPacket
    position: int
    """How many of the video's packets came before it."""


class Moment(NamedTuple):
    """Where the video has got to."""

    time: float
    position: float
    shift: Fraction
    """The seconds that have been added to its timestamps, to make them continuous."""


class Carrier:
    def __init__(self, may_jump: bool) -> None:
        self.firsts: dict[int, bytes] = {}
        """The data of each track's first packet, as far as they have come before `begin`."""
        self.left_out: set[str] = set()
        self._held = defaultdict[int, Spool[_Held]](lambda: Spool(lambda held: len(held.packet.data)))
        self._ends: dict[int, int] = {}
        self._queues: dict[int, _Queue] | None = None
        self._may_jump, self._shifts, self._next_batch = may_jump, deque([Fraction()], 8), -math.inf

    def begin(self, survey: Survey | None) -> None:
        """Until this is called, every track is held. From then on, only those of the survey."""
        numbers, tracks = (survey.numbers, survey.description.tracks) if survey else ({}, ())
        self._queues = {
            index: _Queue(number, tracks[number], self._held[index], self._shifts if self._may_jump else None)
            for index, number in numbers.items()
        }
        self._held = defaultdict(self._held.default_factory, {index: self._held[index] for index in numbers})

    def hold(self, packet: "av.Packet[Stream]", position: int) -> None:
        index = packet.stream_index
        if self._queues is None and index not in self.firsts:
            self.firsts[index] = bytes(packet)
        if self._queues is None or index in self._queues:
            side_data = {data.data_type: bytes(data) for data in packet.iter_sidedata()}
            context = packet.stream.codec_context if side_data and packet.stream else None
            if context and side_data.get("new_extradata") == context.extradata:
                side_data.pop("new_extradata", None)
            self.left_out |= {
                f"side data of track {index} ({kind})" for kind in side_data.keys() - {*SIDE_DATA, *_PLAIN}
            }
            dts = next(time for time in (packet.dts, packet.pts, self._ends.get(index, 0)) if time is not None)
            pts, duration = dts if packet.pts is None else packet.pts, max(packet.duration or 0, 0)
            kept = tuple(item for item in side_data.items() if item[0] in SIDE_DATA)
            self._held[index].put(
                _Held(TrackPacket(bytes(packet), pts, dts, duration, packet.is_keyframe, kept), position)
            )
            self._ends[index] = dts + duration

    def due(self, now: Moment) -> Iterator[Record]:
        """The records of the frame at that moment."""
        if now.shift != self._shifts[-1]:
            self._shifts.append(now.shift)
        if takes_sound := now.time >= self._next_batch:
            self._next_batch = now.time + _BATCH
        for queue in (self._queues or {}).values():
            if takes_sound or queue.track.kind != "audio":
                yield from queue.records(now, now.time, closing=False)

    def rest(self, now: Moment, until: float) -> Iterator[Record]:
        """After the last frame, all that begins before `until`."""
        for index, queue in (self._queues or {}).items():
            yield from queue.records(now._replace(position=math.inf), until, closing=True)
            self.left_out |= {f"stray timestamps of track {index}"} if queue.has_strays else set()

    def lags(self, time: float) -> bool:
        """Whether any sound up to that time of the file's has yet to be read."""
        sound = ((index, queue.track) for index, queue in (self._queues or {}).items() if queue.track.kind == "audio")
        return any(index not in self._ends or self._ends[index] * track.time_base < time for index, track in sound)


class _Queue:
    """One track. Where the clock may jump, `shifts` are the video's latest, and the track follows them."""

    def __init__(self, number: int, track: Track, held: Spool[_Held], shifts: deque[Fraction] | None) -> None:
        self.track, self._number, self._held, self._shifts = track, number, held, shifts
        self._unit, self._shift = float(track.time_base), 0
        self._end: int | None = None
        self.has_strays = False
        """Whether a packet's time was so far off that it has been put after the one before."""

    def records(self, now: Moment, until: float, closing: bool) -> Iterator[Record]:
        shift = 0

        def is_due(held: _Held) -> bool:
            nonlocal shift
            shift = self._shift
            if self._jumps(held.packet):
                if now.position < held.position + _SETTLED:
                    return False
                shift = self._follow(held.packet, now)
            start = (held.packet.pts + shift) * self._unit
            if self.track.kind == "audio" and not closing:
                return start + held.packet.duration * self._unit + _PRIMING <= until
            return start < until if closing else start <= until

        batch: list[TrackPacket] = []
        size = 0
        for packet, _ in self._held.take(is_due):
            batch.append(packet._replace(pts=packet.pts + shift, dts=packet.dts + shift))
            self._end, size = batch[-1].dts + packet.duration, size + len(packet.data)
            if size >= _BATCH_BYTES or len(batch) == MAX_PACKETS:
                yield Record(TRACKS, pack_batch(self._number, self.track, batch))
                batch, size = [], 0
        if batch:
            yield Record(TRACKS, pack_batch(self._number, self.track, batch))

    def _jumps(self, packet: TrackPacket) -> bool:
        if self._shifts is None or self._end is None:
            return self._shifts is not None and len(self._shifts) > 1
        gap = (packet.dts + self._shift - self._end) * self._unit
        return gap > _JUMP or gap < -max(packet.duration * self._unit, 0.01)

    def _follow(self, packet: TrackPacket, now: Moment) -> int:
        """Gives the shift that puts sound nearest to its own last packet, and anything else nearest to the video."""
        expected = self._end if self._end is not None and self.track.kind == "audio" else now.time / self._unit
        shifts = [self._shift, *(round(shift / self.track.time_base) for shift in self._shifts or ())]
        self._shift = min(shifts, key=lambda shift: abs(packet.dts + shift - expected))
        time = packet.dts + self._shift
        if self._end is not None and not -_STRAY < (time - self._end) * self._unit < _STRAY + max(
            now.time - self._end * self._unit, 0
        ):
            self.has_strays = True
            return self._end - packet.dts
        return self._shift
