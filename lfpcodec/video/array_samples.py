"""An array's elements as a video's samples, and back. Their order and their distances are kept."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import InputError
from lfpcodec.video.array_layout import DTYPES


def check_dtype(dtype: np.dtype[Any], what: str) -> str:
    """The type as a layout spells it."""
    if dtype.str not in DTYPES:
        held = "records" if dtype.names else dtype.name
        raise InputError(f"{what} holds {held}, and a stream holds only bool, int8, uint8, int16 and uint16")
    return dtype.str


def to_samples(elements: NDArray[Any]) -> NDArray[Any]:
    """Signed elements are raised by half their range, and true is 255."""
    if elements.dtype == bool:
        return np.where(elements, np.uint8(255), np.uint8(0))
    samples = elements.astype(f"u{elements.itemsize}", copy=False)
    return samples ^ (1 << 8 * elements.itemsize - 1) if elements.dtype.kind == "i" else samples


def to_elements(samples: NDArray[Any], dtype: str) -> NDArray[Any]:
    if dtype == "|b1":
        return samples >= 128
    return (samples ^ (1 << 8 * samples.itemsize - 1) if "i" in dtype else samples).astype(dtype, copy=False)


class Regrouper:
    """Cuts elements that arrive in pieces of any shape into runs of one length."""

    def __init__(self, length: int) -> None:
        self._length, self._count = length, 0
        self._held: list[NDArray[Any]] = []

    def add(self, piece: NDArray[Any]) -> Iterator[NDArray[Any]]:
        rest = piece.reshape(-1)
        while self._count + len(rest) >= self._length:
            last, rest = np.split(rest, [self._length - self._count])
            held, self._held, self._count = self._held, [], 0
            yield np.concatenate([*held, last], dtype=last.dtype) if held else last
        if len(rest):
            self._held.append(rest)
            self._count += len(rest)

    def padded(self) -> Iterable[NDArray[Any]]:
        """The run that is left over, if there is one, filled with its last element."""
        return self.add(self._held[-1][-1:].repeat(self._length - self._count)) if self._held else ()
