"""Large temporary arrays. Fresh memory costs a page fault for every 1,024 samples, which is slower than using it."""

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from lfpcodec.coding.lossless.lanes import Floats, aligned_zeros


class Workspace:
    """An array lasts until its name is asked for again."""

    def __init__(self) -> None:
        self._arrays: dict[Hashable, Floats] = {}

    def empty(self, name: Hashable, *shape: int) -> Floats:
        size = math.prod(shape)
        if name not in self._arrays or len(self._arrays[name]) < size:
            self._arrays[name] = aligned_zeros(size)
        return self._arrays[name][:size].reshape(shape)

    def zeros(self, name: Hashable, *shape: int) -> Floats:
        array = self.empty(name, *shape)
        array.fill(0)
        return array


class Workspaces:
    """As many as threads have needed at once."""

    def __init__(self) -> None:
        self._free: list[Workspace] = []

    @contextmanager
    def borrow(self) -> Iterator[Workspace]:
        try:
            space = self._free.pop()
        except IndexError:
            space = Workspace()
        yield space
        self._free.append(space)
