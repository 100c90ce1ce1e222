"""Reads TIFF stacks through tifffile, a page at a time."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from fractions import Fraction
from math import prod
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import InputError
from lfpcodec.files import name_of, os_errors_as
from lfpcodec.video.array_layout import MAX_AXES, MAX_CHANNELS, TIFF_TAGS, ArrayLayout, are_axes
from lfpcodec.video.images.still import Damaged
from lfpcodec.video.images.tiff_pages import Page, pages
from lfpcodec.video.readers.arrays import ArrayReader, checked_layout
from lfpcodec.video.readers.tiff_kind import stated_pages
from lfpcodec.video.readers.tiff_survey import Survey
from lfpcodec.video.tiff_tags import OF_THE_WHOLE, need_tifffile, using_tifffile


class TiffStackReader(ArrayReader):
    """The frames follow the pages in the file's order. The file must be seekable, and begin at its start."""

    def __init__(self, file: IO[bytes], rate: Fraction | None, salvage: bool = False) -> None:
        super().__init__(name_of(file), salvage)
        need_tifffile(InputError, f"{self.name} is a TIFF stack, which")
        self._file, self._faults = file, list[str]()
        self._numbers: Sequence[int] = ()
        """The whole pages."""
        self._unlisted = False
        """Whether they follow the first one's samples, with no directories to go by."""
        with os_errors_as(InputError, f"read {self.name}"), self._reading() as tifffile:
            self._tiff = self._open(tifffile)
            survey = self._survey()
            if not self._numbers:
                raise InputError(self._faults[0])
            layout = self._layout(tifffile)
            stack = survey.finish(layout.dtype)
        for message in self._faults:
            self.report_damage(message)
        if self._faults:
            common = tuple(tag for tag in stack.pages[-1] if tag.code not in OF_THE_WHOLE)
            stack = replace(stack, pages=(common,))
        else:
            stack = replace(stack, one_directory=self._unlisted)
            self.leave_out(*survey.extras)
        colour = 1 < stack.channels <= MAX_CHANNELS and not stack.planar and layout.shape[-1:] == (stack.channels,)
        is_picture = colour or stack.planar or stack.channels == 1
        self._describe(layout, colour, rate, (stack.rows, stack.columns) if is_picture else None)
        self.video = replace(self.video, documents=(*self.video.documents, (TIFF_TAGS, stack.to_bytes())))

    def _reading(self, what: str = "") -> AbstractContextManager[Any]:
        return using_tifffile(InputError, f"{what}{self.name} is damaged, or a kind of TIFF that can't be read")

    def _open(self, tifffile: Any) -> Any:
        """Other files that its metadata names are left alone."""
        self._file.seek(0)
        return tifffile.TiffFile(
            self._file, name=self.name, _multifile=False, is_lsm=False, is_ndpi=False, is_scanimage=False
        )

    def _survey(self) -> Survey:
        directories = pages(self._file)
        directory = next(directories)
        self._first = first = self._tiff.pages[directory.number]
        survey, numbers, stated = Survey(self.name, directory, first), list[int](), stated_pages(directory)
        self._dtype = checked_layout(self.name, first.shape, first.dtype).dtype
        self._check_compression(first)
        listed, is_in_a_row, each = 0, first.is_final, directory
        try:
            while True:
                survey.add(page := self._tiff.pages[each.number])
                is_in_a_row = is_in_a_row and page.dataoffsets[0] == first.dataoffsets[0] + listed * first.nbytes
                listed += 1
                if self._is_whole(page, directory):
                    numbers.append(each.number)
                each = next(directories)
        except StopIteration:
            if each.number >= listed or not each.is_last:
                survey.extras.append("thumbnails")
        except Damaged as damage:
            self._faults.append(f"{self.name} {damage}")
        self._numbers = numbers
        if stated > listed and is_in_a_row and (listed == 1 or self._faults):
            held = max(directory.file_size - first.dataoffsets[0], 0) // first.nbytes
            self._numbers, self._unlisted = range(min(stated, held)), True
            survey.cover(first.dataoffsets[0], stated * first.nbytes)
            if held < stated:
                self._faults = [f"{self.name} is truncated: it holds {held:,} of its {stated:,} pages"]
        return survey

    def _check_compression(self, page: Any) -> None:
        try:
            page.asarray(maxworkers=1)
        except Exception as error:  # damage is reported in its place
            if "imagecodecs" in str(error):
                raise InputError(
                    f"{self.name} has a compression that needs lfpcodec's arrays extra, or: pip install imagecodecs"
                ) from error

    def _is_whole(self, page: Any, directory: Page) -> bool:
        """Salvage must know before the first frame, since a lost page changes the shape."""
        blocks = list(zip(page.dataoffsets, page.databytecounts, strict=False))
        if len(blocks) < prod(page.chunked) or any(start + size > directory.file_size for start, size in blocks):
            self._faults.append(f"{self.name} is truncated or damaged in page {page.index + 1}")
            return False
        try:
            return not self.salvage or page.is_final or self._read(page.index) is not None
        except InputError as error:
            self._faults.append(str(error))
            return False

    def _layout(self, tifffile: Any) -> ArrayLayout:
        """The array that tifffile sees, if that is just the pages in their order. Otherwise, the pages."""
        count, first = len(self._numbers), self._first
        with suppress(InputError), self._reading():
            series = self._open(tifffile).series[0]
            shape = tuple(map(int, series.shape))
            fits = prod(shape) == count * first.size and len(shape) <= MAX_AXES and min(shape, default=1) > 0
            if fits and not self._faults and (self._unlisted or [page.index for page in series] == self._numbers):
                return ArrayLayout(shape, self._dtype, axes=series.axes if are_axes(series.axes, shape) else None)
        return ArrayLayout((count, *first.shape), self._dtype)

    def _read(self, number: int) -> NDArray[Any]:
        with os_errors_as(InputError, f"read {self.name}"), self._reading(f"page {number + 1} of "):
            if self._unlisted:
                self._file.seek(self._first.dataoffsets[0] + number * self._first.nbytes)
                stored = np.dtype(self._dtype).newbyteorder(self._tiff.byteorder)
                return np.frombuffer(self._file.read(self._first.nbytes), stored, self._first.size).astype(self._dtype)
            return np.asarray(self._tiff.pages[number].asarray(maxworkers=1), self._dtype).reshape(self._first.size)

    def _pieces(self) -> Iterator[NDArray[Any]]:
        for number in self._numbers:
            try:
                page = self._read(number)
            except InputError as error:
                if number == self._numbers[0] and len(self._numbers) == 1:
                    raise
                self.report_damage(str(error))
                return
            yield page
