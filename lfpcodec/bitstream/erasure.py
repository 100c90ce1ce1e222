"""A Reed-Solomon code across blocks: byte `i` of every block belongs to codeword `i`.

reedsolo codes one word at a time, which is slow. The code is linear, so its answers for unit words serve as weights
for whole blocks.
"""

from collections.abc import Iterable, Sequence
from functools import cache

import reedsolo  # type: ignore[import-untyped]

PARITY_BLOCKS = 2
DATA_BLOCKS = 255 - PARITY_BLOCKS
"""The most that one set of parity blocks can cover."""

_CODEC = reedsolo.RSCodec(PARITY_BLOCKS)


def make_parity(blocks: Sequence[bytes]) -> list[bytes]:
    """Takes blocks of one size."""
    weights = [_parity_of_unit(following) for following in reversed(range(len(blocks)))]
    return [_weighted_sum(row, blocks) for row in zip(*weights, strict=True)]


def restore(blocks: Sequence[bytes], lost: Sequence[int]) -> list[bytes]:
    """Takes data blocks and then their parity, of which up to `PARITY_BLOCKS` are wrong. Returns the data."""
    count = len(blocks) - PARITY_BLOCKS
    data = [bytes(len(block)) if number in lost else block for number, block in enumerate(blocks[:count])]
    # What the intact data leaves unexplained of the parity is the parity of the lost data alone.
    unexplained = [_weighted_sum((1, 1), pair) for pair in zip(make_parity(data), blocks[count:], strict=True)]
    erased = list(dict.fromkeys([*lost, *range(count, len(blocks))]))[:PARITY_BLOCKS]
    units = (bytes(number == one for number in range(len(blocks))) for one in range(count, len(blocks)))
    words = [_CODEC.decode(unit, erase_pos=erased)[0] for unit in units]
    for number in lost:
        if number < count:
            data[number] = _weighted_sum((word[number] for word in words), unexplained)
    return data


@cache
def _parity_of_unit(following: int) -> bytes:
    """The parity of a 1 that so many zeros follow."""
    return bytes(_CODEC.encode(b"\1" + bytes(following))[-PARITY_BLOCKS:])


@cache
def _products(weight: int) -> bytes:
    return bytes(reedsolo.gf_mult_noLUT(weight, byte, _CODEC.prim) for byte in range(256))


def _weighted_sum(weights: Iterable[int], blocks: Sequence[bytes]) -> bytes:
    total = 0
    for weight, block in zip(weights, blocks, strict=True):
        total ^= int.from_bytes(block.translate(_products(weight)))
    return total.to_bytes(len(blocks[0]))
