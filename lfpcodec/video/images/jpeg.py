"""JPEG's segments. FFmpeg decodes the picture, since it gives the planes with no conversion to RGB."""

import re
import struct
from collections.abc import Iterator

from lfpcodec.video.images import ffmpeg
from lfpcodec.video.images.still import Damaged, ImageError, Still, Truncated, geometry_of, need

OTHER_PICTURES = "other pictures"

_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
_START, _END, _SCAN, _JFIF, _ADOBE, _COMMENT = 0xD8, 0xD9, 0xDA, 0xE0, 0xEE, 0xFE
_FRAMES = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_ARITHMETIC = range(0xC9, 0xD0)
_CODING = {*_FRAMES, 0xC4, 0xDB, 0xDC, 0xDD, 0xF8, _SCAN, _END}
_NAMES = {b"Exif\0": "EXIF", b"http://ns.adobe.com/x": "XMP", b"ICC_PROFILE": "an ICC profile"}
_NAMES |= {b"MPF\0": OTHER_PICTURES, b"Photoshop": "IPTC or Photoshop data", b"JFXX": "a thumbnail"}
_ENCODER_COMMENT = re.compile(rb"(Lavc[0-9.]+|CS=ITU601)\0?")


def measure(data: bytes, ended: bool) -> int:
    return max(end for _, _, end in _segments(data))


def read(data: bytes) -> Still:
    extras, bits, expected = [], None, 2
    for marker, start, end in _segments(data):
        body = data[start + 4 : end]
        if expected and data[expected:start].strip(b"\xff"):
            extras.append("bytes between JPEG segments")
        expected = 0 if marker == _SCAN else end
        if marker in _FRAMES and len(body) >= 6:
            bits, height, width, channels = struct.unpack_from(">BHHB", body)
            geometry_of(width, height, bits, channels)
            if channels == 4:
                raise ImageError("is CMYK, which a stream can't hold; convert it to RGB first")
            if marker in _ARITHMETIC:
                raise ImageError("is an arithmetic-coded JPEG, which FFmpeg can't decode")
        elif marker not in _CODING and (name := _name(marker, body)):
            extras.append(name)
    still = ffmpeg.decode("mjpeg", data, bits)
    still.extras += extras
    return still


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each segment's marker, start and end. A scan's coded data lies between segments."""
    end, marker = 2, _START
    while marker != _END:
        if not (match := _MARKER.search(data, end)):
            raise Truncated
        start, marker = match.start(), match[0][1]
        if marker == _START:
            raise Damaged("another image begins inside it", start)
        if marker != _END:
            need(data, start + 4)
        need(data, end := start + 2 + (0 if marker == _END else int.from_bytes(data[start + 2 : start + 4])))
        yield marker, start, end


def _name(marker: int, body: bytes) -> str | None:
    """What a segment holds, or None if the frame and its tags keep it."""
    if marker == _JFIF and body.startswith(b"JFIF\0") and len(body) >= 14:
        return "a thumbnail" if len(body) > 14 else "a resolution" if body[7] else None
    if marker == _ADOBE and body.startswith(b"Adobe") and len(body) == 12:
        return None
    if marker == _COMMENT:
        return None if _ENCODER_COMMENT.fullmatch(body) else "comments"
    return next((name for start, name in _NAMES.items() if body.startswith(start)), f"a JPEG segment ({marker:X})")
