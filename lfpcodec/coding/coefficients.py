"""The syntax of a plane's quantised coefficients.

Pass n codes the n-th coefficient of every block that has not ended, so a pass is one batch. A symbol gives a token
(the magnitude, up to an escape that keeps its parity) and whether it is the block's last. What is left of large
magnitudes, and then the signs, follow the passes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.blocks import MAX_AREA, UNIT, load4, read_block
from lfpcodec.coding.direct import direct
from lfpcodec.coding.jit import kernel, subroutine
from lfpcodec.coding.picture import Plane
from lfpcodec.coding.quadtree import MEASURES
from lfpcodec.coding.quantiser import MIN_QP, NEXT_STATE, SCANS, coded_length, spacing
from lfpcodec.coding.range_coder import RangeCoder, Symbols, bit_lengths
from lfpcodec.coding.simd import absolute, fill8, load8, minimum, scratch, store, total
from lfpcodec.coding.symbol_model import Features, SymbolModel, log_category
from lfpcodec.coding.transform import transform

ESCAPE = 10
TOKENS = ESCAPE + 2
ALPHABET = 2 * TOKENS - 1
REMAINDER_LENGTHS = 14
FEATURES = 22 + 2 * MEASURES

Levels = NDArray[np.int16]
"""A plane's signed quantiser levels, each block's in the block's place."""

BLOCK = np.dtype(
    [(name, np.int32) for name in ("top", "left", "level", "mode", "kind", "qp")]
    + [(name, np.int32) for name in ("origin", "length", "state", "run", "nonzero", "energy")]
    + [("neighbours", np.int32, 4)]
)
"""A coded block, and the progress of its coding. `origin` is where its first coefficient lies in `_Work.maps`,
and `state` is the trellis's, or -1 once the block has ended."""

_MARGIN = 3
_NEAR = np.array([[0] * 8, [0, 0, 1, 2, 1, 0, 0, 0], [0, 1, 2, 4, 2, 0, 0, 0], [0, 2, 4, 0, 0, 0, 0, 0]], np.int32)
_FAR = np.array([[1] * 7 + [0], [1] * 6 + [0] * 2, [1] * 5 + [0] * 3, [1] * 3 + [0] * 5], np.int32)
_BLUR = np.array([0, 1, 2, 3, 2, 1, 0, 0], np.int32)


class _Work(NamedTuple):
    blocks: NDArray[np.void]  # BLOCK; the last is a dummy that stands for no neighbour
    active: NDArray[np.int32]  # the blocks that have not ended
    maps: NDArray[np.uint8]  # [1 + MEASURES, size]: tokens, then the guides' spectra, with zeros round each block
    features: Features  # of this pass
    symbols: Symbols  # the encoder's, of this pass
    chosen: Levels
    magnitudes: Levels
    escapes: NDArray[np.int32]  # their count, then their flat positions in the plane
    escape_features: Features


@subroutine
def to_token(magnitude: int) -> int:
    """A magnitude, or the escape of the same parity."""
    return min(magnitude, ESCAPE + (magnitude & 1))


