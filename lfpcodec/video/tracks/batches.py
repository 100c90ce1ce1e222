"""The records of the channel `tracks`. Each is a batch of one track's packets."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from lfpcodec.errors import StreamError
from lfpcodec.fields import FieldReader, blob, signed, varint
from lfpcodec.video.records import MAX_RECORD_BYTES
from lfpcodec.video.tracks import flac
from lfpcodec.video.tracks.description import MAX_TIME, Track

MAX_PACKETS = 1 << 12
SIDE_DATA = (
    "skip_samples",
    "subtitle_position",
    "webvtt_identifier",
    "webvtt_settings",
    "matroska_block_additional",
)
"""The kinds that are kept. FFmpeg takes each as plain bytes, and checks its size. Streams hold places in this list."""
_KEY, _REORDERED, _HAS_SIDE_DATA = 1, 2, 4


class TrackPacket(NamedTuple):
    data: bytes
    pts: int
    dts: int
    duration: int
    key: bool = True
    side_data: tuple[tuple[str, bytes], ...] = ()


def pack_batch(number: int, track: Track, packets: Sequence[TrackPacket]) -> bytes:
    data, end, duration = b"".join(packet.data for packet in packets), 0, 0
    compressed = flac.compress(data, track)
    parts = [varint(number, len(packets), compressed is not None)]
    for packet in packets:
        flags = _KEY * packet.key | _REORDERED * (packet.pts != packet.dts) | _HAS_SIDE_DATA * bool(packet.side_data)
        parts.append(varint(len(packet.data) << 3 | flags) + signed(packet.dts - end, packet.duration - duration))
        if flags & _REORDERED:
            parts.append(signed(packet.pts - packet.dts))
        if packet.side_data:
            parts.append(varint(len(packet.side_data)))
            parts += [varint(SIDE_DATA.index(kind)) + blob(value) for kind, value in packet.side_data]
        end, duration = packet.dts + packet.duration, packet.duration
    return b"".join([*parts, compressed or data])


def unpack_batch(record: bytes, tracks: Sequence[Track]) -> tuple[int, list[TrackPacket]]:
    """The track's number, and its packets."""
    try:
        return _unpack(FieldReader(record), tracks)
    except StreamError as error:
        raise StreamError(f"the stream's other tracks are damaged: {error}") from None


def _unpack(fields: FieldReader, tracks: Sequence[Track]) -> tuple[int, list[TrackPacket]]:
    number, count = fields.varint(len(tracks) - 1, "a track's number"), fields.varint(MAX_PACKETS, "a batch")
    is_flac, sizes, packets, end, duration = fields.varint(1, "a packing"), [0], [], 0, 0
    for _ in range(count):
        size, flags = divmod(fields.varint(), 8)
        dts, duration = end + fields.signed(), duration + fields.signed()
        pts, end = dts + (fields.signed() if flags & _REORDERED else 0), dts + duration
        if duration < 0 or max(abs(pts), abs(dts), duration) >= MAX_TIME:
            raise StreamError("a packet's time is impossible")
        side_data = tuple(
            (SIDE_DATA[fields.varint(len(SIDE_DATA) - 1, "a kind")], fields.blob(MAX_RECORD_BYTES, "side data"))
            for _ in range(fields.varint(len(SIDE_DATA), "side data") if flags & _HAS_SIDE_DATA else 0)
        )
        sizes.append(size)
        packets.append(TrackPacket(b"", pts, dts, duration, bool(flags & _KEY), side_data))
    if sum(sizes) > MAX_RECORD_BYTES:
        raise StreamError(f"a batch is over the limit of {MAX_RECORD_BYTES:,} bytes")
    data = flac.expand(fields.rest(), tracks[number], sum(sizes)) if is_flac else fields.rest()
    if len(data) != sum(sizes):
        raise StreamError("a batch's size is wrong")
    spans = pairwise(accumulate(sizes))
    return number, [
        packet._replace(data=data[start:stop]) for packet, (start, stop) in zip(packets, spans, strict=True)
    ]
