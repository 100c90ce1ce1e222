"""A stream's frames by number, for any number of threads, with as little decoding as may be."""

import io
import os
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from threading import Lock
from typing import IO, Any

from numpy.typing import NDArray

from lfpcodec.errors import InputError, StreamError
from lfpcodec.files import open_input
from lfpcodec.video.frame import Frame

_PLACES, _LOCKS, _READ_BYTES = 8, 64, 1 << 18


class Frames:
    """It keeps the latest frames, and its place in a few segments. `read` gives the frames from a key frame on."""

    def __init__(self, read: Callable[[int], Iterator[Frame]], key_frames: Sequence[int], cache_bytes: int) -> None:
        self._read, self._key_frames, self._cache_bytes = read, key_frames, cache_bytes
        self._lock, self._segment_locks = Lock(), [Lock() for _ in range(_LOCKS)]
        self._cache: OrderedDict[int, NDArray[Any]] = OrderedDict()
        self._places: OrderedDict[int, Iterator[Frame]] = OrderedDict()
        """By the frame that each will give next."""

    def get(self, number: int) -> NDArray[Any]:
        """The frame as an image, which must not be changed."""
        segment = bisect_right(self._key_frames, number) - 1
        key = self._key_frames[segment]
        with self._segment_locks[segment % _LOCKS]:  # so that threads share a segment's decoding
            with self._lock:
                if number in self._cache:
                    self._cache.move_to_end(number)
                    return self._cache[number]
                nearest = max((place for place in self._places if key <= place <= number), default=-1)
                frames = self._places.pop(nearest, None)
            frames = frames or self._read(key)
            for frame in frames:
                is_wanted = frame.index == number
                if is_wanted or (number - frame.index) * frame.video.geometry.frame_bytes < self._cache_bytes:
                    image = frame.to_ndarray()
                    self._keep(frame.index, image, frames if is_wanted else None)
                if is_wanted:
                    return image
        raise StreamError(f"the stream ends before frame {number}, which its index counts")

    def _keep(self, number: int, image: NDArray[Any], rest: Iterator[Frame] | None) -> None:
        with self._lock:
            self._cache[number] = image
            while len(self._cache) > max(self._cache_bytes // (image.nbytes + 256), 1):
                self._cache.popitem(last=False)
            if rest:
                self._places[number + 1] = rest
            while len(self._places) > _PLACES:
                self._places.popitem(last=False)


class StreamFile:
    """A file that is open only while it is read, so that forks share no position and many arrays fit in a process."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        with open_input(path) as file:
            self._stamp = _stamp(file)
        self.size = self._stamp[0]

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_Reopening(self), _READ_BYTES)

    def read_into(self, position: int, buffer: Any) -> int:
        with open_input(self.path) as file:
            if _stamp(file) != self._stamp:
                raise InputError(f"{self.path} has changed since it was opened as an array, so open it again")
            file.seek(position)
            return int(file.readinto(buffer))  # type: ignore[attr-defined]


def _stamp(file: IO[bytes]) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


class _Reopening(io.RawIOBase):
    def __init__(self, file: StreamFile) -> None:
        self.name, self._file, self._position = str(file.path), file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = self._file.read_into(self._position, buffer) if self._position < self._file.size else 0
        self._position += count
        return count
