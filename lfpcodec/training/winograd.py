"""A 3x3 float32 convolution and its gradients by Winograd's F(4x4, 3x3), which needs a quarter of the multiplies.

Each 6x6 window becomes a tile of 36 numbers a channel. Between tiles the convolution is 36 matrix products.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import filler, flatten, loader, scratch, store

LANES = 16
MOST_THREADS = 4
"""The transforms run on one thread, so more threads than this are left to torch's own convolution."""

_Floats = NDArray[np.float32]

_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    np.float32,
)
_OUTPUT = np.zeros((6, 6), np.float32)
"""Its first and last rows are empty, since a tile's outputs are the middle 4x4 of its window."""
_OUTPUT[1:5] = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
_TAPS = torch.tensor([[6.0, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_WEIGHTS = torch.kron(_TAPS, _TAPS)

_load, _fill = loader(LANES), filler(LANES, numba.float32)


def suits(source: Tensor, weight: Tensor) -> bool:
    """Whether `convolve` takes these, and trains faster than torch would."""
    outputs, inputs, *shape = weight.shape
    return (
        source.is_cpu
        and torch.is_grad_enabled()
        and not torch.is_autocast_enabled("cpu")
        and torch.get_num_threads() <= MOST_THREADS
        and source.dtype == torch.float32
        and shape == [3, 3]
        and inputs == source.shape[1]
        and inputs % LANES == outputs % LANES == 0
        and min(inputs, outputs) > LANES
    )


def convolve(source: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """As `conv2d` with a padding of 1, to within rounding."""
    weights = (_WEIGHTS @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(36, weight.shape[1], -1)
    output: Tensor = _Convolution.apply(source, weights, bias)  # type: ignore[no-untyped-call]
    return output


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, source: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        tiles = _to_tiles(source, _INPUT)
        context.save_for_backward(tiles, weights)
        return _from_tiles(_multiply(tiles, weights), _OUTPUT, source, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        (gradient,), (tiles, weights) = gradients, context.saved_tensors
        errors, back = _to_tiles(gradient, _OUTPUT.T.copy()), None
        if context.needs_input_grad[0]:
            back = _from_tiles(_multiply(errors, weights.mT), _INPUT.T.copy(), gradient, torch.zeros(tiles.shape[2]))
        # Element 7 of an error tile is the sum of its 4x4 samples.
        return back, tiles.mT @ errors, errors[7].sum(dim=0)


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    product = torch.empty(left.shape[1], 36, right.shape[2]).transpose(0, 1)
    return torch.bmm(left, right, out=product)


def _to_tiles(planes: Tensor, matrix: _Floats) -> Tensor:
    """[batch, channels, rows, columns] to [36, tiles, channels]."""
    batch, channels, rows, columns = planes.shape
    tiles = torch.empty(batch * -(-rows // 4) * -(-columns // 4), 36, channels)
    _gather(planes.detach().permute(0, 2, 3, 1).contiguous().numpy(), matrix, tiles.numpy())
    return tiles.transpose(0, 1)


def _from_tiles(tiles: Tensor, matrix: _Floats, like: Tensor, start: Tensor) -> Tensor:
    """The sum of `start`, which has a value a channel, and the tiles' windows."""
    planes = torch.empty(len(like), len(start), *like.shape[2:], memory_format=torch.channels_last)
    planes.copy_(start[:, None, None])
    _scatter(tiles.transpose(0, 1).numpy(), matrix, planes.permute(0, 2, 3, 1).numpy())
    return planes


@subroutine
def _spread(source: _Floats, start: int, stride: int, matrix: _Floats, target: _Floats, first: int, step: int) -> None:
    """Multiplies a column of 6 vectors, which are `stride` apart, by a 6x6 matrix."""
    a, b, c = _load(source, start), _load(source, start + stride), _load(source, start + 2 * stride)
    d, e, f = _load(source, start + 3 * stride), _load(source, start + 4 * stride), _load(source, start + 5 * stride)
    for row in range(6):
        m = matrix[row]
        store(target, first + row * step, (a * m[0] + b * m[1]) + (c * m[2] + d * m[3]) + (e * m[4] + f * m[5]))


@subroutine
def _corner(planes: _Floats, tile: int) -> tuple[int, int, int]:
    """A tile's image, and the top and left of its window."""
    down, across = (planes.shape[1] + 3) // 4, (planes.shape[2] + 3) // 4
    return tile // (down * across), tile // across % down * 4 - 1, tile % across * 4 - 1


@kernel
def _gather(planes: _Floats, matrix: _Floats, tiles: _Floats) -> None:
    """tile = matrix window matrix', from [batch, rows, columns, channels] to [tiles, 36, channels]."""
    _, rows, columns, channels = planes.shape
    window, half = scratch(576, np.float32), scratch(576, np.float32)
    for tile in range(len(tiles)):
        image, top, left = _corner(planes, tile)
        for channel in range(0, channels, LANES):
            for y in range(top, top + 6):
                for x in range(left, left + 6):
                    value = _fill(0)
                    if 0 <= y < rows and 0 <= x < columns:
                        value = _load(planes, ((image * rows + y) * columns + x) * channels + channel)
                    store(window, (6 * (y - top) + x - left) * LANES, value)
            for x in range(6):
                _spread(window, x * LANES, 6 * LANES, matrix, half, x * LANES, 6 * LANES)
            for y in range(6):
                place = (36 * tile + 6 * y) * channels + channel
                _spread(half, 6 * y * LANES, LANES, matrix, flatten(tiles), place, channels)


@kernel
def _scatter(tiles: _Floats, matrix: _Floats, planes: _Floats) -> None:
    """window += matrix tile matrix', with the shapes of `_gather`."""
    _, rows, columns, channels = planes.shape
    window, half = scratch(576, np.float32), scratch(576, np.float32)
    for tile in range(len(tiles)):
        image, top, left = _corner(planes, tile)
        for channel in range(0, channels, LANES):
            for y in range(6):
                place = (36 * tile + 6 * y) * channels + channel
                _spread(flatten(tiles), place, channels, matrix, half, 6 * y * LANES, LANES)
            for x in range(6):
                _spread(half, x * LANES, 6 * LANES, matrix, window, x * LANES, 6 * LANES)
            for y in range(max(top, 0), min(top + 6, rows)):
                for x in range(max(left, 0), min(left + 6, columns)):
                    place = ((image * rows + y) * columns + x) * channels + channel
                    store(planes, place, _load(planes, place) + _load(window, (6 * (y - top) + x - left) * LANES))
