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

Coded = Packet | StreamError


def decode_packets(decoder: FrameDecoder, packets: Iterable[Coded]) -> Iterator[Frame | StreamError]:
    """After damage, gives the intact frames that were held back, and goes on at the next key frame."""
    broken = False
    for packet in packets:
        if isinstance(packet, Packet):
            if broken and not packet.key:
                continue
            try:
                frames = decoder.decode(packet)
            except StreamError as error:
                packet = error
            else:
                broken = False
                yield from frames
                continue
        broken = True
        yield packet
        yield from decoder.order.drain()


@dataclass(frozen=True)
class _Segment:
    recipe: Recipe
    name: str
    packets: Iterable[Coded]
    start: int
    stop: float
    courier: Courier


def _decode(segment: _Segment) -> Iterable[Frame | StreamError]:
    """Runs on a worker."""
    decoder = FrameDecoder(segment.recipe.header, segment.recipe.toolkit(), segment.name)

    def wanted(packets: Iterable[Coded]) -> Iterator[Frame | StreamError]:
        for item in decode_packets(decoder, packets):
            if isinstance(item, StreamError) or item.index >= segment.start:
                yield item
            if isinstance(item, Frame) and item.index + 1 >= segment.stop:
                return

    with unpack(segment.packets) as packets:
        return segment.courier.pack(wanted(packets))


def spread_packets(
    workers: Workers, recipe: Recipe, name: str, packets: Iterable[Coded], start: int, stop: float
) -> Iterator[Frame | StreamError]:
    """Like `decode_packets`, but may leave out what lies before `start`, and ends at `stop`."""
    key = -1

    def segment_of(packet: Coded) -> int:
        nonlocal key
        key = packet.index if isinstance(packet, Packet) and packet.key else key
        return key

    groups = takewhile(lambda group: group[0] < stop, groupby(packets, segment_of))
    courier = workers.courier
    segments = (_Segment(recipe, name, courier.pack(members), start, stop, courier) for _, members in groups)
    for result in workers.map(_decode, segments):
        with unpack(result) as items:
            yield from items
