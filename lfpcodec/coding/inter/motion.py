"""Transmitted motion: its syntax, and how a block's motion follows from the syntax and from its neighbours."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.entropy.quadtree import (
    Fields,
    Nodes,
    Surroundings,
    TreeCoder,
    is_earlier,
    list_leaves,
    values_at,
)
from lfpcodec.coding.entropy.range_coder import RangeCoder
from lfpcodec.coding.entropy.symbol_model import SymbolModel
from lfpcodec.coding.limits import CANDIDATE_CAPACITY, Limits
from lfpcodec.errors import StreamError
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import scratch

MODE, SHARE, CANDIDATE, REFERENCE = range(1, 5)
LENGTH = REFERENCE + 2
MOTION_FIELDS = LENGTH + 4
"""The fields of the tree. SHARE is how many halves of the block come from the predictor's picture. REFERENCE has a
field for each hypothesis, and LENGTH one for the bit length of each component of their vector differences."""

MOTION_MEASURES = 4
"""The measures of activity that the tree is coded with."""

MERGE, SHIFT, SINGLE, DOUBLE = range(4)
"""Modes: a candidate as it is; a candidate moved along its trajectory; one new hypothesis; two."""

PRECISION = 2
"""A vector difference counts 2**PRECISION sixteenths."""


class Hypothesis(NamedTuple):
    """A reference, and a vector in sixteenths."""

    reference: int
    y: int
    x: int


Motion = tuple[Hypothesis, Hypothesis]
"""A single hypothesis is there twice."""

MOTION_LENGTH = 6
FIRST_REFERENCE, FIRST_VECTOR, SECOND_REFERENCE = 0, slice(1, 3), 3
"""Where its parts lie when a Motion is stored as MOTION_LENGTH integers."""
LIST_CAPACITY = MOTION_LENGTH * CANDIDATE_CAPACITY

MotionField = NDArray[np.int32]
"""[rows, columns, MOTION_LENGTH]: each cell's Motion."""

_FRAME_NEARBY, _CROSSED, _STILL, _FIRST_ALONE, _SECOND_ALONE = 2, 8, 9, 10, 11
"""The sources of candidates, in the order tried. The rest before _CROSSED are cells, and those after are shifts."""


class MotionSyntax(NamedTuple):
    """All that is sent for a frame's motion."""

    tree: Fields
    differences: NDArray[np.int32]  # [4, rows, columns], at each leaf's first cell

    @staticmethod
    def empty(cells: tuple[int, ...]) -> "MotionSyntax":
        """Every cell takes its first candidate."""
        return MotionSyntax(np.zeros((MOTION_FIELDS, *cells), np.int8), np.zeros((4, *cells), np.int32))


class MotionContext(NamedTuple):
    """What a frame's motion is derived from, besides the syntax."""

    distances: NDArray[np.int64]  # how many frames before this one each reference lies; negative if after
    velocity: NDArray[np.int32]  # [rows, columns, 2]: the vectors of a frame nearby, scaled to 16 frames back
    limits: Limits


@subroutine
def longest_vector(limits: Limits) -> int:
    """The largest magnitude of a vector's component, in sixteenths."""
    return (1 << limits.vector_bits) - (1 << PRECISION)


@subroutine
def _scale(vector: int, to: int, of: int, longest: int) -> int:
    scaled = (2 * abs(vector * to) + abs(of)) // (2 * abs(of))
    return min(scaled, longest) * (1 if (vector * to >= 0) == (of > 0) else -1)


@subroutine
def _limited(reference: int, y: int, x: int, longest: int) -> Hypothesis:
    return Hypothesis(reference, min(max(y, -longest), longest), min(max(x, -longest), longest))


@subroutine
def motion_at(values: NDArray[np.int32], index: int) -> Motion:
    """An entry of a flat list of Motion. Adding 0 widens each part to int64."""
    at = MOTION_LENGTH * index
    first = Hypothesis(values[at] + 0, values[at + 1] + 0, values[at + 2] + 0)
    return first, Hypothesis(values[at + 3] + 0, values[at + 4] + 0, values[at + 5] + 0)


@subroutine
def _put(values: NDArray[np.int32], index: int, motion: Motion) -> None:
    at = MOTION_LENGTH * index
    values[at], values[at + 1], values[at + 2] = motion[0]
    values[at + 3], values[at + 4], values[at + 5] = motion[1]


@subroutine
def _append(candidates: NDArray[np.int32], count: int, motion: Motion) -> int:
    for index in range(count):
        if motion_at(candidates, index) == motion:
            return count
    _put(candidates, count, motion)
    return count + 1


