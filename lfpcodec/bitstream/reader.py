"""A stream in a file or a pipe: its packets in order, seeking, and finding the next key frame after damage."""

from __future__ import annotations

import io
import re
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import IO, cast

from lfpcodec.bitstream.header import Header, read_embedded, read_header
from lfpcodec.bitstream.index import Index, find_index
from lfpcodec.bitstream.packets import SYNC, Packet, Unpacker, damage_error
from lfpcodec.bitstream.records import RECORD_SYNC, StoredRecord
from lfpcodec.bitstream.repair import RepairingFile
from lfpcodec.errors import InputError, StreamError
from lfpcodec.files import name_of, read_up_to
from lfpcodec.video.records import Record, held

_SCAN_BYTES = 1 << 16
_SYNC_WORDS = re.compile(re.escape(SYNC) + b"|" + re.escape(RECORD_SYNC))


class LostRecord(StreamError):
    """A record's data is damaged, and what follows it can be read."""


class _Tapped:
    """Keeps what is read from a file."""

    def __init__(self, file: IO[bytes]) -> None:
        self.name, self._file, self.taken = name_of(file), file, bytearray()

    def read(self, size: int) -> bytes:
        self.taken += (data := self._file.read(size))
        return data


class PacketReader:
    """With `salvage`, the file must be seekable, and a damaged header is replaced by its copy if there is one."""

    def __init__(self, file: IO[bytes], name: str, salvage: bool = False) -> None:
        self._file, self.name = file, name
        self.header_damage: StreamError | None = None
        self._parity: RepairingFile | None = None
        self._origin = file.tell() if file.seekable() else 0
        try:
            self.header, data = self._read_header()
        except StreamError as error:
            index = self._find_index() if salvage else None
            if not (index and index.header_copy):
                raise
            self.header_damage = error
            self.header, data = read_header(io.BytesIO(index.header_copy), name)
            self._file.seek(self._origin + len(data))
        self.embedded_model = read_embedded(self._file, name, self.header)
        header_size = len(data) + (len(self.embedded_model) + 4 if self.embedded_model else 0)
        self.index: Index | None = None
        """Known from the start if the file is seekable and its end is intact, and otherwise after the last packet."""
        if file.seekable():
            self.index = self._find_index()
        self._first_packet = self._start = self._position = self._origin + header_size
        self._unpacker, self._last_key = Unpacker(self.header), -1
        self._record_bytes = 0
        self._other_bytes = header_size

    @property
    def bytes_read(self) -> int:
        """The size of the records that have been read and found intact, and of the parity beside them."""
        return self._other_bytes + self._unpacker.size + (self._parity.parity_bytes if self._parity else 0)

    @property
    def carried_bytes(self) -> int:
        """How much of `bytes_read` is channels and their records."""
        return self.header.channel_bytes + self._record_bytes

    @property
    def frames(self) -> int | None:
        """How many the stream has, if that is known yet."""
        return self.index.frames if self.index else self._unpacker.count if self._unpacker.in_appendix else None

    @property
    def repairs(self) -> list[str]:
        """A message for each fault that the parity has shown so far."""
        return [message for _, message in sorted(self._parity.faults.items())] if self._parity else []

    def _read_header(self) -> tuple[Header, bytes]:
        """Goes on through the file's parity if the header announces it, or if the header is bad and there is some."""
        tapped, origin = _Tapped(self._file), self._origin if self._file.seekable() else None
        try:
            header, data = read_header(cast(IO[bytes], tapped), self.name)
        except (StreamError, InputError) as error:
            try:
                parity = RepairingFile(self._file, origin, bytes(tapped.taken), 0)
                if not parity.has_parity():
                    raise
            except InputError:
                raise error from None
        else:
            if header.parity_from is None:
                return header, data
            parity = RepairingFile(self._file, origin, data, header.parity_from)
        self._parity, self._file, self._origin = parity, cast(IO[bytes], parity), 0
        return read_header(self._file, self.name)

    def _find_index(self) -> Index | None:
        position = self._file.tell()
        try:
            return find_index(self._file)
        except StreamError:
            return None
        finally:
            self._file.seek(position)

    def packets(self) -> Iterator[Packet]:
        return (item for item in self.contents(carrying=False) if isinstance(item, Packet))

    def contents(self, carrying: bool) -> Iterator[Packet | Record | LostRecord]:
        """Reads on to the end, checking all that can be checked without decoding. Only `carrying` gives records."""
        self._unpacker.carrying = carrying
        while True:
            self._position, frame = self._start + self._unpacker.size, self._unpacker.next_shown
            try:
                record = self._unpacker.read(self._file)
            except StreamError as error:
                raise damage_error(self.name, frame, error) from None
            if isinstance(record, Index):
                break
            if isinstance(record, StoredRecord):
                yield from self._carried(record, carrying)
                continue
            if record.key:
                self._last_key = record.index
            yield record
        self.index = record
        self._other_bytes += len(record.to_bytes())
        if read_up_to(self._file, 1):
            raise StreamError(f"{self.name} has other data after its last frame, {record.frames - 1}")

    def _carried(self, stored: StoredRecord, carrying: bool) -> Iterator[Record | LostRecord]:
        self._record_bytes += stored.size
        if carrying and stored.intact:
            yield stored.record
        elif carrying:
            names = held([channel for channel in self.header.channels if channel.name == stored.record.channel])
            place = "after its last frame" if stored.record.frame is None else f"at frame {stored.record.frame}"
            yield LostRecord(f"{self.name} is damaged {place}, in its {' or '.join(names[:2]) or 'other data'}")

    def seek(self, frame: int) -> None:
        """Goes to the last key frame at or before `frame`. Without an index, it stays at the start."""
        if self.index:
            key, distance = max(entry for entry in self.index.key_frames if entry[0] <= frame)
            if key and self._key_frame_at(self._first_packet + distance) != key:
                raise damage_error(self.name, key, StreamError("no intact key frame is where the index says"))
            self._jump(self._first_packet + distance, key)

    def skim_ends(self) -> Iterator[Packet]:
        """The first packet and the last segment's, unchecked and without payloads. It needs the index."""
        assert self.index
        key, distance = self.index.key_frames[-1]
        if self._parity:
            self._parity.checking = False
        for position, most in ((0, 1), (distance, self.index.frames - key + 1)):
            self._file.seek(self._first_packet + position)
            unpacker = Unpacker(self.header, joining=True, skimming=True)
            for _ in range(most):
                if not (packet := self._next_packet(unpacker)):
                    return
                yield packet

    def _next_packet(self, unpacker: Unpacker) -> Packet | None:
        while isinstance(item := unpacker.read(self._file), StoredRecord) and not unpacker.in_appendix:
            pass
        return item if isinstance(item, Packet) else None

    def resynchronise(self, earliest: int, carrying: bool) -> Generator[Record | LostRecord, None, bool]:
        """Goes from the last packet read to the next intact key frame from `earliest` on, if there is one.

        It gives the records that it finds on the way.
        """
        position = self._position
        while True:
            self._file.seek(position)
            window = read_up_to(self._file, _SCAN_BYTES)
            if not (found := _SYNC_WORDS.search(window)):
                if len(window) < _SCAN_BYTES:
                    return False
                position += len(window) - len(SYNC) + 1
                continue
            position += found.start()
            if found[0] == RECORD_SYNC:
                stored = self._record_at(position)
                position += stored.size if stored and stored.intact else 1  # bytes may have been cut out of it
                if stored:
                    yield from self._carried(stored, carrying)
                continue
            key = self._key_frame_at(position)
            if key is not None and key >= earliest and key > self._last_key:
                self._jump(position, key)
                return True
            position += 1

    def _key_frame_at(self, position: int) -> int | None:
        with suppress(StreamError, OverflowError, OSError):  # a false position may be too large to seek to
            self._file.seek(position)
            packet = self._next_packet(Unpacker(self.header, joining=True))
            return packet.index if packet else None
        return None

    def _record_at(self, position: int) -> StoredRecord | None:
        self._file.seek(position)
        unpacker = Unpacker(self.header, joining=True)
        unpacker.carrying = True
        with suppress(StreamError):
            return cast(StoredRecord, unpacker.read(self._file))
        return None

    def _jump(self, position: int, key: int) -> None:
        self._file.seek(position)
        self._other_bytes = self.bytes_read
        self._start, self._unpacker = position, Unpacker(self.header, joining=key > 0)
        self._unpacker.next_shown = key
