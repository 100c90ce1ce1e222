"""What a TIFF stack holds besides its samples, as a document, and how tifffile is told to write it again."""

from __future__ import annotations

import io
import logging
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from lfpcodec.errors import LfpError, StreamError
from lfpcodec.fields import FieldReader, blob, varint
from lfpcodec.video.array_layout import TIFF_TAGS
from lfpcodec.video.format import VideoFormat

PHOTOMETRIC, DESCRIPTION, _X_RESOLUTION, _Y_RESOLUTION, _UNIT, _PALETTE, _EXTRA = 262, 270, 282, 283, 296, 320, 338
STORAGE = {256, 257, 258, 259, 266, 273, 277, 278, 279, 284, 288, 289, 292, 293, 317, 322, 323, 324, 325, 339, 347}
STORAGE |= {32997, 32998, 50674}
"""Tags that only say how the samples were stored."""
POINTERS = {330: "other pictures", 400: "TIFF's global parameters", 34412: "LSM metadata"}
POINTERS |= dict.fromkeys((34665, 34853, 40965), "EXIF") | dict.fromkeys(range(33628, 33632), "MetaMorph metadata")
"""Tags that hold places in the file, so that a copy of them would point at nothing."""
OF_THE_WHOLE = (DESCRIPTION, 50838, 50839)
"""Tags that may count the pages, as ImageJ's and OME's do."""
MAX_PAGE_SAMPLES = 1 << 30
SHORT = 3

_CODES = dict(zip((*range(1, 13), 16, 17), "BBHIIbBhiifdQq", strict=True))
"""The `struct` code of each type of value. Those that point at directories aren't kept."""
_RATIOS = (5, 10)
_PALETTE_COLOURS = 3


class Tag(NamedTuple):
    code: int
    kind: int
    data: bytes
    """Its values, in the file's byte order."""

    @property
    def can_be_kept(self) -> bool:
        size = struct.calcsize("<" + _CODES.get(self.kind, "B") * (1 + (self.kind in _RATIOS)))
        is_data = self.kind in _CODES and self.code not in STORAGE and self.code not in POINTERS
        return is_data and len(self.data) > 0 and len(self.data) % size == 0


Tags = tuple[Tag, ...]


