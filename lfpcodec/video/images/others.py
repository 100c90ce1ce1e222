"""Formats that FFmpeg decodes, and whose headers are named whole and not looked into."""

import io
import re
from contextlib import suppress

import numpy as np
from PIL import Image, UnidentifiedImageError

from lfpcodec.video.images import ffmpeg
from lfpcodec.video.images.pillow import reading
from lfpcodec.video.images.still import Damaged, ImageError, Still, Truncated, need

_SGI_HEADER = 512
_CODESTREAM = b"\xff\x4f\xff\x51"
_TILE_OR_END = re.compile(rb"\xff\x90\x00\x0a.{8}|\xff\xd9", re.DOTALL)


def measure(data: bytes, ended: bool) -> int:
    """An image lasts until its first bytes come again."""
    following = data.find(data[:12], 12)
    if following < 0 and not ended:
        raise Truncated
    return len(data) if following < 0 else following


def measure_bmp(data: bytes, ended: bool) -> int:
    size = int.from_bytes(data[2:6], "little")
    if size <= int.from_bytes(data[10:14], "little"):  # some writers leave it out
        return measure(data, ended)
    need(data, size)
    return size


def read(name: str, codec: str, data: bytes, bits: int | None = None) -> Still:
    still = ffmpeg.decode(codec, data, bits)
    still.extras.append(f"{name} headers")
    return still


def read_tga(data: bytes) -> Still:
    """FFmpeg takes a file that ends early, so Pillow checks it."""
    still = read("TGA", "targa", data)
    with reading("picture"), suppress(UnidentifiedImageError):  # some varieties only FFmpeg knows
        Image.open(io.BytesIO(data), formats=["TGA"]).load()
    return still


def read_sgi(data: bytes) -> Still:
    need(data, _SGI_HEADER)
    if data[2]:  # run-length coded, with a table of the rows' offsets and one of their sizes
        rows = int.from_bytes(data[8:10]) * int.from_bytes(data[10:12])
        need(data, _SGI_HEADER + 8 * rows)
        need(data, int(np.frombuffer(data, ">u4", 2 * rows, _SGI_HEADER).reshape(2, -1).sum(axis=0).max(initial=0)))
    return read("SGI", "sgi", data)


def read_qoi(data: bytes) -> Still:
    if b"\0\0\0\0\0\0\0\1" not in data[14:]:
        raise Truncated
    return read("QOI", "qoi", data)


def read_jpeg_2000(data: bytes) -> Still:
    start = data.find(_CODESTREAM)
    if start < 0 or _TILE_OR_END.findall(data, start)[-1:] != [b"\xff\xd9"]:
        raise Truncated
    count = int.from_bytes(data[start + 40 : start + 42])
    depths = set(data[start + 42 : start + 42 + 3 * count : 3])
    if not depths:
        raise Damaged("its header gives no channels")
    if len(depths) > 1 or max(depths) >= 16:
        raise ImageError("has signed samples, over 16 bits or channels of different depths, which a stream can't hold")
    if b"colr\1\0\0\0\0\0\x0c" in data[:start]:
        raise ImageError("is CMYK, which a stream can't hold; convert it to RGB first")
    return read("JPEG 2000", "jpeg2000", data, depths.pop() + 1)
