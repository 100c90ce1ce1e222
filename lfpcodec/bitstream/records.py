"""The bytes of channels and of their records, which carry what a source holds besides its frames."""

import os
import zlib
from binascii import crc_hqx
from typing import IO, NamedTuple

from lfpcodec.bitstream.index import FLAGS_FOLLOW, MAX_FRAMES
from lfpcodec.errors import InputError, StreamError
from lfpcodec.fields import FieldReader, blob, text, varint
from lfpcodec.video.records import MAX_CHANNELS, MAX_DESCRIPTION_BYTES, MAX_RECORD_BYTES, Channel, Channels, Record

RECORD_SYNC = bytes([FLAGS_FOLLOW, 0xFD, 0x52, 0x9D])
_MAX_NAMES = 255
_MAX_LISTED = MAX_DESCRIPTION_BYTES + (MAX_CHANNELS << 17)


def write_channels(channels: Channels) -> bytes:
    if len({channel.name for channel in channels}) < len(channels) or len(channels) > MAX_CHANNELS:
        raise InputError(f"a stream has up to {MAX_CHANNELS} channels, each with a name of its own")
    if sum(len(channel.description) for channel in channels) > MAX_DESCRIPTION_BYTES:
        raise InputError(f"the source's metadata is over the limit of {MAX_DESCRIPTION_BYTES >> 20} MiB")
    listed = bytearray()
    for channel in channels:
        names = [text(name, "a channel's name") for name in (channel.name, *channel.holds[:_MAX_NAMES])]
        listed += varint(len(names) - 1) + b"".join(names) + blob(channel.description)
    return varint(len(channels)) + blob(zlib.compress(listed, 9))


def read_channels(fields: FieldReader) -> Channels:
    count, channels = fields.varint(MAX_CHANNELS, "the number of channels"), []
    try:
        listed = FieldReader(zlib.decompressobj().decompress(fields.blob(2 * _MAX_LISTED, "channels"), _MAX_LISTED))
    except zlib.error:
        raise StreamError("its channels can't be unpacked") from None
    for _ in range(count):
        name, *holds = (listed.text("a name") for _ in range(1 + listed.varint(_MAX_NAMES, "the number of names")))
        channels.append(Channel(name, tuple(holds), listed.blob(MAX_DESCRIPTION_BYTES, "a description")))
    size = sum(len(channel.description) for channel in channels)
    if not count or len({channel.name for channel in channels}) < count or size > MAX_DESCRIPTION_BYTES:
        raise StreamError("its channels are impossible")
    return tuple(channels)


def pack_record(record: Record, number: int, channels: Channels) -> bytes:
    names = [channel.name for channel in channels]
    if record.channel not in names or len(record.data) > MAX_RECORD_BYTES:
        raise InputError(f"a record must be on one of the stream's channels, and have up to {MAX_RECORD_BYTES:,} bytes")
    place = 0 if record.frame is None else record.frame + 1
    data = RECORD_SYNC + varint(number, place, names.index(record.channel), len(record.data))
    data += crc_hqx(data, 0).to_bytes(2, "little") + record.data
    return data + zlib.crc32(data).to_bytes(4, "little")


class StoredRecord(NamedTuple):
    record: Record
    number: int
    size: int
    """Its bytes in the stream."""
    intact: bool
    """Whether its data was read, and is right. Its other fields have a checksum of their own."""


def read_record(file: IO[bytes], channels: Channels, skipping: bool) -> StoredRecord:
    """Reads the rest of a record, after the first half of its sync word."""
    fields = FieldReader(file)
    fields.consumed += RECORD_SYNC[:2]
    if fields.take(2) != RECORD_SYNC[2:]:
        raise StreamError("a packet's length or flags are impossible")
    number, place = fields.varint(), fields.varint(MAX_FRAMES, "a frame number")
    channel = channels[fields.varint(len(channels) - 1, "a channel's number")]
    length = fields.varint(MAX_RECORD_BYTES, "a record's length")
    if crc_hqx(fields.consumed, 0) != fields.integer(2):
        raise StreamError("a record's checksum is wrong")
    size, data, intact = len(fields.consumed) + length + 4, b"", False
    if skipping and file.seekable():
        file.seek(length + 4, os.SEEK_CUR)
    else:
        data = fields.take(length)
        intact = zlib.crc32(fields.consumed) == fields.integer(4)
    return StoredRecord(Record(channel.name, data, place - 1 if place else None), number, size, intact)
