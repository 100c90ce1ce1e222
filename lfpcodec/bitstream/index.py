"""The record that ends a stream: the number of frames, and where each key frame is."""

from __future__ import annotations

import os
from binascii import crc_hqx
from dataclasses import dataclass
from itertools import pairwise
from typing import IO

from lfpcodec.errors import StreamError
from lfpcodec.fields import MAX_VARINT_BYTES, FieldReader, varint

FLAGS_FOLLOW = 3
"""The low two bits of a record's first varint, if a byte of flags follows it. The other bits are a length."""
END, END_AFTER_RECORDS = 0xFE, 0xFC
"""That byte, in the index."""

MAX_INDEX_BYTES = 1 << 28
MAX_FRAMES = 1 << 40


@dataclass(frozen=True)
class Index:
    frames: int
    key_frames: tuple[tuple[int, int], ...]
    """Each key frame's index, and its packet's distance in bytes from the first packet. The first is (0, 0)."""
    header_copy: bytes = b""
    """Large streams repeat their header, so that damage to the first bytes doesn't lose them."""
    records: int = 0
    record_bytes: int = 0

    def to_bytes(self) -> bytes:
        steps = [step for (a, at), (b, to) in pairwise(self.key_frames) for step in (b - a, to - at)]
        totals = (self.records, self.record_bytes) if self.records else ()
        body = varint(self.frames, len(steps) // 2, *steps, *totals) + self.header_copy
        record = varint(len(body) << 2 | FLAGS_FOLLOW) + bytes([END_AFTER_RECORDS if totals else END]) + body
        record += crc_hqx(record, 0).to_bytes(2, "little")
        return record + _length_from_the_end(record)


def read_index(fields: FieldReader, length: int, flags: int) -> Index:
    """Reads the rest of an index, after its length and flags."""
    if length > MAX_INDEX_BYTES:
        raise StreamError(f"the index is over the limit of {MAX_INDEX_BYTES:,} bytes")
    body = FieldReader(fields.take(length))
    if crc_hqx(fields.consumed, 0) != fields.integer(2):
        raise StreamError("the index's checksum is wrong")
    tail = _length_from_the_end(fields.consumed)
    if fields.take(len(tail)) != tail:
        raise StreamError("the index's length is wrong")
    frames, key_frames = body.varint(MAX_FRAMES, "the frame count"), [(0, 0)]
    for _ in range(body.varint()):
        index, position = key_frames[-1]
        step, distance = body.varint(), body.varint()
        if not (step and distance):
            raise StreamError("the index repeats a key frame")
        key_frames.append((index + step, position + distance))
    if key_frames[-1][0] >= frames:
        raise StreamError("the index lists more key frames than frames")
    records, record_bytes = (body.varint(), body.varint()) if flags == END_AFTER_RECORDS else (0, 0)
    return Index(frames, tuple(key_frames), body.rest(), records, record_bytes)


def find_index(file: IO[bytes]) -> Index:
    """Reads the index from the end of a seekable file."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - MAX_VARINT_BYTES, 0))
    tail = FieldReader(file.read()[::-1])
    distance = tail.varint(size, "the index's length") + len(tail.consumed)
    file.seek(max(size - distance, 0))
    fields = FieldReader(file)
    length, code = divmod(fields.varint(), 4)
    if code != FLAGS_FOLLOW or (flags := fields.integer(1)) not in (END, END_AFTER_RECORDS):
        raise StreamError("the index is missing")
    return read_index(fields, length, flags)


def _length_from_the_end(record: bytes | bytearray) -> bytes:
    return varint(len(record))[::-1]
