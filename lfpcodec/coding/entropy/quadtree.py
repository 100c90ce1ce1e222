"""The syntax of a quadtree and of the values on its leaves, for motion and for transform blocks alike.

A tree is held as maps with one entry for each smallest cell. Field LEVEL is log2 of the leaf's size in cells, and
each other field repeats the leaf's value over its cells. Symbols are coded a field at a time in four passes of
diagonal stripes, so a pass is one batch, and most blocks see some of their neighbours.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.entropy.range_coder import RangeCoder, Symbols
from lfpcodec.coding.entropy.symbol_model import CATEGORIES, Features, SymbolModel, log_category
from lfpcodec.coding.limits import LEVEL_CAPACITY
from lfpcodec.kernels.direct import direct
from lfpcodec.kernels.jit import brief_kernel, subroutine
from lfpcodec.kernels.simd import bit_length

LEVEL, LEADING = 0, 1
"""The fields that every symbol sees of its neighbours. LEADING is a motion block's mode, or whether a transform block
is coded."""
_UNKNOWN = -1
_UNDECIDED = LEVEL_CAPACITY + 1  # added to the level of a node that may yet split

_SIDES, _EARLIER_TREE = 5, 4
"""A node's neighbours are to the left, above, to the right, below, and in the earlier tree."""
_NODE_LEVEL, _FIELD, _STRIPE, _QP, _FRAME_KIND, _EXTRA, _PRESET, _NEIGHBOURS = range(8)
_OWN_FIELDS = _NEIGHBOURS + 3 * _SIDES
"""A symbol's features. Each neighbour gives three, each of the node's own fields one, and then each measure two."""

Fields = NDArray[np.int8]
"""[field, rows, columns]"""

Nodes = NDArray[np.int32]
"""[node, 3]: row, column and level."""


class FrameFeatures(NamedTuple):
    """The features that hold for a whole tree."""

    qp: int  # in threes from the least
    kind: int  # 0 for a key frame, and otherwise as in `Compensated`
    extra: int  # the number of references for motion, and the plane's number for a residual
    preset: int


class Surroundings(NamedTuple):
    """What the decoder knows about a tree before reading it."""

    frame: FrameFeatures
    activity: NDArray[np.int32]  # [measure, rows, columns]
    earlier: Fields  # a like tree that is already coded


def feature_count(fields: int, measures: int) -> int:
    """The number of features of each symbol in a tree with this many fields, and measures of activity."""
    return _OWN_FIELDS + fields + 2 * measures


@subroutine
def is_earlier(row: int, column: int, own_row: int, own_column: int, root: int) -> bool:
    """Whether a position comes before another, when roots go in raster order and their insides in Z order."""
    rows, columns = row ^ own_row, column ^ own_column
    if rows >= root or (columns < root and bit_length(rows) >= bit_length(columns)):
        return row < own_row
    return column < own_column


@subroutine
def fill_node(values: NDArray[np.int8], row: int, column: int, level: int, value: int) -> None:
    """Sets a node's cells in one field."""
    for y in range(row, min(row + (1 << level), values.shape[0])):
        for x in range(column, min(column + (1 << level), values.shape[1])):
            values[y, x] = value


@brief_kernel
def _fill_nodes(values: NDArray[np.int8], nodes: Nodes, symbols: Symbols) -> None:
    for index in range(len(nodes)):
        fill_node(values, nodes[index, 0], nodes[index, 1], nodes[index, 2], symbols[index])


@brief_kernel
def _list_leaves(levels: NDArray[np.int8], root: int, nodes: Nodes) -> int:
    count = 0
    for top in range(0, levels.shape[0], root):
        for left in range(0, levels.shape[1], root):
            at = 0
            while at < root * root:
                row = top + (at >> 1 & 1 | at >> 2 & 2 | at >> 3 & 4)
                column = left + (at & 1 | at >> 1 & 2 | at >> 2 & 4)
                level = 0
                if row < levels.shape[0] and column < levels.shape[1]:
                    level = levels[row, column]
                    nodes[count, 0], nodes[count, 1], nodes[count, 2] = row, column, level
                    count += 1
                at += 1 << 2 * level
    return count


def list_leaves(fields: Fields, root_level: int) -> Nodes:
    """A tree's leaves in coding order."""
    nodes = np.empty((fields[LEVEL].size, 3), np.int32)
    return nodes[: _list_leaves(fields[LEVEL], 1 << root_level, nodes)]


def values_at(maps: NDArray[np.int8], nodes: Nodes) -> NDArray[np.int8]:
    """Each node's entry in a map, or in each of several."""
    return maps[..., nodes[:, 0], nodes[:, 1]]


