"""Packets, one a frame. Each is written relative to those before it in its segment, so most cost 5 or 6 bytes."""

from __future__ import annotations

import os
import zlib
from binascii import crc_hqx
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING

from lfpcodec.bitstream.header import Header
from lfpcodec.bitstream.index import END, END_AFTER_RECORDS, FLAGS_FOLLOW, MAX_FRAMES, Index, read_index
from lfpcodec.bitstream.records import RECORD_SYNC, StoredRecord, pack_record, read_record
from lfpcodec.coding.parameters import MAX_REORDER
from lfpcodec.errors import StreamError
from lfpcodec.fields import EndOfData, FieldReader, blob, signed, varint
from lfpcodec.video.records import Record
from lfpcodec.video.y4m_header import MAX_LINE

if TYPE_CHECKING:
    from lfpcodec.video.samples import Samples

SYNC = bytes([FLAGS_FOLLOW, 0xFF, 0x4B, 0x9D])
"""Precedes each key frame after the first, so that it can be found after damage."""
MAX_TIMESTAMP = 1 << 62
COPY_HEADER_FROM = 1 << 18
"""The size of stream from which the index repeats the header."""

_USUAL_LEADS = (0, 1, 3)
"""The commonest distances from the next frame to show. They need no byte of flags."""
_LEAD, _TIMING, _PARAMETERS, _KEY = 0x1F, 0x20, 0x40, 0x80
assert MAX_REORDER <= _LEAD + 1


def frame_checksum(planes: Samples) -> int:
    """The CRC-32 of a frame's samples, plane after plane, little-endian."""
    checksum = 0
    for plane in planes:
        checksum = zlib.crc32(plane.astype(plane.dtype.newbyteorder("<"), order="C", copy=False).data, checksum)
    return checksum


@dataclass(frozen=True)
class Packet:
    """A coded frame. `pts` and `duration` are None just if the video has no time base."""

    index: int
    key: bool
    payload: bytes
    checksum: int
    """The low `checksum_bits` of the decoded frame's `frame_checksum`."""
    pts: int | None = None
    duration: int | None = None
    y4m_parameters: bytes = b""
    checksum_bits: int = 32

    def matches(self, planes: Samples) -> bool:
        return frame_checksum(planes) % (1 << self.checksum_bits) == self.checksum


class _Context:
    """What the packets so far imply about the next. The packer and the unpacker each keep one."""

    def __init__(self, header: Header) -> None:
        self._header, self._video = header, header.video
        self.next_shown = 0
        """The first frame that has no packet yet."""
        self.size = 0
        """The bytes in the packets and records so far."""
        self.records = self.record_bytes = 0
        self.in_appendix = False
        self._after_packet = 0
        self._ahead: set[int] = set()
        self._key_frames: list[tuple[int, int]] = []
        self._max_payload = 4 * header.video.geometry.frame_bytes + (1 << 16)
        self._usual_timing = (0, header.video.usual_duration)
        self._timing, self._parameters = self._usual_timing, b""

    @property
    def count(self) -> int:
        """The next packet's number."""
        return self.next_shown + len(self._ahead)

    def _checksum_bytes(self, key: bool) -> int:
        return 4 if key or self._header.parameters.max_error is not None else 2

    def _advance(self, packet: Packet, size: int) -> None:
        """Checks that a packet may come next, and counts it."""
        if packet.key and (self._ahead or packet.index != self.next_shown):
            raise StreamError(f"packets are missing or repeated before the key frame {packet.index}")
        if not (packet.key or self._key_frames):
            raise StreamError("the first packet isn't a key frame")
        if packet.index in self._ahead or not 0 <= packet.index - self.next_shown < MAX_REORDER:
            raise StreamError(f"frame {packet.index} is repeated or out of order")
        if self.in_appendix:
            raise StreamError("a packet follows the appendix")
        if packet.key:
            self._key_frames.append((packet.index, self._after_packet))
        self.size = self._after_packet = self.size + size
        self._ahead.add(packet.index)
        while self.next_shown in self._ahead:
            self._ahead.remove(self.next_shown)
            self.next_shown += 1

    def _count_record(self, record: Record, size: int) -> None:
        self.records, self.record_bytes, self.size = self.records + 1, self.record_bytes + size, self.size + size
        self.in_appendix = record.frame is None


