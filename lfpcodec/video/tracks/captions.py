"""Closed captions, which travel with each picture as the triples of ATSC A/53."""

import av
import numpy as np

from lfpcodec.video.records import Channel
from lfpcodec.video.tracks.batches import TrackPacket
from lfpcodec.video.tracks.description import CAPTIONS, CLOSED_CAPTIONS
from lfpcodec.video.tracks.parameters import to_av

CHANNEL = Channel(CAPTIONS, (CLOSED_CAPTIONS,))
MAX_BYTES = 3 * 31
"""What one picture of H.264 holds."""
_PROPERTIES = ("pts", "duration", "time_base", "color_range", "colorspace", "color_primaries", "color_trc")


def captions_of(picture: av.VideoFrame) -> bytes:
    return b"".join(bytes(data) for data in picture.side_data[:] if data.type.name == "A53_CC")


def with_captions(picture: av.VideoFrame, captions: bytes) -> av.VideoFrame:
    """A copy. PyAV can't add side data to a picture, but a decoder passes on a packet's."""
    decoder = av.CodecContext.create("rawvideo", "r")
    decoder.width, decoder.height, decoder.pix_fmt = picture.width, picture.height, picture.format.name
    blank = bytes(sum(plane.buffer_size for plane in picture.planes))
    packet = TrackPacket(blank, 0, 0, 1, side_data=(("a53_cc", captions[:MAX_BYTES]),))
    (copy,) = decoder.decode(to_av(packet, None, picture.time_base))
    copy.make_writable()
    for pair in zip(copy.planes, picture.planes, strict=True):
        size = min(plane.line_size for plane in pair)
        target, source = (
            np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)[:, :size] for plane in pair
        )
        target[:] = source
    for name in _PROPERTIES:
        setattr(copy, name, getattr(picture, name))
    copy.pict_type = picture.pict_type
    return copy
