"""Bitplanes, and runs of bits of unequal lengths."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import InputError

Bits = NDArray[np.uint8]
"""One bit in each element."""

BATCH_PIXELS = 1 << 20


class Runs(NamedTuple):
    """Run i is bits[ends[i - 1] : ends[i]]."""

    bits: Bits
    ends: NDArray[np.int64]

    @classmethod
    def of_rows(cls, rows: Bits) -> "Runs":
        return cls(rows.ravel(), np.arange(1, len(rows) + 1) * rows.shape[1])

    @classmethod
    def joined(cls, runs: Sequence[Bits]) -> "Runs":
        return cls(np.concatenate(runs), np.cumsum([len(run) for run in runs]))

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.ends, prepend=0)


def as_bits(given: Any) -> Bits:
    """Takes a sequence of zeros and ones, or bytes, whose bits count from the top."""
    if isinstance(given, bytes | bytearray | memoryview):
        return np.unpackbits(np.frombuffer(given, np.uint8))
    values = np.asarray(given)
    if values.ndim != 1 or values.dtype.kind not in "biuf" or not ((values == 0) | (values == 1)).all():
        raise InputError("bits must be bytes, or one sequence of zeros and ones")
    return values.astype(np.uint8)


def bitplanes(images: NDArray[Any], depth: int) -> Iterator[tuple[slice, int, Bits]]:
    """For batches of images: which they are, a plane's number from the most significant, and [images, pixels] bits."""
    step = max(BATCH_PIXELS // images[0].size, 1)
    for start in range(0, len(images), step):
        batch = images[start : start + step]
        for plane in range(depth):
            bits = (batch.reshape(len(batch), -1) >> (depth - 1 - plane) & 1).astype(np.uint8, order="C")
            yield slice(start, start + step), plane, bits