class Packer(_Context):
    """Turns packets, given in coding order, into bytes."""

    def pack(self, packet: Packet) -> bytes:
        if len(packet.payload) > self._max_payload:
            raise StreamError(f"frame {packet.index} is over the limit of {self._max_payload:,} coded bytes")
        if packet.key:
            self._timing, self._parameters = self._usual_timing, b""
        lead = packet.index - self.next_shown
        flags, fields = (_KEY, [varint(packet.index)]) if packet.key else (lead, [])
        if packet.pts is not None and packet.duration is not None:
            timing = (packet.pts - self._video.regular_timestamp(packet.index), packet.duration)
            if timing != self._timing:
                flags |= _TIMING
                fields.append(signed(timing[0] - self._timing[0], timing[1] - self._timing[1]))
                self._timing = timing
        if packet.y4m_parameters != self._parameters:
            flags |= _PARAMETERS
            fields.append(blob(packet.y4m_parameters))
            self._parameters = packet.y4m_parameters

        length = len(packet.payload) << 2
        if flags in _USUAL_LEADS:
            head = varint(length | _USUAL_LEADS.index(flags))
        else:
            head = varint(length | FLAGS_FOLLOW) + bytes([flags])
        data = b"".join([SYNC if packet.key and packet.index else b"", head, *fields, packet.payload])
        # Mixing in the packet's own CRC-32 lets the frame's checksum guard the packet too.
        data += (packet.checksum ^ zlib.crc32(data)).to_bytes(4, "little")[: self._checksum_bytes(packet.key)]
        # Starting from the packet's number exposes packets that are lost, repeated or swapped.
        data += crc_hqx(data, self.count & 0xFFFF).to_bytes(2, "little")
        self._advance(packet, len(data))
        return data

    def pack_record(self, record: Record) -> bytes:
        """Its frame must be the next packet's number, or None after the last packet."""
        data = pack_record(record, self.records, self._header.channels)
        self._count_record(record, len(data))
        return data

    def end(self) -> bytes:
        """The index, which ends the stream."""
        copy = self._header.to_bytes() if self.size >= COPY_HEADER_FROM else b""
        return Index(self.next_shown, tuple(self._key_frames), copy, self.records, self.record_bytes).to_bytes()


class Unpacker(_Context):
    """Reads and checks packets, and finally the index. After an error it is spent.

    With `joining`, it may begin at any key frame. With `skimming`, it seeks past payloads, and can't check packets.
    """

    def __init__(self, header: Header, joining: bool = False, skimming: bool = False) -> None:
        super().__init__(header)
        self._joining, self._skimming = joining, skimming
        self.carrying = False
        """Whether the data of records is wanted. If not, it may seek past it."""

    def read(self, file: IO[bytes]) -> Packet | StoredRecord | Index:
        fields = FieldReader(file)
        length, flags = _read_head(fields)
        if flags == END or (flags == END_AFTER_RECORDS and self._header.channels):
            return self._checked(read_index(fields, length, flags))
        if fields.consumed == RECORD_SYNC[:2] and self._header.channels:
            return self._in_turn(read_record(file, self._header.channels, not self.carrying))
        if fields.consumed == SYNC[:2] and fields.take(2) == SYNC[2:]:
            length, flags = _read_head(fields)
        key = bool(flags & _KEY)
        if length > self._max_payload or (key and flags & _LEAD):
            raise StreamError("a packet's length or flags are impossible")
        index = fields.varint(MAX_FRAMES, "a frame number") if key else self.next_shown + (flags & _LEAD)
        timing, parameters = (self._usual_timing, b"") if key else (self._timing, self._parameters)
        if flags & _TIMING:
            timing = (timing[0] + fields.signed(), timing[1] + fields.signed())
        if flags & _PARAMETERS:
            parameters = fields.blob(MAX_LINE, "a FRAME line")
        skipped = length if self._skimming else 0
        if skipped:
            file.seek(skipped, os.SEEK_CUR)
        payload, bits = fields.take(length - skipped), 8 * self._checksum_bytes(key)
        checksum = (zlib.crc32(fields.consumed) ^ fields.integer(bits // 8)) % (1 << bits)
        if crc_hqx(fields.consumed, (index if key else self.count) & 0xFFFF) != fields.integer(2) and not skipped:
            raise StreamError("a packet's checksum is wrong")

        pts, duration = self._video.regular_timestamp(index) + timing[0], timing[1]
        if not (abs(pts) < MAX_TIMESTAMP and 0 <= duration < MAX_TIMESTAMP) or b"\n" in parameters:
            raise StreamError("a packet's timestamp or FRAME line is impossible")
        if self._joining and not self._key_frames:
            self.next_shown = index
        packet = Packet(index, key, payload, checksum, y4m_parameters=parameters, checksum_bits=bits)
        if self._video.time_base:
            packet = replace(packet, pts=pts, duration=duration)
        self._timing, self._parameters = timing, parameters
        self._advance(packet, len(fields.consumed) + skipped)
        return packet

    def _in_turn(self, stored: StoredRecord) -> StoredRecord:
        if self._joining and not self.records:
            self.records = stored.number
        frame = stored.record.frame
        misplaced = frame != self.count and (self._key_frames or not self._joining)
        if stored.number != self.records or (frame is not None and (misplaced or self.in_appendix)):
            raise StreamError("records are missing, repeated or out of order")
        self._count_record(stored.record, stored.size)
        return stored

    def _checked(self, index: Index) -> Index:
        wrong_keys = not self._joining and list(index.key_frames) != self._key_frames
        if self._ahead or index.frames != self.next_shown or wrong_keys:
            raise StreamError(f"the packets don't match the index, which lists {index.frames:,} frames")
        if index.records != self.records and (self.records or not self._joining):
            raise StreamError(f"the records don't match the index, which lists {index.records:,}")
        return index


def _read_head(fields: FieldReader) -> tuple[int, int]:
    """A record's length and flags."""
    length, code = divmod(fields.varint(), 4)
    return length, fields.integer(1) if code == FLAGS_FOLLOW else _USUAL_LEADS[code]


def damage_error(name: str, frame: int, cause: StreamError) -> StreamError:
    """Says where an error lies. `frame` is the first that can't be shown."""
    state = "truncated or damaged" if isinstance(cause, EndOfData) else "damaged"
    return StreamError(f"{name} is {state} at frame {frame}: {cause}")
