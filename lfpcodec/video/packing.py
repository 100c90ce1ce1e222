"""Moves samples between planes and the buffers of a pixel format, changing none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.video.geometry import Geometry
from lfpcodec.video.pixel_formats import PixelFormat
from lfpcodec.video.samples import Samples


def sample_type(bit_depth: int) -> type[np.unsignedinteger[Any]]:
    return np.uint8 if bit_depth == 8 else np.uint16


def unpack(buffers: Sequence[NDArray[Any]], layout: PixelFormat, geometry: Geometry) -> Samples:
    """Copies planes out of [rows, samples] buffers, whose rows may be padded."""
    planes = []
    for part, (rows, columns) in zip(layout.components, geometry.shapes, strict=True):
        samples = buffers[part.buffer][:rows, part.offset :: part.step][:, :columns]
        planes.append((samples >> layout.shift).astype(sample_type(layout.bit_depth), order="C", copy=False))
    return tuple(planes)


def pack(planes: Samples, layout: PixelFormat) -> list[NDArray[Any]]:
    """Lays planes out as [rows, samples] buffers."""
    height, width = planes[0].shape
    buffers = [np.zeros(shape, layout.dtype) for shape in layout.buffer_shapes(width, height)]
    for part, plane in zip(layout.components, planes, strict=True):
        buffers[part.buffer][:, part.offset :: part.step][:, : plane.shape[1]] = plane << layout.shift
    return buffers


def packed_size(layout: PixelFormat, geometry: Geometry) -> int:
    """The bytes in a frame with no padding."""
    shapes = layout.buffer_shapes(geometry.width, geometry.height)
    return sum(rows * columns for rows, columns in shapes) * np.dtype(layout.dtype).itemsize


def unpack_bytes(data: bytes | bytearray, layout: PixelFormat, geometry: Geometry) -> Samples:
    """Reads a frame of `packed_size` bytes."""
    samples, buffers = np.frombuffer(data, layout.dtype), []
    for rows, columns in layout.buffer_shapes(geometry.width, geometry.height):
        buffers.append(samples[: rows * columns].reshape(rows, columns))
        samples = samples[rows * columns :]
    return unpack(buffers, layout, geometry)


def pack_bytes(planes: Samples, layout: PixelFormat) -> bytes:
    return b"".join(buffer.data for buffer in pack(planes, layout))
