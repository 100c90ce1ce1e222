"""Chooses a plane's transform blocks: their sizes, intra modes, transforms and levels. Costs are in bits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.entropy.quadtree import LEVEL, fill_node, list_leaves, values_at
from lfpcodec.coding.limits import LEVEL_CAPACITY
from lfpcodec.coding.picture import Plane
from lfpcodec.coding.residual.blocks import AREA_CAPACITY, UNIT, Square, copy_block, read_block, write_block
from lfpcodec.coding.residual.intra import EDGE_LENGTH, INTER, MODES, PLANAR, gather_edge, predict_intra
from lfpcodec.coding.residual.planes import CODED, KIND, MODE, OFFSET, QP_OFFSETS, PlaneContext, Residual, add_residual
from lfpcodec.coding.residual.quantiser import spacing
from lfpcodec.coding.residual.transform import KINDS, transform
from lfpcodec.encoder.effort import Effort
from lfpcodec.encoder.search.estimates import spectrum_cost, subtract
from lfpcodec.encoder.search.intra import cheapest_mode, mode_bits, rank_modes
from lfpcodec.encoder.search.rates import Counts, Rates, count_tree, tree_prior
from lfpcodec.encoder.search.tree import DONE, KEEP, NEVER, TRY, WALK_CAPACITY, Step, next_step
from lfpcodec.encoder.search.trellis import LevelRates, choose_levels, count_levels, level_priors
from lfpcodec.encoder.search.wavefront import run_wavefront
from lfpcodec.kernels.direct import direct
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import scratch

_TILE = 2
"""The roots across that one call searches."""
_LEAST_SHARED = 40_000
"""A plane with fewer samples is searched faster by one thread."""
_SPLIT_BITS, _WHOLE_BIAS = 6.0, 1.02
"""What a split is taken to cost, and what quarters are taken to gain from further splits and from skipping."""
_KINDS = len(KINDS)
_SAVED_AREA = 2 * (LEVEL_CAPACITY + 1) * AREA_CAPACITY
_SAVED_FIELDS = (LEVEL_CAPACITY + 1) * OFFSET


class _Search(NamedTuple):
    source: Plane
    prediction: Plane
    guide: Plane
    decoded: Plane
    chosen: Residual
    multipliers: NDArray[np.float64]  # for each root
    tree_bits: Counts  # [field, level, symbol]; MODE has only inter and intra
    level_bits: LevelRates
    root_level: int
    qp: int
    chroma: bool
    inter: bool
    intra: bool
    effort: Effort


class _Node(NamedTuple):
    """A block on trial, and the best way found to code it."""

    level: int
    unit: int
    multiplier: float
    target: Square
    prediction: Square
    levels: Square
    fields: Square


@subroutine
def _try_prediction(
    node: _Node, bits: Counts, level_bits: LevelRates, block: Square, mode: int, kinds: int, cost: float, best: float
) -> tuple[float, float]:
    """Tries a prediction with no residual, with the DCT, and with the `kinds` most promising other transforms.

    `cost` is that of its mode. Returns the new best cost, and the residual's `spectrum_cost`.
    """
    level, area = node.level, 16 << 2 * node.level
    residual, spectrum = scratch(AREA_CAPACITY, np.int32), scratch(AREA_CAPACITY, np.int32)
    levels = scratch(AREA_CAPACITY, np.int32)
    estimates = scratch(_KINDS, np.float64)
    estimates[0] = lost = subtract(node.target, block, residual, area) / node.multiplier
    cost += lost
    if cost + bits[CODED, level, 0] < best:
        best = cost + bits[CODED, level, 0]
        node.fields[CODED], node.fields[MODE], node.fields[KIND] = 0, mode, 0
        copy_block(block, node.prediction, area)
    kind, first_estimate = 0, lost
    for trial in range(kinds + 1 if lost > 8 else 0):
        transform(residual, spectrum, level, kind, 0)
        gain = choose_levels(spectrum, level, node.unit, node.multiplier, level_bits, levels)
        coded = cost + gain + bits[CODED, level, 1] + bits[KIND, level, kind]
        if gain < 0 and coded < best:
            best = coded
            node.fields[CODED], node.fields[MODE], node.fields[KIND] = 1, mode, kind
            copy_block(block, node.prediction, area)
            copy_block(levels, node.levels, area)
        if trial == 0:
            first_estimate = spectrum_cost(spectrum, area, node.multiplier)
            if gain == 0 or kinds == 0 or coded > best * 1.06 + 2:
                break
            for other in range(1, _KINDS):
                transform(residual, spectrum, level, other, 0)
                estimates[other] = spectrum_cost(spectrum, area, node.multiplier) + bits[KIND, level, other]
        estimates[kind] = NEVER
        for other in range(_KINDS):
            kind = other if estimates[other] < estimates[kind] else kind
        if estimates[kind] > first_estimate * 1.04 + 6:
            break
    return best, first_estimate


@subroutine
def _try_leaf(search: _Search, node: _Node, row: int, column: int) -> float:
    level, bits, effort, modes = node.level, search.tree_bits, search.effort, search.chosen.tree[MODE]
    top, left, size = UNIT * row, UNIT * column, UNIT << level
    block, edge, costs = scratch(AREA_CAPACITY, np.int32), scratch(EDGE_LENGTH, np.int32), scratch(MODES, np.float64)
    read_block(search.source, top, left, size, node.target)
    best = estimate = NEVER
    if search.inter:
        read_block(search.prediction, top, left, size, block)
        best, estimate = _try_prediction(
            node, bits, search.level_bits, block, INTER, effort.kinds, np.float64(bits[MODE, level, 0]), best
        )
    if search.intra and best > effort.patience + bits[MODE, level, 1]:
        beside, above = modes[row, column - 1] + 0 if column else 0, modes[row - 1, column] + 0 if row else 0
        flag = bits[MODE, level, 1] * (0.4 if beside or above else 1.0)
        gather_edge(search.decoded, top, left, size, UNIT << search.root_level, edge)
        place, neighbours = (top, left, level), (beside, above)
        rank_modes(node.target, edge, search.guide, place, neighbours, search.chroma, node.multiplier, estimate, costs)
        for _ in range(effort.intra_modes):
            mode = cheapest_mode(costs, PLANAR)
            if costs[mode] > estimate * 1.15 + 1:
                break
            estimate, costs[mode] = min(estimate, costs[mode]), NEVER
            predict_intra(edge, search.guide, top, left, level, mode, block)
            cost = flag + mode_bits(mode, beside, above)
            best, _ = _try_prediction(node, bits, search.level_bits, block, mode, effort.kinds, cost, best)
    return best


@subroutine
def _should_split(search: _Search, row: int, column: int, level: int, multiplier: float) -> bool:
    """Whether the inter residual's four quarters look cheaper to code than all of it."""
    block, prediction, saving = scratch(AREA_CAPACITY, np.int32), scratch(AREA_CAPACITY, np.int32), -_SPLIT_BITS
    for part in range(5):
        own = level - (part > 0)
        size, area, quarter = UNIT << own, 16 << 2 * own, max(part - 1, 0)
        top, left = UNIT * row + (quarter >> 1) * size, UNIT * column + (quarter & 1) * size
        read_block(search.source, top, left, size, block)
        read_block(search.prediction, top, left, size, prediction)
        if subtract(block, prediction, block, area) < multiplier * search.effort.patience and part == 0:
            return False
        transform(block, block, own, 0, 0)
        saving += spectrum_cost(block, area, multiplier) * (-1 if part else _WHOLE_BIAS)
    return saving > 0


