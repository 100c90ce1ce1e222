"""The torch executor. It holds integers in float32, where a valid network's sums are exact, so it suits a GPU."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lfpcodec.inference.network import (
    GATE_BITS,
    HIDDEN_SHIFT,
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


class Twin:
    """Runs a network on [batch, rows, columns, channels] arrays, on a torch device."""

    def __init__(self, network: Network, device: str = "cpu") -> None:
        self.network = network
        self._device = torch.device(device)
        self._constants = [
            {name: self._tensor(item) for name, item in vars(layer).items() if isinstance(item, np.ndarray)}
            for layer in network.layers
        ]

    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        formats = self.network.values
        values = [self._tensor(array).permute(0, 3, 1, 2) for array in inputs]
        for (number, layer), constants in zip(self.network.numbered_layers, self._constants, strict=True):
            codes = [values[source] for source in layer.sources]
            centred = [values[source] - formats[source].zero_point for source in layer.sources]
            match layer:
                case Convolution():
                    result = _convolve(layer, torch.cat(centred, dim=1), constants) + layer.zero_point
                case Addition():
                    result = centred[0] + centred[1] + layer.zero_point
                case Lookup():
                    result = constants["table"][codes[0].long()]
                case CellUpdate():
                    admit, forget, candidate, _ = codes[0].long().chunk(4, dim=1)
                    sigmoid, tanh = constants["sigmoid"], constants["tanh"]
                    result = _shift(sigmoid[forget] * codes[1] + sigmoid[admit] * tanh[candidate], GATE_BITS)
                case CellOutput():
                    gate = constants["sigmoid"][codes[0].long().chunk(4, dim=1)[3]]
                    entry = ((codes[1].long() >> SQUASH_SHIFT) + SQUASH_ENTRIES // 2).clamp(0, SQUASH_ENTRIES - 1)
                    result = _shift(gate * constants["tanh"][entry], HIDDEN_SHIFT) + 128
            limits = np.iinfo(formats[number].dtype)
            values.append(result.clamp(limits.min, limits.max))
        return tuple(values[n].permute(0, 2, 3, 1).cpu().numpy().astype(formats[n].dtype) for n in self.network.outputs)

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array.astype(np.float32)).to(self._device)


def _shift(values: Tensor, bits: int) -> Tensor:
    return torch.floor((values + (1 << bits >> 1)) / (1 << bits))


def _convolve(layer: Convolution, source: Tensor, constants: dict[str, Tensor]) -> Tensor:
    weight, bias = constants["weight"], constants["bias"]
    groups = len(weight) if layer.depthwise else 1
    # cuDNN and NNPACK may choose Winograd or FFT kernels, which round
    with torch.backends.cudnn.flags(enabled=False), torch.backends.nnpack.flags(enabled=False):
        total = functional.conv2d(source, weight, bias, layer.stride, weight.shape[-1] // 2, groups=groups)
    scale = torch.from_numpy(np.ldexp(np.float32(1), -layer.shift)).to(source.device)
    return torch.round(total * scale[:, None, None])
