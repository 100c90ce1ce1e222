"""Learned symbol distributions: a small integer network whose last layer keeps learning from what it codes.

A symbol's context is a row of features, each a small category. The first layer adds one learned vector for each
feature's value, a dense layer follows, and the last gives the logits of a softmax.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.direct import direct
from lfpcodec.coding.jit import kernel, subroutine
from lfpcodec.coding.range_coder import PRECISION, RangeCoder, Symbols
from lfpcodec.coding.simd import (
    Vector,
    bit_length,
    clip,
    convert,
    fill8,
    fill32,
    largest,
    load8,
    load16,
    load32,
    loader,
    maximum,
    minimum,
    pair_multiplier,
    scratch,
    shuffler,
    store,
    total,
    where_less,
)
from lfpcodec.errors import ModelError

WIDTH = 32
"""Units in each hidden layer. The second layer's last unit is CONSTANT, and carries the output bias."""
CONSTANT = 2
CATEGORIES = 40
"""A feature's value is below this."""
MAX_ALPHABET = 48
BATCH = 256
"""The model learns after each batch of at most this many symbols."""

EMBEDDING_BITS, HIDDEN_BITS, DENSE_BITS, OUTPUT_BITS = 8, 5, 10, 16
"""Fraction bits of the embeddings, the second layer's activations and the two layers' weights."""

Features = NDArray[np.uint8]
"""[symbols, features]"""


class SymbolRecorder(Protocol):
    """Collects training data."""

    def add_symbols(self, name: str, features: Features, symbols: Symbols) -> None:
        """Takes a model's contexts, with their symbols."""


_shorts32 = loader(32)
_multiply8, _multiply16 = pair_multiplier(8), pair_multiplier(16)
_interleave = shuffler([lane + half for lane in range(8) for half in (0, 8)])
_LANES = np.arange(MAX_ALPHABET, dtype=np.int32)
_SPARE_BITS = 4  # the last layer learns with this many more bits than it predicts with
_LOGIT_SHIFT = OUTPUT_BITS - _SPARE_BITS + HIDDEN_BITS - 8


class _Network(NamedTuple):
    """`lanes` is the alphabet rounded up to 8. Paired weights are [inputs / 2, outputs, 2]."""

    embeddings: NDArray[np.int16]  # [features, CATEGORIES, WIDTH]
    dense: NDArray[np.int16]  # paired
    bias: NDArray[np.int32]  # [WIDTH], with the rounding offset
    output: NDArray[np.int32]  # [WIDTH, lanes]; this one adapts
    paired_output: NDArray[np.int16]
    hidden: NDArray[np.int16]  # [BATCH, WIDTH], of the last batch
    errors: NDArray[np.int32]  # [BATCH, lanes]: the last batch's probabilities, out of 2**15
    counts: NDArray[np.float64]  # [BATCH, alphabet], for the range coder


