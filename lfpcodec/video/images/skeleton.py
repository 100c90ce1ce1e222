"""Splits an image file into its samples and a skeleton, and rebuilds it from the two. See docs/format/images.md."""

import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import StreamError
from lfpcodec.fields import FieldReader, signed, varint
from lfpcodec.video.geometry import MAX_SIDE, Geometry
from lfpcodec.video.images import uncompressed
from lfpcodec.video.images.bits import Packing
from lfpcodec.video.images.deflation import deflate, inflate
from lfpcodec.video.images.formats import read_image
from lfpcodec.video.images.raster import MAX_BLOCKS, Raster
from lfpcodec.video.images.signatures import identify
from lfpcodec.video.images.still import ImageError, Still
from lfpcodec.video.images.widening import narrow
from lfpcodec.video.pixel_formats import FULL
from lfpcodec.video.samples import Samples

Proof = Literal["bytes", "samples"]
"""What a rebuilt file shares with the original: every byte, or its samples and metadata."""

MAX_OVERHEAD = 1 << 26
"""A file may have this many bytes, and 8 more for each sample."""

_PIECE = 256


class _Method(IntEnum):
    WHOLE = 0
    RASTER = 1
    TIFF = 2
    PNG = 3


@dataclass(frozen=True)
class Split:
    still: Still
    skeleton: bytes
    proof: Proof
    is_whole: bool
    """Whether the skeleton holds the whole file, as it must for a lossy JPEG. It then gains nothing by the samples."""


def split(data: bytes, still: Still | None = None, planes: Samples | None = None) -> Split:
    """Takes a file apart, and proves that it can be rebuilt. A failure is an `ImageError`, as from `read_image`.

    `still` is what that gives, and `planes` are its samples as they will be given to `rebuild`.
    """
    still = still or read_image(data)
    if len(data) > _size_limit(still.planes):
        raise ImageError(f"holds over {MAX_OVERHEAD >> 20} MiB besides its picture, which is too much to keep")
    with suppress(StreamError, ImageError):
        skeleton = _bones(data, still)
        if skeleton and _is_same(rebuild(skeleton, planes or still.planes), data, still, proof := proof_of(skeleton)):
            return Split(still, skeleton, proof, False)
    return Split(still, _start(_Method.WHOLE, data) + deflate(data), "bytes", True)


def same_file(first: bytes, second: bytes, planes: Samples) -> bool:
    """Whether two skeletons give one file."""
    with suppress(StreamError):
        return rebuild(first, planes) == rebuild(second, planes)
    return False


def proof_of(skeleton: bytes) -> Proof:
    return "samples" if skeleton[:1] in (varint(_Method.TIFF), varint(_Method.PNG)) else "bytes"


def rebuild(skeleton: bytes, planes: Samples) -> bytes:
    """Gives the file back. The planes may have been widened. Any skeleton is safe: a bad one is a `StreamError`."""
    try:
        fields, limit = FieldReader(skeleton), _size_limit(planes)
        method = fields.varint(max(_Method), "its method")
        size, checksum = fields.varint(limit, "the size of its file"), fields.integer(4)
        if method == _Method.WHOLE:
            file = np.frombuffer(inflate(fields.rest(), size), np.uint8)
        else:
            head = fields.varint(size, "the size of its head") if method == _Method.PNG else 0
            raster = _read_raster(fields, planes, size, limit)
            file = _render(raster, narrow(planes, raster.geometry), size)
            _add_residue(file, fields.rest())
        if len(file) < size or zlib.crc32(file.data[:size]) != checksum:
            raise StreamError("its checksum fails, so it is damaged or the samples are not the file's own")
    except StreamError as error:
        raise StreamError(f"an image's skeleton can't be used: {error}") from error
    return uncompressed.to_png(file[:size], raster, head) if method == _Method.PNG else file[:size].tobytes()


def _size_limit(planes: Samples) -> int:
    return MAX_OVERHEAD + 8 * sum(plane.size for plane in planes)


