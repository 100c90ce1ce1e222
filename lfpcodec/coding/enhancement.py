"""Running a network that suggests a correction to a plane, such as the loop filter.

The network works on 2x2 squares of samples. Its inputs and outputs are in fractions of the quantiser spacing, so
one set of weights serves every QP and depth, and eight bits are enough.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lfpcodec.coding.blocks import load4
from lfpcodec.coding.jit import kernel
from lfpcodec.coding.picture import PEAK, Plane
from lfpcodec.coding.quantiser import frame_spacing
from lfpcodec.coding.simd import clip, load8, load16, shuffler, store

INPUT_PLANES, NOTES = 4, 8
CHANNELS = 4 * INPUT_PLANES + NOTES
INPUT_SCALES = np.array([8, 24, 24, 24])
"""How many input units each plane has to a quantiser spacing."""
OUTPUT_SCALE = 48

Tensor = NDArray[np.uint8]
"""[1, rows / 2, columns / 2, channels], with 128 for zero."""

Network = Callable[[Tensor], Sequence[Tensor]]

_left_square, _right_square = shuffler([0, 1, 4, 5]), shuffler([2, 3, 6, 7])
_upper_row, _lower_row = _left_square, _right_square


@kernel
def _blur_rows(plane: NDArray[np.int16], stride: int, out: NDArray[np.int16]) -> None:
    """A triangle of seven taps, `stride` apart, over flat arrays."""
    for at in range(0, len(out), 16):
        sums = load16(plane, at + 3 * stride) * 4 + 8
        for tap in range(3):
            sums += (load16(plane, at + tap * stride) + load16(plane, at + (6 - tap) * stride)) * (tap + 1)
        store(out, at, sums >> 4)


def detail(plane: Plane) -> Plane:
    """The plane less its local mean."""
    rows, columns = plane.shape
    stride = columns + 6 + -(columns + 6) % 16
    padded = np.empty((rows + 7, stride), np.int16)
    padded[3 : rows + 3, 3 : columns + 3] = plane
    padded[3 : rows + 3, :3], padded[3 : rows + 3, columns + 3 :] = plane[:, :1], plane[:, -1:]
    padded[:3], padded[rows + 3 :] = padded[3], padded[rows + 2]
    _blur_rows(padded.ravel(), 1, padded[:-1].ravel())
    _blur_rows(padded.ravel(), stride, padded[:rows].ravel())
    return plane - padded[:rows, :columns]


@kernel
def _pack(planes: tuple[Plane, ...], scales: NDArray[np.int64], notes: NDArray[np.int8], out: Tensor) -> None:
    rows, columns = planes[0].shape
    for row in range(rows // 2):
        for index in range(INPUT_PLANES):
            plane, scale = planes[index], scales[index]
            for column in range(0, columns, 4):
                at, to = 2 * row * columns + column, (row * columns + column) // 2 * CHANNELS + 4 * index
                upper = clip((load4(plane, at) * scale + (257 << 13)) >> 14, 0, 255)
                lower = clip((load4(plane, at + columns) * scale + (257 << 13)) >> 14, 0, 255)
                store(out, to, _left_square(upper, lower))
                store(out, to + CHANNELS, _right_square(upper, lower))
        for column in range(columns // 2):
            store(out[0, row, column], 4 * INPUT_PLANES, load8(notes[row // 2, column // 2], 0) + 128)
            out[0, row, column, CHANNELS - 1] = 128 + notes[row // 2, column // 2, NOTES - 1] * (1 - (column & 1))
            out[0, row, column, CHANNELS - 2] = 128 + notes[row // 2, column // 2, NOTES - 2] * (1 - (row & 1))


@kernel
def _unpack(tensor: Tensor, scale: int, out: Plane) -> None:
    rows, columns = out.shape
    for row in range(0, rows, 2):
        for column in range(0, columns, 4):
            at = row * columns + 2 * column
            left = clip(((load4(tensor, at) - 128) * scale + 128) >> 8, -PEAK, PEAK)
            right = clip(((load4(tensor, at + 4) - 128) * scale + 128) >> 8, -PEAK, PEAK)
            store(out, row * columns + column, _upper_row(left, right))
            store(out, (row + 1) * columns + column, _lower_row(left, right))


def network_input(plane: Plane, others: Sequence[Plane], notes: Sequence[ArrayLike], qp: int) -> Tensor:
    """Packs a plane's detail, three planes of differences, and notes about each 4x4 cell.

    There are NOTES - 1 small signed notes after the QP. The last two mark a cell's top and left edges, and
    only reach the squares along that edge.
    """
    rows, columns = plane.shape
    cells = np.empty((rows // 4, columns // 4, NOTES), np.int8)
    for index, note in enumerate((qp - 30, *notes)):
        cells[..., index] = note
    tensor = np.empty((1, rows // 2, columns // 2, CHANNELS), np.uint8)
    _pack((detail(plane), *others), (INPUT_SCALES << 14) // frame_spacing(qp), cells, tensor)
    return tensor


def suggestion(network: Network, tensor: Tensor, qp: int) -> Plane:
    """The correction that the network suggests, in working units."""
    out = np.empty((2 * tensor.shape[1], 2 * tensor.shape[2]), np.int16)
    _unpack(network(tensor)[0], (frame_spacing(qp) << 8) // OUTPUT_SCALE, out)
    return out


def wanted_output(correction: Plane, qp: int) -> NDArray[np.float16]:
    """[rows / 2, columns / 2, 4]: the output, less its zero point, that would suggest exactly this correction."""
    rows, columns = correction.shape
    squares = correction.reshape(rows // 2, 2, columns // 2, 2).swapaxes(1, 2).reshape(rows // 2, columns // 2, 4)
    return (squares * np.float32(OUTPUT_SCALE / frame_spacing(qp))).astype(np.float16)
