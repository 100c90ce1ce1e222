"""What the writers of every file format have in common.

A new format needs a subclass with `keeps` and `_write`, and a line in `outputs.WRITERS`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Set
from contextlib import ExitStack
from typing import IO

from lfpcodec.files import create_output, writing
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.records import Record, held
from lfpcodec.video.writers import properties
from lfpcodec.video.writers.clock import Clock
from lfpcodec.video.writers.options import Output
from lfpcodec.video.writers.properties import Property


class VideoWriter(ABC):
    """Takes a video's frames in display order. What it opens goes on `resources`, which unwind after `finish`."""

    def __init__(self, video: VideoFormat, output: Output, resources: ExitStack) -> None:
        self.video = video
        """The format in the file."""
        self._output, self._resources, self._clock = output, resources, Clock(video)
        self._given, self._kept = video, self.keeps(video, output.extension) or set()
        self.notes: list[str] = []
        """What the user should know about what was written, as sentences."""

    @classmethod
    @abstractmethod
    def keeps(cls, video: VideoFormat, extension: str) -> Set[str] | None:
        """The properties, documents and channels' contents that it keeps, or None if it can't hold the samples."""

    @property
    def left_out(self) -> list[str]:
        """What the file has no place for, such as rotation. Complete after the last frame."""
        timing = [str(name) for name in self._clock.needs if name not in self._kept]
        if Property.TIMESTAMPS in timing:
            timing = [name for name in timing if name not in (Property.FINE_TIMESTAMPS, Property.LAST_DURATION)]
        others = [name for name in held(self._output.channels) if name not in self._kept]
        return others + properties.left_out(self._given, self._kept) + timing

    def expect(self, frames: int) -> None:  # noqa: B027
        """Promises, before the first frame, exactly this many in a row. It saves some writers a temporary file."""

    def write(self, frame: Frame) -> None:
        if self._output.options.pix_fmt:
            frame = frame.converted(self._given)
        with writing(self._output.destination):
            self._write(self._clock.retime(frame))

    def add(self, record: Record) -> None:  # noqa: B027
        """Takes a record before its frame, or the appendix's after the last. It may be of any channel."""

    def cut(self, later: Iterator[Record]) -> None:  # noqa: B027
        """Says that the frames have stopped before the stream's end. It may read on, for records that lag."""

    def finish(self) -> None:  # noqa: B027
        """Completes the file after the last frame. It isn't called after a failure."""

    @abstractmethod
    def _write(self, frame: Frame) -> None:
        """Takes a frame whose `pts` and `duration` are the clock's."""

    def _create_file(self) -> IO[bytes]:
        output = self._output
        return self._resources.enter_context(create_output(output.destination, output.overwrite, output.inputs))
