"""Transmitted motion: its syntax, and how a block's motion follows from the syntax and from its neighbours."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.entropy.quadtree import (
    ROOT,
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

MAX_REFERENCES = 4
CANDIDATES = 8
LENGTHS = 14
PRECISION = 2
"""A vector difference counts 2**PRECISION sixteenths."""
MAX_VECTOR = (1 << 14) - 4
LIST_LENGTH = 6 * CANDIDATES

Motion = tuple[int, int, int, int, int, int]
"""Two hypotheses, each a reference and a vector (y, x) in sixteenths. A single hypothesis is there twice."""

MotionField = NDArray[np.int32]
"""[rows, columns, 6]: each cell's Motion."""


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


@subroutine
def _scale(vector: int, to: int, of: int) -> int:
    scaled = (2 * abs(vector * to) + abs(of)) // (2 * abs(of))
    return min(scaled, MAX_VECTOR) * (1 if (vector * to >= 0) == (of > 0) else -1)


@subroutine
def _limit(vector: int) -> int:
    return min(max(vector, -MAX_VECTOR), MAX_VECTOR)


@subroutine
def motion_at(values: NDArray[np.int32], at: int) -> Motion:
    """Entry `at` of a flat list of Motion."""
    at *= 6
    return (
        values[at] + 0,
        values[at + 1] + 0,
        values[at + 2] + 0,
        values[at + 3] + 0,
        values[at + 4] + 0,
        values[at + 5] + 0,
    )


@subroutine
def _append(candidates: NDArray[np.int32], count: int, motion: Motion) -> int:
    for index in range(count):
        if motion_at(candidates, index) == motion:
            return count
    for part in range(6):
        candidates[6 * count + part] = motion[part]
    return count + 1


@subroutine
def list_candidates(
    field: MotionField, context: MotionContext, row: int, column: int, level: int, candidates: NDArray[np.int32]
) -> None:
    """Fills a flat list with CANDIDATES different Motions, from the cells already coded and from a frame nearby."""
    rows, columns, _ = field.shape
    size, count, other, source = 1 << level, 0, min(1, len(context.distances) - 1), 0
    while count < CANDIDATES:
        if source == 2:
            velocity = context.velocity[row + size // 2, column + size // 2]
            near, far = context.distances[0], context.distances[other]
            y, x = velocity[0], velocity[1]
            motion = (0, _scale(y, near, 16), _scale(x, near, 16), other, _scale(y, far, 16), _scale(x, far, 16))
        elif source < 8:
            y = row + (size - 1, -1, 0, -1, size, -1, size // 2, -size - 1)[source]
            x = column + (-1, size - 1, 0, size, -1, -1, -size - 1, size // 2)[source]
            if not (0 <= y < rows and 0 <= x < columns and is_earlier(y, x, row, column, ROOT)):
                source += 1
                continue
            motion = motion_at(field[y, x], 0)
        else:
            a, b = motion_at(candidates, 0), motion_at(candidates, min(1, count - 1))
            if source == 8:
                motion = (a[0], a[1], a[2], b[3], b[4], b[5])
            elif source == 9:
                motion = (0, 0, 0, other, 0, 0)
            elif source < 12:
                part = 3 * (source - 10)
                motion = (a[part], a[part + 1], a[part + 2], a[part], a[part + 1], a[part + 2])
            else:
                step = (source - 8) // 4 * (4 if source & 1 else -4)
                motion = shifted(a, context, step if source & 2 else 0, 0 if source & 2 else step)
        count = _append(candidates, count, motion)
        source += 1


@subroutine
def shifted(motion: Motion, context: MotionContext, y: int, x: int) -> Motion:
    """Moves the first hypothesis by a vector, and the second in proportion to its distance."""
    near, far = context.distances[motion[0]], context.distances[motion[3]]
    far_y, far_x = _limit(motion[4] + _scale(y, far, near)), _limit(motion[5] + _scale(x, far, near))
    return motion[0], _limit(motion[1] + y), _limit(motion[2] + x), motion[3], far_y, far_x


@subroutine
def expected_vector(candidate: Motion, context: MotionContext, slot: int, reference: int) -> tuple[int, int]:
    """What a new hypothesis's vector is sent as a difference from, in quarter samples."""
    part = 3 * slot if candidate[3 * slot] == reference or candidate[3 - 3 * slot] != reference else 3 - 3 * slot
    to, of = context.distances[reference], context.distances[candidate[part]] << PRECISION
    return _scale(candidate[part + 1], to, of), _scale(candidate[part + 2], to, of)


@subroutine
def resolve_leaf(
    syntax: MotionSyntax, context: MotionContext, field: MotionField, row: int, column: int, level: int
) -> None:
    """Works out a leaf's motion, and writes it over its cells of the field."""
    candidates = scratch(LIST_LENGTH, np.int32)
    list_candidates(field, context, row, column, level, candidates)
    mode, differences = syntax.tree[MODE, row, column], syntax.differences
    motion = candidate = motion_at(candidates, syntax.tree[CANDIDATE, row, column])
    if mode == SHIFT:
        motion = shifted(
            motion, context, differences[0, row, column] << PRECISION, differences[1, row, column] << PRECISION
        )
    for slot in range(mode - SHIFT):
        reference = syntax.tree[REFERENCE + slot, row, column] + 0
        y, x = expected_vector(candidate, context, slot, reference)
        y = _limit((y + differences[2 * slot, row, column]) << PRECISION)
        x = _limit((x + differences[2 * slot + 1, row, column]) << PRECISION)
        motion = (motion[0], motion[1], motion[2], reference, y, x) if slot else (reference, y, x, reference, y, x)
    for y in range(row, row + (1 << level)):
        for x in range(column, column + (1 << level)):
            for part in range(6):
                field[y, x, part] = motion[part]


@kernel
def _resolve(syntax: MotionSyntax, context: MotionContext, leaves: Nodes, field: MotionField) -> None:
    for index in range(len(leaves)):
        resolve_leaf(syntax, context, field, leaves[index, 0], leaves[index, 1], leaves[index, 2])


def resolve_motion(syntax: MotionSyntax, context: MotionContext) -> MotionField:
    """The motion that the syntax stands for."""
    if syntax.tree[REFERENCE:LENGTH].max() >= len(context.distances):
        raise StreamError("a block refers to a frame that doesn't exist")
    field = np.zeros((*syntax.tree.shape[1:], 6), np.int32)
    _resolve(syntax, context, list_leaves(syntax.tree), field)
    return field


def velocity_of(field: MotionField, context: MotionContext) -> NDArray[np.int32]:
    """A frame's motion as `MotionContext.velocity` for later ones."""
    velocity: NDArray[np.int32] = (16 * field[..., 1:3] // context.distances[field[..., :1]]).astype(np.int32)
    return velocity


def code_motion(
    models: Mapping[str, SymbolModel], around: Surroundings, coder: RangeCoder, chosen: MotionSyntax
) -> MotionSyntax:
    """Codes a frame's motion. A block that is all the predictor's picture inherits its first candidate."""
    syntax = TreeCoder(coder, chosen.tree, around)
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
