"""WebP's chunks, and its animations, which only Pillow reads with every version of PyAV."""

import io
import struct
from collections.abc import Iterator

from PIL import Image

from lfpcodec.video.images import ffmpeg
from lfpcodec.video.images.pillow import from_pillow, reading
from lfpcodec.video.images.still import Damaged, Still, geometry_of, listed, need

_PICTURE = {b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANMF"}
_NAMES = {b"EXIF": "EXIF", b"XMP ": "XMP", b"ICCP": "an ICC profile", b"ANIM": "a loop count and background colour"}


def measure(data: bytes, ended: bool) -> int:
    need(data, size := 8 + int.from_bytes(data[4:8], "little"))
    return size


def read(data: bytes) -> Iterator[Still]:
    kinds = dict.fromkeys(_chunk_kinds(data))
    others = (kind for kind in kinds if kind not in _PICTURE)
    extras = [_NAMES.get(kind, f"a WebP chunk ({listed([kind.decode('latin-1')])})") for kind in others]
    for still in _animation(data) if b"ANIM" in kinds else [ffmpeg.decode("webp", data)]:
        still.extras += extras
        yield still


def _chunk_kinds(data: bytes) -> Iterator[bytes]:
    start = 12
    while start + 8 <= len(data):
        kind, size = struct.unpack_from("<4sI", data, start)
        if start + 8 + size > len(data):
            raise Damaged("a chunk runs past its end")
        yield kind
        start += 8 + size + size % 2


def _animation(data: bytes) -> Iterator[Still]:
    geometry_of(1 + int.from_bytes(data[24:27], "little"), 1 + int.from_bytes(data[27:30], "little"), 8, 4)
    with reading("animation"):
        image = Image.open(io.BytesIO(data), formats=["WEBP"])
    for index in range(getattr(image, "n_frames", 1)):
        with reading("animation"):
            image.seek(index)
            still = from_pillow(image)
        still.milliseconds = int(image.info.get("duration", 0))
        yield still
