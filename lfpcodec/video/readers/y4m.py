"""Reads Y4M. Header and FRAME lines are kept verbatim, so that a lossless round trip gives the same file."""

from collections.abc import Iterator
from itertools import count
from typing import IO

from lfpcodec.errors import InputError
from lfpcodec.files import bytes_left, name_of, read_up_to
from lfpcodec.video.frame import Frame
from lfpcodec.video.packing import unpack_bytes
from lfpcodec.video.pixel_formats import planar
from lfpcodec.video.readers.base import VideoReader
from lfpcodec.video.y4m_header import FRAME, MAX_LINE, parse_header


class Y4mReader(VideoReader):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(name_of(file))
        self._file = file
        line = self._complete(file.readline(MAX_LINE + 1), "the header")
        try:
            self.video = parse_header(line)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        if size := bytes_left(file):
            self.frame_count = size // (self.geometry.frame_bytes + len(FRAME) + 1)

    def __iter__(self) -> Iterator[Frame]:
        geometry, layout = self.geometry, planar(self.geometry)
        for index in count():
            line = self._file.readline(MAX_LINE + 1)
            if not line:
                return
            if line.isspace() and not read_up_to(self._file, MAX_LINE).strip() and not self._file.read(1):
                self.extras.append("blank lines after the last frame")
                return
            if not FRAME.startswith(line[: len(FRAME)]):
                raise InputError(
                    f"{self.name}: frame {index} doesn't begin with FRAME, "
                    "so the file is damaged or its header gives the wrong size or colour space"
                )
            parameters = self._complete(line, f"the FRAME line of frame {index}")[len(FRAME) :]
            data = read_up_to(self._file, geometry.frame_bytes)
            if len(data) < geometry.frame_bytes:
                raise InputError(
                    f"{self.name} is truncated: frame {index} has {len(data):,} of its {geometry.frame_bytes:,} bytes"
                )
            yield Frame(unpack_bytes(data, layout, geometry), self.video, index, y4m_parameters=parameters)

    def _complete(self, line: bytes, what: str) -> bytes:
        if line.endswith(b"\n"):
            return line[:-1]
        if len(line) > MAX_LINE:
            raise InputError(f"{self.name}: {what} is longer than the limit of {MAX_LINE:,} bytes")
        raise InputError(f"{self.name} is truncated in {what}")
