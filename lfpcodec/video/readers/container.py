"""Reads whatever FFmpeg can, through PyAV."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import chain
from typing import IO, cast

import av

from lfpcodec.errors import InputError
from lfpcodec.files import name_of
from lfpcodec.video.av_frames import is_exact
from lfpcodec.video.format import differences
from lfpcodec.video.frame import Frame
from lfpcodec.video.geometry import MAX_SIDE
from lfpcodec.video.pixel_formats import describe, unusual_layout
from lfpcodec.video.readers.av_input import clock_may_jump, kind_of, open_container
from lfpcodec.video.readers.base import VideoReader
from lfpcodec.video.readers.carrying import Carrier, Moment
from lfpcodec.video.readers.contents import Contents
from lfpcodec.video.readers.decoding import Picture, TrackDecoder
from lfpcodec.video.readers.demuxing import Damage, Demuxer, Join, VideoPacket
from lfpcodec.video.readers.endings import WatchedPipe
from lfpcodec.video.readers.picture_tags import PictureTags
from lfpcodec.video.readers.survey import Survey
from lfpcodec.video.readers.timing import SAMPLE, Clock, has_timestamps
from lfpcodec.video.readers.tracks import choice_note, choose_track
from lfpcodec.video.records import Channels, Comparison, Record
from lfpcodec.video.tracks import captions
from lfpcodec.video.tracks.comparison import TrackComparison
from lfpcodec.video.tracks.description import CAPTIONS, CLOSED_CAPTIONS

_SKIPPED = "The source starts between key frames, or was joined there. Frames that need missing ones are left out."
_RETIMED = "The source's timestamps repeat or jump, so they are made continuous."
_MAX_LAG = 10
"""In seconds: how far past an excerpt's end its sound is looked for."""


