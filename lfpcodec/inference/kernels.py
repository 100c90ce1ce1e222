"""The layers that onnxruntime has no fast and exact form of. `network.py` gives their arithmetic."""

from __future__ import annotations

from functools import partial

import numpy as np

from lfpcodec.inference.network import (
    GATE_BITS,
    HIDDEN_SHIFT,
    SQUASH_ENTRIES,
    SQUASH_SHIFT,
    Array,
    CellOutput,
    CellUpdate,
    Lookup,
)
from lfpcodec.kernels.jit import kernel
from lfpcodec.kernels.threads import together

_SMALLEST_SHARE = 1 << 20
"""The fewest results that are worth a thread."""


def run_kernel(layer: Lookup | CellUpdate | CellOutput, threads: int, *sources: Array) -> list[Array]:
    """Runs a layer on C-contiguous [batch, rows, columns, channels] arrays."""
    result = np.empty(sources[-1].shape, np.int16 if isinstance(layer, CellUpdate) else np.uint8)
    pixels = [array.reshape(-1, array.shape[-1]) for array in (result, *sources)]
    count = max(1, min(threads, result.size // _SMALLEST_SHARE))
    shares = zip(*(np.array_split(array, count) for array in pixels), strict=True)
    together([partial(_run_share, layer, *share) for share in shares], count)
    return [result]


def _run_share(layer: Lookup | CellUpdate | CellOutput, result: Array, *sources: Array) -> None:
    if isinstance(layer, Lookup):
        _look_up(sources[0].reshape(-1), layer.table, result.reshape(-1))
    else:
        run = _update_cell if isinstance(layer, CellUpdate) else _read_cell
        run(sources[0].reshape(-1, 4, result.shape[1]), sources[1], layer.sigmoid, layer.tanh, result)


@kernel
def _look_up(codes: Array, table: Array, result: Array) -> None:
    for index in range(len(codes)):
        result[index] = table[codes[index]]


@kernel
def _update_cell(gates: Array, cell: Array, sigmoid: Array, tanh: Array, result: Array) -> None:
    """`gates` is uint8 [pixels, 4, channels]; `cell` and `result` are int16 [pixels, channels]."""
    for pixel in range(cell.shape[0]):
        for channel in range(cell.shape[1]):
            kept = np.int32(sigmoid[gates[pixel, 1, channel]]) * cell[pixel, channel]
            added = np.int32(sigmoid[gates[pixel, 0, channel]]) * tanh[gates[pixel, 2, channel]]
            result[pixel, channel] = min(max((kept + added + (1 << GATE_BITS >> 1)) >> GATE_BITS, -32768), 32767)


@kernel
def _read_cell(gates: Array, cell: Array, sigmoid: Array, tanh: Array, result: Array) -> None:
    """`gates` is uint8 [pixels, 4, channels]; `cell` is int16 and `result` uint8 [pixels, channels]."""
    for pixel in range(cell.shape[0]):
        for channel in range(cell.shape[1]):
            entry = min(max((cell[pixel, channel] >> SQUASH_SHIFT) + SQUASH_ENTRIES // 2, 0), SQUASH_ENTRIES - 1)
            product = np.int32(sigmoid[gates[pixel, 3, channel]]) * tanh[entry]
            result[pixel, channel] = min(max(((product + (1 << HIDDEN_SHIFT >> 1)) >> HIDDEN_SHIFT) + 128, 0), 255)
