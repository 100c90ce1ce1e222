"""The syntax of a plane's quantised coefficients.

Pass n codes the n-th coefficient of every block that has not ended, so a pass is a few batches. A symbol gives a token
(the magnitude, up to an escape that keeps its parity) and whether it is the block's last. What is left of large
magnitudes, and then the signs, follow the passes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.entropy.quadtree import FrameFeatures
from lfpcodec.coding.entropy.range_coder import Counts, RangeCoder, Symbols, bit_lengths
from lfpcodec.coding.entropy.symbol_model import (
    BATCH,
    Features,
    Network,
    SymbolModel,
    learn,
    log_categories,
    log_category,
    predict,
)
from lfpcodec.coding.picture import Plane
from lfpcodec.coding.residual import features as feature
from lfpcodec.coding.residual.blocks import AREA_CAPACITY, UNIT, load4, read_block
from lfpcodec.coding.residual.features import FEATURES, FIRST_MAGNITUDE, GUIDES, MAGNITUDES
from lfpcodec.coding.residual.quantiser import MIN_QP, NEXT_STATE, SCANS, coded_length, spacing
from lfpcodec.coding.residual.transform import transform
from lfpcodec.kernels.direct import direct
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import absolute, fill8, flatten, load8, minimum, scratch, store, total

ESCAPE = 10
TOKENS = ESCAPE + 2
ALPHABET = 2 * TOKENS - 1
REMAINDER_LENGTHS = 14

Levels = NDArray[np.int16]
"""A plane's signed quantiser levels, each block's in the block's place."""

BLOCK = np.dtype(
    [(name, np.int32) for name in ("top", "left", "level", "mode", "kind", "qp")]
    + [(name, np.int32) for name in ("expected", "origin", "length", "state", "run", "nonzero", "energy")]
    + [("neighbours", np.int32, 4)]
)
"""A coded block, and the progress of its coding. `expected` is the category of its expected error, `origin` is where
its first coefficient lies in `_Work.tokens`, and `state` is the trellis's, or -1 once the block has ended."""

_MARGIN = 3
_NEAR = np.array([[0] * 8, [0, 0, 1, 2, 1, 0, 0, 0], [0, 1, 2, 4, 0, 0, 0, 0], [0, 2, 4, 0, 0, 0, 0, 0]], np.int32)
_FAR = np.array([[1] * count + [0] * (8 - count) for count in (6, 5, 4, 3)], np.int32)
_NEAR_AND_FAR = _NEAR + (_FAR << 16)
"""Two sets of weights for the tokens from 3 rows above a coefficient and 3 columns to its left."""
_BELOW = np.array([[1, 2, 2, 0, 0, 0, 0, 0], [1, 2, 0, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0, 0]], np.int32)
"""The same for the 3 rows below it, as far as they are earlier in the scan."""
_BATCH_MAGNITUDES = FIRST_MAGNITUDE + MAGNITUDES * BATCH
_ROOM = 4 * BATCH
"""How many symbols a writer may run ahead of its range coder."""

_POSITION, _SLOT, _ACTIVE, _KEPT, _WAITING, _ESCAPES = range(6)
"""A plane's progress: the pass, its next slot, its slots, those that go on, the symbols of the last batch that are yet
to be taken in, and the escapes so far."""

_BLUR = np.array([0, 1, 2, 3, 2, 1, 0, 0], np.int32)
_EVEN_BYTES = 0x00FF00FF


class Hints(NamedTuple):
    """What tells where a plane's coefficients are likely."""

    frame: FrameFeatures
    guides: tuple[Plane, ...]  # GUIDES planes, whose spectra are like the residual's
    expected: NDArray[np.int32]  # as in `PlaneContext`


