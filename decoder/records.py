"""Decodes a stream's packets here, or a segment at a time on workers. Damage travels among them, in its place."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, takewhile

from lfpcodec.bitstream.packets import Packet
from lfpcodec.decoder.models import Recipe
from lfpcodec.decoder.stream import FrameDecoder
from lfpcodec.errors import StreamError
from lfpcodec.parallel import Courier, Workers, unpack
from lfpcodec.video.frame import Frame

Record = Packet | StreamError


def decode_records(decoder: FrameDecoder, records: Iterable[Record]) -> Iterator[Frame | StreamError]:
    """After damage, gives the intact frames that were held back, and goes on at the next key frame."""
    broken = False
    for record in records:
        if isinstance(record, Packet):
            if broken and not record.key:
                continue
            try:
                frames = decoder.decode(record)
            except StreamError as error:
                record = error
            else:
                broken = False
                yield from frames
                continue
        broken = True
        yield record
        yield from decoder.order.drain()


@dataclass(frozen=True)
class _Segment:
    recipe: Recipe
    name: str
    records: Iterable[Record]
    start: int
    stop: float
    courier: Courier


def _decode(segment: _Segment) -> Iterable[Frame | StreamError]:
    """Runs on a worker."""
    decoder = FrameDecoder(segment.recipe.header, segment.recipe.toolkit(), segment.name)

    def wanted(records: Iterable[Record]) -> Iterator[Frame | StreamError]:
        for item in decode_records(decoder, records):
            if isinstance(item, StreamError) or item.index >= segment.start:
                yield item
            if isinstance(item, Frame) and item.index + 1 >= segment.stop:
                return

    with unpack(segment.records) as records:
        return segment.courier.pack(wanted(records))


def spread_records(
    workers: Workers, recipe: Recipe, name: str, records: Iterable[Record], start: int, stop: float
) -> Iterator[Frame | StreamError]:
    """Like `decode_records`, but may leave out what lies before `start`, and ends at `stop`."""
    key = -1

    def segment_of(record: Record) -> int:
        nonlocal key
        key = record.index if isinstance(record, Packet) and record.key else key
        return key

    groups = takewhile(lambda group: group[0] < stop, groupby(records, segment_of))
    courier = workers.courier
    segments = (_Segment(recipe, name, courier.pack(members), start, stop, courier) for _, members in groups)
    for result in workers.map(_decode, segments):
        with unpack(result) as items:
            yield from items
