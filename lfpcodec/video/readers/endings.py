"""Sees from a file's framing that it was cut short, or goes on, where FFmpeg finds its end."""

import io
import os
from collections.abc import Iterator
from typing import IO, Any

from lfpcodec.files import bytes_left, name_of, read_up_to

_KEPT = 1 << 17
"""More than the largest page of Ogg."""
_UNKNOWN_SIZES = (0, 0xFFFFFFFF)
"""What a writer that can't seek leaves in a header."""
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MXF_PARTITION = bytes.fromhex("060e2b34020501010d01020101")
_SINGLE = {"flv", "asf", "apng", "mov"}
_SIGNATURE = 13
"""How many of their first bytes tell such files apart from any coded data."""
_FRAMING = {"ivf": (32, 12), "obu": (0, 0), "dv": (0, 0)}
"""For formats that hold only one track's packets, the bytes before the first and before each."""


class WatchedPipe(io.RawIOBase):
    """A pipe that remembers its length and its two ends."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self.name = name_of(pipe)
        self.head, self.tail, self.size = b"", b"", 0
        self._read = getattr(pipe, "read1", pipe.read)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        self.head += data[: _KEPT - len(self.head)]
        self.tail, self.size = (self.tail + data)[-_KEPT:], self.size + len(data)
        return len(data)


def known_size(file: IO[bytes] | WatchedPipe) -> int:
    """A file's length, or how much of a pipe has come."""
    return file.size if isinstance(file, WatchedPipe) else file.tell() + (bytes_left(file) or 0)


def goes_on(file: IO[bytes] | WatchedPipe, kind: str, position: int) -> bool:
    """Whether a second file follows the packet at `position`, in formats where FFmpeg stops at the end of the first.

    It reads a pipe to its end.
    """
    if isinstance(file, WatchedPipe):
        start, data = file.head[:_SIGNATURE], file.tail[max(position - file.size, -_KEPT) :]
    elif kind == "mov":
        return [name for name, _ in outer_chunks(file, kind)].count("moov") > 1
    elif kind in _SINGLE:
        start, data = _read_at(file, 0, _SIGNATURE), _read_at(file, position, _KEPT)
    else:
        return False
    found = start in data[1:]
    while more := file.read(_KEPT):
        data = data[-_SIGNATURE:] + more
        found |= start in data
    return found and kind in _SINGLE


def after_gif_image(data: bytes) -> bytes | None:
    """What follows the first image in a packet of GIF, or None if that is incomplete."""

    def palette_size(flags: bytes) -> int:
        return 6 << (_little(flags) & 7) if _little(flags) & 0x80 else 0

    position = 13 + palette_size(data[10:11]) if data.startswith(b"GIF") else 0
    while (block := data[position : position + 1]) in (b"!", b","):
        position += 2 if block == b"!" else 11 + palette_size(data[position + 9 : position + 10])
        while position < len(data) and data[position]:
            position += 1 + data[position]
        position += 1
        if block == b"," and position <= len(data):
            return data[position:]
    return data[position:] if block == b";" else None


def is_cut_short(file: IO[bytes] | WatchedPipe, kind: str, packets: int, packet_bytes: int) -> bool:
    """For a file that has been read to its end, and has given so much video. `kind` is FFmpeg's name for its format."""
    size = known_size(file)
    if kind in _FRAMING:
        header, packet_header = _FRAMING[kind]
        return header + packets * packet_header + packet_bytes != size
    if isinstance(file, WatchedPipe):
        return _ends_early(kind, file.head, file.tail, file.size)
    if kind in ("mov", "avi"):
        return any(end > size for _, end in outer_chunks(file, kind))
    return _ends_early(kind, _read_at(file, 0, _KEPT), _read_at(file, max(size - _KEPT, 0), _KEPT), size)


def outer_chunks(file: IO[bytes], kind: str) -> Iterator[tuple[str, int]]:
    """The name and the end of each outermost box of an MP4, or chunk of an AVI. What is neither has no name."""
    position, size = 0, file.seek(0, os.SEEK_END)
    while position < size:
        header = _read_at(file, position, 16)
        if kind == "avi":
            name, length = header[:4], _little(header[4:8])
            length = size - position if length in _UNKNOWN_SIZES else 8 + length
            known = name == b"RIFF"
        else:
            name, length = header[4:8], int.from_bytes(header[:4]) or size - position
            length = int.from_bytes(header[8:]) if length == 1 else length
            fits = position + length <= size and name.isascii() and name.decode().isprintable()
            known = length >= 8 and len(name) == 4 and (fits or name in (b"mdat", b"moov", b"moof"))
        if not known:
            yield "", size
            return
        yield name.decode(), position + length
        position += length + (length & 1 if kind == "avi" else 0)


def _ends_early(kind: str, head: bytes, tail: bytes, size: int) -> bool:
    match kind:
        case "avi":
            return _little(head[4:8]) not in _UNKNOWN_SIZES and 8 + _little(head[4:8]) > size
        case "mpegts":  # the last packets begin with their sync bytes, whichever of the three sizes they have
            packets = ((188, 188), (188, 192), (204, 204))
            return not tail.endswith(bytes(204)) and not any(
                set(tail[-last::-step][:3]) == {0x47} for last, step in packets
            )
        case "mpeg":
            return not _ends_with_a_whole_pes_packet(tail)
        case "flv":  # each tag is followed by its size
            length = int.from_bytes(tail[-4:])
            return length + 4 > size or (
                length + 4 <= len(tail) and int.from_bytes(tail[-length - 3 :][:3]) + 11 != length
            )
        case "ogg":
            page = tail[tail.rfind(b"OggS\0") :]
            return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
        case "asf":
            properties = head.partition(_ASF_PROPERTIES)[2]
            is_broadcast = _little(properties[72:73]) & 1
            return not is_broadcast and _little(properties[24:32]) > size
        case "mxf":  # the first partition says where the footer is, after a length in BER
            pack = head.partition(_MXF_PARTITION)[2][3:]
            start = 1 + (pack[0] & 0x7F if pack and pack[0] & 0x80 else 0)
            return int.from_bytes(pack[start + 24 : start + 32]) >= size
        case "apng":
            return b"IEND" not in tail
    return False


def _ends_with_a_whole_pes_packet(tail: bytes) -> bool:
    start = len(tail)
    while (start := tail.rfind(b"\0\0\1", 0, start)) >= 0:
        code, end = _little(tail[start + 3 : start + 4]), start + 6 + int.from_bytes(tail[start + 4 : start + 6])
        if code == 0xB9 or (code > 0xBA and end <= len(tail) and not tail[end:].strip(b"\0\xff")):
            return True
        if code == 0xBA:
            return False
    return True


def _read_at(file: IO[bytes], position: int, size: int) -> bytes:
    file.seek(position)
    return bytes(read_up_to(file, size))


def _little(data: bytes) -> int:
    return int.from_bytes(data, "little")
