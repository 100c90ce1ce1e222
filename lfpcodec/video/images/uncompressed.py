"""Uncompressed forms of PNG and TIFF files, in which the samples have fixed places and all else is as it was."""

import io
import struct
import zlib
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lfpcodec.video.images import png, tiff
from lfpcodec.video.images.bits import Packing
from lfpcodec.video.images.raster import Raster
from lfpcodec.video.images.still import PLANE_ORDER, Still, geometry_of
from lfpcodec.video.images.tiff_pages import LONG, LONG8, SHORT, Page, Tag, pages
from lfpcodec.video.images.widening import narrow

_CHANNELS = {0: 1, 4: 2, 2: 3, 6: 4}
"""Of each of PNG's colour types, but that with a palette."""
_CODED = (b"IDAT", b"iDOT")
"""The compressed picture, and Apple's index to it."""
_SIGNED = {b"dSIG", b"caBX"}
"""Signatures, which hold only for the original bytes."""
_UP_FILTER = 2
_IDAT_SIZE = 1 << 20


def from_png(data: bytes, still: Still) -> tuple[bytes, Raster, int] | None:
    """The rows of samples and then the rest of the file, their layout, and how much of that rest precedes them."""
    header, *chunks = png.chunks(data)
    width, height, bits, colour_type = struct.unpack_from(">IIBB", header.body)
    if colour_type not in _CHANNELS or bits < 8 or any(chunk.kind in _SIGNED for chunk in chunks):
        return None
    geometry = geometry_of(width, height, bits, _CHANNELS[colour_type])
    raster = Raster(geometry, PLANE_ORDER[_CHANNELS[colour_type]], Packing.plain(bits), (0,), height, width)
    rows = np.empty(raster.end, np.uint8)
    raster.write(narrow(still.planes, geometry), rows)
    start = next(chunk.start for chunk in chunks if chunk.kind == b"IDAT")
    head = [png.SIGNATURE, _chunk(b"IHDR", bytes(header.body[:-1]) + b"\0")]  # not interlaced
    tail: list[bytes] = []
    for chunk in chunks:
        if chunk.kind not in _CODED:
            (head if chunk.start < start else tail).append(data[chunk.start : chunk.end])
    return b"".join([rows.data, *head, *tail, data[chunks[-1].end :]]), raster, sum(map(len, head))


def to_png(file: NDArray[np.uint8], raster: Raster, head: int) -> bytes:
    """The inverse of `from_png`, but for the compression. Its bytes may differ between versions of zlib."""
    height = raster.geometry.height
    end = min(raster.row_bytes, len(file) // height) * height
    rows = file[:end].reshape(height, end // height)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.zeros_like(rows[:1])), 0, _UP_FILTER, axis=1)
    coded = zlib.compress(filtered.tobytes(), 3)
    picture = (_chunk(b"IDAT", coded[start : start + _IDAT_SIZE]) for start in range(0, len(coded), _IDAT_SIZE))
    return b"".join([file[end : end + head].data, *picture, file[end + head :].data])


def from_tiff(data: bytes, still: Still) -> tuple[bytes, Raster] | None:
    """The file with its strips or tiles uncompressed. Nothing else moves, as private tags may hold offsets."""
    page = next(pages(io.BytesIO(data)))
    if not tiff.holds_samples(page):
        return None
    raster, file = tiff.raster_of(page), bytearray(data)
    holes: list[list[int]] = []
    for start, size in sorted(zip(*map(page.numbers, page.block_tags), strict=False)):
        file[start : start + size] = bytes(size)
        if holes and holes[-1][1] <= start <= holes[-1][1] + 16 and not any(file[holes[-1][1] : start]):
            holes[-1][1] = start + size
        else:
            holes.append([start, start + size])
    free, end = max(holes, key=lambda hole: hole[1] - hole[0])
    tiled = Tag.TILE_OFFSETS in page.tags
    offsets, sizes = [], [raster.rows * raster.row_bytes if tiled else block.size for block in raster.blocks()]
    for size in sizes:
        if free + size <= end:
            offsets.append(free)
            free += size
        else:
            offsets.append(_append(file, bytes(size)))
    for tag, values in zip(page.block_tags, (offsets, sizes), strict=True):
        _set(file, page, tag, LONG if page.pointer == "I" else LONG8, page.pointer, values)
    for tag in {Tag.COMPRESSION, Tag.PREDICTOR} & page.tags.keys():
        _set(file, page, tag, SHORT, "H", [1])
    raster = replace(raster, offsets=tuple(offsets))
    raster.write(still.planes, np.frombuffer(file, np.uint8))
    return bytes(file), raster


def _chunk(kind: bytes, body: bytes) -> bytes:
    return len(body).to_bytes(4) + kind + body + zlib.crc32(body, zlib.crc32(kind)).to_bytes(4)


def _append(file: bytearray, data: bytes) -> int:
    """Returns its offset, which TIFF wants even."""
    file += bytes(len(file) % 2) + data
    return len(file) - len(data)


def _set(file: bytearray, page: Page, tag: int, kind: int, code: str, values: list[int]) -> None:
    data, width = struct.pack(f"{page.order}{len(values)}{code}", *values), struct.calcsize(page.pointer)
    if len(data) > width:
        data = struct.pack(page.order + page.pointer, _append(file, data))
    struct.pack_into(f"{page.order}HH{page.pointer}{width}s", file, page.tags[tag].place, tag, kind, len(values), data)
