"""Reads whatever FFmpeg can, through PyAV."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from typing import IO, cast

from lfpcodec.errors import InputError
from lfpcodec.files import name_of
from lfpcodec.video.av_frames import is_exact
from lfpcodec.video.format import differences
from lfpcodec.video.frame import Frame
from lfpcodec.video.geometry import MAX_SIDE
from lfpcodec.video.pixel_formats import describe, unusual_layout
from lfpcodec.video.readers.av_input import kind_of, open_container
from lfpcodec.video.readers.base import VideoReader
from lfpcodec.video.readers.contents import Contents
from lfpcodec.video.readers.decoding import Picture, TrackDecoder
from lfpcodec.video.readers.demuxing import Damage, Demuxer, Join, VideoPacket
from lfpcodec.video.readers.endings import WatchedPipe
from lfpcodec.video.readers.picture_tags import PictureTags
from lfpcodec.video.readers.timing import SAMPLE, Clock, has_timestamps
from lfpcodec.video.readers.tracks import choice_note, choose_track

_SKIPPED = "The source starts between key frames, or was joined there. Frames that need missing ones are left out."
_RETIMED = "The source's timestamps repeat or jump, so they are made continuous."


class AvReader(VideoReader):
    """A file's main video track. Damage that FFmpeg would hide is reported.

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
        self.leave_out(*self._contents.of_file())
        self._decoder = TrackDecoder(track, kind)
        self._faults: list[str] = []
        events = self._decoder.decode(self._inspected(Demuxer(self._file, container, track, log)))
        sample = self._sample(events)
        pictures = [event for event in sample if isinstance(event, Picture)]
        self._events = chain(iter(sample), events)
        self._clock = Clock(container, track, pictures)
        self.inexact = None if is_exact(pictures[0].frame.format) else pictures[0].frame.format.name
        self.decoded_as = unusual_layout(pictures[0].frame.format.name)
        self._first = self._tags.read(pictures[0].frame)[0].video
        self.video = replace(self._first, frame_rate=self._clock.frame_rate, time_base=self._clock.time_base)
        if frame_rate and not self.has_own_timing:
            self.video = replace(self.video, frame_rate=frame_rate, time_base=None)
        if self.video.problem:
            raise InputError(f"{self.name}: {self.video.problem}")
        self._take_notes()

    def __iter__(self) -> Iterator[Frame]:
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
                yield Frame(frame.planes, self.video, index, pts, duration)
            else:
                yield Frame(frame.planes, self.video, index)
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
