"""AAC as MPEG-TS has it, with its configuration in a header on every packet. Other containers want it once.

Their muxers would move it themselves, but Matroska's can't in a pipe, and spoils a file that already has it.
"""

from contextlib import suppress

import av
from av.bitstream import BitStreamFilterContext
from av.stream import Stream

from lfpcodec.video.av_log import listening
from lfpcodec.video.tracks.batches import TrackPacket
from lfpcodec.video.tracks.parameters import REFUSALS, to_av


def has_header(data: bytes) -> bool:
    return int.from_bytes(data[:2]) >> 4 == 0xFFF


def configuration(stream: Stream, data: bytes) -> bytes:
    """It is empty if the packet has none."""
    with listening(), suppress(*REFUSALS):
        return bytes(_filtered(stream, data).get_sidedata("new_extradata"))
    return b""


def without_header(stream: Stream, data: bytes) -> bytes:
    """A damaged packet stays as it is."""
    with suppress(*REFUSALS):
        return bytes(_filtered(stream, data))
    return data


def _filtered(stream: Stream, data: bytes) -> "av.Packet[Stream]":
    packet = to_av(TrackPacket(data, 0, 0, 0), stream, stream.time_base)
    return BitStreamFilterContext("aac_adtstoasc", stream).filter(packet)[0]
