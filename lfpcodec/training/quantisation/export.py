"""Turns a calibrated module into an integer network. `layers.py` shows the whole route."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lfpcodec.errors import ModelError
from lfpcodec.inference import network
from lfpcodec.inference.network import CELL_BITS, GATE_BITS, SQUASH_ENTRIES, SQUASH_SHIFT, Array, Layer, Network, Value
from lfpcodec.training.layers import CellOutput, CellUpdate, Conv, JointConv
from lfpcodec.training.quantisation.quantised import Quantised


@torch.no_grad()
def export(quantised: Quantised) -> Network:
    """The network that takes and returns the codes of `quantised`'s formats, with channels last."""
    if not quantised.formats:
        raise ValueError("calibrate a Quantised module before exporting it")
    if not all(parameter.isfinite().all() for parameter in quantised.parameters()):
        raise ModelError("the weights aren't finite: training has diverged")
    formats = zip(quantised.input_channels, quantised.formats, strict=False)
    inputs = tuple(Value(channels, format.zero_point, format.cell) for channels, format in formats)
    layers = tuple(_layer(quantised, number) for number in range(len(inputs), len(quantised.formats)))
    return Network(inputs, layers, tuple(quantised.outputs))


def count_parameters(networks: Iterable[Network]) -> int:
    layers = (layer for each in networks for layer in each.layers if isinstance(layer, network.Convolution))
    return sum(layer.weight.size + layer.bias.size for layer in layers)


def _layer(quantised: Quantised, number: int) -> Layer:
    layer, sources = quantised.steps[number - quantised.input_count]
    source, result = quantised.formats[sources[0]], quantised.formats[number]
    if layer is None:
        return network.Addition(sources, result.zero_point)
    if isinstance(layer, Conv | JointConv):
        weight, bias, bits = quantised.integer_weights(number, layer)
        shift = bits + source.fraction_bits - result.fraction_bits
        shape = layer if isinstance(layer, Conv) else layer.input
        arrays = _array(weight, np.int8), _array(bias, np.int32), _array(shift, np.int8)
        return network.Convolution(sources, *arrays, result.zero_point, shape.stride[0], shape.groups > 1)
    levels = (torch.arange(256) - source.zero_point) / 2.0**source.fraction_bits
    sigmoid = _table(torch.sigmoid, levels, GATE_BITS)
    if isinstance(layer, CellUpdate):
        return network.CellUpdate(sources, sigmoid, _table(torch.tanh, levels, CELL_BITS))
    if isinstance(layer, CellOutput):
        middles = (torch.arange(SQUASH_ENTRIES) - SQUASH_ENTRIES // 2 + 0.5) / (1 << (CELL_BITS - SQUASH_SHIFT))
        return network.CellOutput(sources, sigmoid, _table(torch.tanh, middles, CELL_BITS))
    codes = result.round(layer(levels)) * 2.0**result.fraction_bits + result.zero_point
    return network.Lookup(sources, _array(codes, np.uint8), result.zero_point)


def _table(function: Callable[[Tensor], Tensor], levels: Tensor, fraction_bits: int) -> Array:
    return _array((function(levels) * (1 << fraction_bits) + 0.5).floor(), np.int16)


def _array(tensor: Tensor, dtype: type[Any]) -> Array:
    """Saturates, so that the network's own checks see a value that is out of range."""
    limits = np.iinfo(dtype)
    return np.array(np.clip(tensor.cpu().double().numpy(), limits.min, limits.max), dtype, order="C")
