"""Static HDR metadata: the mastering display, and the content's light levels."""

import struct
from collections.abc import Mapping
from fractions import Fraction

import av
from av.codec.context import Flags as CodecFlags
from av.container import OutputContainer
from av.format import Flags

from lfpcodec.video.tracks.description import Description
from lfpcodec.video.tracks.parameters import open_sample

MASTERING, LIGHT_LEVELS = "mastering_display_metadata", "content_light_level"
"""FFmpeg's names for their side data."""
CODEC_IDS = {"ffv1": "V_FFV1", "libx264": "V_MPEG4/ISO/AVC", "libx265": "V_MPEGH/ISO/HEVC", "libvpx-vp9": "V_VP9"}
_MASTERING_IDS = (*range(0x55D1, 0x55D9), 0x55DA, 0x55D9)


def read_hdr(side_data: Mapping[str, bytes]) -> tuple[tuple[Fraction, ...], tuple[int, ...]]:
    """`Description.mastering` and `light_levels`, from FFmpeg's structures."""
    mastering: tuple[Fraction, ...] = ()
    if MASTERING in side_data:
        *terms, has_primaries, has_luminance = struct.unpack_from("=22i", side_data[MASTERING])
        known = [has_primaries] * 8 + [has_luminance] * 2
        mastering = tuple(Fraction(terms[2 * n] * bool(known[n]), terms[2 * n + 1] or 1) for n in range(10))
    levels = struct.unpack_from("=2I", side_data[LIGHT_LEVELS]) if LIGHT_LEVELS in side_data else ()
    return mastering, tuple(min(level, (1 << 31) - 1) for level in levels)


def add_hdr_stream(
    container: OutputContainer, codec: str, description: Description, rate: Fraction, options: dict[str, str]
) -> av.VideoStream:
    """A track for one of `CODEC_IDS`. PyAV can only copy such metadata, so it is shown a Matroska track that has it."""
    numbers = zip(_MASTERING_IDS, description.mastering, strict=False)
    mastering = [_element(name, struct.pack(">d", value)) for name, value in numbers]
    levels = [_element(0x55BC + n, level.to_bytes(4)) for n, level in enumerate(description.light_levels)]
    color = _element(0x55B0, *levels, _element(0x55D0, *mastering))
    video = _element(0xE0, _element(0xB0, b"\x10"), _element(0xBA, b"\x10"), color)
    track = _element(
        0xAE, _element(0xD7, b"\1"), _element(0x83, b"\1"), _element(0x86, CODEC_IDS[codec].encode()), video
    )
    segment = _element(0x18538067, _element(0x1654AE6B, track), _element(0x1F43B675, _element(0xE7, b"\0")))
    with open_sample(_element(0x1A45DFA3, _element(0x4282, b"matroska")) + segment, "matroska") as sample:
        stream = container.add_stream_from_template(sample.streams.video[0], opaque=False)
    context = stream.codec_context
    context.framerate, context.options, context.bit_rate = rate, dict(options), 0
    if container.format.flags & Flags.global_header.value:
        context.flags |= CodecFlags.global_header
    return stream


def _element(name: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return name.to_bytes(4).lstrip(b"\0") + (0x4000 | len(body)).to_bytes(2) + body