def _bones(data: bytes, still: Still) -> bytes | None:
    """The skeleton of a file, or of its uncompressed form, if its samples have places in that."""
    if still.raster:
        start, raster = _start(_Method.RASTER, data), still.raster
    elif identify(data) == "TIFF" and (tiff := uncompressed.from_tiff(data, still)):
        data, raster = tiff
        start = _start(_Method.TIFF, data)
    elif identify(data) == "PNG" and (png := uncompressed.from_png(data, still)):
        data, raster, head = png
        start = _start(_Method.PNG, data) + varint(head)
    else:
        return None
    residue = _render(raster, narrow(still.planes, raster.geometry), len(data))
    residue[: len(data)] ^= np.frombuffer(data, np.uint8)
    pieces = residue.view(np.uint64).reshape(-1, _PIECE // 8)
    used = pieces.any(axis=1)
    return start + _raster_fields(raster) + deflate(np.packbits(used).tobytes() + pieces[used].tobytes())


def _is_same(rebuilt: bytes, data: bytes, still: Still, proof: Proof) -> bool:
    if proof == "bytes":
        return rebuilt == data
    other = read_image(rebuilt)
    same_tags = other.video == still.video and {*other.extras} <= {*still.extras}
    return same_tags and all(map(np.array_equal, other.planes, still.planes))


def _start(method: _Method, data: bytes) -> bytes:
    return varint(method, len(data)) + zlib.crc32(data).to_bytes(4, "little")


def _render(raster: Raster, planes: Samples, size: int) -> NDArray[np.uint8]:
    """A file of zeros but for its samples, padded to whole pieces."""
    file = np.zeros(size + -size % _PIECE, np.uint8)
    raster.write(planes, file)
    return file


def _add_residue(file: NDArray[np.uint8], deflated: bytes) -> None:
    pieces = file.reshape(-1, _PIECE)
    map_size = -(-len(pieces) // 8)
    residue = np.frombuffer(inflate(deflated, map_size + len(file)), np.uint8)
    used = np.flatnonzero(np.unpackbits(residue[:map_size])[: len(pieces)])
    if len(residue) != map_size + len(used) * _PIECE:
        raise StreamError("its residue has the wrong size")
    pieces[used] ^= residue[map_size:].reshape(-1, _PIECE)


def _raster_fields(raster: Raster) -> bytes:
    packing, padding = raster.packing, 0 if raster.padding is None else raster.padding + 1
    data = varint(len(raster.order), *raster.order, packing.bits, packing.word, len(packing.shifts), *packing.shifts)
    data += varint(packing.big_endian, raster.rows, raster.columns, padding, raster.planar, raster.signed)
    ends = [0, *(block.offset + block.size for block in raster.blocks())]
    gaps = signed(*(offset - end for offset, end in zip(raster.offsets, ends, strict=False)))
    deflated = deflate(gaps)
    return data + varint(len(deflated)) + deflated


def _read_raster(fields: FieldReader, planes: Samples, size: int, limit: int) -> Raster:
    def number(most: int) -> int:
        return fields.varint(most, "a number in its layout")

    order = tuple(number(3) for _ in range(number(4)))
    packing = Packing(number(16), number(4), tuple(number(31) for _ in range(number(3))), bool(number(1)))
    rows, columns, padding = number(MAX_SIDE), number(MAX_SIDE), number(size)
    height, width = planes[0].shape
    geometry = Geometry(width, height, packing.bits, (FULL,) * len(order))
    raster = Raster(
        geometry, order, packing, (), rows, columns, padding - 1 if padding else None, bool(number(1)), bool(number(1))
    )
    if geometry.problem or sorted(order) != [*range(len(order))] or not (packing.is_valid and rows and columns):
        raise StreamError("its layout is invalid")
    if len(planes) < len(order) or any(plane.shape != (height, width) for plane in planes):
        raise StreamError("it is for frames of another format")
    if raster.block_count > MAX_BLOCKS:
        raise StreamError(f"it has over {MAX_BLOCKS:,} strips or tiles")
    gaps = FieldReader(inflate(fields.blob(10 * MAX_BLOCKS, "its offsets"), 10 * raster.block_count))
    offsets, end, total = [], 0, 0
    for block in replace(raster, offsets=(0,) * raster.block_count).blocks():
        offsets.append(end + gaps.signed())
        end, total = offsets[-1] + block.size, total + block.size
        if offsets[-1] < 0 or end > size or total > limit:
            raise StreamError("its samples lie outside its file")
    return replace(raster, offsets=tuple(offsets))
