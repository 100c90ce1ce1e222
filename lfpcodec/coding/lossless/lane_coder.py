"""A range coder for each of a block's 16 lanes, so that all 16 symbols can be searched for at once.

A symbol is a run of the TOTAL slots. Any bytes decode to something, and a lane's are followed by zeros for ever.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.lanes import LANES
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import bit_length

_PRECISION = 24
TOTAL = 1 << _PRECISION
_FIRST_BYTES, _WORD_BYTES, _KEPT_BITS = 7, 3, 32
_LEAST_RANGE = 1 << 36

Slots = NDArray[np.int32]
"""One for each lane."""


class LaneCoder(NamedTuple):
    writing: bool
    data: NDArray[np.uint8]
    values: NDArray[np.int64]  # a writer's is the low end of its range, and a reader's the distance from that
    ranges: NDArray[np.int64]
    positions: NDArray[np.int64]
    starts: NDArray[np.int64]  # [LANES + 1]: where each lane's bytes, or its room, begin in `data`


def _new(writing: bool, data: NDArray[np.uint8], lengths: Sequence[int]) -> LaneCoder:
    starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    ranges = np.full(LANES, 1 << 8 * _FIRST_BYTES, np.int64)
    return LaneCoder(writing, data, np.zeros(LANES, np.int64), ranges, starts[:-1].copy(), starts)


def new_lane_writer(blocks: int) -> LaneCoder:
    """A coder with room for this many symbols in each lane."""
    room = _WORD_BYTES * (blocks + 1)
    return _new(True, np.empty(LANES * room, np.uint8), [room] * LANES)


def new_lane_reader(data: bytes, lengths: Sequence[int]) -> LaneCoder:
    """`data` is the lanes' bytes in turn, and exactly as long as their `lengths` add up to."""
    coder = _new(False, np.frombuffer(bytearray(data), np.uint8), lengths)
    for lane, (start, end) in enumerate(zip(coder.starts, coder.starts[1:], strict=False)):
        coder.values[lane] = int.from_bytes(data[start:end][:_FIRST_BYTES].ljust(_FIRST_BYTES, b"\0"))
    coder.positions[:] += _FIRST_BYTES
    return coder


def finish_lanes(coder: LaneCoder) -> list[bytes]:
    """The shortest bytes for each lane that, followed by zeros, decode to what was written."""
    _flush(coder)
    return [
        coder.data[start:end].tobytes().rstrip(b"\0") for start, end in zip(coder.starts, coder.positions, strict=False)
    ]


@subroutine
def _put(data: NDArray[np.uint8], position: int, word: int) -> None:
    """Writes a word, and adds what it overflows by to the bytes before it. That never passes a lane's first byte."""
    for at in range(position + _WORD_BYTES - 1, position - 1, -1):
        data[at], word = word & 255, word >> 8
    while word:
        position -= 1
        word += data[position]
        data[position], word = word & 255, word >> 8


@kernel
def _flush(coder: LaneCoder) -> None:
    for lane in range(LANES):
        spare = bit_length(coder.ranges[lane]) - 1
        _put(coder.data, coder.positions[lane], -(-coder.values[lane] >> spare) << spare >> _KEPT_BITS)
        coder.positions[lane] += _WORD_BYTES


@subroutine
def peek_slots(coder: LaneCoder, slots: Slots) -> None:
    """A reader's next symbols are those that hold these slots."""
    for lane in range(LANES):
        slot = np.uint64(coder.values[lane]) // np.uint64(coder.ranges[lane] >> _PRECISION)
        slots[lane] = min(slot, np.uint64(TOTAL - 1))


@subroutine
def pass_symbols(coder: LaneCoder, firsts: Slots, counts: Slots) -> None:
    """Writes, or reads past, the symbols that have `counts` slots from `firsts` on."""
    writing, data, values, ranges, positions, starts = coder
    for lane in range(LANES):
        unit = ranges[lane] >> _PRECISION
        value, span = values[lane] + unit * (firsts[lane] if writing else -firsts[lane]), unit * counts[lane]
        if span <= _LEAST_RANGE:
            position = positions[lane]
            if writing:
                _put(data, position, value >> _KEPT_BITS)
                value = (value & (1 << _KEPT_BITS) - 1) << 8 * _WORD_BYTES
            else:
                for at in range(position, position + _WORD_BYTES):
                    value = value << 8 | (data[np.uint64(at)] if at < starts[lane + 1] else 0)
            span, positions[lane] = span << 8 * _WORD_BYTES, position + _WORD_BYTES
        values[lane], ranges[lane] = value, span
