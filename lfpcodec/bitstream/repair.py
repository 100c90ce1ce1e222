"""Reads the stream inside a file that has parity, and repairs what it can. The rest is left to the records' checks."""

import io
import os
import zlib
from typing import IO, NamedTuple

from lfpcodec.bitstream.erasure import PARITY_BLOCKS, restore
from lfpcodec.bitstream.parity import GROUP_BYTES, MARKER_BYTES, SECTOR, Layout, find_markers
from lfpcodec.errors import InputError
from lfpcodec.files import name_of, read_up_to

MAX_MISSING = 1 << 16
"""How many bytes may have been cut out of a file, with the rest moved up."""

_STRIDE = Layout(GROUP_BYTES).end


class _Group(NamedTuple):
    data: bytes
    trailer_bytes: int = 0
    fault: str | None = None
    """What follows the file's name in a message."""


class RepairingFile(io.RawIOBase):
    """It begins at `origin`, or in a pipe with `start`, already read. A stream under `least` bytes needs no parity."""

    def __init__(self, file: IO[bytes], origin: int | None, start: bytes, least: int) -> None:
        self.name, self._file, self._least = name_of(file), file, least
        self._origin = origin
        self._window, self._window_start = start, 0
        self._position, self._number, self._group = 0, -1, _Group(b"")
        self._trailers: dict[int, int] = {}
        self.faults: dict[int, str] = {}
        """A message for each damaged group that has been read, by its number."""
        self.checking = True
        """Without it, a seekable file is read only where it is asked for, and isn't repaired."""

    @property
    def parity_bytes(self) -> int:
        """The size of the trailers that have been read."""
        return sum(self._trailers.values())

    def has_parity(self) -> bool:
        return self._load(0).trailer_bytes > 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._origin is not None

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (self._size() if whence == os.SEEK_END else self._position if whence else 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        """Stops at the end of a group."""
        number, offset = divmod(self._position, GROUP_BYTES)
        size = GROUP_BYTES - offset if size < 0 else min(size, GROUP_BYTES - offset)
        if self.checking or number == self._number:
            data = self._load(number).data[offset : offset + size]
        else:
            data = self._read_at(number * _STRIDE + offset, size)
        self._position += len(data)
        return data

    def _size(self) -> int:
        number = max(self._file.seek(0, os.SEEK_END) - (self._origin or 0) - 1, 0) // _STRIDE
        while (size := len(self._load(number).data)) == GROUP_BYTES:
            number += 1
        return number * GROUP_BYTES + size

    def _load(self, number: int) -> _Group:
        if number != self._number:
            first, end = max(number * _STRIDE - MAX_MISSING - MARKER_BYTES, 0), (number + 1) * _STRIDE
            if self._origin is not None:
                window = self._read_at(first, end - first)
            else:
                kept = self._window[first - self._window_start :]
                self._window, self._window_start = kept + read_up_to(self._file, end - first - len(kept)), first
                window = self._window[: end - first]
            self._number, self._group = number, _mend(window, number, first, self._least)
            self._trailers[number] = self._group.trailer_bytes
            if self._group.fault:
                self.faults[number] = f"{self.name} {self._group.fault}"
        return self._group

    def _read_at(self, position: int, size: int) -> bytes:
        """A sector that the disk can't read counts as zeros."""
        start = (self._origin or 0) + position
        try:
            self._file.seek(start)
            return bytes(read_up_to(self._file, size))
        except InputError:
            end, parts, failures = min(start + size, self._file.seek(0, os.SEEK_END)), [], 0
            for sector in range(start - start % SECTOR, end, SECTOR):
                self._file.seek(first := max(sector, start))
                try:
                    parts.append(bytes(read_up_to(self._file, min(sector + SECTOR, end) - first)))
                except InputError:
                    if (failures := failures + 1) > MAX_MISSING // SECTOR:
                        raise
                    parts.append(bytes(min(sector + SECTOR, end) - first))
            return b"".join(parts)


def _mend(window: bytes, number: int, position: int, least: int) -> _Group:
    """Finds a group in the bytes from `position` on. Where bytes are missing, its parts disagree on where it starts."""
    usual = number * _STRIDE - position
    before = find_markers(window, number - 1, usual) if number else []
    start = next((at + MARKER_BYTES for at, marker in before if marker.copy), usual)
    found = [
        (anchor, marker)
        for at, marker in reversed(find_markers(window, number, len(window)))
        if usual - MAX_MISSING <= (anchor := at - Layout(marker.size).markers[marker.copy]) <= usual
    ]
    if not found:
        data = window[start : start + GROUP_BYTES]
        expected = data and (number or len(data) >= least)
        return _Group(data, 0, f"has lost the parity of its bytes from {position + start:,} on" if expected else None)

    marker = found[0][1]
    layout, anchors = Layout(marker.size), list(dict.fromkeys([*(anchor for anchor, _ in found), start]))

    def find(span: tuple[int, int], checksum: int) -> tuple[bytes, bool]:
        """A part's bytes, and whether they are intact."""
        parts = [window[max(at + span[0], 0) : max(at + span[1], 0)].ljust(span[1] - span[0], b"\0") for at in anchors]
        return next(((part, True) for part in parts if zlib.crc32(part) == checksum), (parts[0], False))

    table, table_intact = find((layout.table, layout.markers[1]), marker.table_checksum)
    spans = layout.data + layout.parity
    read = [find(span, int.from_bytes(table[4 * n : 4 * n + 4], "little")) for n, span in enumerate(spans)]
    blocks, bad = [block for block, _ in read], [n for n, (_, intact) in enumerate(read) if not intact]
    changed, hopeless = _restore_lanes(layout, blocks, bad)
    fault = None
    if hopeless and table_intact:
        fault = f"has more damage than its parity can repair, near byte {position + start + spans[hopeless[0]][0]:,}"
    elif changed:
        fault = f"is damaged near byte {position + start + spans[changed[0]][0]:,}, which its parity repairs"
    elif bad or not table_intact or len(found) < 2 or len(anchors) > 1:
        fault = f"is damaged in its parity, after byte {position + start + layout.size:,}"
    other_data = window[found[-1][0] + layout.end :] if found[-1][1].copy and layout.size < GROUP_BYTES else b""
    return _Group(b"".join([*blocks[: len(layout.data)], other_data])[:GROUP_BYTES], layout.end - layout.size, fault)


def _restore_lanes(layout: Layout, blocks: list[bytes], bad: list[int]) -> tuple[list[int], list[int]]:
    """Mends `blocks`. Returns the blocks of data that it changed, and those that it had to leave bad."""
    changed, hopeless, count = [], [], len(layout.data)
    for lane in {number % layout.lanes for number in bad if number < count}:
        members = [*range(lane, count, layout.lanes), *range(count + lane, len(blocks), layout.lanes)]
        lost = [place for place, number in enumerate(members) if number in bad]
        if len(lost) > PARITY_BLOCKS:
            hopeless.append(members[lost[0]])
            continue
        restored = restore(layout.widen([blocks[number] for number in members]), lost)
        for number, block in zip(members, restored, strict=False):
            if not block.endswith(blocks[number]):
                blocks[number] = block[-len(blocks[number]) :]
                changed.append(number)
    return sorted(changed), sorted(hopeless)
