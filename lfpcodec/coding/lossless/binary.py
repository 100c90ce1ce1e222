"""A binary range coder that runs inside kernels.

A wavefront has a thousand steps, and each needs the samples of the last. Calling the shared range coder at every step
would hold the GIL for most of the time, so lossless coding has this one. Any bytes decode to something.
"""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import bit_length, scratch

CERTAIN = 1 << 24
"""A chance is that of a zero, from 1 to CERTAIN - 1."""

Coder = NDArray[np.int64]
"""The registers, and then the stream in words of 16 bits. A writer's words are wider, as their carries wait."""
Integers = NDArray[np.int32]

_WRITING, _VALUE, _RANGE, _POSITION, _WORDS = range(5)
_LENGTHS = 20
_COUNT_LIMIT = 255


def new_writer(capacity: int) -> Coder:
    """A coder with room for at least `capacity` bytes."""
    coder = np.zeros(_WORDS + capacity // 2 + 8, np.int64)
    coder[:_WORDS] = 1, 0, 1, _WORDS
    return coder


def new_reader(data: bytes) -> Coder:
    return np.concatenate([[0, 0, 1, _WORDS], np.frombuffer(data + bytes(len(data) & 1), ">u2")], dtype=np.int64)


def finish(coder: Coder) -> bytes | None:
    """The shortest bytes that, followed by zeros, decode to what was written. None if there wasn't room."""
    if coder[_POSITION] >= len(coder):
        return None
    words = np.append(coder[_WORDS + 1 : coder[_POSITION]], coder[_VALUE])
    low = sum(int.from_bytes((words >> shift).astype(">u2").tobytes()) << shift for shift in range(0, 64, 16))
    spare = int(coder[_RANGE]).bit_length() - 1
    return (-(-low >> spare) << spare).to_bytes(2 * len(words)).rstrip(b"\0")


@subroutine
def code_bits(coder: Coder, chances: Integers, bits: Integers, first: int, end: int) -> None:
    """Writes `bits[first:end]`, or reads into them."""
    writing, value, span, position = coder[_WRITING], coder[_VALUE], coder[_RANGE], coder[_POSITION]
    for at in range(first, end):
        while span < 1 << 44:
            if not writing:
                value = value << 16 | (coder[position] if position < len(coder) else 0)
            elif position < len(coder):
                coder[position], value = value, 0
            span, position = span << 16, position + 1
        split = (span >> 24) * chances[at]
        if writing:
            one = -np.int64(bits[at])
            value += split & one
        else:
            one = (split - 1 - value) >> 63
            value -= split & one
            bits[at] = -one
        span = split + ((span - 2 * split) & one)
    coder[_VALUE], coder[_RANGE], coder[_POSITION] = value, span, position


def new_counts(contexts: int) -> Integers:
    """What `code_number` has seen in each context."""
    return np.zeros((contexts, 2 * _LENGTHS * _LENGTHS), np.int32)


@subroutine
def code_flag(coder: Coder, counts: Integers, context: int, flag: int) -> int:
    """Codes 0 or 1 with a chance that follows the pair of counts for `context`."""
    chance, bit = scratch(1, np.int32), scratch(1, np.int32)
    zeros, ones = counts[2 * context], counts[2 * context + 1]
    chance[0], bit[0] = CERTAIN * (4 * zeros + 1) // (4 * (zeros + ones) + 2), flag
    code_bits(coder, chance, bit, 0, 1)
    if zeros + ones > _COUNT_LIMIT:
        counts[2 * context], counts[2 * context + 1] = zeros * 3 >> 2, ones * 3 >> 2
    counts[2 * context + bit[0]] += 1
    return np.int64(bit[0])  # type: ignore[return-value]


@subroutine
def code_number(coder: Coder, counts: Integers, number: int) -> int:
    """Codes a number from 0 to 2**19 - 2 in an adaptive form of Golomb's exponential code."""
    length, coded = 1, 1
    while length < _LENGTHS - 1 and code_flag(coder, counts, length, int(length < bit_length(number + 1))):
        length += 1
    for place in range(length - 2, -1, -1):
        coded = coded << 1 | code_flag(coder, counts, length * _LENGTHS + place, (number + 1) >> place & 1)
    return coded - 1


@kernel
def code_numbers(coder: Coder, counts: Integers, numbers: Integers) -> None:
    """Writes numbers, or reads into them. They take the contexts of `counts` by turns."""
    for at in range(len(numbers)):
        numbers[at] = code_number(coder, counts[at % len(counts)], numbers[at])
