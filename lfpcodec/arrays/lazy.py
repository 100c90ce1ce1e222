"""A stream as a read-only array that is decoded as it is indexed."""

import io
import multiprocessing
import os
import warnings
from collections.abc import Iterator
from functools import partial
from math import prod
from typing import IO, Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lfpcodec.arrays.frames import Frames, StreamFile
from lfpcodec.arrays.indexing import gather
from lfpcodec.bitstream.info import info
from lfpcodec.bitstream.limits import MAX_PIXELS
from lfpcodec.decoder.files import StreamReader
from lfpcodec.decoder.models import ModelPaths, list_models
from lfpcodec.errors import InputError, StreamError, whole_number
from lfpcodec.files import PathOrFile, is_live, name_of, open_input, os_errors_as, path_of
from lfpcodec.inference.device import Device
from lfpcodec.video.array_layout import layout_for, picture_shape
from lfpcodec.video.frame import Frame
from lfpcodec.video.metadata import metadata_of
from lfpcodec.video.orientation import Orientation

CACHE_BYTES = 1 << 25


def open_array(
    source: PathOrFile,
    *,
    models: ModelPaths = (),
    threads: int | None = None,
    device: Device = "cpu",
    max_pixels: int = MAX_PIXELS,
    cache_bytes: int = CACHE_BYTES,
) -> "LazyArray":
    """Opens a stream as an array. One that was no array is [frames, ...], with each as `Frame.to_ndarray` gives it.

    The latest `cache_bytes` of frames are kept. The other options are `StreamReader`'s, but a worker process uses one
    thread unless told otherwise. A file object or a pipe is read into memory, still compressed.
    """
    options = {"models": [path.absolute() for path in list_models(models)], "threads": threads, "device": device}
    options |= {"max_pixels": max_pixels}
    cache_bytes = whole_number("cache_bytes", cache_bytes, 0)
    if (path := path_of(source)) and not is_live(path):
        return LazyArray(StreamFile(path), options, cache_bytes)
    with open_input(source) as file, os_errors_as(InputError, f"read {name_of(source)}"):
        return LazyArray(bytes(file.read()), options, cache_bytes)


class LazyArray:
    """Indexing it as numpy's arrays are indexed gives a new array. Threads may share it, and it can be pickled."""

    def __init__(self, stream: StreamFile | bytes, options: dict[str, Any], cache_bytes: int) -> None:
        self._stream, self._options, self._cache_bytes = stream, options, cache_bytes
        found = info(_open(stream))
        if found.frames > found.size:
            raise StreamError(f"the stream's index counts {found.frames:,} frames, which it is too short to hold")
        self.video, self.key_frames = found.header.video, found.key_frames
        shown = Orientation.of(self.video).turned(self.video)
        self._layout, self._frame_size = layout_for(shown, range(found.frames)), prod(picture_shape(shown.geometry))
        self.shape: tuple[int, ...] = self._layout.shape
        self.dtype = np.dtype(self._layout.dtype)
        self.axes = self._layout.axes
        """A letter for each axis, such as `TZCYX`, if a TIFF stack gave them."""
        self._frames: dict[int, Frames] = {}
        """By process. A fork starts afresh, since its parent's threads may have held locks."""
        StreamReader(_open(stream), **_for_this_process(options)).close()

    @property
    def metadata(self) -> Any:
        """What was given to `encode`, or None."""
        return metadata_of(self.video)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        process = os.getpid()
        if (frames := self._frames.get(process)) is None:
            read = partial(_read, self._stream, _for_this_process(self._options))
            frames = self._frames.setdefault(process, Frames(read, self.key_frames, self._cache_bytes))
        return gather(key, self._layout, self._frame_size, frames.get)

    def __iter__(self) -> Iterator[Any]:
        """Small items, and those that cut across the frames, are fetched many at a time."""
        batch = max(self._cache_bytes // self.dtype.itemsize if self._layout.fortran else 0, self._frame_size)
        step = max(batch // prod(self.shape[1:]), 1)
        return (item for start in range(0, len(self), step) for item in self[start : start + step])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a stream must be decoded, which makes a copy")
        return np.asarray(self[...], dtype)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_frames": {}}

    def __repr__(self) -> str:
        return f"<lfpcodec.LazyArray {self.shape} {self.dtype}>"

    def close(self) -> None:
        """Frees the frames and decoders that it keeps. It holds no file open, and may be read again."""
        self._frames.pop(os.getpid(), None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


def _open(stream: StreamFile | bytes) -> IO[bytes]:
    return io.BytesIO(stream) if isinstance(stream, bytes) else stream.open()


def _for_this_process(options: dict[str, Any]) -> dict[str, Any]:
    is_worker = options["threads"] is None and multiprocessing.parent_process() is not None
    return {**options, "threads": 1} if is_worker else options


def _read(stream: StreamFile | bytes, options: dict[str, Any], start: int) -> Iterator[Frame]:
    with StreamReader(_open(stream), start=start, **options) as reader:
        told = 0
        for frame in reader:
            for message in reader.repairs[told:]:
                warnings.warn(message, stacklevel=1)
                told += 1
            yield frame
