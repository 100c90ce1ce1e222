"""Writes raw video."""

from collections.abc import Set
from contextlib import ExitStack

from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.packing import pack_bytes
from lfpcodec.video.writers.base import VideoWriter
from lfpcodec.video.writers.options import Output


class RawWriter(VideoWriter):
    def __init__(self, video: VideoFormat, output: Output, resources: ExitStack) -> None:
        super().__init__(video, output, resources)
        self._file, self._layout = self._create_file(), video.raw_layout

    @classmethod
    def keeps(cls, video: VideoFormat, extension: str) -> Set[str]:
        return set()

    def _write(self, frame: Frame) -> None:
        self._file.write(pack_bytes(frame.planes, self._layout))
        self._file.flush()
