"""Reads numpy's .npy files, a piece at a time. Nothing in them is unpickled."""

import warnings
from collections.abc import Iterator
from fractions import Fraction
from math import prod
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from lfpcodec.errors import InputError
from lfpcodec.files import bytes_left, name_of, os_errors_as, read_up_to
from lfpcodec.video.array_layout import has_channels, picture_shape
from lfpcodec.video.readers.arrays import ArrayReader, checked_layout

_TINY, _MANY = 256, 1024
"""So many images of so few pixels would be slow as frames, so each becomes a row."""


class NpyReader(ArrayReader):
    def __init__(self, file: IO[bytes], rate: Fraction | None, salvage: bool = False) -> None:
        super().__init__(name_of(file), salvage)
        self._file = file
        try:
            with os_errors_as(InputError, f"read {self.name}"), warnings.catch_warnings(action="ignore"):
                read_header = npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
                shape, fortran, dtype = read_header(file)
        except (ValueError, TypeError, SyntaxError, TokenError, MemoryError, RecursionError):
            raise InputError(f"{self.name} is truncated or damaged in its .npy header") from None
        layout = checked_layout(self.name, shape, dtype, fortran)
        colour = has_channels(layout.stored_shape)
        *others, rows, columns = (1, 1, *layout.stored_shape[: len(shape) - colour])
        is_table = rows * columns < _TINY and prod(others) > _MANY
        self._describe(layout, colour, rate, (prod(others), rows * columns) if is_table else None)
        self._size, self._frame_size = prod(shape) * dtype.itemsize, prod(picture_shape(self.geometry)) * dtype.itemsize
        if (size := bytes_left(file)) is not None and size < self._size and not (salvage and size >= self._frame_size):
            self._report_length(size)

    def _pieces(self) -> Iterator[NDArray[Any]]:
        for start in range(0, self._size, self._frame_size):
            wanted = min(self._frame_size, self._size - start)
            data = read_up_to(self._file, wanted)
            if len(data) < wanted:
                self._report_length(start + len(data))
                return
            yield np.frombuffer(data, self.layout.dtype)
        if read_up_to(self._file, 1):
            self.leave_out("bytes after the array")

    def _report_length(self, size: int) -> None:
        message = f"{self.name} is truncated: it holds {size:,} of its array's {self._size:,} bytes"
        if size < self._frame_size:
            raise InputError(message)
        self.report_damage(message)
