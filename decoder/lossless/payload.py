"""A lossless payload's bytes: the side information with its length in front, and then each coded tile's."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from lfpcodec.coding.lossless.binary import finish, new_reader, new_writer
from lfpcodec.coding.lossless.lane_coder import LaneCoder, finish_lanes, new_lane_reader, new_lane_writer
from lfpcodec.coding.lossless.lanes import LANES
from lfpcodec.coding.lossless.strips import strip_shape
from lfpcodec.coding.lossless.syntax import Motion, Syntax
from lfpcodec.coding.lossless.tiles import PlaneWork, TileCoder
from lfpcodec.coding.lossless.workspace import Workspaces
from lfpcodec.errors import StreamError
from lfpcodec.fields import FieldReader, blob
from lfpcodec.kernels.threads import together


class Job:
    """One tile of one picture. A tile whose lanes would outgrow its samples is stored as those."""

    def __init__(
        self, tile: TileCoder, planes: Sequence[PlaneWork], motion: Motion, bit_depth: int, spaces: Workspaces
    ) -> None:
        self.tile, self._planes, self._motion, self._depth = tile, planes, motion, bit_depth
        self._spaces = spaces
        self._areas = tile.areas(planes)
        self._count = sum(area.height * area.width for area in self._areas)
        self.stored_bytes = -(-self._count * bit_depth // 8)

    def write(self) -> list[bytes]:
        """Returns each lane's bytes, or the stored samples alone."""
        lanes = finish_lanes(self._code_sources(self._planes))
        if sum(map(len, lanes)) + 2 * LANES < self.stored_bytes:
            return lanes
        parts = zip(self._planes, self.tile.boxes, self._areas, strict=True)
        samples = np.concatenate([area.of(box.of(np.asarray(plane.source))) for plane, box, area in parts], axis=None)
        return [np.packbits(samples[:, None] >> np.arange(self._depth, dtype=np.uint16) & 1).tobytes()]

    def read(self, data: bytes, lengths: Sequence[int]) -> None:
        """Takes what `write` gave. Stored samples are coded again, so that the tile learns what the encoder's did."""
        if len(lengths) == LANES:
            self._code(new_lane_reader(data, lengths), self._planes)
            return
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=self._count * self._depth).reshape(-1, self._depth)
        samples, planes = bits @ (1 << np.arange(self._depth, dtype=np.uint16)), []
        for plane, box, area in zip(self._planes, self.tile.boxes, self._areas, strict=True):
            source = np.zeros_like(plane.samples)
            part, samples = np.split(samples, [area.height * area.width])
            area.of(box.of(source))[:] = part.reshape(area[2:])
            planes.append(plane._replace(source=source))
        self._code_sources(planes)

    def _code_sources(self, planes: Sequence[PlaneWork]) -> LaneCoder:
        coder = new_lane_writer(sum(span * turns for span, turns in (strip_shape(a) for a in self._areas if a.height)))
        self._code(coder, planes)
        return coder

    def _code(self, coder: LaneCoder, planes: Sequence[PlaneWork]) -> None:
        with self._spaces.borrow() as space:
            self.tile.code(coder, planes, self._motion, space)


class PayloadWriter:
    def __init__(self, most_side_bytes: int) -> None:
        self.side, self._tiles = new_writer(most_side_bytes), list[bytes]()

    def code_tiles(self, syntax: Syntax, jobs: Sequence[Job], threads: int) -> None:
        for job, parts in zip(jobs, together([job.write for job in jobs], threads), strict=True):
            syntax.lengths(self.side, job.tile, job.stored_bytes, [*map(len, parts)])
            self._tiles += parts

    def finish(self) -> tuple[bytes, bytes]:
        """The two parts of the payload."""
        side = finish(self.side)
        assert side is not None
        return blob(side), b"".join(self._tiles)


class PayloadReader:
    def __init__(self, payload: bytes) -> None:
        self._fields = FieldReader(payload)
        self.side = new_reader(self._fields.blob(len(payload), "the side information"))

    def code_tiles(self, syntax: Syntax, jobs: Sequence[Job], threads: int) -> None:
        tasks: list[Callable[[], None]] = []
        for job in jobs:
            lengths = syntax.lengths(self.side, job.tile, job.stored_bytes, [0] * LANES)
            tasks.append(partial(job.read, self._fields.take(sum(lengths)), lengths))
        together(tasks, threads)

    def finish(self) -> None:
        if self._fields.rest():
            raise StreamError("it has data after its last tile")


Payload = PayloadWriter | PayloadReader
