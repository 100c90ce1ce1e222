"""The learned loop filter's view of a reconstructed plane: ways to clean it, for a network to blend."""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.edges import MARGIN, frame_plane, repeat_edges, widened
from lfpcodec.coding.entropy.quadtree import LEVEL
from lfpcodec.coding.filters.blending import Stack
from lfpcodec.coding.filters.enhancement import Candidates, describe, smooth
from lfpcodec.coding.filters.shrinkage import remove_noise
from lfpcodec.coding.picture import Plane
from lfpcodec.coding.residual.blocks import UNIT, load4
from lfpcodec.coding.residual.planes import CODED, MODE, OFFSET, QP_OFFSETS, Reconstruction
from lfpcodec.coding.residual.quantiser import frame_spacing
from lfpcodec.kernels.jit import kernel
from lfpcodec.kernels.simd import absolute, clip, fill16, load16, maximum, store

_PLANE, _DEBLOCKED_ROWS, _DEBLOCKED_COLUMNS = range(3)
_HINTED = slice(3, 6)  # less the residual, plus the spread, and plus the echo
_GENTLY_BLURRED, _BLURRED, _RESIDUAL_BLURRED = slice(6, 8), slice(8, 12), slice(12, 14)
_DENOISED, _GUIDED, HYPOTHESES = slice(14, 17), 17, 18
"""Where each hypothesis lies in the stack."""
FEATURES = HYPOTHESES - 1 + 7

_RAMPS = np.array([[0, 0, 0, 0, 0, 5, 16, 27], [0, 0, 0, 0, 4, 12, 20, 28], [2, 6, 10, 14, 18, 22, 26, 30]], np.int32)
_RAMPS = np.hstack([_RAMPS, -_RAMPS[:, ::-1]])
"""In 64ths of a step: how far the 8 samples on each side of an edge move, by the smaller block's level."""

_NEIGHBOURS = np.array([(0, 1), (1, 0), (1, 1), (1, -1), (0, 3), (3, 0)])


@kernel
def _deblock(stack: Stack, levels: NDArray[np.int8], limit: int) -> None:
    """Turns the steps at block edges into ramps: horizontal edges in one hypothesis, vertical ones in another."""
    _, rows, columns = stack.shape
    for row in range(levels.shape[0]):
        for column in range(levels.shape[1]):
            level, start = levels[row, column], UNIT * (row * columns + column)
            if row and not row & ((1 << level) - 1):
                outer = load4(stack, start + columns) - load4(stack, start - 2 * columns)
                step = clip(((load4(stack, start) - load4(stack, start - columns)) * 3 - outer) >> 1, -limit, limit)
                ramp = min(level, levels[row - 1, column], 2)
                reach = 8 if ramp == 2 else 4
                for line in range(-reach, reach):
                    at = start + (_DEBLOCKED_ROWS * rows + line) * columns
                    store(stack, at, load4(stack, at) + ((step * _RAMPS[ramp, 8 + line] + 32) >> 6))
            if column and not column & ((1 << level) - 1):
                weights = load16(_RAMPS, 16 * min(level, levels[row, column - 1], 2))
                for line in range(UNIT):
                    samples, x = stack[_PLANE, UNIT * row + line], UNIT * column
                    jump = (3 * (samples[x] - samples[x - 1]) - samples[x + 1] + samples[x - 2]) >> 1
                    at = start + (_DEBLOCKED_COLUMNS * rows + line) * columns - 8
                    store(stack, at, load16(stack, at) + ((weights * min(max(jump, -limit), limit) + 32) >> 6))


@kernel
def _smooth_like(framed: Plane, guide: Plane, limit: int, out: Plane) -> None:
    """Averages each sample with the neighbours that are within `limit` of it in the framed guide."""
    rows, columns = out.shape
    stride, scale = framed.shape[1], (1 << 16) // limit
    for row in range(rows):
        for column in range(0, columns, 16):
            at = (row + MARGIN) * stride + MARGIN + column
            here, known, sums = load16(framed, at), load16(guide, at), fill16(512)
            for neighbour in range(2 * len(_NEIGHBOURS)):
                y, x = _NEIGHBOURS[neighbour >> 1]
                other = at + (y * stride + x) * (1 - 2 * (neighbour & 1))
                likeness = maximum(fill16(limit) - absolute(load16(guide, other) - known), 0) * scale >> 10
                sums += (load16(framed, other) - here) * likeness
            store(out, row * columns + column, here + (sums >> 10))


def filter_candidates(reconstruction: Reconstruction) -> Candidates:
    """Luma guides the other planes, and its prediction guides luma."""
    context, tree, plane, prediction, residual = reconstruction
    unit, kind, number = min(frame_spacing(context.qp), 4096), context.frame.kind, context.number
    framed, framed_residual = frame_plane(plane), frame_plane(residual if kind else residual >> 1)
    stack = np.empty((HYPOTHESES, *widened(plane.shape)), np.int16)
    stack[: _HINTED.stop] = base = framed[MARGIN:-MARGIN, MARGIN:-MARGIN].copy()
    _deblock(stack, tree[LEVEL], unit)
    stack[_HINTED] += repeat_edges(np.stack([-residual, context.spread, context.echo]).clip(-8192, 8192), base.shape)
    smooth(framed, 3 * unit // 4, base, stack[_GENTLY_BLURRED])
    smooth(framed, 6 * unit, base, stack[_BLURRED])
    smooth(framed_residual, 2 * unit, base, stack[_RESIDUAL_BLURRED])
    for source, limit, out in zip((framed, framed, framed_residual), (1, 3, 2), stack[_DENOISED], strict=True):
        remove_noise(source, limit * unit, base, out)
    _smooth_like(framed, frame_plane(context.guide if number else prediction), 2 * unit + 256, stack[_GUIDED])
    notes = (
        4 * QP_OFFSETS[tree[OFFSET]],
        4 * kind - 16,
        32 * (number in (1, 2)),
        32 * tree[CODED],
        16 * tree[LEVEL] - 32,
        (tree[MODE] > 0) * np.int8(32),
    )
    return Candidates(stack, describe(stack[1:], base, notes, context.qp, plane.shape), plane.shape)
