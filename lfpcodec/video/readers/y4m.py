"""Reads Y4M. Header and FRAME lines are kept verbatim, so that a lossless round trip gives the same file."""

import os
from collections.abc import Iterator
from typing import IO

from lfpcodec.errors import InputError
from lfpcodec.files import bytes_left, name_of, peek, read_up_to
from lfpcodec.video.frame import Frame
from lfpcodec.video.packing import unpack_bytes
from lfpcodec.video.pixel_formats import planar
from lfpcodec.video.readers.base import VideoReader
from lfpcodec.video.y4m_header import FRAME, MAGIC, MAX_LINE, parse_header

_MARKERS = (FRAME + b"\n", FRAME + b" ")


class _DamageError(InputError):
    """What is wrong with one frame."""


class Y4mReader(VideoReader):
    has_own_timing = True

    def __init__(self, file: IO[bytes], salvage: bool = False) -> None:
        super().__init__(name_of(file), salvage)
        self._file = file
        try:
            line = self._complete(file.readline(MAX_LINE + 1), "the header")
        except _DamageError as error:
            raise InputError(str(error)) from None
        try:
            self.video = parse_header(line)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        if size := bytes_left(file):
            self.frame_count = size // (self.geometry.frame_bytes + len(FRAME) + 1)

    def __iter__(self) -> Iterator[Frame]:
        index, faults = 0, []
        while True:
            start = self._file.tell() if self._file.seekable() else None
            try:
                frame = self._read_frame(index)
            except _DamageError as error:
                faults.append(str(error))
                if index and not self.salvage:
                    break
                if start is None or not self._find_frame(start + 1):
                    break
                continue
            if frame is None:
                break
            if faults:
                self.report_damage(faults[0])
            yield frame
            index, faults = index + 1, []
        if faults and not index:
            raise InputError(faults[0])
        if faults:
            self.report_damage(faults[0])

    def _read_frame(self, index: int) -> Frame | None:
        geometry = self.geometry
        line = self._file.readline(MAX_LINE + 1)
        if index and line[:-1] == self.video.y4m_header:
            self.leave_out("the repeated headers of joined files")
            line = self._file.readline(MAX_LINE + 1)
        if not line:
            return None
        if line.isspace() and not read_up_to(self._file, MAX_LINE).strip() and not self._file.read(1):
            self.leave_out("blank lines after the last frame")
            return None
        if line.startswith(MAGIC):
            raise _DamageError(f"{self.name} has another header before frame {index}, and a stream holds one format")
        if not FRAME.startswith(line[: len(FRAME)]):
            raise self._misplaced(index)
        parameters = self._complete(line, f"the FRAME line of frame {index}")[len(FRAME) :]
        data = read_up_to(self._file, geometry.frame_bytes)
        if len(data) < geometry.frame_bytes:
            raise _DamageError(
                f"{self.name} is truncated: frame {index} has {len(data):,} of its {geometry.frame_bytes:,} bytes"
            )
        if not self._ends_in_place(data, index):
            raise self._misplaced(index + 1)
        return Frame(unpack_bytes(data, planar(geometry), geometry), self.video, index, y4m_parameters=parameters)

    def _ends_in_place(self, data: bytearray, index: int) -> bool:
        """Whether a frame has neither lost nor gained bytes. A pipe isn't waited for, since that would delay it."""
        if not self._file.seekable():
            return True
        following = peek(self._file, len(FRAME))[0]
        if following.isspace() or FRAME.startswith(following) or MAGIC.startswith(following):
            return True
        if any(marker in data + following for marker in _MARKERS):
            return False
        end = self._file.tell()  # it is whole if only the next FRAME line is spoilt, or no frame follows
        distance = self._file.tell() - end if self._find_frame(end) else None
        self._file.seek(end)
        return bool(index) if distance is None else distance == len(FRAME) + 1 + len(data)

    def _find_frame(self, position: int) -> bool:
        """Moves to the next FRAME line from a position on, if there is one."""
        self._file.seek(position)
        while len(data := read_up_to(self._file, MAX_LINE)) > len(FRAME):
            if places := [place for marker in _MARKERS if (place := data.find(marker)) >= 0]:
                self._file.seek(min(places) - len(data), os.SEEK_CUR)
                return True
            self._file.seek(-len(FRAME), os.SEEK_CUR)
        return False

    def _misplaced(self, index: int) -> _DamageError:
        return _DamageError(
            f"{self.name}: frame {index} doesn't begin with FRAME, "
            "so the file is damaged or its header gives the wrong size or colour space"
        )

    def _complete(self, line: bytes, what: str) -> bytes:
        if line.endswith(b"\n"):
            return line[:-1]
        if len(line) > MAX_LINE:
            raise _DamageError(f"{self.name}: {what} is longer than the limit of {MAX_LINE:,} bytes")
        raise _DamageError(f"{self.name} is truncated in {what}")
