"""Reads raw video: frames back to back, with nothing to say their size."""

from collections.abc import Iterator
from itertools import count
from typing import IO

from lfpcodec.errors import InputError
from lfpcodec.files import bytes_left, name_of, read_up_to
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.packing import pack_bytes, packed_size, unpack_bytes
from lfpcodec.video.readers.base import VideoReader


class RawReader(VideoReader):
    def __init__(self, file: IO[bytes], video: VideoFormat, salvage: bool = False) -> None:
        super().__init__(name_of(file), salvage)
        self.video, self._file, self._layout = video, file, video.raw_layout
        self._frame_bytes = packed_size(self._layout, video.geometry)
        if size := bytes_left(file):
            if size % self._frame_bytes and not salvage:  # at once, since the usual cause is a wrong size
                self._report_length(size)
            self.frame_count = size // self._frame_bytes

    def __iter__(self) -> Iterator[Frame]:
        has_spare_bits = self._layout.shift or self._frame_bytes > self.geometry.frame_bytes
        for index in count():
            data = read_up_to(self._file, self._frame_bytes)
            if not data:
                return
            if len(data) < self._frame_bytes:
                self._report_length(index * self._frame_bytes + len(data))
                return
            planes = unpack_bytes(data, self._layout, self.geometry)
            if has_spare_bits and not self.extras and data != pack_bytes(planes, self._layout):
                self.extras.append(f"data in the unused bits of {self.video.raw_format}")
            yield Frame(planes, self.video, index)

    def _report_length(self, size: int) -> None:
        whole, rest = divmod(size, self._frame_bytes)
        message = (
            f"{self.name} holds {whole:,} frames of {self.geometry.width}x{self.geometry.height} "
            f"{self.video.raw_format} ({self._frame_bytes:,} bytes each) and {rest:,} bytes more, "
            "so --size or --pix-fmt is wrong, or the file is truncated"
        )
        if not whole:
            raise InputError(message)
        self.report_damage(message)
