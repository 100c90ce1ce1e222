"""An integer network: a short list of layers over [batch, rows, columns, channels] arrays, and the rules it obeys.

Values are numbered: first the inputs, then each layer's result. A value is uint8 and stands for its code minus its
zero point. The one exception is an LSTM cell, which is int16. A network that can be constructed is valid, and every
executor computes the same integers for it.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import ModelError

MAX_WEIGHT = 64
"""AVX2 adds pairs of products in 16 bits, and saturates above this."""

MAX_SUM = 1 << 24
"""Sums below this are exact in float32."""

MIN_SHIFT, MAX_SHIFT = -8, 30
MAX_CHANNELS = 2048
MAX_LAYERS = 256
MAX_PORTS = 16
MAX_STRIDE = 64
MAX_REACH = 256

GATE_BITS = 8
CELL_BITS = 11
SQUASH_ENTRIES = 1024
SQUASH_SHIFT = 4
HIDDEN_SHIFT = GATE_BITS + CELL_BITS - 7

Array = NDArray[Any]


@dataclass(frozen=True)
class Value:
    """`stride` is the input pixels per sample, and `reach` how many input pixels away can affect a sample."""

    channels: int
    zero_point: int = 128
    cell: bool = False
    stride: int = 1
    reach: int = 0

    @property
    def dtype(self) -> type[np.int16 | np.uint8]:
        return np.int16 if self.cell else np.uint8


@dataclass(frozen=True, eq=False)
class Convolution:
    """clip(round_half_even((sum + bias) / 2**shift) + zero_point) over the sources' channels, joined in order.

    `weight` is int8 [outputs, inputs, kernel, kernel], with 1 input if `depthwise`. `bias` is int32 and `shift` int8,
    one for each output. The source is padded with its zero point. A `zero_point` of 0 makes the clip a ReLU.
    """

    sources: tuple[int, ...]
    weight: NDArray[np.int8]
    bias: NDArray[np.int32]
    shift: NDArray[np.int8]
    zero_point: int
    stride: int = 1
    depthwise: bool = False

    def result(self, *sources: Value) -> Value:
        _require(isinstance(self.weight, np.ndarray) and self.weight.ndim == 4, "weights need four axes")
        outputs, _, kernel, _ = self.weight.shape
        inputs, first = sum(source.channels for source in sources), sources[0]
        _require(kernel in (1, 3, 5) and _is_integer(self.stride, 1, 2), "kernels are 1, 3 or 5, and strides 1 or 2")
        _require(isinstance(self.depthwise, bool) and (inputs == outputs or not self.depthwise), "bad depthwise layer")
        _require(all(not s.cell and s.zero_point == first.zero_point for s in sources), "sources differ in format")
        _require_array(self.weight, np.int8, (outputs, 1 if self.depthwise else inputs, kernel, kernel), MAX_WEIGHT)
        _require_array(self.bias, np.int32, (outputs,), MAX_SUM)
        _require_array(self.shift, np.int8, (outputs,), MAX_SHIFT, MIN_SHIFT)
        largest = 255 * np.abs(self.weight).sum(axis=(1, 2, 3), dtype=np.int64) + np.abs(self.bias)
        _require(largest.max() < MAX_SUM, "a sum can reach 2**24")
        reach = _reach(sources) + kernel // 2 * first.stride
        return Value(outputs, self.zero_point, False, first.stride * self.stride, reach)


@dataclass(frozen=True, eq=False)
class Addition:
    """clip(first + second + zero_point), where each source has had its own zero point taken off."""

    sources: tuple[int, ...]
    zero_point: int

    def result(self, first: Value, second: Value) -> Value:
        _require(first.channels == second.channels and not first.cell and not second.cell, "terms differ in format")
        return Value(first.channels, self.zero_point, False, first.stride, _reach((first, second)))


@dataclass(frozen=True, eq=False)
class Lookup:
    """table[code], with a uint8 table of 256 entries."""

    sources: tuple[int, ...]
    table: NDArray[np.uint8]
    zero_point: int

    def result(self, source: Value) -> Value:
        _require(not source.cell, "a table can't take a cell")
        _require_array(self.table, np.uint8, (256,), 255)
        return Value(source.channels, self.zero_point, False, source.stride, source.reach)


@dataclass(frozen=True, eq=False)
class CellUpdate:
    """An LSTM's next cell, from its gates (input, forget, candidate, output) and its cell.

    clip((sigmoid[forget] * cell + sigmoid[input] * tanh[candidate] + 128) >> 8). `sigmoid` has `GATE_BITS` fraction
    bits; `tanh` and the cell have `CELL_BITS`.
    """

    sources: tuple[int, ...]
    sigmoid: NDArray[np.int16]
    tanh: NDArray[np.int16]

    def result(self, gates: Value, cell: Value) -> Value:
        _require_gates(gates, cell, self.sigmoid)
        _require_array(self.tanh, np.int16, (256,), 1 << CELL_BITS)
        return Value(cell.channels, 0, True, cell.stride, _reach((gates, cell)))


@dataclass(frozen=True, eq=False)
class CellOutput:
    """An LSTM's hidden state, with 7 fraction bits and zero point 128, from its gates and its updated cell.

    clip(((sigmoid[output] * tanh[clip((cell >> 4) + 512)] + 2048) >> 12) + 128), with `SQUASH_ENTRIES` in `tanh`.
    """

    sources: tuple[int, ...]
    sigmoid: NDArray[np.int16]
    tanh: NDArray[np.int16]

    def result(self, gates: Value, cell: Value) -> Value:
        _require_gates(gates, cell, self.sigmoid)
        _require_array(self.tanh, np.int16, (SQUASH_ENTRIES,), 1 << CELL_BITS)
        return Value(cell.channels, 128, False, cell.stride, _reach((gates, cell)))


Layer = Convolution | Addition | Lookup | CellUpdate | CellOutput


@dataclass(frozen=True, eq=False)
class Network:
    """All inputs have one size. `outputs` are the numbers of layers' results, and `values` describes every value."""

    inputs: tuple[Value, ...]
    layers: tuple[Layer, ...]
    outputs: tuple[int, ...]
    values: tuple[Value, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        _require(1 <= len(self.layers) <= MAX_LAYERS, f"it needs 1 to {MAX_LAYERS} layers")
        ports = (len(self.inputs), len(self.outputs))
        _require(min(ports) >= 1 and max(ports) <= MAX_PORTS, f"it needs 1 to {MAX_PORTS} inputs and outputs")
        values = [_checked(value) for value in self.inputs]
        _require(all((value.stride, value.reach) == (1, 0) for value in values), "inputs are at full size")
        for layer in self.layers:
            count = 1 if isinstance(layer, Lookup) else 2
            _require(1 <= len(layer.sources) <= 2, "a layer takes one or two values")
            _require(isinstance(layer, Convolution) or len(layer.sources) == count, "a layer has the wrong sources")
            _require(all(_is_integer(s, 0, len(values) - 1) for s in layer.sources), "a source isn't computed yet")
            sources = [values[source] for source in layer.sources]
            _require(len({source.stride for source in sources}) == 1, "a layer's sources differ in size")
            values.append(_checked(layer.result(*sources)))
        _require(all(_is_integer(o, len(self.inputs), len(values) - 1) for o in self.outputs), "bad output number")
        _require(len(set(self.outputs)) == len(self.outputs), "an output is repeated")
        used = {source for layer in self.layers for source in layer.sources} | set(self.outputs)
        _require(used.issuperset(range(len(self.inputs), len(values))), "a layer's result is never used")
        object.__setattr__(self, "values", tuple(values))

    @property
    def numbered_layers(self) -> list[tuple[int, Layer]]:
        """Each layer with the number of its result."""
        return list(enumerate(self.layers, len(self.inputs)))

    @property
    def last_uses(self) -> dict[int, int]:
        """The number of the last layer that reads each value. An output's is past the last layer."""
        uses = {source: number for number, layer in self.numbered_layers for source in layer.sources}
        return uses | dict.fromkeys(self.outputs, len(self.values))

    @property
    def multiply_adds(self) -> float:
        """The convolutions' work for each input pixel."""
        return sum(
            layer.weight.size / self.values[number].stride ** 2
            for number, layer in self.numbered_layers
            if isinstance(layer, Convolution)
        )


def _reach(sources: tuple[Value, ...]) -> int:
    return max(source.reach for source in sources)


def _is_integer(number: object, low: int, high: int) -> bool:
    return type(number) is int and low <= number <= high


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ModelError(f"invalid network: {fault}")


def _checked(value: Value) -> Value:
    _require(_is_integer(value.channels, 1, MAX_CHANNELS), f"a value needs 1 to {MAX_CHANNELS} channels")
    _require(_is_integer(value.zero_point, 0, 255) and isinstance(value.cell, bool), "a value has a bad format")
    _require(_is_integer(value.stride, 1, MAX_STRIDE), f"it shrinks its input more than {MAX_STRIDE} times")
    _require(_is_integer(value.reach, 0, MAX_REACH), f"it looks further than {MAX_REACH} pixels")
    return value


def _require_array(array: Array, dtype: type[Any], shape: tuple[int, ...], high: int, low: int | None = None) -> None:
    low = -high if low is None else low
    fits = isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == shape and array.size
    _require(fits, f"an array isn't {dtype.__name__} of shape {shape}")
    _require(low <= int(array.min()) and int(array.max()) <= high, f"an array has values outside {low} to {high}")


def _require_gates(gates: Value, cell: Value, sigmoid: Array) -> None:
    _require(cell.cell and not gates.cell and gates.channels == 4 * cell.channels, "a cell needs four gates")
    _require_array(sigmoid, np.int16, (256,), 1 << GATE_BITS, 0)
