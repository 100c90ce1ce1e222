"""Writes a video as an uncompressed TIFF stack, through tifffile."""

import json
import shutil
from collections.abc import Set
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from math import prod
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import OutputError, StreamError
from lfpcodec.files import is_temporary
from lfpcodec.video.array_layout import ARRAY, TIFF_TAGS, ArrayLayout
from lfpcodec.video.array_samples import Regrouper
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.tiff_tags import (
    DESCRIPTION,
    OF_THE_WHOLE,
    Stack,
    Tag,
    need_tifffile,
    stack_of,
    using_tifffile,
)
from lfpcodec.video.writers.arrays import APPLIED, ArrayWriter
from lfpcodec.video.writers.options import Output

_TEXT = 2
_CLASSIC_BYTES, _DIRECTORY_BYTES = (1 << 32) - (1 << 25), 512
_BATCH = 1 << 25


class TiffStackWriter(ArrayWriter):
    """A whole stack gets its own tags back. Anything else gets a description of its shape, as tifffile writes one."""

    def __init__(self, video: VideoFormat, output: Output, resources: ExitStack) -> None:
        need_tifffile(OutputError, "writing a TIFF stack")
        self._source = stack_of(video)
        super().__init__(video, output, resources)
        self._target = self._file if is_temporary(self._file) else self._temporary_file()  # tifffile seeks
        self._count = 0
        self._colormap: object = None

    @classmethod
    def keeps(cls, video: VideoFormat, extension: str) -> Set[str]:
        return APPLIED | {ARRAY, TIFF_TAGS}

    def _must_wait(self) -> bool:
        return self._stated is not None and self._stated.fortran

    def _begin(self, layout: ArrayLayout, picture: tuple[int, ...], is_whole: bool) -> None:
        stack, size = self._source, prod(layout.shape)
        if not (stack and is_whole and size % prod(stack.page_shape) == 0):
            stack = self._new_stack(layout, picture)
            self._kept = self._kept - {TIFF_TAGS}
        first, later = stack.pages[0], stack.pages[-1]
        self._is_contiguous = len(stack.pages) <= 2 and set(later) <= set(first) and layout.dtype != "|b1"
        self._stack, self._pages = stack, Regrouper(prod(stack.page_shape))
        self._is_truncated = stack.one_directory and self._is_contiguous
        directories = size // prod(stack.page_shape) * (_DIRECTORY_BYTES + sum(len(tag.data) for tag in later))
        is_large = size * layout.bit_depth // 8 + directories > _CLASSIC_BYTES and not self._is_truncated
        with self._writing() as tifffile:
            handle = tifffile.FileHandle(self._target, "wb", name="the output")
            self._tiff = tifffile.TiffWriter(
                handle, bigtiff=stack.bigtiff or is_large, byteorder=stack.order, ome=False
            )

    def _new_stack(self, layout: ArrayLayout, picture: tuple[int, ...]) -> Stack:
        source, shape = self._source, layout.shape
        if source and shape[-len(source.page_shape) :] == source.page_shape:
            stack = replace(source, one_directory=False)
            common = tuple(tag for tag in source.pages[-1] if tag in source.pages[0] and tag.code not in OF_THE_WHOLE)
        else:
            colour = len(shape) > 2 and shape[-1:] == picture[2:] and layout.dtype != "|b1"
            *sides, channels = shape if colour else (*shape, 1)
            rows, columns = (1, 1, *sides)[-2:]
            stack, common = Stack(rows, columns, channels), ()
        description = json.dumps({"shape": shape, **({"axes": layout.axes} if layout.axes else {})})
        return replace(stack, pages=((Tag(DESCRIPTION, _TEXT, description.encode()), *common), common))

    def _put(self, elements: NDArray[Any]) -> None:
        stack = self._stack
        for page in self._pages.add(elements):
            with self._writing():
                tags = stack.pages[min(self._count, len(stack.pages) - 1)]
                options = {} if self._is_contiguous and self._count else stack.options(tags, stack.pages[-1])
                if not options:  # these are all that tifffile compares
                    options = {"colormap": self._colormap, "metadata": None}
                self._colormap = options.get("colormap")
                self._tiff.write(
                    page.reshape(stack.page_shape),
                    contiguous=self._is_contiguous,
                    truncate=self._is_truncated,
                    **options,
                )
            self._count += 1

    def _replay(self, spool: IO[bytes], layout: ArrayLayout) -> None:
        if not layout.fortran or len(layout.shape) < 2:
            super()._replay(spool, layout)
            return
        array = np.memmap(spool, layout.dtype, "r", shape=layout.shape, order="F")
        step = max(_BATCH // prod(layout.shape[1:]), 1)
        for start in range(0, len(array), step):
            self._put(np.ascontiguousarray(array[start : start + step]))

    def finish(self) -> None:
        super().finish()
        with self._writing():
            self._tiff.close()
        if self._target is not self._file:
            self._target.seek(0)
            shutil.copyfileobj(self._target, self._file)

    def _writing(self) -> AbstractContextManager[Any]:
        return using_tifffile(StreamError, "the stream can't be written as TIFF, so decode it to .npy")
