"""Rows of samples, as uncompressed files pack them into bytes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Packing:
    """Samples of `bits` each, in words of `word` bytes.

    `shifts` places each sample of a word. Without it, samples run on with no gaps: from the top bit of single bytes,
    as in TIFF and PNG, or from the bottom bit of longer words, as in DPX.
    """

    bits: int
    word: int
    shifts: tuple[int, ...] = ()
    big_endian: bool = True

    @classmethod
    def plain(cls, bits: int, big_endian: bool = True) -> "Packing":
        return cls(bits, bits // 8, (0,), big_endian) if bits in (8, 16) else cls(bits, 1)

    @property
    def is_valid(self) -> bool:
        fit = len(self.shifts) <= 3 and all(shift + self.bits <= 8 * self.word for shift in self.shifts)
        return 1 <= self.bits <= 16 and self.word in (1, 2, 4) and fit

    def size(self, count: int) -> int:
        """The bytes that hold `count` samples."""
        words = -(-count // len(self.shifts)) if self.shifts else -(-count * self.bits // (8 * self.word))
        return words * self.word

    def unpack(self, rows: NDArray[np.uint8], columns: int, channels: int) -> NDArray[Any]:
        """From [rows, `size` bytes] to [rows, columns, channels]."""
        words = rows.view(self._dtype).astype(f"<u{self.word}", order="C", copy=False)
        fields = self._from_words(words) if self.shifts else self._from_bytes(words.view(np.uint8))
        fields &= (1 << self.bits) - 1
        samples = fields.transpose(1, 2, 0)
        if len(fields) == channels:  # a word is a pixel, so nothing need move
            return samples[:, :columns]
        return samples.reshape(len(rows), -1)[:, : columns * channels].reshape(len(rows), columns, channels)

    def pack(self, samples: NDArray[Any]) -> NDArray[np.uint8]:
        """The inverse of `unpack`, with zeros in the unused bits."""
        rows, columns, channels = samples.shape
        group = len(self.shifts) or self._group
        if group != channels:
            flat = samples.reshape(rows, -1)
            samples = _padded(flat, group).reshape(rows, -1, group)
        if self.shifts:
            words = np.zeros(samples.shape[:2], f"<u{self.word}")
            for index, shift in enumerate(self.shifts):
                words |= np.left_shift(samples[..., index], shift, dtype=words.dtype, casting="unsafe")
        else:
            data = np.zeros((rows, samples.shape[1], group * self.bits // 8), np.uint8)
            for index, byte, shift in self._overlaps():
                data[..., byte] |= _shifted(samples[..., index], -shift).astype(np.uint8)
            words = _padded(data.reshape(rows, -1), self.word).view(f"<u{self.word}")
        return words.astype(self._dtype, copy=False).view(np.uint8)[:, : self.size(columns * channels)]

    @property
    def _dtype(self) -> str:
        return f"{'>' if self.big_endian else '<'}u{self.word}"

    @property
    def _group(self) -> int:
        """The fewest samples that fill whole bytes."""
        return 8 // math.gcd(8, self.bits)

    def _from_words(self, words: NDArray[Any]) -> NDArray[Any]:
        fields = np.empty((len(self.shifts), *words.shape), np.uint8 if self.bits <= 8 else np.uint16)
        for field, shift in zip(fields, self.shifts, strict=True):
            np.right_shift(words, shift, out=field, casting="unsafe")
        return fields

    def _from_bytes(self, rows: NDArray[np.uint8]) -> NDArray[Any]:
        size = self._group * self.bits // 8
        data = _padded(rows, size).reshape(len(rows), -1, size)
        fields = np.zeros((self._group, *data.shape[:2]), np.uint16)
        for index, byte, shift in self._overlaps():
            fields[index] |= _shifted(data[..., byte], shift)
        return fields

    def _overlaps(self) -> Iterator[tuple[int, int, int]]:
        """Each sample of a group, each byte that it touches, and how far up the sample that byte lies."""
        for index in range(self._group):
            start, end = index * self.bits, (index + 1) * self.bits
            for byte in range(start // 8, -(-end // 8)):
                yield index, byte, end - 8 * (byte + 1) if self.word == 1 else 8 * byte - start


def _shifted(values: NDArray[Any], up: int) -> NDArray[Any]:
    wide = values.astype(np.uint16)
    return wide << up if up >= 0 else wide >> -up


def _padded(rows: NDArray[Any], multiple: int) -> NDArray[Any]:
    spare = -rows.shape[1] % multiple
    return np.pad(rows, ((0, 0), (0, spare))) if spare else rows