def _paired(weights: NDArray[Any]) -> NDArray[np.int16]:
    return np.ascontiguousarray(weights.reshape(WIDTH // 2, 2, -1).transpose(0, 2, 1), np.int16)


@subroutine
def log_category(value: int) -> int:
    """A feature for a magnitude: exact up to 4, then two categories an octave."""
    if value < 4:
        return value
    length: int = bit_length(value)
    return min(2 * length - 2 + ((value >> (length - 2)) & 1), CATEGORIES - 1)


@subroutine
def _descend(output: NDArray[np.int32], at: int, gradient: Vector, rate: int) -> Vector:
    change = (((gradient + 128) >> 8) * rate + 32768) >> 16
    weights = clip(load8(output, at) - change, -(1 << 19), (1 << 19) - 1)
    store(output, at, weights)
    return weights >> _SPARE_BITS


@subroutine
def _learn(network: _Network, symbols: Symbols, rates: tuple[int, int]) -> None:
    """One step of gradient descent on the last layer. `rates` is as in `SymbolModel`.

    The step shrinks with the batch's energy, which bounds the curvature, so that learning can't diverge.
    """
    output, errors, hidden = network.output, network.errors, network.hidden
    lanes = output.shape[1]
    squares = fill32(0)
    for index in range(len(symbols)):
        errors[index, symbols[index]] -= 1 << 15
        squares += load32(hidden, index * WIDTH) * load32(hidden, index * WIDTH)
    rate = (1 << 30) // (rates[0] + (rates[1] * total(squares) >> 4))
    for lane in range(0, lanes, 8):
        for unit in range(0, WIDTH, 4):
            a = b = c = d = fill8(0)
            for index in range(len(symbols)):
                error = load8(errors, index * lanes + lane)
                a += error * hidden[index, unit]
                b += error * hidden[index, unit + 1]
                c += error * hidden[index, unit + 2]
                d += error * hidden[index, unit + 3]
            at = unit * lanes + lane
            pairs = _interleave(_descend(output, at, a, rate), _descend(output, at + lanes, b, rate))
            store(network.paired_output, at + lane, pairs)
            at += 2 * lanes
            pairs = _interleave(_descend(output, at, c, rate), _descend(output, at + lanes, d, rate))
            store(network.paired_output, at + lane, pairs)


@subroutine
def _hidden_layers(network: _Network, features: Features) -> None:
    first = scratch(WIDTH, np.int16)
    for index in range(len(features)):
        sums = _shorts32(network.embeddings, features[index, 0] * WIDTH)
        for feature in range(1, features.shape[1]):
            sums += _shorts32(network.embeddings, (feature * CATEGORIES + features[index, feature]) * WIDTH)
        store(first, 0, maximum(sums, 0))
        for lane in range(0, WIDTH, 16):
            second = load16(network.bias, lane)
            for unit in range(0, WIDTH, 2):
                second += _multiply16(network.dense, unit * WIDTH + 2 * lane, first, unit)
            second = second >> (EMBEDDING_BITS + DENSE_BITS - HIDDEN_BITS)
            store(network.hidden, index * WIDTH + lane, clip(second, 0, 255))


@subroutine
def _softmax(network: _Network, index: int) -> None:
    """Fills one row of `counts` and `errors`. Logits are base-2 logarithms, in 256ths."""
    lanes, alphabet = network.output.shape[1], network.counts.shape[1]
    values = scratch(MAX_ALPHABET, np.int32)
    peaks, sums = fill8(-(1 << 20)), fill8(0)
    for lane in range(0, lanes, 8):
        logits = fill8(0)
        for unit in range(0, WIDTH, 2):
            logits += _multiply8(network.paired_output, unit * lanes + 2 * lane, network.hidden, index * WIDTH + unit)
        logits = where_less(load8(_LANES, lane), alphabet, logits >> _LOGIT_SHIFT, -(1 << 20))
        store(values, lane, logits)
        peaks = maximum(peaks, logits)
    peaks = fill8(largest(peaks))
    for lane in range(0, lanes, 8):
        deficit = minimum(peaks - load8(values, lane), 30 << 8)
        fraction = deficit & 255  # 2**-fraction is a parabola here
        weights = (fill8(1 << 22) - fraction * (fill8(44032) - fraction * 44 >> 2)) >> (deficit >> 8)
        store(values, lane, weights)
        sums += weights
    spare = (1 << PRECISION) - alphabet
    scale = (spare << 24) // total(sums)
    for lane in range(0, lanes, 8):
        counts = convert(convert(load8(values, lane), np.int64) * scale >> 24, np.int32)
        store(network.errors, index * lanes + lane, counts >> (PRECISION - 15))
        store(network.counts, index * alphabet + lane, counts)  # the next row overwrites the excess
        spare -= total(counts)
    network.counts[index, 0] += spare


@direct
@kernel
def _advance(network: _Network, last_symbols: Symbols, rates: tuple[int, int], features: Features) -> None:
    """Learns from the last batch, then gives the distributions of the next."""
    if len(last_symbols):
        _learn(network, last_symbols, rates)
    _hidden_layers(network, features)
    for index in range(len(features)):
        _softmax(network, index)


class SymbolModel:
    """One kind of symbol's model, with what it has learned so far in a segment.

    `tables` holds NAME.embeddings, NAME.dense, NAME.output and NAME.rate. The last is an inertia and a damping:
    the learning rate is 1 / (inertia + damping / 16 * a batch's energy). A model that `tables` lacks starts from a
    uniform distribution and ignores its features, which is how training gets its first data.
    """

    def __init__(
        self,
        name: str,
        features: int,
        alphabet: int,
        tables: Mapping[str, NDArray[Any]],
        recorder: SymbolRecorder | None,
    ) -> None:
        self._name, self._recorder = name, recorder
        lanes = -(-alphabet // 8) * 8
        embeddings = np.zeros((features, CATEGORIES, WIDTH), np.int16)
        dense, output = np.zeros((WIDTH + 1, WIDTH), np.int32), np.zeros((WIDTH, lanes), np.int32)
        rates = np.array([64, 16])
        if f"{name}.rate" in tables:
            parts: dict[str, NDArray[Any]] = {
                "embeddings": embeddings,
                "dense": dense,
                "output": output[:, :alphabet],
                "rate": rates,
            }
            for part, out in parts.items():
                if np.shape(tables.get(f"{name}.{part}", 0)) != out.shape:
                    raise ModelError(f"the symbol model {name} doesn't fit this version of lfpcodec")
                out[:] = tables[f"{name}.{part}"]
        inertia, damping = rates.clip(1, 1 << 16).tolist()
        self._rates = (inertia << 10, damping)
        shift = EMBEDDING_BITS + DENSE_BITS - HIDDEN_BITS
        dense[:, -1], dense[-1, -1] = 0, CONSTANT << (EMBEDDING_BITS + DENSE_BITS)
        self._network = _Network(
            embeddings,
            _paired(dense[:-1]),
            dense[-1] + (1 << shift >> 1),
            output,
            _paired(output >> _SPARE_BITS),
            np.zeros((BATCH, WIDTH), np.int16),
            np.zeros((BATCH, lanes), np.int32),
            np.zeros((BATCH + 8, alphabet)),
        )
        self._last: Symbols = np.zeros(0, np.int32)

    def code(self, coder: RangeCoder, features: Features, symbols: Symbols) -> Symbols:
        """Codes one symbol for each row of features, and returns them."""
        count = len(features)
        if count > BATCH:
            starts = range(0, count, BATCH)
            return np.concatenate([self.code(coder, features[i : i + BATCH], symbols[i : i + BATCH]) for i in starts])
        if count == 0:
            return symbols
        _advance(self._network, self._last, self._rates, features)
        self._last = coder.categorical(symbols, self._network.counts[:count]).copy()
        if self._recorder:
            self._recorder.add_symbols(self._name, features.copy(), self._last)
        return self._last