class _Work(NamedTuple):
    blocks: NDArray[np.void]  # BLOCK; the last is a dummy that stands for no neighbour
    progress: NDArray[np.int32]
    active: NDArray[np.int32]  # the blocks that have not ended
    tokens: NDArray[np.uint8]  # flat, with zeros round each block
    spectra: NDArray[np.int32]  # as `tokens`, with a byte for each guide from the lowest up
    levels: Levels  # the encoder's; a decoder's start as zeros, and get the tokens
    features: Features
    symbols: Symbols
    counts: Counts
    escapes: NDArray[np.int32]  # their flat positions in the plane
    escape_features: Features


@subroutine
def to_token(magnitude: int) -> int:
    """A magnitude, or the escape of the same parity."""
    return min(magnitude, ESCAPE + (magnitude & 1))


@kernel
def _prepare(work: _Work, hints: Hints, owners: NDArray[np.int32], writes: bool) -> None:
    """Finds each block's neighbours, length and expected error, and the guides' spectra in quarters of its spacing."""
    square, packed, count = scratch(AREA_CAPACITY, np.int32), scratch(AREA_CAPACITY, np.int32), len(work.active)
    for index in range(count):
        block = work.blocks[index]
        size, expected = UNIT << block.level, 0
        for y in range(block.top // UNIT, (block.top + size) // UNIT):
            for x in range(block.left // UNIT, (block.left + size) // UNIT):
                owners[y + 1, x + 1], expected = index, expected + hints.expected[y, x]
        block.expected = log_category(expected >> 2 * block.level)
        if writes:
            read_block(work.levels, block.top, block.left, size, square)
            block.length = coded_length(square, block.level)
        scale = (1 << 14) // spacing(block.qp) + 1
        for guide in range(GUIDES):
            read_block(hints.guides[guide], block.top, block.left, size, square)
            transform(square, square, block.level, block.kind, 0)
            for at in range(0, size * size, 8):
                magnitudes = minimum(minimum(absolute(load8(square, at)), 1 << 18) * scale >> 12, 255)
                store(packed, at, load8(packed, at) | magnitudes << 8 * guide if guide else magnitudes)
        for row in range(size):
            for column in range(0, size, 4):
                store(work.spectra, block.origin + row * (size + _MARGIN) + column, load4(packed, row * size + column))
    for index in range(count):
        block = work.blocks[index]
        y, x, cells = block.top // UNIT + 1, block.left // UNIT + 1, 1 << block.level
        block.neighbours[0], block.neighbours[1] = owners[y + cells // 2, x - 1], owners[y - 1, x + cells // 2]
        block.neighbours[2], block.neighbours[3] = owners[y + cells // 2, x + cells], owners[y + cells, x + cells // 2]


@subroutine
def _absorb(work: _Work, first: int, count: int, writes: bool) -> None:
    """Takes in a batch's symbols, which start at row `first`."""
    progress, columns = work.progress, work.levels.shape[1]
    position, kept, start = progress[_POSITION], progress[_KEPT], progress[_SLOT]
    for slot in range(count):
        index, symbol = work.active[np.uint64(start + slot)], work.symbols[np.uint64(first + slot)]
        block, token = work.blocks[np.uint64(index)], (symbol + 1) >> 1
        size, at = UNIT << block.level, SCANS[np.uint64(block.level), np.uint64(position)]
        row, column = at >> (block.level + 2), at & (size - 1)
        place = (block.top + row) * columns + block.left + column
        work.tokens[np.uint64(block.origin + row * (size + _MARGIN) + column)] = token
        if not writes:
            flatten(work.levels)[np.uint64(place)] = token
        block.run = (block.run + 1) * (token == 0)
        block.nonzero, block.energy = block.nonzero + (token > 0), block.energy + token
        if token >= ESCAPE:
            for number in range(FEATURES):
                work.escape_features[progress[_ESCAPES], number] = work.features[first + slot, number]
            work.escapes[progress[_ESCAPES]] = place
            progress[_ESCAPES] += 1
        goes_on = ((token == 0) | (symbol & 1)) & (position + 1 < size * size)
        block.state = NEXT_STATE[np.uint64(block.state), np.uint64(token & 1)] | (goes_on - 1)
        work.active[np.uint64(kept)] = index
        kept += goes_on
    progress[_SLOT], progress[_KEPT] = start + count, kept
    if start + count == progress[_ACTIVE]:
        progress[_POSITION], progress[_ACTIVE], progress[_SLOT], progress[_KEPT] = position + 1, kept, 0, 0


@subroutine
def _describe(work: _Work, first: int, count: int) -> None:
    """The contexts of a batch's coefficients, and the encoder's symbols for them, from row `first` on."""
    position, tokens, spectra = work.progress[_POSITION], work.tokens, work.spectra
    magnitudes = scratch(_BATCH_MAGNITUDES, np.int32)
    for slot in range(count):
        block = work.blocks[np.uint64(work.active[np.uint64(work.progress[_SLOT] + slot)])]
        level, intra, out = block.level, block.mode > 0, work.features[np.uint64(first + slot)]
        size, at = UNIT << level, SCANS[np.uint64(level), np.uint64(position)]
        row, column, stride = at >> (level + 2), at & (size - 1), size + _MARGIN
        at = block.origin + row * stride + column
        out[feature.BLOCK_CLASS] = 2 * level + intra + 8 * (block.state & 1)
        out[feature.STATE], out[feature.INTRA_MODE] = block.state, block.mode
        out[feature.TRANSFORM] = block.kind + 6 * min(level, 2) + 18 * intra
        out[feature.QP] = (block.qp - MIN_QP) // 3
        out[feature.ROW], out[feature.COLUMN] = row << 3 >> level, column << 3 >> level
        out[feature.LEFT] = tokens[np.uint64(at - 1)] + TOKENS * (column == 0)
        out[feature.ABOVE] = tokens[np.uint64(at - stride)] + TOKENS * (row == 0)
        out[feature.ABOVE_LEFT] = tokens[np.uint64(at - stride - 1)]
        out[feature.BELOW_LEFT] = tokens[np.uint64(at + stride - 1)]
        out[feature.TWO_AWAY] = tokens[np.uint64(at - 2)] + tokens[np.uint64(at - 2 * stride)]
        around = below = even = odd = fill8(0)
        for line in range(4):
            around += load8(tokens, at + (line - 3) * stride - 3) * load8(_NEAR_AND_FAR, 8 * line)
        for line in range(-1, 2):
            below += load8(tokens, at + (line + 2) * stride - 3) * load8(_BELOW, 8 * (line + 1))
            values = load8(spectra, at + line * stride - 3)
            even, odd = even + (values & _EVEN_BYTES), odd + (values >> 8 & _EVEN_BYTES)
        energy = company = 0
        for side in range(4):
            other = work.blocks[np.uint64(block.neighbours[side])]
            energy, company = energy + other.energy, company + (other.origin > 0) * (5 + (other.state >= 0))
        out[feature.COMPANY], out[feature.EXPECTED] = company, block.expected
        raw, near = magnitudes[np.uint64(MAGNITUDES * slot) :], total(around)
        raw[feature.POSITION], raw[feature.NEIGHBOUR_ENERGY] = position, energy
        raw[feature.NEAR], raw[feature.FAR], raw[feature.BELOW] = near & 0xFFFF, near >> 16, total(below)
        raw[feature.RUN], raw[feature.NONZERO], raw[feature.ENERGY] = block.run, block.nonzero, block.energy
        here, blurred = spectra[np.uint64(at)], (total(even * load8(_BLUR, 0)), total(odd * load8(_BLUR, 0)))
        for guide in range(GUIDES):
            raw[feature.SPECTRUM + 2 * guide] = here >> 8 * guide & 255
            raw[feature.BLURRED_SPECTRUM + 2 * guide] = (blurred[guide & 1] >> 8 * (guide & 2) & 0xFFFF) >> 1
        magnitude = abs(work.levels[np.uint64(block.top + row), np.uint64(block.left + column)])
        work.symbols[np.uint64(first + slot)] = max(2 * to_token(magnitude) - (position + 1 < block.length), 0)
    for slot in range(count):
        row, at = (first + slot) * FEATURES + FIRST_MAGNITUDE, slot * MAGNITUDES + FIRST_MAGNITUDE
        store(work.features, row, log_categories(load8(magnitudes, at)))
        store(work.features, row + 8, log_categories(load8(magnitudes, at + 8)))


@direct
@kernel
def _advance(work: _Work, network: Network, rows: int, writes: bool) -> int:
    """Takes in the last batch of the `rows` symbols just coded, and returns how many more are ready to code.

    That is one batch for a reader. A writer knows its symbols, so it goes on while there is room.
    """
    progress, ready, going = work.progress, 0, True
    while going:
        waiting = progress[_WAITING] + 0
        if waiting:
            learn(network, work.symbols[rows - waiting : rows])
            _absorb(work, rows - waiting, waiting, writes)
        progress[_WAITING] = count = min(progress[_ACTIVE] - progress[_SLOT], BATCH)
        if count:
            _describe(work, ready, count)
            predict(network, work.features[ready : ready + count], work.counts[ready:])
        rows = ready = ready + count
        going = count > 0 and writes and ready + BATCH <= _ROOM
    return ready


def code_coefficients(
    coder: RangeCoder,
    models: tuple[SymbolModel, SymbolModel],
    blocks: NDArray[np.void],
    chosen: Levels,
    hints: Hints,
) -> Levels:
    """Codes the levels of `blocks`, whose last entry is a dummy, with the models for tokens and for remainders.

    `chosen` is zero outside them.
    """
    count = len(blocks) - 1
    levels = chosen if coder.writes else np.zeros_like(chosen)
    if not count:
        return levels
    sizes = UNIT << blocks["level"][:-1]
    strides = sizes + _MARGIN
    spans = (strides + _MARGIN + 1) * strides
    blocks["origin"][:-1] = np.cumsum(spans) - spans + _MARGIN * strides + _MARGIN
    area = int(np.square(sizes).sum())
    work = _Work(
        blocks,
        np.array([0, 0, count, 0, 0, 0], np.int32),
        np.arange(count, dtype=np.int32),
        np.zeros(spans.sum(), np.uint8),
        np.zeros(spans.sum(), np.int32),
        levels,
        np.empty((_ROOM, FEATURES), np.uint8),
        np.empty(_ROOM, np.int32),
        np.empty((_ROOM + 8, ALPHABET)),
        np.empty(area, np.int32),
        np.empty((area, FEATURES), np.uint8),
    )
    work.features[:, feature.FRAME_KIND], work.features[:, feature.PLANE] = hints.frame.kind, hints.frame.extra
    work.features[:, feature.PRESET] = hints.frame.preset
    _prepare(work, hints, np.full([side // UNIT + 2 for side in chosen.shape], count, np.int32), coder.writes)
    rows, model, features, symbols, counts = 0, models[0], work.features, work.symbols, work.counts
    while rows := _advance(work, model.network, rows, coder.writes):
        symbols[:rows] = model.code_predicted(coder, features[:rows], symbols[:rows], counts[:rows])

    wanted, magnitudes = chosen.ravel(), np.abs(levels).ravel()
    if escapes := work.progress[_ESCAPES]:
        places = work.escapes[:escapes]
        remainders = (magnitudes[places] - ESCAPE) >> 1
        lengths = models[1].code(coder, work.escape_features[:escapes], bit_lengths(remainders))
        top = 1 << lengths >> 1
        magnitudes[places] = ESCAPE + (magnitudes[places] & 1) + 2 * (top + coder.raw(remainders - top, lengths - 1))
    signed = np.flatnonzero(magnitudes != 0)
    magnitudes[signed] *= 1 - 2 * coder.flags(wanted[signed] < 0).view(np.int8)
    return magnitudes.reshape(chosen.shape)
