"""Rounds a convolution's weights one at a time, while those not yet rounded make up for the error.

Nearest rounding loses many small weights that share an output channel's scale with one large one, and tuning at a low
rate can't bring them back. Neighbouring inputs are so alike that other weights can stand in for them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from lfpcodec.inference.network import MAX_WEIGHT
from lfpcodec.training.layers import Conv, JointConv
from lfpcodec.training.quantisation.quantised import Quantised

_LIMIT = MAX_WEIGHT - 1
"""A weight that tuning took past the limit would halve its whole channel's precision."""
_DAMPING = 1e-3
_PATCH_STEP = 5
"""One patch in this many is enough to estimate how the inputs go together."""


@torch.no_grad()
def round_together(quantised: Quantised, batches: Iterable[Sequence[Tensor]]) -> None:
    """Moves a calibrated module's weights to the integers that change its layers least on these inputs."""
    layers = {
        number: (layer, sources)
        for number, (layer, sources) in enumerate(quantised.steps, quantised.input_count)
        if isinstance(layer, Conv | JointConv) and _parts(layer)[0].groups == 1
    }
    products: dict[int, Tensor] = {}
    for batch in batches:
        values = quantised.compute(batch, range(len(quantised.formats)))
        for number, (layer, sources) in layers.items():
            patches = _patches(torch.cat([values[source] for source in sources], dim=1), _parts(layer)[0])
            products[number] = patches.T @ patches + products.get(number, 0)
    for number, (layer, _) in layers.items():
        first, *_ = parts = _parts(layer)
        assert first.bias is not None
        scale = quantised.integer_weights(number, layer).fraction_bits.exp2()[:, None] * first.gain
        tensors = [*(part.weight for part in parts), first.bias]
        joined = torch.cat([tensor.reshape(len(tensor), -1) for tensor in tensors], dim=1)
        rounded = _round(joined * scale, products[number]) / scale
        for tensor, piece in zip(
            tensors, torch.split(rounded, [each[0].numel() for each in tensors], dim=1), strict=True
        ):
            tensor.copy_(piece.reshape(tensor.shape))


def _parts(layer: Conv | JointConv) -> list[Conv]:
    return [layer] if isinstance(layer, Conv) else [layer.input, layer.state]


def _patches(inputs: Tensor, layer: Conv) -> Tensor:
    """[count, weights + 1]: what the layer multiplies its weights and its bias by."""
    patches = functional.unfold(inputs, layer.kernel_size, 1, layer.kernel_size[0] // 2, layer.stride)
    return functional.pad(patches.transpose(1, 2).flatten(0, 1)[::_PATCH_STEP], (0, 1), value=1)


def _round(weight: Tensor, products: Tensor) -> Tensor:
    """`weight` is [outputs, inputs + 1] in integer steps. The last column is the bias, which is left unrounded."""
    products = products.double()
    products.diagonal().add_(_DAMPING * products.diagonal().mean())
    shares = torch.linalg.cholesky(torch.linalg.inv(products), upper=True)
    shares = (shares / shares.diagonal()[:, None]).float()
    columns = weight.T.contiguous()
    for index, column in enumerate(columns[:-1]):
        nearest = column.round().clamp(-_LIMIT, _LIMIT)
        columns[index + 1 :].addr_(shares[index, index + 1 :], nearest - column)
        column.copy_(nearest)
    return columns.T
