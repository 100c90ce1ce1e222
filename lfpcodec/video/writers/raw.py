"""Writes raw video."""

from typing import IO

from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.packing import pack_bytes
from lfpcodec.video.writers.base import VideoWriter


class RawWriter(VideoWriter):
    def __init__(self, file: IO[bytes], video: VideoFormat) -> None:
        super().__init__(video)
        self._file, self._layout = file, video.raw_layout
        self._leave_out(rotation=True)

    def write(self, frame: Frame) -> None:
        self._leave_out_timestamp(frame)
        self._file.write(pack_bytes(frame.planes, self._layout))
        self._file.flush()
