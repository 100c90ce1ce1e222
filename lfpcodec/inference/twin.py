"""The torch executor. It holds integers in float32, where a valid network's sums are exact, so it suits a GPU."""

from __future__ import annotations

from threading import Lock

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

_BACKEND_FLAGS = Lock()
"""They are the whole process's, so one thread would restore them under another."""


class Twin:
    """Runs a network on [batch, rows, columns, channels] arrays, on a torch device."""

    def __init__(self, network: Network, device: torch.device | str = "cpu") -> None:
        self.network = network
        self._device = torch.device(device)
        self._last_use = network.last_uses
        self._constants = [
            {name: self._tensor(item) for name, item in vars(layer).items() if isinstance(item, np.ndarray)}
            for layer in network.layers
        ]
        for layer, constants in zip(network.layers, self._constants, strict=True):
            if isinstance(layer, Convolution):
                constants["scale"] = self._tensor(np.ldexp(np.float32(1), -layer.shift))

    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        formats = self.network.values
        values = {number: self._tensor(array).permute(0, 3, 1, 2) for number, array in enumerate(inputs)}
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
            values = {n: value for n, value in values.items() if self._last_use.get(n, 0) > number}
            values[number] = result.clamp(limits.min, limits.max)
        results = (values[n].to(torch.int16 if formats[n].cell else torch.uint8) for n in self.network.outputs)
        return tuple(result.permute(0, 2, 3, 1).contiguous().cpu().numpy() for result in results)

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array.copy()).to(self._device).float()


def _shift(values: Tensor, bits: int) -> Tensor:
    return torch.floor((values + (1 << bits >> 1)) / (1 << bits))


def _convolve(layer: Convolution, source: Tensor, constants: dict[str, Tensor]) -> Tensor:
    weight, bias = constants["weight"], constants["bias"]
    groups = len(weight) if layer.depthwise else 1
    # cuDNN and NNPACK may choose Winograd or FFT kernels, which round, as would a caller's autocast
    with (
        _BACKEND_FLAGS,
        torch.backends.cudnn.flags(enabled=False),
        torch.backends.nnpack.flags(enabled=False),
        torch.autocast(source.device.type, enabled=False),
    ):
        total = functional.conv2d(source, weight, bias, layer.stride, weight.shape[-1] // 2, groups=groups)
    return torch.round(total * constants["scale"][:, None, None])
