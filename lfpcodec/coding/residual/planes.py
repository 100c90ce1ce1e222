"""A plane's transform blocks: their syntax, and the reconstruction of the plane from them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.entropy.quadtree import (
    Fields,
    FrameFeatures,
    Nodes,
    Surroundings,
    TreeCoder,
    list_leaves,
    values_at,
)
from lfpcodec.coding.entropy.range_coder import RangeCoder
from lfpcodec.coding.entropy.symbol_model import SymbolModel
from lfpcodec.coding.limits import Limits
from lfpcodec.coding.picture import PEAK, Plane
from lfpcodec.coding.residual.blocks import AREA_CAPACITY, UNIT, Square, load4, read_block, write_block
from lfpcodec.coding.residual.coefficients import BLOCK, Hints, Levels, code_coefficients
from lfpcodec.coding.residual.features import GUIDES
from lfpcodec.coding.residual.intra import EDGE_LENGTH, INTER, gather_edge, predict_intra
from lfpcodec.coding.residual.quantiser import MAX_QP, MIN_QP, coded_length, dequantise, frame_spacing
from lfpcodec.coding.residual.transform import transform
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import absolute, clip, load8, scratch, store, total

CODED, MODE, KIND, OFFSET, RESIDUAL_FIELDS = range(1, 6)
"""The fields of the tree: whether a block has coefficients, its intra mode, its transform, and its root's QP."""

RESIDUAL_MEASURES = GUIDES + 1
"""The activity of each guide, and the expected error."""

QP_OFFSETS = np.array([0, 2, -2, 4, -4, 6, -6, 9, -9, 12, -12])
"""What each value of OFFSET adds to the plane's QP."""


