"""Learned symbol distributions: a small integer network whose last layer keeps learning from what it codes.

A symbol's context is a row of features, each a small category. The first layer adds one learned vector for each
feature's value, a dense layer follows, and the last gives the logits of a softmax.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.entropy.range_coder import PRECISION, Counts, RangeCoder, Symbols
from lfpcodec.errors import ModelError
from lfpcodec.kernels.direct import direct
from lfpcodec.kernels.jit import brief_kernel, subroutine
from lfpcodec.kernels.simd import (
    Vector,
    bit_length,
    clip,
    convert,
    fill8,
    fill32,
    flatten,
    float_bits,
    largest,
    load8,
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

WIDTH = 32
"""Units in each hidden layer. The second layer's last unit is CONSTANT, and carries the output bias."""
CONSTANT = 2
CATEGORIES = 40
"""A feature's value is below this."""
MAX_ALPHABET = 48
BATCH = 256
"""The model learns after each batch of at most this many symbols."""
SLOWEST = 1 << 16
"""The most inertia and damping, with which a model all but stops learning."""

EMBEDDING_BITS, HIDDEN_BITS, DENSE_BITS, OUTPUT_BITS = 8, 5, 10, 16
"""Fraction bits of the embeddings, the second layer's activations and the two layers' weights."""

Features = NDArray[np.uint8]
"""[symbols, features]"""


class SymbolRecorder(Protocol):
    """Collects training data."""

    def add_symbols(self, name: str, features: Features, symbols: Symbols) -> None:
        """Takes a model's contexts, with their symbols."""


_shorts32 = loader(32)
_multiply8, _multiply32 = pair_multiplier(8), pair_multiplier(32)
_interleave = shuffler([lane + half for lane in range(8) for half in (0, 8)])
_LANES = np.arange(MAX_ALPHABET, dtype=np.int32)
_DENSE_SIZE, _BATCH_UNITS = WIDTH * WIDTH, BATCH * WIDTH
_SPARE_BITS = 4  # the last layer learns with this many more bits than it predicts with
_LOGIT_SHIFT = OUTPUT_BITS - _SPARE_BITS + HIDDEN_BITS - 8


class Network(NamedTuple):
    """`lanes` is the alphabet rounded up to 8. Paired weights are [inputs / 2, outputs, 2]."""

    embeddings: NDArray[np.int16]  # [features, CATEGORIES, WIDTH]
    paired: NDArray[np.int16]  # the dense layer, then the last
    bias: NDArray[np.int32]  # [WIDTH], with the rounding offset
    output: NDArray[np.int32]  # [WIDTH, lanes]; this one adapts
    batch: NDArray[np.int32]  # [BATCH, WIDTH + lanes]: the last batch's activations, and probabilities out of 2**15
    alphabet: int
    inertia: int
    damping: int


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
def log_categories(values: Vector) -> Vector:
    """`log_category` of each lane, for values under 2**24."""
    return where_less(values, 2, values, minimum((float_bits(convert(values, np.float32)) >> 22) - 254, CATEGORIES - 1))


@subroutine
def _descend(output: NDArray[np.int32], at: int, gradient: Vector, rate: int) -> Vector:
    change = (((gradient + 128) >> 8) * rate + 32768) >> 16
    weights = clip(load8(output, at) - change, -(1 << 19), (1 << 19) - 1)
    store(output, at, weights)
    return weights >> _SPARE_BITS


@subroutine
def learn(network: Network, symbols: Symbols) -> None:
    """One step of gradient descent on the last layer, given the symbols of the last batch.

    The step shrinks with the batch's energy, which bounds the curvature, so that learning can't diverge.
    """
    output, batch, stride = network.output, flatten(network.batch), network.batch.shape[1]
    lanes, squares = output.shape[1], fill32(0)
    for index in range(len(symbols)):
        batch[np.uint64(index * stride + WIDTH + symbols[index])] -= 1 << 15
        squares += load32(batch, index * stride) * load32(batch, index * stride)
    rate = (1 << 30) // (network.inertia + (network.damping * total(squares) >> 4))
    for lane in range(0, lanes, 8):
        for unit in range(0, WIDTH, 4):
            a = b = c = d = fill8(0)
            for at in range(0, len(symbols) * stride, stride):
                error, units = load8(batch, at + WIDTH + lane), np.uint64(at + unit)
                a += error * batch[units]
                b += error * batch[units + np.uint64(1)]
                c += error * batch[units + np.uint64(2)]
                d += error * batch[units + np.uint64(3)]
            at = unit * lanes + lane
            pairs = _interleave(_descend(output, at, a, rate), _descend(output, at + lanes, b, rate))
            store(network.paired, _DENSE_SIZE + at + lane, pairs)
            at += 2 * lanes
            pairs = _interleave(_descend(output, at, c, rate), _descend(output, at + lanes, d, rate))
            store(network.paired, _DENSE_SIZE + at + lane, pairs)


