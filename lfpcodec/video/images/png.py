"""PNG's chunks. FFmpeg decodes the picture, since Pillow keeps only 8 bits of 16-bit colour."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lfpcodec.video.images import ffmpeg
from lfpcodec.video.images.still import Damaged, ImageError, Still, geometry_of, need
from lfpcodec.video.images.widening import widen
from lfpcodec.video.pixel_formats import FULL

SIGNATURE = b"\x89PNG\r\n\x1a\n"
PALETTE = 3
"""The colour type of images that hold indices."""

_DECODED = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"cICP", b"sRGB", b"gAMA", b"cHRM", b"pHYs", b"eXIf"}
"""The chunks that FFmpeg is shown."""
_NAMES = {b"tEXt": "PNG text", b"zTXt": "PNG text", b"iTXt": "PNG text", b"eXIf": "EXIF", b"iCCP": "an ICC profile"}
_NAMES |= {b"pHYs": "a resolution", b"tIME": "a date", b"tRNS": "a transparent colour", b"PLTE": "a suggested palette"}
_NAMES |= {b"gAMA": "a gamma", b"cHRM": "chromaticities", b"sRGB": "a rendering intent"}


class Chunk(NamedTuple):
    kind: bytes
    start: int
    end: int
    body: memoryview


def chunks(data: bytes) -> Iterator[Chunk]:
    start, kind, view = len(SIGNATURE), b"", memoryview(data)
    while kind != b"IEND":
        need(data, start + 12)
        size, kind = struct.unpack_from(">I4s", data, start)
        if not kind.isalpha():
            raise Damaged("a chunk is invalid")
        need(data, end := start + size + 12)
        yield Chunk(kind, start, end, view[start + 8 : end - 4])
        start = end


def is_animated(data: bytes) -> bool:
    return next((chunk.kind for chunk in chunks(data) if chunk.kind in (b"acTL", b"IDAT")), None) == b"acTL"


def measure(data: bytes, ended: bool) -> int:
    return max(chunk.end for chunk in chunks(data))


def read(data: bytes) -> Still:
    found = list(chunks(data))
    for chunk in found:
        if zlib.crc32(chunk.body, zlib.crc32(chunk.kind)) != int.from_bytes(data[chunk.end - 4 : chunk.end]):
            raise Damaged(f"the checksum of its {chunk.kind.decode()} chunk is wrong")
    if found[0].kind != b"IHDR" or len(found[0].body) != 13:
        raise ImageError("is no standard PNG: it doesn't begin with its header")
    if is_animated(data):
        raise ImageError("is an animation, so it can't be one image of a sequence")
    width, height, bits, colour_type = struct.unpack_from(">IIBB", found[0].body)
    geometry_of(width, height, bits, 1)
    needed = b"".join([SIGNATURE, *(data[chunk.start : chunk.end] for chunk in found if chunk.kind in _DECODED)])
    still, kinds = ffmpeg.decode("png", needed, bits), {chunk.kind for chunk in found}
    if colour_type == PALETTE and b"tRNS" in kinds:  # whether or not this picture uses it
        geometry = replace(still.video.geometry, subsampling=(FULL,) * 4)
        still.planes, still.video = widen(still, geometry), replace(still.video, geometry=geometry)
    kept = {b"IHDR", b"IDAT", b"IEND", b"cICP", *((b"PLTE", b"tRNS") if colour_type == PALETTE else ())}
    if kinds & {b"cICP", b"sRGB"}:  # which override these
        kept |= {b"gAMA", b"cHRM"}
    still.extras += [_name(chunk) for chunk in found if chunk.kind not in kept and not _is_a_tag(chunk)]
    return still


def _is_a_tag(chunk: Chunk) -> bool:
    """Whether it is a bare aspect ratio, or sRGB with the usual rendering intent or the one that decoding writes."""
    if chunk.kind == b"pHYs":
        return bytes(chunk.body[8:]) == b"\0"
    return chunk.kind == b"sRGB" and bytes(chunk.body) in (b"\0", b"\1")


def _name(chunk: Chunk) -> str:
    if chunk.kind == b"iTXt" and bytes(chunk.body[:18]) == b"XML:com.adobe.xmp\0":
        return "XMP"
    return _NAMES.get(chunk.kind, f"a PNG chunk ({chunk.kind.decode()})")
