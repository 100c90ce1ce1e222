"""Goes through a TIFF stack's directories: which pages are whole, what their tags are, and what else the file holds."""

import re
import struct
from array import array
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from lfpcodec.errors import InputError
from lfpcodec.files import CHUNK
from lfpcodec.video.format import MAX_DOCUMENT_BYTES
from lfpcodec.video.images.tiff_pages import Page
from lfpcodec.video.tiff_tags import MAX_PAGE_SAMPLES, PHOTOMETRIC, POINTERS, SHORT, STORAGE, Stack, Tag, Tags

_TAG_BYTES = MAX_DOCUMENT_BYTES * 3 // 4
"""The rest is left for other documents."""
_SMALL_TAG = 1 << 12
_RGB, _YCBCR, _JPEG = 2, 6, (6, 7, 33007, 34892)
_YCBCR_TAGS = range(529, 533)
_FILLER = re.compile(rb"\0*(?:(?:II\*\0|MM\0\*).{4}|(?:II\+\0|MM\0\+).{12})?\0*", re.DOTALL)
"""Padding, and the header that Pillow leaves before each page."""


class Survey:
    """Takes each page as `tiff_pages` and as tifffile see it."""

    def __init__(self, name: str, directory: Page, page: Any) -> None:
        self._name, self._directory, self._first, self._last = name, directory, page, page
        if page.imagedepth > 1:
            raise InputError(f"{name} is a TIFF of volumes; save it with one page for each plane")
        if page.dtype is None or not 0 < page.size <= MAX_PAGE_SAMPLES:
            raise InputError(f"{name} has pages of an unknown type, or of no samples or over {MAX_PAGE_SAMPLES:,}")
        if page.dtype == bool and page.samplesperpixel > 1:
            raise InputError(f"{name} has several channels of 1 bit; save it with one page for each channel")
        self.extras: list[str] = []
        if page.bitspersample not in (1 if page.dtype == bool else 8, 16):
            self.extras.append(f"that samples have {page.bitspersample} bits")
        self._stack = Stack(
            page.imagelength,
            page.imagewidth,
            page.samplesperpixel,
            big_endian=directory.order == ">",
            bigtiff=directory.pointer == "Q",
            planar=page.shaped[0] > 1,
        )
        self._tags: list[Tags] = []
        self._tag_bytes, self._spans = 0, array("q")
        self.cover(0, 2 * struct.calcsize(directory.pointer))

    def add(self, page: Any) -> None:
        first, pointer = self._first, struct.calcsize(self._directory.pointer)
        if (page.shaped, page.dtype) != (first.shaped, first.dtype):
            raise InputError(
                f"page {page.index + 1} of {self._name} is {page.shape} {page.dtype}, but the first is "
                f"{first.shape} {first.dtype}, and a stream holds one format"
            )
        self.cover(page.offset, (8 if pointer == 8 else 2) + len(page.tags) * (4 + 2 * pointer) + pointer)
        for start, size in zip(page.dataoffsets, page.databytecounts, strict=False):
            self.cover(start, size)
        tags, self._last = [], page
        for found in page.tags:
            self.cover(found.valueoffset, found.valuebytecount)
            if found.code not in STORAGE and found.valuebytecount:
                tag = Tag(found.code, int(found.dtype), self._directory.read(found.valueoffset, found.valuebytecount))
                if tag.can_be_kept:
                    tags.append(tag)
                else:
                    self._leave_out(POINTERS.get(tag.code, f"TIFF tag {tag.code}"))
        if page.compression in _JPEG and page.photometric == _YCBCR:  # it is decoded to RGB
            tags = [tag for tag in tags if tag.code != PHOTOMETRIC and tag.code not in _YCBCR_TAGS]
            tags.append(Tag(PHOTOMETRIC, SHORT, struct.pack(f"{self._stack.order}H", _RGB)))
        self._keep(tuple(tags))

    def cover(self, start: int, size: int) -> None:
        """Counts these bytes of the file as accounted for."""
        end = self._directory.file_size
        self._spans.extend((min(max(start, 0), end), min(max(start + size, 0), end)))

    def finish(self, dtype: str) -> Stack:
        """What can be written again. The rest joins `extras`."""
        pages, stack = self._tags, self._stack
        while len(pages) > 1 and pages[-1] == pages[-2]:
            pages.pop()
        if _size(pages) > _TAG_BYTES or self._tag_bytes > _TAG_BYTES:
            self._leave_out(f"TIFF tags over the limit of {_TAG_BYTES >> 20} MiB")
            first = pages[0] if _size(pages[:1]) <= _TAG_BYTES else _small(pages[0])
            pages = [first, tuple(tag for tag in _small(first) if tag in pages[-1])]
        kinds = {_kind(tags): tags for tags in pages}
        if not all(stack.can_write(tags, dtype) for tags in kinds.values()):
            self._leave_out("TIFF tags that can't be written again")
            pages = [()]
        if not self.extras and self._has_other_data():
            self._leave_out("data outside the TIFF's pages and tags")
        return replace(stack, pages=tuple(pages))

    def _keep(self, tags: Tags) -> None:
        if self._tags and tags == self._tags[-1]:
            self._tags.append(self._tags[-1])
        elif self._tag_bytes <= _TAG_BYTES:
            self._tags.append(tags)
            self._tag_bytes += _size([tags])

    def _leave_out(self, name: str) -> None:
        if name not in self.extras:
            self.extras.append(name)

    def _has_other_data(self) -> bool:
        spans = np.array(self._spans).reshape(-1, 2)
        starts, ends = spans[spans[:, 0].argsort()].T
        gaps = zip(np.maximum.accumulate(ends), chain(starts[1:], [self._directory.file_size]), strict=True)
        read, inline = self._directory.read, struct.calcsize(self._directory.pointer)
        values = [read(tag.valueoffset, tag.valuebytecount) for tag in self._last.tags if tag.valuebytecount > inline]
        pieces = (read(at, min(end - at, CHUNK)) for start, end in gaps for at in range(start, end, CHUNK))
        return not all(_says_nothing(piece, values) for piece in pieces)


def _says_nothing(gap: bytes, values: list[bytes]) -> bool:
    """tifffile leaves unused copies of some tags' values beside each directory."""
    if _FILLER.fullmatch(gap):
        return True
    for value in values:
        gap = gap.replace(value, b"", 1)
    return not gap.strip(b"\0")


def _size(pages: list[Tags]) -> int:
    return sum(3 + sum(8 + len(tag.data) for tag in tags) for tags in pages)


def _small(tags: Tags) -> Tags:
    return tuple(tag for tag in tags if len(tag.data) <= _SMALL_TAG)[:256]


def _kind(tags: Tags) -> tuple[object, ...]:
    """Equal for pages that tifffile will take or refuse alike: it looks only into the baseline's numbers."""
    return tuple(tag if tag.code <= 338 and tag.kind != 2 and tag.code != 297 else tag[:2] for tag in tags)
