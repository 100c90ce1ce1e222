"""Where an uncompressed image file holds its samples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.video.geometry import Geometry
from lfpcodec.video.images.bits import Packing
from lfpcodec.video.packing import sample_type
from lfpcodec.video.samples import Samples

MAX_BLOCKS = 1 << 18


class Block(NamedTuple):
    """A strip or a tile. `rows` leaves out any below the image."""

    number: int
    offset: int
    size: int
    top: int
    left: int
    rows: int
    planes: tuple[int, ...]


@dataclass(frozen=True)
class Raster:
    """A grid of blocks of `rows` by `columns` pixels, row by row. If `planar`, each channel has its own grid."""

    geometry: Geometry
    order: tuple[int, ...]
    """The plane of each of the file's channels."""
    packing: Packing
    offsets: tuple[int, ...]
    rows: int
    columns: int
    padding: int | None = 0
    """The bytes after each row of a block. With None, a row may begin in the middle of a word."""
    planar: bool = False
    signed: bool = False
    """Whether the file's samples are signed. The planes then hold them raised by half their range."""

    @property
    def block_count(self) -> int:
        grid = -(-self.geometry.height // self.rows) * -(-self.geometry.width // self.columns)
        return grid * len(self.order) if self.planar else grid

    @property
    def row_bytes(self) -> int:
        return self.packing.size(self.columns * self._channels)

    @property
    def end(self) -> int:
        return max(block.offset + block.size for block in self.blocks())

    def blocks(self) -> Iterator[Block]:
        height, number = self.geometry.height, 0
        for planes in [(plane,) for plane in self.order] if self.planar else [self.order]:
            for top in range(0, height, self.rows):
                rows = min(self.rows, height - top)
                if self.padding is None:
                    size = self.packing.size(rows * self.columns * self._channels)
                else:
                    size = rows * (self.row_bytes + self.padding)
                for left in range(0, self.geometry.width, self.columns):
                    yield Block(number, self.offsets[number], size, top, left, rows, planes)
                    number += 1

    def read(self, data: bytes) -> Samples:
        view = memoryview(data)
        return self.read_blocks(lambda block: view[block.offset : block.offset + block.size])

    def read_blocks(self, fetch: Callable[[Block], bytes | memoryview], differenced: bool = False) -> Samples:
        """`fetch` gives a block's bytes. If `differenced`, each sample is stored less the one to its left."""
        planes = tuple(np.empty(shape, sample_type(self.geometry.bit_depth)) for shape in self.geometry.shapes)
        for block in self.blocks():
            rows = self._rows(np.frombuffer(fetch(block), np.uint8), block)
            samples = self.packing.unpack(rows, block.rows * self.columns // len(rows), self._channels)
            samples = samples.reshape(block.rows, self.columns, -1)
            if differenced:
                samples = np.cumsum(samples, axis=1, dtype=samples.dtype)
            for channel, part in enumerate(self._parts(planes, block)):
                part[:] = samples[:, : part.shape[1], channel]
        return self._flip_signs(planes)

    def write(self, planes: Samples, file: NDArray[np.uint8]) -> None:
        """Puts the samples in their places in a file's bytes."""
        planes = self._flip_signs(planes)
        for block in self.blocks():
            samples = np.zeros((self._channels, block.rows, self.columns), planes[0].dtype)
            for channel, part in zip(samples, self._parts(planes, block), strict=True):
                channel[:, : part.shape[1]] = part
            rows = self._rows(file[block.offset : block.offset + block.size], block)
            rows[:] = self.packing.pack(samples.transpose(1, 2, 0).reshape(len(rows), -1, self._channels))

    @property
    def _channels(self) -> int:
        return 1 if self.planar else len(self.order)

    def _rows(self, data: NDArray[np.uint8], block: Block) -> NDArray[np.uint8]:
        return data[None] if self.padding is None else data.reshape(block.rows, -1)[:, : self.row_bytes]

    def _parts(self, planes: Samples, block: Block) -> list[NDArray[Any]]:
        area = np.s_[block.top : block.top + block.rows, block.left : block.left + self.columns]
        return [planes[plane][area] for plane in block.planes]

    def _flip_signs(self, planes: Samples) -> Samples:
        return tuple(plane ^ (1 << self.packing.bits - 1) for plane in planes) if self.signed else planes
