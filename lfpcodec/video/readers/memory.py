"""A program's own frames as a video."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain

from lfpcodec.errors import InputError
from lfpcodec.video.array_layout import as_pictures
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame, FrameLike, as_frame
from lfpcodec.video.readers.base import VideoReader


def format_of(first: FrameLike, frame_rate: Fraction | None) -> VideoFormat:
    """The format of a video that begins with this frame. A given rate replaces the frames' timestamps."""
    frame = as_frame(first)
    video = as_pictures(frame.video)
    if frame_rate:
        return replace(video, frame_rate=frame_rate, time_base=None)
    if video.frame_rate is None and video.time_base and frame.duration:
        return replace(video, frame_rate=1 / (frame.duration * video.time_base))
    return video


class MemoryReader(VideoReader):
    def __init__(self, frames: Iterable[FrameLike], frame_rate: Fraction | None) -> None:
        super().__init__("the video")
        rest = iter(frames)
        first = next(rest, None)
        if first is None:
            raise InputError("the video has no frames")
        self._frames = chain([first], rest)
        self.video = format_of(first, frame_rate)
        if isinstance(frames, VideoReader):
            if getattr(frames, "whole", True):
                self.video = replace(self.video, documents=frames.video.documents)
            self.name, self.files, self.extras, self.inexact = frames.name, frames.files, frames.extras, frames.inexact
            self.notes, self.damage = frames.notes, frames.damage
        elif source := getattr(first, "format", None):  # a PyAV frame
            from lfpcodec.video.av_frames import is_exact

            self.inexact = None if is_exact(source) else source.name

    def __iter__(self) -> Iterator[Frame]:
        for index, given in enumerate(self._frames):
            yield replace(as_frame(given, self.video), index=index)
