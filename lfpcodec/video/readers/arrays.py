"""Reads arrays as videos: what all their readers share, and arrays that a program holds."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import InputError
from lfpcodec.video.array_layout import (
    MAX_AXES,
    MAX_ELEMENTS,
    ArrayLayout,
    Shape,
    array_format,
    has_channels,
    picture_shape,
    plain_layout,
)
from lfpcodec.video.array_samples import Regrouper, check_dtype
from lfpcodec.video.frame import Frame, as_frame
from lfpcodec.video.readers.base import VideoReader

PIECE = 1 << 20
"""About how many elements to read at once."""


def checked_layout(name: str, shape: Shape, dtype: np.dtype[Any], fortran: bool = False) -> ArrayLayout:
    layout = ArrayLayout(tuple(map(int, shape)), check_dtype(dtype, name), fortran)
    if 0 in shape:
        raise InputError(f"{name} has no frames: its shape is {layout.shape}")
    if min(shape, default=1) < 0 or len(shape) > MAX_AXES or prod(layout.shape) > MAX_ELEMENTS:
        raise InputError(f"{name} has a shape that no array can have")
    return layout


class ArrayReader(VideoReader):
    """A subclass calls `_describe`, and gives the elements."""

    def _describe(
        self, layout: ArrayLayout, colour: bool, rate: Fraction | None, picture: tuple[int, int] | None = None
    ) -> None:
        self.layout = layout
        self.video = replace(array_format(layout, colour, picture), frame_rate=rate)
        self.frame_count = layout.frame_count(self.geometry)

    @abstractmethod
    def _pieces(self) -> Iterator[NDArray[Any]]:
        """The elements in the stored order, in arrays of any shape. Damage may end them early."""

    def __iter__(self) -> Iterator[Frame]:
        for index, run in enumerate(self._runs()):
            yield replace(as_frame(run.reshape(picture_shape(self.geometry)), self.video), index=index)

    def _runs(self) -> Iterator[NDArray[Any]]:
        runs, count = Regrouper(prod(picture_shape(self.geometry))), 0
        for piece in self._pieces():
            count += piece.size
            yield from runs.add(piece)
        if count == prod(self.layout.shape):
            yield from runs.padded()


def is_array(source: object) -> bool:
    """Whether it is one of numpy's, or like one, as are those of zarr, h5py and Dask. One of objects is a list."""
    dtype = getattr(source, "dtype", None)
    return isinstance(dtype, np.dtype) and not dtype.hasobject and hasattr(source, "shape")


class HeldArrayReader(ArrayReader):
    def __init__(self, array: Any, layout: ArrayLayout, colour: bool, picture: tuple[int, int] | None = None) -> None:
        super().__init__("the array")
        self._array = array.T if layout.fortran else array
        self._describe(layout, colour, None, picture)

    @classmethod
    def as_video(cls, array: Any, rate: Fraction | None) -> VideoReader:
        """The first of three or more axes counts frames. Plain images need no layout, and so are an ordinary video."""
        layout = checked_layout("the array", array.shape, array.dtype)
        reader = cls(array, layout, len(layout.shape) > 3 and has_channels(layout.shape))
        is_plain = layout == plain_layout(reader.geometry).part(reader.geometry, range(reader.frame_count or 1))
        reader.video = replace(reader.video, frame_rate=rate, documents=() if is_plain else reader.video.documents)
        return reader

    def _pieces(self) -> Iterator[NDArray[Any]]:
        shape = self.layout.stored_shape
        if not shape:
            yield np.asarray(self._array, self.layout.dtype)
            return
        step = max(PIECE // prod(shape[1:]), 1, *(side for side in _chunks(self._array)[:1] if isinstance(side, int)))
        for start in range(0, shape[0], step):
            yield np.asarray(self._array[start : start + step], self.layout.dtype)


def _chunks(array: Any) -> tuple[object, ...]:
    """A chunked array is read a whole chunk deep, or each chunk would be decoded many times."""
    return tuple(getattr(array, "chunksize", None) or getattr(array, "chunks", None) or ())
