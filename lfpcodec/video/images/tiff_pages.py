"""The directories of TIFF and BigTIFF. Pillow's parser passes over those that are cut short, so it can't be used."""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import IO, NamedTuple

import numpy as np

from lfpcodec.video.images.still import Damaged, Truncated

SHORT, LONG, LONG8 = 3, 4, 16

_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 17: 8, 18: 8}
"""The bytes in a value of each type."""
_RATIONAL = 5


class Tag(IntEnum):
    SUBFILE_TYPE = 254
    WIDTH = 256
    HEIGHT = 257
    BITS = 258
    COMPRESSION = 259
    PHOTOMETRIC = 262
    FILL_ORDER = 266
    DESCRIPTION = 270
    STRIP_OFFSETS = 273
    ORIENTATION = 274
    CHANNELS = 277
    STRIP_ROWS = 278
    STRIP_SIZES = 279
    X_RESOLUTION = 282
    Y_RESOLUTION = 283
    PLANAR = 284
    PREDICTOR = 317
    PALETTE = 320
    TILE_WIDTH = 322
    TILE_HEIGHT = 323
    TILE_OFFSETS = 324
    TILE_SIZES = 325
    SUB_DIRECTORIES = 330
    EXTRA_SAMPLES = 338
    SAMPLE_FORMAT = 339
    XMP = 700
    VOLUME_DEPTH = 32997
    EXIF = 34665
    ICC_PROFILE = 34675
    GPS = 34853
    DNG_VERSION = 50706


class Entry(NamedTuple):
    place: int
    """Where the entry is in the file."""
    kind: int
    start: int
    """Where its values are."""
    size: int


@dataclass(frozen=True)
class Page:
    file: IO[bytes]
    file_size: int
    order: str
    """The byte order, as `struct` spells it."""
    pointer: str
    """The `struct` code of an offset."""
    tags: dict[int, Entry]
    number: int
    """Its place among all the file's directories, thumbnails included."""
    is_last: bool

    def read(self, start: int, size: int) -> bytes:
        return _read(self.file, self.file_size, start, size)

    def data(self, tag: Tag) -> bytes:
        return self.read(self.tags[tag].start, self.tags[tag].size) if tag in self.tags else b""

    def numbers(self, tag: Tag) -> tuple[int, ...]:
        """Unsigned values. A ratio gives two."""
        kind = self.tags[tag].kind if tag in self.tags else LONG
        size = 4 if kind == _RATIONAL else _SIZES[kind]
        return tuple(np.frombuffer(self.data(tag), f"{self.order}u{size}").tolist())

    def value(self, tag: Tag, default: int = 0) -> int:
        return (*self.numbers(tag), default)[0]

    @property
    def block_tags(self) -> tuple[Tag, Tag]:
        """The tags of its blocks' offsets and of their sizes."""
        tiled = Tag.TILE_OFFSETS in self.tags
        return (Tag.TILE_OFFSETS, Tag.TILE_SIZES) if tiled else (Tag.STRIP_OFFSETS, Tag.STRIP_SIZES)


def pages(file: IO[bytes]) -> Iterator[Page]:
    """The pages of a file that can be sought. Thumbnails are left out, unless there is nothing else."""
    file_size = file.seek(0, os.SEEK_END)
    header = _read(file, file_size, 0, 4)
    order, (counter, pointer) = "<" if header.startswith(b"II") else ">", ("Q", "Q") if b"+" in header else ("H", "I")
    width, entry = struct.calcsize(pointer), struct.Struct(f"{order}HH2{pointer}")

    def number(start: int, code: str) -> int:
        return int(struct.unpack(order + code, _read(file, file_size, start, struct.calcsize(code)))[0])

    seen: set[int] = set()
    offset, found = number(width, pointer), False
    while offset:
        if offset in seen:
            raise Damaged("its pages form a loop")
        seen.add(offset)
        first = offset + struct.calcsize(counter)
        table, tags = _read(file, file_size, first, number(offset, counter) * entry.size), {}
        for index, (tag, kind, count, start) in enumerate(entry.iter_unpack(table)):
            place, size = first + index * entry.size, count * _SIZES.get(kind, 0)
            if size > width and start + size > file_size:
                raise Truncated
            if size:
                tags[tag] = Entry(place, kind, start if size > width else place + entry.size - width, size)
        offset = number(first + len(table), pointer)
        page = Page(file, file_size, order, pointer, tags, len(seen) - 1, not offset)
        if not page.value(Tag.SUBFILE_TYPE) & 1 or Tag.DNG_VERSION in tags or not (offset or found):
            found = True
            yield page
    if not found:
        raise Damaged("it has no pages")


def _read(file: IO[bytes], file_size: int, start: int, size: int) -> bytes:
    if start + size > file_size:
        raise Truncated
    file.seek(start)
    return file.read(size)
