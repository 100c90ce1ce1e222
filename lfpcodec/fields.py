"""The container's primitive fields. A varint has seven bits a byte, lowest first, and the top bit says "more"."""

from __future__ import annotations

import io
import re
from fractions import Fraction
from typing import IO

from lfpcodec.errors import StreamError
from lfpcodec.files import read_up_to

MAX_VARINT_BYTES = 10

_TEXT = re.compile(rb"[^\x00-\x1f\x7f]{0,255}")


def varint(*values: int) -> bytes:
    data = bytearray()
    for value in values:
        while value > 0x7F:
            data.append(value & 0x7F | 0x80)
            value >>= 7
        data.append(value)
    return bytes(data)


def signed(*values: int) -> bytes:
    """Varints of 0, -1, 1, -2 and so on as 0, 1, 2, 3."""
    return varint(*(2 * value if value >= 0 else -2 * value - 1 for value in values))


def blob(data: bytes) -> bytes:
    return varint(len(data)) + data


def text(value: str, what: str) -> bytes:
    """A blob of up to 255 bytes of UTF-8, with no ASCII control characters."""
    data = value.encode(errors="replace")
    if not _TEXT.fullmatch(data):
        raise StreamError(f"{what} must be one line of up to 255 bytes")
    return blob(data)


def ratio(value: Fraction | None) -> bytes:
    return varint(value.numerator, value.denominator) if value else varint(0)


class EndOfData(StreamError):
    """The data ends inside a field."""


class FieldReader:
    """Reads fields, and keeps the bytes that it has read for a checksum. Errors give the cause but not the place."""

    def __init__(self, source: IO[bytes] | bytes) -> None:
        self._file = io.BytesIO(source) if isinstance(source, bytes) else source
        self.consumed = bytearray()

    def take(self, size: int) -> bytes:
        data = read_up_to(self._file, size)
        self.consumed += data
        if len(data) < size:
            raise EndOfData("the data ends too early")
        return bytes(data)

    def integer(self, size: int) -> int:
        """An unsigned little-endian integer of `size` bytes."""
        return int.from_bytes(self.take(size), "little")

    def varint(self, limit: int = (1 << 64) - 1, what: str = "a number") -> int:
        value = 0
        for position in range(MAX_VARINT_BYTES):
            byte = self.integer(1)
            value |= (byte & 0x7F) << 7 * position
            if value > limit:
                break
            if byte < 0x80:
                return value
        raise StreamError(f"{what} is over the limit of {limit:,}")

    def signed(self) -> int:
        value = self.varint()
        return ~(value >> 1) if value & 1 else value >> 1

    def blob(self, limit: int, what: str) -> bytes:
        return self.take(self.varint(limit, f"the length of {what}"))

    def text(self, what: str) -> str:
        data = self.blob(255, what)
        if not _TEXT.fullmatch(data):
            raise StreamError(f"{what} has control characters")
        return data.decode(errors="replace")

    def ratio(self) -> Fraction | None:
        numerator = self.varint()
        if numerator and not (denominator := self.varint()):
            raise StreamError("a ratio divides by zero")
        return Fraction(numerator, denominator) if numerator else None

    def rest(self) -> bytes:
        return self._file.read()
