"""Convolutions in numba, for processors on which that beats onnxruntime. `winograd_kernel.py` has the method."""

from __future__ import annotations

from functools import cache, partial
from itertools import pairwise
from math import prod

import numpy as np
from llvmlite.binding import get_host_cpu_features

from lfpcodec.inference.network import Array, Convolution
from lfpcodec.inference.winograd_kernel import (
    BIAS_POSITION,
    BLOCK_PIXELS,
    BLOCK_VALUES,
    GAIN_BITS,
    LANES,
    POSITIONS,
    TILES,
    WEIGHT_TRANSFORM,
    Filters,
    channel_order,
    convolve_blocks,
)
from lfpcodec.kernels.threads import together

_SMALLEST_SHARE = 1 << 25
"""The fewest products that are worth a thread."""
_CACHE_LINE = 64
_NO_TERM = np.empty(0, np.uint8)
_TILE_TRANSFORM = np.kron(WEIGHT_TRANSFORM, WEIGHT_TRANSFORM)


@cache
def suits_processor() -> bool:
    """With AVX2 alone, 16-bit products cost no more than 8-bit ones. VNNI and Arm's dot products favour 8 bits."""
    features = get_host_cpu_features()
    return bool(features.get("avx2") and not features.get("avxvnni") and not features.get("avx512vnni"))


def suits_layer(layer: Convolution) -> bool:
    """A wide layer with few channels on its other side doesn't: padded and transformed, it would grow 128 times."""
    outputs, inputs, size, _ = layer.weight.shape
    lopsided = size > 1 and min(inputs, outputs) < LANES and max(inputs, outputs) > 4 * LANES
    return size <= 3 and layer.stride == 1 and not layer.depthwise and not lopsided


class Winograd:
    """Runs a convolution on its sources' arrays. One more array is a term to add, with `sum_offset`, to the result."""

    def __init__(self, layer: Convolution, source_zero_point: int, sum_offset: int, threads: int) -> None:
        self._joined, self._outputs, self._threads = len(layer.sources), len(layer.weight), threads
        self._filters = _filters(layer, source_zero_point, sum_offset)

    def __call__(self, *arrays: Array) -> list[Array]:
        filters, source = self._filters, _join(arrays[: self._joined])
        term = _join(arrays[self._joined :]).reshape(-1) if arrays[self._joined :] else _NO_TERM
        batch, rows, columns, inputs = source.shape
        result = np.empty((batch, rows, columns, max(self._outputs, LANES)), np.uint8)
        if filters.tiled:
            blocks = _divide_up(batch * _divide_up(rows, 4) * _divide_up(columns, 4), TILES)
        else:
            blocks = _divide_up(batch * rows * columns, BLOCK_PIXELS)

        def run(first: int, stop: int) -> None:
            space = np.empty(_divide_up(inputs, LANES) * BLOCK_VALUES + LANES, np.int16)
            convolve_blocks(filters, source, term, result, space, first, stop)

        products = blocks * BLOCK_PIXELS * inputs * result.shape[3]
        shares = max(1, min(self._threads, products // _SMALLEST_SHARE))
        edges = [blocks * share // shares for share in range(shares + 1)]
        together([partial(run, *span) for span in pairwise(edges)], shares)
        return [np.ascontiguousarray(result[..., : self._outputs])]


def _filters(layer: Convolution, padding: int, sum_offset: int) -> Filters:
    outputs, inputs, size, _ = layer.weight.shape
    tiled, depth = size == 3, max(inputs, LANES)
    order = np.minimum(channel_order(max(outputs, LANES)), outputs - 1)
    groups, positions, pairs = len(order), POSITIONS if tiled else 1, _divide_up(depth, 2)
    taps = np.zeros((groups, LANES, 2 * pairs, size * size), np.int16)
    taps[:, :, :inputs] = layer.weight.reshape(outputs, inputs, -1)[order][:, :, channel_order(depth).flat[:inputs]]
    paired = taps.reshape(groups, LANES, pairs, 2, -1).transpose(0, 4, 2, 1, 3).copy()
    weights = _aligned((groups, positions, pairs, LANES, 2))
    weights[...] = np.einsum("pt,gtilj->gpilj", _TILE_TRANSFORM, paired) if tiled else paired
    start = layer.bias[order] - padding * taps.sum(axis=(2, 3), dtype=np.int32)
    bias = np.zeros((groups, positions, LANES), np.int32)
    bias[:, BIAS_POSITION if tiled else 0] = start * (9 << GAIN_BITS) if tiled else start  # it may wrap, as sums do
    scale = np.ldexp(np.float32(1), -layer.shift[order] - GAIN_BITS * tiled)
    return Filters(weights, bias, scale, tiled, padding, layer.zero_point, sum_offset)


def _join(arrays: tuple[Array, ...]) -> Array:
    """The arrays' channels, padded to `LANES`. It is writable, or numba would compile another kernel for it."""
    if (missing := LANES - sum(array.shape[3] for array in arrays)) > 0:
        arrays += (np.zeros((*arrays[0].shape[:3], missing), np.uint8),)
    return arrays[0] if len(arrays) == 1 and arrays[0].flags.writeable else np.concatenate(arrays, axis=3)


def _aligned(shape: tuple[int, ...]) -> Array:
    """An uninitialised int16 array whose vectors don't straddle cache lines."""
    memory = np.empty(2 * prod(shape) + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, np.int16, memory, -memory.ctypes.data % _CACHE_LINE)


def _divide_up(count: int, size: int) -> int:
    return -(-count // size)
