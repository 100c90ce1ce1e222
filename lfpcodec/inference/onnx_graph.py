"""Writes a run of convolutions and additions as an ONNX model.

Importing `onnx` takes about a second, so the few protobuf fields are written here. Their numbers are onnx.proto's.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lfpcodec.fields import blob, varint
from lfpcodec.inference.network import Addition, Array, Convolution, Network

_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7}
_CONTRIBUTED = "com.microsoft"

# onnxruntime's direct convolution needs channel counts that are multiples of these. Padding beats its fallback.
_INPUT_MULTIPLE, _OUTPUT_MULTIPLE = 4, 16


def write_onnx(network: Network, numbers: Sequence[int], inputs: Sequence[int], outputs: Sequence[int]) -> bytes:
    """The layers that compute the values `numbers`. Values are named by their number, and stay channels-last."""
    graph = _Graph(network)
    for number in numbers:
        layer = network.layers[number - len(network.inputs)]
        if isinstance(layer, Convolution):
            graph.convolve(number, layer)
        elif isinstance(layer, Addition):
            graph.add(number, layer)
    uint8 = _field(2, _field(1, _field(1, _TYPES["uint8"])))
    for place, ports in ((11, inputs), (12, outputs)):
        graph.fields += [_field(place, _field(1, str(port)) + uint8) for port in ports]
    opsets = _field(8, _field(2, 17)) + _field(8, _field(1, _CONTRIBUTED) + _field(2, 1))
    return _field(1, 8) + _field(7, b"".join(graph.fields)) + opsets


class _Graph:
    def __init__(self, network: Network) -> None:
        self.values = network.values
        self.fields = [_field(2, "network")]

    def convolve(self, number: int, layer: Convolution) -> None:
        outputs, inputs, kernel, _ = layer.weight.shape
        extra_inputs = 0 if layer.depthwise else -inputs % _INPUT_MULTIPLE
        extra_outputs = 0 if layer.depthwise else -outputs % _OUTPUT_MULTIPLE
        source = str(layer.sources[0])
        if len(layer.sources) > 1:
            source = self._node("Concat", [str(s) for s in layer.sources], f"{number}joined", axis=3)
        if extra_inputs:
            source = self._node("Pad", [source, self._constant(np.array([0] * 7 + [extra_inputs]))], f"{number}padded")
        weights = [
            np.pad(layer.weight, ((0, extra_outputs), (0, extra_inputs), (0, 0), (0, 0))),
            np.ldexp(np.float32(1), -np.pad(layer.shift, (0, extra_outputs))),
            np.zeros(outputs + extra_outputs, np.int8),
        ]
        arguments = [source, *self._format(layer.sources[0]), *map(self._constant, weights), *self._format(number)]
        result = self._node(
            "QLinearConv",
            [*arguments, self._constant(np.pad(layer.bias, (0, extra_outputs)))],
            f"{number}wide" if extra_outputs else str(number),
            channels_last=1,
            group=outputs if layer.depthwise else 1,
            pads=[kernel // 2] * 4,
            strides=[layer.stride] * 2,
        )
        if extra_outputs:
            self._node("Slice", [result, *(self._constant(np.array([n])) for n in (0, outputs, 3))], str(number))

    def add(self, number: int, layer: Addition) -> None:
        terms = [name for source in layer.sources for name in (str(source), *self._format(source))]
        self._node("QLinearAdd", [*terms, *self._format(number)], str(number))

    def _format(self, number: int) -> list[str]:
        """A value's scale and zero point. Every scale is 1: other ratios add differently on x86 and Arm."""
        zero_point = np.array(self.values[number].zero_point, np.uint8)
        return [self._constant(np.array(1, np.float32)), self._constant(zero_point)]

    def _constant(self, array: Array) -> str:
        name = f"constant{len(self.fields)}"
        shape = b"".join(_field(1, size) for size in array.shape)
        data = array.astype(array.dtype.newbyteorder("<")).tobytes()
        self.fields.append(_field(5, shape + _field(2, _TYPES[array.dtype.name]) + _field(8, name) + _field(9, data)))
        return name

    def _node(self, operator: str, inputs: Sequence[str], output: str, **attributes: int | list[int]) -> str:
        fields = [*(_field(1, name) for name in inputs), _field(2, output), _field(4, operator)]
        for name, setting in attributes.items():
            if isinstance(setting, int):
                body = _field(3, setting) + _field(20, 2)
            else:
                body = b"".join(_field(8, item) for item in setting) + _field(20, 7)
            fields.append(_field(5, _field(1, name) + body))
        if operator.startswith("QLinear"):
            fields.append(_field(7, _CONTRIBUTED))
        self.fields.append(_field(1, b"".join(fields)))
        return output


def _field(number: int, content: int | str | bytes) -> bytes:
    if isinstance(content, int):
        return varint(number << 3, content)
    return varint(number << 3 | 2) + blob(content.encode() if isinstance(content, str) else content)