@subroutine
def _logits(network: Network, features: Features) -> None:
    """Fills `batch` with activations and logits, which are base-2 logarithms in 256ths."""
    units, batch, lanes = scratch(_BATCH_UNITS, np.int16), network.batch, network.output.shape[1]
    count, values = features.shape[1], flatten(features)
    for index in range(len(features)):
        sums = _shorts32(network.embeddings, values[np.uint64(index * count)] * WIDTH)
        for feature in range(1, count):
            category = feature * CATEGORIES + values[np.uint64(index * count + feature)]
            sums += _shorts32(network.embeddings, category * WIDTH)
        store(units, index * WIDTH, maximum(sums, 0))
    for index in range(len(features)):
        second = load32(network.bias, 0)
        for unit in range(0, WIDTH, 2):
            second += _multiply32(network.paired, unit * WIDTH, units, index * WIDTH + unit)
        second = clip(second >> (EMBEDDING_BITS + DENSE_BITS - HIDDEN_BITS), 0, 255)
        store(units, index * WIDTH, second)
        store(batch, index * batch.shape[1], second)
    for lane in range(0, lanes, 8):
        for index in range(len(features)):
            logits = fill8(0)
            for unit in range(0, WIDTH, 2):
                at = _DENSE_SIZE + unit * lanes + 2 * lane
                logits += _multiply8(network.paired, at, units, index * WIDTH + unit)
            logits = where_less(load8(_LANES, lane), network.alphabet, logits >> _LOGIT_SHIFT, -(1 << 20))
            store(batch, index * batch.shape[1] + WIDTH + lane, logits)


@subroutine
def predict(network: Network, features: Features, counts: Counts) -> None:
    """Writes a row of `counts` for each of at most BATCH rows of features. `counts` needs 8 rows to spare."""
    _logits(network, features)
    batch, stride, alphabet = network.batch, network.batch.shape[1], network.alphabet
    scales, spare = scratch(BATCH, np.int32), (1 << PRECISION) - alphabet
    for index in range(len(features)):
        first, end = index * stride + WIDTH, (index + 1) * stride
        peaks, sums = load8(batch, first), fill8(0)
        for at in range(first + 8, end, 8):
            peaks = maximum(peaks, load8(batch, at))
        peaks = fill8(largest(peaks))
        for at in range(first, end, 8):
            deficit = minimum(peaks - load8(batch, at), 16 << 8)
            fraction = deficit & 255  # 2**-fraction is a parabola here
            weights = (fill8(1 << 22) - fraction * (fill8(44032) - fraction * 44 >> 2)) >> (deficit >> 8) >> 7
            store(batch, at, weights)
            sums += weights
        scales[index] = (spare << 7) // total(sums)
    for index in range(len(features)):
        first, sums = index * stride + WIDTH, fill8(0)
        for lane in range(0, stride - WIDTH, 8):
            shares = load8(batch, first + lane) * scales[index] >> 7
            store(batch, first + lane, shares >> (PRECISION - 15))
            store(counts, index * alphabet + lane, shares)  # the next row overwrites the excess
            sums += shares
        counts[index, 0] += spare - total(sums)


@direct
@brief_kernel
def _advance(network: Network, last_symbols: Symbols, features: Features, counts: Counts) -> None:
    if len(last_symbols):
        learn(network, last_symbols)
    predict(network, features, counts)


class SymbolModel:
    """One kind of symbol's model, with what it has learned so far in a segment.

    `tables` holds NAME.embeddings, NAME.dense, NAME.output and NAME.rate. The last is an inertia and a damping:
    the learning rate is 1 / (inertia + damping / 16 * a batch's energy). With no tables at all, it starts from
    a uniform distribution and ignores its features, which is how training gets its first data.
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
        if tables:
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
        inertia, damping = rates.clip(1, SLOWEST).tolist()
        shift = EMBEDDING_BITS + DENSE_BITS - HIDDEN_BITS
        dense[:, -1], dense[-1, -1] = 0, CONSTANT << (EMBEDDING_BITS + DENSE_BITS)
        paired = np.concatenate([_paired(dense[:-1]), _paired(output >> _SPARE_BITS)], axis=None)
        bias, batch = dense[-1] + (1 << shift >> 1), np.zeros((BATCH, WIDTH + lanes), np.int32)
        self.network = Network(embeddings, paired, bias, output, batch, alphabet, inertia << 10, damping)
        self._counts = np.zeros((BATCH + 8, alphabet))
        self._last: Symbols = np.zeros(0, np.int32)

    def code(self, coder: RangeCoder, features: Features, symbols: Symbols) -> Symbols:
        """Codes one symbol for each row of features, and returns them."""
        count = len(features)
        if count > BATCH:
            starts = range(0, count, BATCH)
            return np.concatenate([self.code(coder, features[i : i + BATCH], symbols[i : i + BATCH]) for i in starts])
        if count == 0:
            return symbols
        _advance(self.network, self._last, features, self._counts)
        self._last = self.code_predicted(coder, features, symbols, self._counts[:count]).copy()
        return self._last

    def code_predicted(self, coder: RangeCoder, features: Features, symbols: Symbols, counts: Counts) -> Symbols:
        """As `code`, for a caller whose own kernel runs `predict` and `learn`."""
        symbols = coder.categorical(symbols, counts)
        if self._recorder:
            self._recorder.add_symbols(self._name, features.copy(), symbols.copy())
        return symbols