@direct
@kernel
def _search_tile(search: _Search, first_row: int, first_column: int) -> None:
    tree, bits, hasty = search.chosen.tree, search.tree_bits, search.effort.hasty and search.inter
    _, rows, columns = tree.shape
    walk, target = scratch(WALK_CAPACITY, np.float64), scratch(AREA_CAPACITY, np.int32)
    saved, saved_fields = scratch(_SAVED_AREA, np.int32), scratch(_SAVED_FIELDS, np.int32)
    root = 1 << search.root_level
    for left in range(first_column, min(first_column + _TILE * root, columns), root):
        qp = search.qp + QP_OFFSETS[tree[OFFSET, first_row, left]]
        multiplier = search.multipliers[first_row // root, left // root]
        step = Step(TRY, first_row, left, search.root_level)
        while step.action != DONE:
            _, row, column, level = step
            prediction, levels = saved[2 * level * AREA_CAPACITY :], saved[(2 * level + 1) * AREA_CAPACITY :]
            node = _Node(level, spacing(qp), multiplier, target, prediction, levels, saved_fields[level * OFFSET :])
            cost, split_cost, inside = NEVER, 0.0, row + (1 << level) <= rows and column + (1 << level) <= columns
            divisible = level > search.effort.smallest_transform
            if step.action == KEEP:
                node.fields[LEVEL] = level
                for field in range(OFFSET):
                    fill_node(tree[field], row, column, level, node.fields[field])
                if node.fields[CODED]:
                    write_block(search.chosen.levels, UNIT * row, UNIT * column, UNIT << level, levels)
                    add_residual(prediction, levels, level, node.fields[KIND], qp)
                write_block(search.decoded, UNIT * row, UNIT * column, UNIT << level, prediction)
            elif hasty and inside and divisible and _should_split(search, row, column, level, multiplier):
                split_cost = bits[LEVEL, level, 1]
            elif inside:
                cost = _try_leaf(search, node, row, column) + (bits[LEVEL, level, 0] if level else 0)
                plain = not node.fields[CODED] and node.fields[MODE] == INTER
                settled = cost < search.effort.patience * (1 + plain * (1 << level))
                settled |= hasty | (not divisible)
                split_cost = NEVER if settled else bits[LEVEL, level, 1]
            step = next_step(step, walk, cost, split_cost, rows, columns, search.root_level)


class ResidualSearch:
    """Searches the planes of one segment's frames, and learns what their symbols cost."""

    def __init__(self, effort: Effort, threads: int, intra_in_inter: bool) -> None:
        self._effort, self._threads, self._intra_in_inter = effort, threads, intra_in_inter
        self._tree = Rates(tree_prior({LEVEL: [8, 4], CODED: [6, 6], MODE: [10, 1], KIND: [16, 6, 4, 4, 4, 2]}))
        self._levels = [Rates(prior) for prior in level_priors()]
        self._unlearnt: tuple[tuple[int, bool], Residual, int] | None = None

    def run(
        self, source: Plane, context: PlaneContext, offsets: NDArray[np.int8], multipliers: NDArray[np.float64]
    ) -> Residual:
        """`offsets` holds each root's value of OFFSET, and `multipliers` the squared error that a bit is worth."""
        if self._unlearnt:  # not sooner, so that it overlaps the writing of that plane
            self._learn(*self._unlearnt)
        frame_kind, number, root_level = context.frame.kind, context.number, context.limits.transform_level
        kind, chosen = (frame_kind, number in (1, 2)), Residual.empty(source.shape)
        root, (_, rows, columns) = 1 << root_level, chosen.tree.shape
        chosen.tree[OFFSET] = offsets.repeat(root, axis=0).repeat(root, axis=1)[:rows, :columns]
        tree_bits = self._tree.bits(kind)
        if frame_kind == 0:
            tree_bits[MODE] = 0
        tokens, endings = (rates.bits(kind) for rates in self._levels)
        search = _Search(
            source,
            context.prediction,
            context.guide,
            np.empty_like(source),
            chosen,
            multipliers,
            tree_bits,
            LevelRates(tokens + np.float32(self._effort.toll), endings),
            root_level,
            context.qp,
            number > 0,
            frame_kind > 0,
            frame_kind == 0 or self._intra_in_inter,
            self._effort,
        )
        tiles = -(-rows // root), -(-columns // (_TILE * root))
        threads = self._threads if source.size > _LEAST_SHARED else 1
        run_wavefront(*tiles, threads, lambda row, column: _search_tile(search, row * root, column * _TILE * root))
        self._tidy(chosen, root)
        self._unlearnt = kind, chosen, root_level
        return chosen

    @staticmethod
    def _tidy(chosen: Residual, root: int) -> None:
        """Clears what the syntax doesn't carry: the levels of blocks that lost their trial, and idle roots' QPs."""
        coded = chosen.tree[CODED]
        rows, columns = coded.shape
        chosen.levels.reshape(rows, UNIT, -1)[:] *= coded.repeat(UNIT, axis=1)[:, None]
        busy = np.maximum.reduceat(np.maximum.reduceat(coded, range(0, rows, root)), range(0, columns, root), axis=1)
        chosen.tree[OFFSET] *= busy.repeat(root, axis=0).repeat(root, axis=1)[:rows, :columns]

    def _learn(self, kind: tuple[int, bool], chosen: Residual, root_level: int) -> None:
        def sent(values: NDArray[np.int8]) -> dict[int, NDArray[np.bool_]]:
            np.minimum(values[MODE], 1, out=values[MODE])
            return {CODED: values[LEVEL] >= 0, MODE: np.full(values.shape[1], kind[0] > 0), KIND: values[CODED] > 0}

        self._tree.update(kind, count_tree(self._tree.blank(), chosen.tree, root_level, sent))
        leaves, counts = list_leaves(chosen.tree, root_level), LevelRates(*(rates.blank() for rates in self._levels))
        count_levels(chosen.levels, leaves[values_at(chosen.tree[CODED], leaves) > 0], counts)
        for rates, table in zip(self._levels, counts, strict=True):
            rates.update(kind, table)