@subroutine
def list_candidates(
    field: MotionField, context: MotionContext, row: int, column: int, level: int, candidates: NDArray[np.int32]
) -> None:
    """Fills a flat list with different Motions, from the cells already coded and from a frame nearby."""
    rows, columns, _ = field.shape
    root, longest = 1 << context.limits.motion_level, longest_vector(context.limits)
    size, count, other, source = 1 << level, 0, min(1, len(context.distances) - 1), 0
    while count < context.limits.candidates:
        if source == _FRAME_NEARBY:
            velocity = context.velocity[row + size // 2, column + size // 2]
            near, far = context.distances[0], context.distances[other]
            y, x = velocity[0], velocity[1]
            first = Hypothesis(0, _scale(y, near, 16, longest), _scale(x, near, 16, longest))
            motion = first, Hypothesis(other, _scale(y, far, 16, longest), _scale(x, far, 16, longest))
        elif source < _CROSSED:
            y = row + (size - 1, -1, 0, -1, size, -1, size // 2, -size - 1)[source]
            x = column + (-1, size - 1, 0, size, -1, -1, -size - 1, size // 2)[source]
            if not (0 <= y < rows and 0 <= x < columns and is_earlier(y, x, row, column, root)):
                source += 1
                continue
            motion = motion_at(field[y, x], 0)
        else:
            best = motion_at(candidates, 0)
            if source == _CROSSED:
                motion = best[0], motion_at(candidates, min(1, count - 1))[1]
            elif source == _STILL:
                motion = Hypothesis(0, 0, 0), Hypothesis(other, 0, 0)
            elif source <= _SECOND_ALONE:
                alone = best[source - _FIRST_ALONE]
                motion = alone, alone
            else:
                step = (source - _CROSSED) // 4 * (4 if source & 1 else -4)
                motion = shifted(best, context, step if source & 2 else 0, 0 if source & 2 else step)
        count = _append(candidates, count, motion)
        source += 1


@subroutine
def shifted(motion: Motion, context: MotionContext, y: int, x: int) -> Motion:
    """Moves the first hypothesis by a vector, and the second in proportion to its distance."""
    (first, second), longest = motion, longest_vector(context.limits)
    near, far = context.distances[first.reference], context.distances[second.reference]
    far_y, far_x = second.y + _scale(y, far, near, longest), second.x + _scale(x, far, near, longest)
    moved = _limited(first.reference, first.y + y, first.x + x, longest)
    return moved, _limited(second.reference, far_y, far_x, longest)


@subroutine
def expected_vector(candidate: Motion, context: MotionContext, slot: int, reference: int) -> tuple[int, int]:
    """What a new hypothesis's vector is sent as a difference from, in quarter samples."""
    own, other, longest = candidate[slot], candidate[1 - slot], longest_vector(context.limits)
    known = own if own.reference == reference or other.reference != reference else other
    to, of = context.distances[reference], context.distances[known.reference] << PRECISION
    return _scale(known.y, to, of, longest), _scale(known.x, to, of, longest)


@subroutine
def resolve_leaf(
    syntax: MotionSyntax, context: MotionContext, field: MotionField, row: int, column: int, level: int
) -> None:
    """Works out a leaf's motion, and writes it over its cells of the field."""
    candidates = scratch(LIST_CAPACITY, np.int32)
    list_candidates(field, context, row, column, level, candidates)
    mode, differences = syntax.tree[MODE, row, column], syntax.differences
    motion = candidate = motion_at(candidates, syntax.tree[CANDIDATE, row, column])
    if mode == SHIFT:
        motion = shifted(
            motion, context, differences[0, row, column] << PRECISION, differences[1, row, column] << PRECISION
        )
    for slot in range(mode - SHIFT):
        reference = syntax.tree[REFERENCE + slot, row, column]
        y, x = expected_vector(candidate, context, slot, reference)
        y, x = y + differences[2 * slot, row, column], x + differences[2 * slot + 1, row, column]
        new = _limited(reference, y << PRECISION, x << PRECISION, longest_vector(context.limits))
        motion = motion[0] if slot else new, new
    for y in range(row, row + (1 << level)):
        for x in range(column, column + (1 << level)):
            _put(field[y, x], 0, motion)


@kernel
def _resolve(syntax: MotionSyntax, context: MotionContext, leaves: Nodes, field: MotionField) -> None:
    for index in range(len(leaves)):
        resolve_leaf(syntax, context, field, leaves[index, 0], leaves[index, 1], leaves[index, 2])


def resolve_motion(syntax: MotionSyntax, context: MotionContext) -> MotionField:
    """The motion that the syntax stands for."""
    if syntax.tree[REFERENCE:LENGTH].max() >= len(context.distances):
        raise StreamError("a block refers to a frame that doesn't exist")
    field = np.zeros((*syntax.tree.shape[1:], MOTION_LENGTH), np.int32)
    _resolve(syntax, context, list_leaves(syntax.tree, context.limits.motion_level), field)
    return field


def velocity_of(field: MotionField, context: MotionContext) -> NDArray[np.int32]:
    """A frame's motion as `MotionContext.velocity` for later ones."""
    distances = context.distances[field[..., FIRST_REFERENCE, None]]
    velocity: NDArray[np.int32] = (16 * field[..., FIRST_VECTOR] // distances).astype(np.int32)
    return velocity


def code_motion(
    limits: Limits, models: Mapping[str, SymbolModel], around: Surroundings, coder: RangeCoder, chosen: MotionSyntax
) -> MotionSyntax:
    """Codes a frame's motion. A block that is all the predictor's picture inherits its first candidate."""
    syntax = TreeCoder(coder, chosen.tree, around, limits.motion_level)
    leaves = syntax.code_shape(models["motion_split"])
    moving = leaves[syntax.code_field(models["share"], SHARE, leaves) < 2]
    modes = syntax.code_field(models["motion_mode"], MODE, moving)
    syntax.code_field(models["candidate"], CANDIDATE, moving)
    for slot in range(2):
        syntax.code_field(models["reference"], REFERENCE + slot, moving[modes >= SINGLE + slot])
    differences = np.zeros_like(chosen.differences)
    for part in range(4):
        nodes = moving[modes >= (SHIFT if part < 2 else DOUBLE)]
        if len(nodes):
            lengths = syntax.code_field(models["vector_length"], LENGTH + part, nodes)
            values = coder.signed(values_at(chosen.differences[part], nodes), lengths)
            differences[part, nodes[:, 0], nodes[:, 1]] = values
    return MotionSyntax(syntax.finish(), differences)