@dataclass(frozen=True)
class Stack:
    rows: int
    columns: int
    channels: int
    big_endian: bool = False
    bigtiff: bool = False
    planar: bool = False
    one_directory: bool = False
    """Whether only the first page is listed, as in ImageJ's files of over 4 GB."""
    pages: tuple[Tags, ...] = ((),)
    """Each page's tags. The last stand for all later pages too."""

    @property
    def order(self) -> str:
        return ">" if self.big_endian else "<"

    @property
    def page_shape(self) -> tuple[int, ...]:
        if self.channels == 1:
            return self.rows, self.columns
        return (self.channels, self.rows, self.columns) if self.planar else (self.rows, self.columns, self.channels)

    def to_bytes(self) -> bytes:
        flags = self.big_endian | self.bigtiff << 1 | self.planar << 2 | self.one_directory << 3
        parts = [varint(self.rows, self.columns, self.channels, flags, len(self.pages))]
        for tags in self.pages:
            parts += [varint(len(tags)), *(varint(tag.code, tag.kind) + blob(tag.data) for tag in tags)]
        return b"".join(parts)

    def options(self, tags: Tags, later: Tags) -> dict[str, Any]:
        """The arguments of `TiffWriter.write` for a page. Of its tags, those in `later` go on to contiguous pages."""
        given = {tag.code: self._numbers(tag) for tag in tags if tag.code in (PHOTOMETRIC, _EXTRA, _PALETTE, _UNIT)}
        given |= {tag.code: self._numbers(tag) for tag in tags if tag.kind == _RATIOS[0]}
        colours = given.get(PHOTOMETRIC, (2 if self.channels in (3, 4) else 1,))[0]
        options: dict[str, Any] = {"photometric": colours, "metadata": None, "software": False}
        taken = {PHOTOMETRIC, _EXTRA, _X_RESOLUTION, _Y_RESOLUTION, _UNIT}
        if self.channels > 1:
            options |= {"planarconfig": "separate" if self.planar else "contig", "extrasamples": given.get(_EXTRA)}
        if colours == _PALETTE_COLOURS:
            options["colormap"] = np.array(given.get(_PALETTE, ()), np.uint16).reshape(3, -1)
            taken.add(_PALETTE)
        across, down = given.get(_X_RESOLUTION, ()), given.get(_Y_RESOLUTION, ())
        if any(across) or any(down):
            options |= {"resolution": (across or down, down or across), "resolutionunit": given.get(_UNIT, (2,))[0]}
        elif given.get(_UNIT, (0,))[0]:
            options["resolutionunit"] = given[_UNIT][0]
        options["extratags"] = [self._extra(tag, tag not in later) for tag in tags if tag.code not in taken]
        return options

    def can_write(self, tags: Tags, dtype: str) -> bool:
        """Whether tifffile takes these tags, tried on a small page."""
        small = Stack(2, 2, self.channels, planar=self.planar).page_shape
        try:
            with using_tifffile(StreamError, "") as tifffile:
                options = {"byteorder": self.order, "bigtiff": self.bigtiff, **self.options(tags, ())}
                tifffile.imwrite(io.BytesIO(), np.zeros(small, dtype), **options)
        except StreamError:
            return False
        return True

    def _numbers(self, tag: Tag) -> tuple[Any, ...]:
        return tuple(np.frombuffer(tag.data, self.order + _CODES[tag.kind]).tolist())

    def _extra(self, tag: Tag, once: bool) -> tuple[object, ...]:
        if tag.kind in _RATIOS:
            return tag.code, tag.kind, len(tag.data) // 8, self._numbers(tag), once
        return tag.code, tag.kind, None, tag.data, once


def stack_of(video: VideoFormat) -> Stack | None:
    """What a video says of its TIFF, checked."""
    data = dict(video.documents).get(TIFF_TAGS)
    if data is None:
        return None
    fields = FieldReader(data)

    def tags() -> Tags:
        count = fields.varint(0xFFFF)
        return tuple(Tag(fields.varint(0xFFFF), fields.varint(), fields.blob(len(data), "a tag")) for _ in range(count))

    try:
        rows, columns, channels, flags = fields.varint(), fields.varint(), fields.varint(0xFFFF), fields.varint(15)
        pages = tuple(tags() for _ in range(fields.varint(len(data) // 4)))
        valid = pages and all(tag.can_be_kept for page in pages for tag in page) and not fields.rest()
        if not (valid and 0 < rows * columns * channels <= MAX_PAGE_SAMPLES):
            raise StreamError("a value is out of range")
    except StreamError as error:
        raise StreamError(f"the stream's TIFF tags are invalid ({error}); decode it to .npy instead") from None
    big_endian, bigtiff, planar, one_directory = (bool(flags >> bit & 1) for bit in range(4))
    return Stack(rows, columns, channels, big_endian, bigtiff, planar, one_directory, pages)


def need_tifffile(kind: type[LfpError], what: str) -> None:
    try:
        import_module("tifffile")
    except ImportError:
        raise kind(f"{what} needs lfpcodec's arrays extra, or: pip install tifffile imagecodecs") from None


@contextmanager
def using_tifffile(kind: type[LfpError], failure: str) -> Iterator[Any]:
    """Gives the module. What it raises on bad data, which may be anything, becomes `kind`, and it logs nothing."""
    log, silence = logging.getLogger("tifffile"), logging.NullHandler()
    log.addHandler(silence)
    try:
        yield import_module("tifffile")
    except (LfpError, OSError):
        raise
    except Exception as error:
        raise kind(f"{failure}: {' '.join(str(error).split())[:200] or type(error).__name__}") from error
    finally:
        log.removeHandler(silence)
