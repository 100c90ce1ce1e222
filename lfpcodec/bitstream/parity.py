"""Parity: a layer beneath the stream's records that knows only bytes. Each group of them is followed by a trailer.

A trailer is a marker, the parity blocks, a table of every block's CRC-32, and the marker again. The parity keeps the
table more than a sector from the data, and the markers from each other.
"""

import struct
import zlib
from typing import NamedTuple

from lfpcodec.bitstream.erasure import DATA_BLOCKS, PARITY_BLOCKS, make_parity

SECTOR = 4096
GROUP_BYTES = 8 * DATA_BLOCKS * SECTOR
"""So large that the trailer of a short last group doesn't take a file's parity over 1%."""
CHEAP_FROM = 920_000
"""The size of stream from which parity adds under 1%."""

MAGIC = b"\x8cPAR"
_MARKER = struct.Struct("<4sIIIB")
MARKER_BYTES = _MARKER.size + 4


class Layout:
    """Where the parts of a group of `size` bytes lie, counted from its start."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.lanes = max(size // (DATA_BLOCKS * SECTOR), 1)
        """Block `n`, of the data or of the parity, belongs to lane `n % lanes`, which has a code of its own."""
        self.block = max(-(-size // (DATA_BLOCKS * self.lanes)), SECTOR)
        # It is the first block that is short, or one sector could touch two blocks of data and one of parity.
        self.data = [(max(end - self.block, 0), end) for end in reversed(range(size, 0, -self.block))]
        first = size + MARKER_BYTES
        self.table = first + PARITY_BLOCKS * self.lanes * self.block
        self.parity = [(start, start + self.block) for start in range(first, self.table, self.block)]
        self.markers = (size, self.table + 4 * (len(self.data) + len(self.parity)))
        self.end = self.markers[1] + MARKER_BYTES

    def widen(self, blocks: list[bytes]) -> list[bytes]:
        """Puts zeros before a short block."""
        return [block.rjust(self.block, b"\0") for block in blocks]


class Marker(NamedTuple):
    group: int
    size: int
    table_checksum: int
    copy: int

    def to_bytes(self) -> bytes:
        fields = _MARKER.pack(MAGIC, *self)
        return fields + zlib.crc32(fields).to_bytes(4, "little")


def find_markers(data: bytes, group: int, end: int) -> list[tuple[int, Marker]]:
    """A group's intact markers before `end`, with their positions. It searches back until it has the first."""
    found: list[tuple[int, Marker]] = []
    while (position := data.rfind(MAGIC + group.to_bytes(4, "little"), 0, end)) >= 0:
        end, record = position, data[position : position + MARKER_BYTES]
        marker = Marker(*_MARKER.unpack_from(record.ljust(MARKER_BYTES))[1:])
        if marker.to_bytes() == record and 0 < marker.size <= GROUP_BYTES and marker.copy < 2:
            found.append((position, marker))
            if marker.copy == 0 or len(found) == 2:
                break
    return found


class ParityWriter:
    """Puts trailers among a stream's bytes, and holds none of them back. A stream of under `least` bytes gets none."""

    def __init__(self, least: int) -> None:
        self._least, self._group, self._data = least, 0, bytearray()

    def add(self, data: bytes) -> bytes:
        """Takes the stream's next bytes, and returns the file's."""
        parts, rest = [], memoryview(data)
        while rest:
            room = GROUP_BYTES - len(self._data)
            part, rest = rest[:room], rest[room:]
            self._data += part
            parts += [bytes(part), self._trailer() if len(part) == room else b""]
        return b"".join(parts)

    def end(self) -> bytes:
        return self._trailer() if self._data and (self._group or len(self._data) >= self._least) else b""

    def _trailer(self) -> bytes:
        layout = Layout(len(self._data))
        blocks = [bytes(self._data[start:end]) for start, end in layout.data]
        lanes = (make_parity(layout.widen(blocks[lane :: layout.lanes])) for lane in range(layout.lanes))
        parity = [block for row in zip(*lanes, strict=True) for block in row]
        table = b"".join(zlib.crc32(block).to_bytes(4, "little") for block in blocks + parity)
        first, second = (Marker(self._group, layout.size, zlib.crc32(table), copy).to_bytes() for copy in (0, 1))
        self._group, self._data = self._group + 1, bytearray()
        return b"".join([first, *parity, table, second])