class AvReader(VideoReader):
    """A file's main video track, and the rest as records. Damage that FFmpeg would hide is reported.

    `frame_rate` replaces that of a bare stream, which has no timestamps.
    """

    def __init__(
        self, file: IO[bytes], resources: ExitStack, salvage: bool = False, frame_rate: Fraction | None = None
    ) -> None:
        super().__init__(name_of(file), salvage)
        self._file = file if file.seekable() else cast(IO[bytes], WatchedPipe(file))
        container, log = open_container(self._file)
        resources.enter_context(container)
        track, kind = choose_track(container, self.name), kind_of(container)
        self.has_own_timing = has_timestamps(container)
        self.frame_count = track.frames or None
        self.notes += filter(None, [choice_note(container, track)])
        self._contents, self._tags = Contents(container, track), PictureTags(track)
        self._container, self._track, self._of_file = container, track, list(self._contents.of_file())
        self.leave_out(*self._of_file)
        self._decoder = TrackDecoder(track, kind)
        self._faults: list[str] = []
        self._carrier = Carrier(clock_may_jump(container))
        self._demuxer = Demuxer(self._file, container, track, log, self._carrier.hold)
        self._last: tuple[Moment, float] | None = None
        """The latest frame's moment, and when it ends; or never, if no frame is left."""
        events = self._decoder.decode(self._inspected(self._demuxer))
        sample = self._sample(events)
        pictures = [event for event in sample if isinstance(event, Picture)]
        self._events = chain(iter(sample), events)
        self._clock = Clock(container, track, pictures)
        self.inexact = None if is_exact(pictures[0].frame.format) else pictures[0].frame.format.name
        self.decoded_as = unusual_layout(pictures[0].frame.format.name)
        first, self._first_picture = self._tags.read(pictures[0].frame)
        self._first, self._has_captions = first.video, any(captions.captions_of(item.frame) for item in pictures)
        self.video = replace(self._first, frame_rate=self._clock.frame_rate, time_base=self._clock.time_base)
        if frame_rate and not self.has_own_timing:
            self.video = replace(self.video, frame_rate=frame_rate, time_base=None)
        if self.video.problem:
            raise InputError(f"{self.name}: {self.video.problem}")
        self._take_notes()

    @cached_property
    def _survey(self) -> Survey:
        return Survey(self._container, self._track, self._carrier.firsts, self._first_picture)

    @property
    def channels(self) -> Channels:
        tracks = self._survey.description.to_channel()
        return (tracks,) * bool(tracks.holds) + (captions.CHANNEL,) * self._has_captions

    def comparison(self, kept: Channels) -> Comparison:
        return TrackComparison(kept, self.channels)

    def __iter__(self) -> Iterator[Frame]:
        self._carrier.begin(None)
        return (frame for frame, _ in self._frames())

    def with_records(self) -> Iterator[Frame | Record]:
        """From here on, `extras` lacks what the channels hold."""
        self._carrier.begin(self._survey)
        self._contents.carry(self._survey)
        self.extras[:] = [name for name in self.extras if name not in self._of_file]
        self.leave_out(*self._contents.of_file())
        now = None
        try:
            for frame, picture in self._frames():
                now = Moment(frame.time, cast(int, picture.opaque or 0), self._clock.shift)
                yield from self._carrier.due(now)
                if self._has_captions and (data := captions.captions_of(picture)):
                    self.leave_out(*[f"some {CLOSED_CAPTIONS}"] * (len(data) > captions.MAX_BYTES))
                    yield Record(CAPTIONS, data)
                self._last = now, frame.time + float((frame.duration or 0) * (self.video.time_base or 0))
                yield frame
        except Exception:
            self._last = now and (now, math.inf)
            raise
        self._last = now and (now, math.inf)

    def appendix(self) -> Iterator[Record]:
        if self._last:
            now, end = self._last
            if end < math.inf:
                self._demuxer.skip(_MAX_LAG, lambda: self._carrier.lags(end - now.shift))
            yield from self._carrier.rest(now, end)
            self.leave_out(*sorted(self._carrier.left_out))

    def _frames(self) -> Iterator[tuple[Frame, av.VideoFrame]]:
        for index, (picture, pts, duration) in enumerate(self._clock.times(self._pictures())):
            frame, decoded = self._tags.read(picture.frame)
            if frame.video.geometry != self.geometry:
                raise InputError(
                    f"{self.name} changes from {describe(self.geometry)} to {describe(frame.video.geometry)} "
                    f"at frame {index}, and a stream holds one format"
                )
            self.leave_out(*self._contents.of_picture(decoded), *self._tags.left_out)
            self.leave_out(*(f"changes of {tag}" for tag in differences(self._first, frame.video)))
            self._take_notes()
            if self.video.time_base:
                yield Frame(frame.planes, self.video, index, pts, duration), picture.frame
            else:
                yield Frame(frame.planes, self.video, index), picture.frame
        for message in self._faults:
            self.report_damage(message)
        self._take_notes()
        self.leave_out(*self._contents.at_the_end(self._file))

    def _inspected(self, items: Demuxer) -> Iterator["VideoPacket | Damage | Join"]:
        for item in items:
            if not isinstance(item, Damage | Join):
                self.leave_out(*self._contents.of_packet(item))
            yield item

    def _sample(self, events: Iterator[Picture | Damage]) -> list[Picture | Damage]:
        """Reads until there are enough pictures to measure the rate, and at least one."""
        sample: list[Picture | Damage] = []
        count = 0
        while count < SAMPLE and (event := next(events, None)):
            count += isinstance(event, Picture)
            sample.append(event)
        if count:
            return sample
        if not self._file.seekable():
            raise InputError(f"{self.name} is damaged, or a file that can't be piped, like most MP4s")
        if sample:
            raise InputError(f"{self.name} is truncated, damaged or over {MAX_SIDE} pixels a side: no frame is whole")
        raise InputError(f"{self.name} holds no frames that can be decoded")

    def _pictures(self) -> Iterator[Picture]:
        """Ends at the first damage, unless salvaging. That is reported once the clock has let go of its frames."""
        count, is_damaged = 0, False
        for event in self._events:
            if isinstance(event, Picture):
                count, is_damaged = count + 1, False
                yield event
            elif not is_damaged:
                is_damaged = True
                message = f"{self.name} is truncated or damaged near frame {count}: {event.cause}"
                if not self.salvage:
                    self._faults.append(message)
                    return
                self.report_damage(message)

    def _take_notes(self) -> None:
        if self._decoder.skipped and _SKIPPED not in self.notes:
            self.notes.append(_SKIPPED)
            self.leave_out("frames that can't be decoded")
        if self._clock.rewritten and _RETIMED not in self.notes:
            self.notes.append(_RETIMED)
            self.leave_out("the original timestamps")
