"""Writes Y4M. A Y4M source's header and FRAME lines come back verbatim."""

from typing import IO

from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.packing import pack
from lfpcodec.video.pixel_formats import planar
from lfpcodec.video.writers.base import VideoWriter
from lfpcodec.video.y4m_header import FRAME, spell_header, verbatim_header


class Y4mWriter(VideoWriter):
    def __init__(self, file: IO[bytes], video: VideoFormat) -> None:
        super().__init__(video)
        self._file = file
        self._leave_out(rotation=True, color=True)
        file.write(b"%s\n" % (verbatim_header(video) or spell_header(video)))

    def write(self, frame: Frame) -> None:
        self._leave_out_timestamp(frame)
        self._file.write(FRAME + frame.y4m_parameters + b"\n")
        self._file.writelines(buffer.data for buffer in pack(frame.planes, planar(self.video.geometry)))
        self._file.flush()
