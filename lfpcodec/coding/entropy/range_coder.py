"""The range coder, with one interface for both directions so that each piece of syntax is written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

import constriction
import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import StreamError

PRECISION = 24

Value = TypeVar("Value")
Symbols = NDArray[np.int32]
Counts = NDArray[np.float64]
"""[symbols, alphabet]"""

_CATEGORICAL = constriction.stream.model.Categorical(perfect=False)
_UNIFORM = constriction.stream.model.Uniform()


class RangeCoder(ABC):
    """Each method takes the values to write, and returns the values coded. A reader ignores those it is given."""

    writes = False

    def run(self, purpose: str, syntax: Callable[[Self, Value], Value], chosen: Value) -> Value:
        """Codes one piece of a frame's syntax. `purpose` says what its bits are for."""
        return syntax(self, chosen)

    @abstractmethod
    def _code(self, symbols: Symbols, family: Any, parameters: NDArray[Any]) -> Symbols: ...

    def categorical(self, symbols: Symbols, counts: Counts) -> Symbols:
        """Codes symbol i with probability (counts[i, symbol] + 1) / 2**24. Each row's probabilities sum to 1."""
        return self._code(symbols, _CATEGORICAL, counts)

    def raw(self, values: NDArray[Any], widths: NDArray[Any]) -> Symbols:
        """Codes each value in its number of bits, from 0 to 20."""
        coded, used = np.zeros(len(widths), np.int32), widths > 0
        if used.any():
            coded[used] = self._code(values[used].astype(np.int32), _UNIFORM, 1 << widths[used].astype(np.int32))
        return coded

    def flags(self, values: NDArray[np.bool_]) -> NDArray[np.uint8]:
        """Codes bits, 16 at a time with the first lowest."""
        words = np.packbits(np.append(values, np.zeros(-len(values) % 16, bool)), bitorder="little").view("<u2")
        coded = self.raw(words, np.minimum(len(values) - 16 * np.arange(len(words)), 16))
        return np.unpackbits(coded.astype("<u2").view(np.uint8), count=len(values), bitorder="little")

    def choice(self, value: int, options: int) -> int:
        """Codes one of `options` equally likely values."""
        if options == 1:
            return 0
        return int(self._code(np.array([value], np.int32), _UNIFORM, np.array([options], np.int32))[0])

    def signed(self, values: NDArray[Any], lengths: NDArray[Any]) -> Symbols:
        """Codes integers whose magnitudes' bit lengths are known: the sign, and the bits under the top one."""
        top = (1 << lengths.astype(np.int32)) >> 1
        coded = self.raw((np.abs(values) - top) << 1 | (values < 0), lengths)
        return np.where(coded & 1, -1, 1).astype(np.int32) * (top + (coded >> 1))


def bit_lengths(values: NDArray[Any]) -> Symbols:
    """The bit length of each integer's magnitude."""
    lengths: Symbols = np.frexp(values.astype(np.float64))[1]
    return lengths


def _same(first: Any, second: Any) -> bool:
    return all(map(_same, first, second)) if isinstance(first, tuple) else np.array_equal(first, second)


class RangeWriter(RangeCoder):
    """Symbols to bytes."""

    writes = True

    def __init__(self, threads: int = 1) -> None:
        self._encoder = constriction.stream.queue.RangeEncoder()
        self._worker = ThreadPoolExecutor(1) if threads > 1 else None
        self._pending: list[Future[None]] = []
        self.spent: dict[str, float] = {}

    def run(self, purpose: str, syntax: Callable[[Self, Value], Value], chosen: Value) -> Value:
        """The result is known beforehand, so with a second thread the writing goes on behind the caller."""

        def write() -> None:
            if not _same(syntax(self, chosen), chosen):
                raise AssertionError(f"the encoder chose {purpose} that the syntax can't carry")
            self.spent[purpose] = self.spent.get(purpose, 0) + self.bits - sum(self.spent.values())

        if self._worker:
            self._pending.append(self._worker.submit(write))
        else:
            write()
        return chosen

    def _code(self, symbols: Symbols, family: Any, parameters: NDArray[Any]) -> Symbols:
        self._encoder.encode(symbols, family, parameters)
        return symbols

    @property
    def bits(self) -> float:
        """The information written so far."""
        words, (_, span) = self._encoder.pos()
        return float(32 * words + 64 - np.log2(float(span)))

    def finish(self) -> bytes:
        """The shortest bytes that, followed by zeros, fall in the coder's interval. Words are big-endian."""
        if self._worker:
            self._worker.shutdown()
        for piece in self._pending:
            piece.result()
        words, (lower, span) = self._encoder.pos()
        size = 4 * words + 8
        inside = int.from_bytes(self._encoder.get_compressed().astype(">u4").tobytes().ljust(size, b"\0"))
        start = inside - (inside - lower) % 2**64
        for spare_bits in range(64, -1, -8):
            point = -(-start >> spare_bits) << spare_bits
            if point < start + span:
                break
        return bytes(point.to_bytes(size).rstrip(b"\0"))


class RangeReader(RangeCoder):
    """Bytes to symbols."""

    def __init__(self, payload: bytes) -> None:
        words = np.frombuffer(payload + bytes(8 + -len(payload) % 4), ">u4")
        self._decoder = constriction.stream.queue.RangeDecoder(words.astype(np.uint32))

    def _code(self, symbols: Symbols, family: Any, parameters: NDArray[Any]) -> Symbols:
        try:
            decoded: Symbols = self._decoder.decode(family, parameters)
        except AssertionError as error:
            raise StreamError("its coded symbols are invalid") from error
        return decoded