@direct
@brief_kernel
def _describe(
    known: Fields, chosen: Fields, around: Surroundings, field: int, nodes: Nodes, features: Features, symbols: Symbols
) -> None:
    """The context of one field at each node, and the encoder's symbol for it, which for LEVEL is whether it splits."""
    _, rows, columns = known.shape
    for index in range(len(nodes)):
        row, column, level, out = nodes[index, 0], nodes[index, 1], nodes[index, 2], features[index]
        symbols[index] = chosen[field, row, column] < level if field == LEVEL else chosen[field, row, column]
        size = 1 << level
        bottom, right = min(row + size, rows), min(column + size, columns)
        middle, centre = (row + bottom) // 2, (column + right) // 2
        out[_NODE_LEVEL], out[_FIELD], out[_STRIPE] = level, field, ((row + column) >> level) & 3
        out[_QP], out[_FRAME_KIND], out[_EXTRA], out[_PRESET] = around.frame
        for side in range(_SIDES):
            y, x = (middle, row - 1, middle, bottom, middle)[side], (column - 1, centre, right, centre, centre)[side]
            tree, inside = around.earlier if side == _EARLIER_TREE else known, 0 <= y < rows and 0 <= x < columns
            for slot in range(3):
                seen = (LEVEL, LEADING, field)[slot]
                out[_NEIGHBOURS + 3 * side + slot] = tree[seen, y, x] + 1 if inside else CATEGORIES - 1
        for other in range(len(known)):
            out[_OWN_FIELDS + other] = known[other, row, column] + 1
        for measure in range(len(around.activity)):
            sums = peak = 0
            for y in range(row, bottom):
                for x in range(column, right):
                    sums, peak = sums + around.activity[measure, y, x], max(peak, around.activity[measure, y, x])
            at = _OWN_FIELDS + len(known) + 2 * measure
            out[at], out[at + 1] = log_category(sums >> 2 * level), log_category(peak)


class TreeCoder:
    """Codes one tree. `chosen` is the encoder's; `known` fills up with what has been coded."""

    def __init__(self, coder: RangeCoder, chosen: Fields, around: Surroundings, root_level: int) -> None:
        self._coder, self._chosen, self._around = coder, np.ascontiguousarray(chosen), around
        self._root_level = root_level
        self.known: Fields = np.full(chosen.shape, _UNKNOWN, np.int8)

    def code_shape(self, model: SymbolModel) -> Nodes:
        """Codes the splits, and returns the leaves. A node that crosses the edge always splits."""
        levels = self.known[LEVEL]
        levels[:] = _UNDECIDED + self._root_level
        for level in range(self._root_level, 0, -1):
            size = 1 << level
            whole = levels[: levels.shape[0] & -size : size, : levels.shape[1] & -size : size]
            cells = np.argwhere(whole == _UNDECIDED + level) << level
            nodes = np.column_stack([cells, np.full(len(cells), level)]).astype(np.int32)
            for batch, features, splits in self._passes(LEVEL, nodes):
                splits = model.code(self._coder, features, splits)
                _fill_nodes(levels, batch, level + splits * (_UNDECIDED - 1))
            levels[levels == _UNDECIDED + level] -= 1
        levels[levels == _UNDECIDED] = 0
        return list_leaves(self.known, self._root_level)

    def code_field(self, model: SymbolModel, field: int, nodes: Nodes) -> NDArray[np.int8]:
        """Codes one field at some nodes, and returns its values there."""
        for batch, features, symbols in self._passes(field, nodes):
            _fill_nodes(self.known[field], batch, model.code(self._coder, features, symbols))
        return values_at(self.known[field], nodes)

    def finish(self) -> Fields:
        """The tree, with 0 wherever a field was not coded."""
        return np.maximum(self.known, 0)

    def _passes(self, field: int, nodes: Nodes) -> Iterator[tuple[Nodes, Features, Symbols]]:
        if len(nodes):
            stripes = ((nodes[:, 0] + nodes[:, 1]) >> nodes[:, 2]) & 3
            nodes, start = nodes.take(stripes.argsort(kind="stable"), axis=0), 0
            features = np.empty((len(nodes), feature_count(len(self.known), len(self._around.activity))), np.uint8)
            symbols = np.empty(len(nodes), np.int32)
            for count in np.bincount(stripes).tolist():
                if count:
                    batch = nodes[start : start + count], features[:count], symbols[:count]
                    _describe(self.known, self._chosen, self._around, field, *batch)
                    yield batch
                start += count