class Residual(NamedTuple):
    """All that is sent for one plane."""

    tree: Fields
    levels: Levels

    @staticmethod
    def empty(shape: tuple[int, ...]) -> "Residual":
        """No coefficients, for a plane of this shape."""
        cells = (RESIDUAL_FIELDS, shape[0] // UNIT, shape[1] // UNIT)
        return Residual(np.zeros(cells, np.int8), np.zeros(shape, np.int16))


class PlaneContext(NamedTuple):
    """What the decoder knows about a plane before its residual."""

    qp: int
    varying_qp: bool
    frame: FrameFeatures
    prediction: Plane  # the inter prediction
    spread: Plane  # half the difference between its two hypotheses
    echo: Plane  # the residual of the references, for luma, or of the plane before
    doubt: Plane  # how far the predictor is from it
    expected: NDArray[np.int32]  # for each cell, the predictor's guess at its squared error in 256ths of spacing**2
    guide: Plane  # decoded luma at this plane's size
    earlier: Fields
    limits: Limits

    @property
    def number(self) -> int:
        """The plane's."""
        return self.frame.extra


class Reconstruction(NamedTuple):
    """A plane before the loop filter."""

    context: PlaneContext
    tree: Fields
    samples: Plane
    prediction: Plane  # with the intra blocks filled in
    added: Plane  # the difference of the two


@kernel
def _measure(plane: Plane, gradients: bool, size: int, unit: int, out: NDArray[np.int32]) -> None:
    """The mean magnitude of samples, or of their diagonal differences, in each square, in 64ths of `unit`."""
    columns, scale = plane.shape[1], (1 << 22) // (unit * size * size)
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            sums = load4(plane, 0) * 0
            for y in range(row * size, (row + 1) * size):
                for x in range(column * size, (column + 1) * size, 4):
                    values = load4(plane, y * columns + x)
                    if gradients:
                        values = values - load4(plane, (y ^ 1) * columns + max(x - 1, 0))
                    sums += absolute(values)
            out[row, column] = min(total(sums) * scale >> 16, 1 << 20)


def measure_activity(planes: tuple[Plane, ...], size: int, qp: int) -> NDArray[np.int32]:
    """`Surroundings.activity`: for each cell, the first plane's detail and the magnitude of the others."""
    activity = np.empty((len(planes), planes[0].shape[0] // size, planes[0].shape[1] // size), np.int32)
    for index, plane in enumerate(planes):
        _measure(plane, index == 0, size, frame_spacing(qp), activity[index])
    return activity


def in_spacings(errors: NDArray[np.int64], qp: int) -> NDArray[np.int32]:
    """`PlaneContext.expected`, from squared errors in a picture's units. 0 is left to mean that there is no guess."""
    return np.asarray(np.minimum((errors << 8) // frame_spacing(qp) ** 2 + 1, 1 << 16), np.int32)


def code_residual(
    models: Mapping[str, SymbolModel], context: PlaneContext, coder: RangeCoder, chosen: Residual
) -> Residual:
    """Codes a plane's tree, and then its coefficients."""
    guides = (context.prediction, context.spread, context.echo, context.doubt)
    activity = np.concatenate([measure_activity(guides, UNIT, context.qp), context.expected[None]])
    root_level = context.limits.transform_level
    syntax = TreeCoder(coder, chosen.tree, Surroundings(context.frame, activity, context.earlier), root_level)
    leaves = syntax.code_shape(models["transform_split"])
    coded = leaves[syntax.code_field(models["coded"], CODED, leaves) > 0]
    syntax.code_field(models["intra_mode"], MODE, leaves)
    syntax.code_field(models["transform_kind"], KIND, coded)
    if context.varying_qp and len(coded):
        roots = np.unique(coded >> root_level << root_level, axis=0)
        roots[:, 2] = root_level
        syntax.code_field(models["qp_offset"], OFFSET, roots)
    tree = syntax.finish()

    blocks = np.zeros(len(coded) + 1, BLOCK)
    values = values_at(tree, coded)
    qps = np.clip(context.qp + QP_OFFSETS[values[OFFSET]], MIN_QP, MAX_QP)
    columns = (UNIT * coded[:, 0], UNIT * coded[:, 1], coded[:, 2], values[MODE], values[KIND], qps)
    for name, column in zip(("top", "left", "level", "mode", "kind", "qp"), columns, strict=True):
        blocks[name][:-1] = column
    pair, hints = (models["coefficient"], models["remainder"]), Hints(context.frame, guides, context.expected)
    return Residual(tree, code_coefficients(coder, pair, blocks, chosen.levels, hints))


@subroutine
def add_residual(block: Square, levels: Square, level: int, kind: int, qp: int) -> None:
    """Adds what a block's levels stand for to its prediction."""
    residual = scratch(AREA_CAPACITY, np.int32)
    dequantise(levels, coded_length(levels, level), level, qp, residual)
    transform(residual, residual, level, kind, 1)
    for at in range(0, 16 << 2 * level, 8):
        store(block, at, clip(load8(block, at) + load8(residual, at), 0, PEAK))


@kernel
def _reconstruct(
    residual: Residual, leaves: Nodes, root: int, qp: int, guide: Plane, prediction: Plane, plane: Plane
) -> None:
    block, levels = scratch(AREA_CAPACITY, np.int32), scratch(AREA_CAPACITY, np.int32)
    tree, edge = residual.tree, scratch(EDGE_LENGTH, np.int32)
    for index in range(len(leaves)):
        row, column, level = leaves[index, 0], leaves[index, 1], leaves[index, 2]
        top, left, size = UNIT * row, UNIT * column, UNIT << level
        if tree[MODE, row, column] == INTER:
            read_block(prediction, top, left, size, block)
        else:
            gather_edge(plane, top, left, size, root, edge)
            predict_intra(edge, guide, top, left, level, tree[MODE, row, column], block)
            write_block(prediction, top, left, size, block)
        if tree[CODED, row, column]:
            read_block(residual.levels, top, left, size, levels)
            add_residual(block, levels, level, tree[KIND, row, column], qp + QP_OFFSETS[tree[OFFSET, row, column]])
        write_block(plane, top, left, size, block)


def reconstruct(context: PlaneContext, residual: Residual) -> Reconstruction:
    """Predicts the intra blocks, and adds the residual."""
    prediction, plane = context.prediction.copy(), np.empty_like(context.prediction)
    root_level = context.limits.transform_level
    leaves = list_leaves(residual.tree, root_level)
    _reconstruct(residual, leaves, UNIT << root_level, context.qp, context.guide, prediction, plane)
    return Reconstruction(context, residual.tree, plane, prediction, plane - prediction)
