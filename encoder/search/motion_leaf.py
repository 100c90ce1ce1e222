"""A motion block on trial: predicting it, pricing it in bits, and keeping the best way found to code it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.inter.estimation import CELL
from lfpcodec.coding.inter.interpolation import Block, interpolate
from lfpcodec.coding.inter.motion import CANDIDATE, LENGTH, MODE, MOTION_FIELDS, REFERENCE, Motion, MotionContext
from lfpcodec.coding.limits import LEVEL_CAPACITY
from lfpcodec.coding.picture import Plane
from lfpcodec.encoder.search.estimates import residual_cost
from lfpcodec.encoder.search.rates import Counts
from lfpcodec.encoder.search.tree import NEVER
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import bit_length, load16, scratch, store

AREA_CAPACITY = (CELL << LEVEL_CAPACITY) ** 2
LEAF_LENGTH = MOTION_FIELDS + 4
"""A leaf's fields, then its vector differences."""


class Patch(NamedTuple):
    """A square of the source: its corner and size in luma samples, and the squared error that a bit is worth there."""

    top: int
    left: int
    size: int
    multiplier: float
    target: Block


class Leaf(NamedTuple):
    """The best syntax so far, and its prediction."""

    fields: NDArray[np.int32]  # LEAF_LENGTH
    prediction: Block


class Trial(NamedTuple):
    """A block on trial."""

    patch: Patch
    references: tuple[Plane, ...]
    context: MotionContext
    bits: Counts  # [field, symbol]
    candidates: NDArray[np.int32]
    tried: int  # how many of them
    best: Leaf


@subroutine
def mix(first: Block, second: Block, weight: int, out: Block, size: int) -> None:
    """(first * (2 - weight) + second * weight) / 2, over a square."""
    for at in range(0, size * size, 16):
        store(out, at, (load16(first, at) * (2 - weight) + load16(second, at) * weight) >> 1)


@subroutine
def fetch(patch: Patch, plane: Plane, y: int, x: int, out: Block) -> None:
    """Reads the patch's place in a plane, displaced by a vector in sixteenths."""
    interpolate(plane, 16 * patch.top + y, 16 * patch.left + x, out, patch.size, patch.size)


@subroutine
def block_cost(patch: Patch, block: Block) -> float:
    """What a prediction leaves to the residual."""
    return residual_cost(patch.target, block, patch.size, patch.multiplier)


@subroutine
def predict(patch: Patch, references: tuple[Plane, ...], motion: Motion, out: Block) -> float:
    """Writes a motion's prediction, without overlap, and returns its `block_cost`."""
    first, second = motion
    fetch(patch, references[first.reference], first.y, first.x, out)
    if first != second:
        other = scratch(AREA_CAPACITY, np.int16)
        fetch(patch, references[second.reference], second.y, second.x, other)
        mix(out, other, 1, out, patch.size)
    return block_cost(patch, out)


@subroutine
def difference_bits(bits: Counts, lengths: int, slot: int, y: int, x: int) -> float:
    """The cost of a vector difference, where the syntax has so many `lengths`."""
    length_y, length_x = bit_length(abs(y)), bit_length(abs(x))
    if max(length_y, length_x) >= lengths:
        return NEVER
    return float(bits[LENGTH + 2 * slot, length_y] + bits[LENGTH + 2 * slot + 1, length_x] + length_y + length_x)


@subroutine
def keep(leaf: Leaf, block: Block, size: int, mode: int, candidate: int) -> None:
    """Makes a prediction the best, so far with no vector differences."""
    mix(block, block, 0, leaf.prediction, size)
    for field in range(LEAF_LENGTH):
        leaf.fields[field] = 0
    leaf.fields[MODE], leaf.fields[CANDIDATE] = mode, candidate


@subroutine
def keep_difference(fields: NDArray[np.int32], slot: int, reference: int, y: int, x: int) -> None:
    """Adds one hypothesis's syntax to what `keep` kept."""
    fields[REFERENCE + slot] = reference
    fields[LENGTH + 2 * slot], fields[LENGTH + 2 * slot + 1] = bit_length(abs(y)), bit_length(abs(x))
    fields[MOTION_FIELDS + 2 * slot], fields[MOTION_FIELDS + 2 * slot + 1] = y, x
