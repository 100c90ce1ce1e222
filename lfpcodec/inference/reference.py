"""The plain int64 executor. It defines what a network computes, and the fast executors are tested against it."""

from __future__ import annotations

import numpy as np

from lfpcodec.inference.network import (
    GATE_BITS,
    HIDDEN_SHIFT,
    MIN_SHIFT,
    SQUASH_ENTRIES,
    SQUASH_SHIFT,
    Addition,
    Array,
    CellOutput,
    CellUpdate,
    Convolution,
    Lookup,
    Network,
)


def run_reference(network: Network, *inputs: Array) -> tuple[Array, ...]:
    """Runs a network on [batch, rows, columns, channels] arrays."""
    values = [array.astype(np.int64) for array in inputs]
    for number, layer in network.numbered_layers:
        codes = [values[source] for source in layer.sources]
        centred = [values[source] - network.values[source].zero_point for source in layer.sources]
        match layer:
            case Convolution():
                result = _convolve(layer, np.concatenate(centred, axis=-1)) + layer.zero_point
            case Addition():
                result = centred[0] + centred[1] + layer.zero_point
            case Lookup():
                result = layer.table[codes[0]].astype(np.int64)
            case CellUpdate():
                admit, forget, candidate, _ = np.split(codes[0], 4, axis=-1)
                sigmoid = layer.sigmoid.astype(np.int64)
                result = _shift(sigmoid[forget] * codes[1] + sigmoid[admit] * layer.tanh[candidate], GATE_BITS)
            case CellOutput():
                gate = layer.sigmoid.astype(np.int64)[np.split(codes[0], 4, axis=-1)[3]]
                entry = np.clip((codes[1] >> SQUASH_SHIFT) + SQUASH_ENTRIES // 2, 0, SQUASH_ENTRIES - 1)
                result = _shift(gate * layer.tanh[entry], HIDDEN_SHIFT) + 128
        limits = np.iinfo(network.values[number].dtype)
        values.append(np.clip(result, limits.min, limits.max))
    return tuple(values[output].astype(network.values[output].dtype) for output in network.outputs)


def _shift(values: Array, bits: int) -> Array:
    return np.asarray((values + (1 << bits >> 1)) >> bits)


def _convolve(layer: Convolution, source: Array) -> Array:
    _, rows, columns, _ = source.shape
    kernel = layer.weight.shape[-1]
    margin = (kernel // 2, kernel // 2)
    padded = np.pad(source, ((0, 0), margin, margin, (0, 0)))
    total: Array = layer.bias.astype(np.int64)
    for down, across in np.ndindex(kernel, kernel):
        window = padded[:, down : down + rows : layer.stride, across : across + columns : layer.stride]
        taps = layer.weight[:, :, down, across].astype(np.int64)
        total = total + (window * taps[:, 0] if layer.depthwise else window @ taps.T)
    divisor = 1 << (layer.shift.astype(np.int64) - MIN_SHIFT)
    quotient, remainder = np.divmod(total << -MIN_SHIFT, divisor)
    rounded: Array = quotient + (2 * remainder + quotient % 2 > divisor)  # ties go to the even side
    return rounded
