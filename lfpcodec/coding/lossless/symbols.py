"""Codes a block of samples with their mixtures."""

import numpy as np

from lfpcodec.coding.lossless.lane_coder import TOTAL, LaneCoder, pass_symbols, peek_slots
from lfpcodec.coding.lossless.lanes import LANES, Floats, fill, load, whole
from lfpcodec.coding.lossless.mixture import Line, Shape, share_under
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import Vector, clip, convert, largest, minimum, scratch, store, where_less

_PROBES = 4
"""Places tried in each round. Each takes long to finish but is quick to start, so the processor overlaps them."""


@subroutine
def code_symbols(
    coder: LaneCoder, outputs: Floats, shape: Shape, spikes: Floats, line: Line, search: tuple[Vector, Vector, Vector]
) -> Vector:
    """Writes or reads a symbol in each lane, and returns them.

    `search` is the symbols, which a reader ignores, the likeliest ones, and a first stride. The search gallops away
    from the likeliest symbol, and then narrows. Each symbol has one slot, and a share of the rest. Shares are limited
    by those met on the way, so both sides agree on them even where rounding makes the mixture's fall.
    """
    (offset, gain, count), (symbols, centre, stride) = line, search
    firsts, counts = scratch(LANES, np.int32), scratch(LANES, np.int32)
    weight = 0.0 if coder.writing else 1.0
    if not coder.writing:
        peek_slots(coder, firsts)
        symbols = convert(load(firsts, 0), np.float32)
    spare = fill(TOTAL) - count
    low, high, below, above, gap = fill(0.0), count, fill(0.0), spare, stride
    probe = centre + 1.0 - whole(stride * ((_PROBES - 1) / 2) + 0.5)
    while largest(high - low) > 1:
        for _ in range(_PROBES):
            share = whole(clip(share_under(outputs, shape, spikes, offset + probe * gain), 0.0, 1.0) * spare)
            under = where_less(low, probe, where_less(probe, high, clip(share, below, above), above), below)
            middle = clip(probe, low, high)
            edge = under * weight + middle
            low, high = where_less(symbols, edge, low, middle), where_less(symbols, edge, middle, high)
            below, above = where_less(symbols, edge, below, under), where_less(symbols, edge, under, above)
            probe += gap
        stride = minimum(stride * 3.0, 65536.0)
        gap = minimum(stride, whole((high - low + (_PROBES + 0.5)) * (1 / (_PROBES + 1))))
        probe = where_less(centre, high, low + gap, high - gap * _PROBES)
    store(firsts, 0, below + low)
    store(counts, 0, above - below + 1.0)
    pass_symbols(coder, firsts, counts)
    return low