@kernel
def _prepare(work: _Work, guides: tuple[Plane, ...], owners: NDArray[np.int32], frame: NDArray[np.uint8]) -> None:
    """Finds each block's neighbours and length, and the guides' spectra in quarters of its quantiser spacing."""
    square, count = scratch(MAX_AREA, np.int32), len(work.active)
    for index in range(count):
        block = work.blocks[index]
        size = UNIT << block.level
        for y in range(block.top // UNIT, (block.top + size) // UNIT):
            for x in range(block.left // UNIT, (block.left + size) // UNIT):
                owners[y + 1, x + 1] = index
        read_block(work.chosen, block.top, block.left, size, square)
        block.length = coded_length(square, block.level)
        scale = (1 << 14) // spacing(block.qp) + 1
        for guide in range(MEASURES):
            read_block(guides[guide], block.top, block.left, size, square)
            transform(square, square, block.level, block.kind, 0)
            for row in range(size):
                for column in range(0, size, 4):
                    magnitude = minimum(absolute(load4(square, row * size + column)), 1 << 18) * scale >> 12
                    store(work.maps[guide + 1], block.origin + row * (size + _MARGIN) + column, minimum(magnitude, 255))
    for index in range(count):
        block = work.blocks[index]
        y, x, cells = block.top // UNIT + 1, block.left // UNIT + 1, 1 << block.level
        block.neighbours[0], block.neighbours[1] = owners[y + cells // 2, x - 1], owners[y - 1, x + cells // 2]
        block.neighbours[2], block.neighbours[3] = owners[y + cells // 2, x + cells], owners[y + cells, x + cells // 2]
        work.features[index, 0], work.features[index, 1] = frame[1], frame[2]


@subroutine
def _absorb(work: _Work, symbols: Symbols, position: int) -> int:
    """Takes in one pass's symbols, and returns how many blocks go on."""
    count = 0
    for slot in range(len(symbols)):
        index, token = work.active[slot], (symbols[slot] + 1) >> 1
        block = work.blocks[index]
        block.state, block.run = NEXT_STATE[block.state, token & 1], 0 if token else block.run + 1
        if token:
            size, at = UNIT << block.level, SCANS[block.level, position]
            row, column = at >> (block.level + 2), at & (size - 1)
            work.maps[0, block.origin + row * (size + _MARGIN) + column] = token
            work.magnitudes[block.top + row, block.left + column] = token
            block.nonzero, block.energy = block.nonzero + 1, block.energy + token
            if token >= ESCAPE:
                for feature in range(FEATURES):
                    work.escape_features[work.escapes[0], feature] = work.features[slot, feature]
                work.escapes[0] += 1
                work.escapes[work.escapes[0]] = (block.top + row) * work.chosen.shape[1] + block.left + column
        if (token == 0 or symbols[slot] & 1) and position + 1 < 16 << 2 * block.level:
            work.active[count] = index
            count += 1
        else:
            block.state = -1
    return count


@subroutine
def _describe(work: _Work, slot: int, position: int) -> None:
    """The context of one block's next coefficient, and the encoder's symbol for it."""
    block, out, tokens = work.blocks[work.active[slot]], work.features[slot], work.maps[0]
    level = block.level
    size, at = UNIT << level, SCANS[level, position]
    row, column, stride = at >> (level + 2), at & (size - 1), size + _MARGIN
    at = block.origin + row * stride + column
    out[2], out[3], out[4] = 2 * level + (block.mode > 0) + 8 * (block.state & 1), block.state, block.mode
    out[5], out[6] = block.kind + 6 * min(level, 2) + 18 * (block.mode > 0), (block.qp - MIN_QP) // 3
    out[7], out[8], out[9] = row << 3 >> level, column << 3 >> level, log_category(position)
    out[10], out[11] = tokens[at - 1] if column else TOKENS, tokens[at - stride] if row else TOKENS
    out[12], out[13] = tokens[at - stride - 1], tokens[at + stride - 1]
    near = far = fill8(0)
    for line in range(4):
        values = load8(tokens, at + (line - 3) * stride - 3)
        near += values * load8(_NEAR, 8 * line)
        far += values * load8(_FAR, 8 * line)
    out[14], out[15] = log_category(total(near)), log_category(total(far))
    out[16], out[17], out[18] = log_category(block.run), log_category(block.nonzero), log_category(block.energy)
    for guide in range(MEASURES):
        spectrum = work.maps[guide + 1]
        lines = load8(spectrum, at - stride - 3) + load8(spectrum, at - 3) + load8(spectrum, at + stride - 3)
        out[22 + 2 * guide], out[23 + 2 * guide] = (
            log_category(spectrum[at]),
            log_category(total(lines * load8(_BLUR, 0)) >> 1),
        )
    energy = alive = coded = 0
    for side in range(4):
        other = work.blocks[block.neighbours[side]]
        energy += other.energy
        coded += other.origin > 0
        alive += other.origin > 0 and other.state >= 0
    out[19], out[20] = log_category(energy), 5 * coded + alive
    out[21] = tokens[at - 2] + tokens[at - 2 * stride]
    token = to_token(abs(work.chosen[block.top + row, block.left + column]))
    work.symbols[slot] = max(2 * token - (position + 1 < block.length), 0)


@direct
@kernel
def _next_pass(work: _Work, last_symbols: Symbols, position: int) -> int:
    count = _absorb(work, last_symbols, position - 1) if position else len(work.active)
    for slot in range(count):
        _describe(work, slot, position)
    return count


def code_coefficients(
    coder: RangeCoder,
    models: tuple[SymbolModel, SymbolModel],
    blocks: NDArray[np.void],
    chosen: Levels,
    guides: tuple[Plane, ...],
    frame: NDArray[np.uint8],
) -> Levels:
    """Codes the levels of `blocks`, whose last entry is a dummy, with the models for tokens and for remainders.

    `guides` are planes whose spectra tell where coefficients are likely, and `frame` is as in `Surroundings`.
    """
    count = len(blocks) - 1
    magnitudes = np.zeros_like(chosen)
    if not count:
        return magnitudes
    sizes = UNIT << blocks["level"][:-1]
    strides = sizes + _MARGIN
    spans = (strides + 2) * strides
    blocks["origin"][:-1] = np.cumsum(spans) - spans + _MARGIN * strides + _MARGIN
    area = int(np.square(sizes).sum())
    work = _Work(
        blocks,
        np.arange(count, dtype=np.int32),
        np.zeros((1 + MEASURES, spans.sum()), np.uint8),
        np.empty((count, FEATURES), np.uint8),
        np.empty(count, np.int32),
        chosen,
        magnitudes,
        np.zeros(area + 1, np.int32),
        np.empty((area, FEATURES), np.uint8),
    )
    _prepare(work, guides, np.full([side // UNIT + 2 for side in chosen.shape], count, np.int32), frame)
    position, symbols = 0, work.symbols
    while count := _next_pass(work, symbols, position):
        symbols = models[0].code(coder, work.features[:count], work.symbols[:count])
        position += 1

    levels, wanted = magnitudes.ravel(), chosen.ravel()
    if escapes := work.escapes[0]:
        places = work.escapes[1 : escapes + 1]
        remainders = (np.abs(wanted[places]) - ESCAPE) >> 1
        lengths = models[1].code(coder, work.escape_features[:escapes], bit_lengths(remainders))
        top = 1 << lengths >> 1
        levels[places] += 2 * (top + coder.raw(remainders - top, lengths - 1))
    signed = np.flatnonzero(levels != 0)
    levels[signed] *= 1 - 2 * coder.raw(wanted[signed] < 0, np.ones(len(signed), np.int32))
    return magnitudes
