"""What the learned loop filter sees of a reconstructed plane."""

import numpy as np

from lfpcodec.coding.enhancement import Tensor, detail, network_input
from lfpcodec.coding.picture import Plane
from lfpcodec.coding.quadtree import LEVEL, Fields
from lfpcodec.coding.residual import CODED, MODE, OFFSET, QP_OFFSETS, PlaneContext


def filter_input(context: PlaneContext, tree: Fields, plane: Plane, prediction: Plane) -> Tensor:
    """The filter's input for a plane and its final prediction. Chroma is helped by luma, and luma by the echo."""
    kind, number = context.frame[1:].tolist()
    inside = (1 << tree[LEVEL]) - 1
    rows, columns = (np.arange(side).astype(np.int8) for side in inside.shape)
    notes = (
        2 * QP_OFFSETS[tree[OFFSET]],
        2 * kind - 8,
        16 * (number in (1, 2)),
        tree[CODED] * (24 - 4 * tree[LEVEL]) - 8,
        (tree[MODE] > 0) * np.int8(16),
        (rows[:, None] & inside == 0) * np.int8(16),
        (columns & inside == 0) * np.int8(16),
    )
    helper = detail(context.guide) >> 2 if number else context.echo
    return network_input(plane, (plane - prediction, context.spread, helper), notes, context.qp)
