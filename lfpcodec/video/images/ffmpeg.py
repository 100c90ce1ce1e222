"""Decodes one compressed image with FFmpeg."""

import re
from dataclasses import replace
from fractions import Fraction
from typing import cast

import av

from lfpcodec.video.av_frames import from_av, is_exact
from lfpcodec.video.av_log import logged_errors
from lfpcodec.video.geometry import MAX_SIDE
from lfpcodec.video.images.still import Damaged, ImageError, Still

_UPRIGHT = (1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
_CONCEALED = re.compile(r"overread|error (count|dc|y=)|bad vlc|decoded only|incomplete|truncated", re.IGNORECASE)
"""Damage that decoders paint over, and tell only the log."""


def decode_picture(codec: str, data: bytes) -> tuple[av.VideoFrame, Fraction | None]:
    """Returns the picture and its aspect ratio."""
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(codec, "r"))
    decoder.thread_count = 1  # only this thread's log is heard
    decoder.options = {"max_pixels": str((MAX_SIDE + 128) ** 2)}
    packet = av.Packet(len(data))  # with the padding that decoders read into
    packet.update(data)
    pictures, failure = [], None
    with logged_errors() as errors:
        try:
            pictures = decoder.decode(packet) + decoder.decode(None)
        except av.FFmpegError as error:
            failure = error
    if isinstance(failure, av.error.PatchWelcomeError) or any("exceeds" in message for _, message in errors):
        raise ImageError(f"is over {MAX_SIDE} pixels a side, or uses a part of its format that FFmpeg can't decode")
    if not pictures or pictures[0].is_corrupt or any(_CONCEALED.search(message) for _, message in errors):
        raise Damaged("its picture can't be decoded whole") from failure
    ratio = decoder.sample_aspect_ratio
    return pictures[0], Fraction(ratio.numerator, ratio.denominator) if ratio else None


def decode(codec: str, data: bytes, bits: int | None = None) -> Still:
    """`bits` is the file's own depth, which FFmpeg may have raised."""
    picture, aspect_ratio = decode_picture(codec, data)
    frame, source = from_av(picture), picture.format
    matrix = None if frame.video.display_matrix == _UPRIGHT else frame.video.display_matrix
    still = Still(frame.planes, replace(frame.video, aspect_ratio=aspect_ratio, display_matrix=matrix))
    geometry = still.video.geometry
    if still.video.color_range == "unknown" and (geometry.rgb or len(still.planes) < 3):
        still.video = replace(still.video, color_range="full")
    bits = bits or min(component.bits for component in source.components)
    if source.has_palette:
        still.extras.append("palette indices")
    elif not is_exact(source):
        still.inexact = source.name
        still.notes.append(f"Samples are converted from {source.name} to integer RGB or grey, with loss.")
    elif bits < 8:
        still.name_stretch(bits)
    elif (spare := geometry.bit_depth - bits) > 0:
        if any((plane & (1 << spare) - 1).any() for plane in still.planes):
            raise ImageError(f"has samples of {bits} bits, which FFmpeg can't decode without scaling them")
        still.planes = tuple((plane >> spare).astype("u1" if bits == 8 else "u2") for plane in still.planes)
        still.video = replace(still.video, geometry=replace(geometry, bit_depth=bits))
    return still
