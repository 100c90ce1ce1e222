"""Writes Y4M. A Y4M source's header and FRAME lines come back verbatim."""

import re
from collections.abc import Set
from contextlib import ExitStack
from dataclasses import replace

from lfpcodec.files import is_temporary
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.packing import pack
from lfpcodec.video.pixel_formats import planar
from lfpcodec.video.writers.base import VideoWriter
from lfpcodec.video.writers.options import Output
from lfpcodec.video.writers.properties import FIELDS
from lfpcodec.video.y4m_header import FRAME, parse_header, spell_header, verbatim_header

_LENGTH = re.compile(rb" XLENGTH=([0-9]{1,18})(?!\S)")
"""The number of frames."""


def without_length(video: VideoFormat) -> VideoFormat:
    """The format of an excerpt, whose Y4M header mustn't give the length of the whole."""
    return replace(video, y4m_header=video.y4m_header and _LENGTH.sub(b"", video.y4m_header))


class Y4mWriter(VideoWriter):
    """Unless the frames are known to be the whole source, a file's length tag is corrected, and a pipe gets none."""

    def __init__(self, video: VideoFormat, output: Output, resources: ExitStack) -> None:
        super().__init__(video, output, resources)
        self._file, self._count = self._create_file(), 0
        self._header = _header(video if output.whole or is_temporary(self._file) else without_length(video)) or b""
        self._file.write(self._header + b"\n")

    @classmethod
    def keeps(cls, video: VideoFormat, extension: str) -> Set[str] | None:
        header = _header(video)
        if header is None:
            return None
        read = parse_header(header)
        return {*FIELDS.values()} - {FIELDS[name] for name in FIELDS if getattr(read, name) != getattr(video, name)}

    def _write(self, frame: Frame) -> None:
        self._file.write(FRAME + frame.y4m_parameters + b"\n")
        self._file.writelines(buffer.data for buffer in pack(frame.planes, planar(self.video.geometry)))
        self._file.flush()
        self._count += 1

    def finish(self) -> None:
        if not self._output.whole and _LENGTH.search(self._header):
            self._file.seek(0)
            self._file.write(_LENGTH.sub(self._true_length, self._header))

    def _true_length(self, tag: re.Match[bytes]) -> bytes:
        """As long as the tag, since the frames can't move."""
        true = b" XLENGTH=%0*d" % (len(tag[1]), self._count)
        return true if len(true) == len(tag[0]) else b" " * len(tag[0])


def _header(video: VideoFormat) -> bytes | None:
    return verbatim_header(video) or spell_header(video)
