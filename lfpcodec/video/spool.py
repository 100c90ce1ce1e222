"""A queue that overflows into temporary files, so that memory stays flat however much has to wait."""

import pickle
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO, Generic, TypeVar

from lfpcodec.errors import OutputError
from lfpcodec.files import os_errors_as

MEMORY_BYTES = 1 << 22
_OVERHEAD = 256
"""About what an item takes besides its data."""

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """First in, first out. `size` gives an item's bytes."""

    def __init__(self, size: Callable[[Item], int]) -> None:
        self._size, self._bytes = size, 0
        self._front: deque[Item] = deque()
        self._files: list[IO[bytes]] = []
        """One is read to its end while the other is written, and then they change places."""
        self._to_read = self._written = 0

    def __bool__(self) -> bool:
        return bool(self._front)

    def put(self, item: Item) -> None:
        if not (self._to_read or self._written) and self._bytes < MEMORY_BYTES:
            self._hold(item)
            return
        with os_errors_as(OutputError, "write a temporary file"):
            if not self._files:
                stack = ExitStack()
                weakref.finalize(self, stack.close)
                self._files = [stack.enter_context(TemporaryFile()) for _ in range(2)]  # noqa: SIM115
            pickle.dump(item, self._files[1])
            self._files[1].flush()
        self._written += 1

    def take(self, is_due: Callable[[Item], bool] = lambda _: True) -> Iterator[Item]:
        """Removes and gives items, up to the first that isn't due."""
        while self._front and is_due(self._front[0]):
            item = self._front.popleft()
            self._bytes -= self._size(item) + _OVERHEAD
            if not self._front and (self._to_read or self._written):
                self._hold(self._load())
            yield item

    def _hold(self, item: Item) -> None:
        self._front.append(item)
        self._bytes += self._size(item) + _OVERHEAD

    def _load(self) -> Item:
        if not self._to_read:
            self._files.reverse()
            self._to_read, self._written = self._written, 0
            for file in self._files:
                file.seek(0)
            self._files[1].truncate()
        self._to_read -= 1
        item: Item = pickle.load(self._files[0])
        return item
