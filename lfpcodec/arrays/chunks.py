"""A chunk of a zarr array as a stream of its own."""

import io
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lfpcodec.bitstream.index import MAX_FRAMES
from lfpcodec.coding.parameters import Preset
from lfpcodec.decoder.files import StreamReader
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.encoder.stream import Encoder
from lfpcodec.errors import SettingsError, StreamError
from lfpcodec.video.array_layout import MAX_CHANNELS, Shape, layout_of, picture_shape
from lfpcodec.video.geometry import MAX_SIDE
from lfpcodec.video.readers.arrays import HeldArrayReader, checked_layout

MAX_CHUNK_BYTES = (1 << 31) - 1
"""For a chunk whose size isn't known. numcodecs' own codecs have the same limit."""

_SMALLEST_FRAME = 1024
"""In pixels. A frame costs about as much time as this many do."""


@dataclass(frozen=True)
class ChunkCoder:
    """Each chunk takes one thread, since zarr codes many at once."""

    max_error: int = 0
    preset: Preset = "medium"

    def __post_init__(self) -> None:
        object.__setattr__(self, "max_error", self._settings.max_error)

    @classmethod
    def of(cls, configuration: dict[str, Any]) -> Self:
        if unknown := configuration.keys() - {"max_error", "preset"}:
            raise SettingsError(f"the lfpcodec codec takes max_error and preset, not {', '.join(sorted(unknown))}")
        return cls(**configuration)

    @property
    def _settings(self) -> EncoderSettings:
        max_error = 0 if self.max_error is None else self.max_error
        return EncoderSettings(max_error=max_error, preset=self.preset, keyint=MAX_FRAMES, parity=False)

    def encode_chunk(self, chunk: NDArray[Any], fortran: bool = False) -> bytes:
        layout = checked_layout("the chunk", chunk.shape, chunk.dtype, fortran)
        reader = HeldArrayReader(chunk, layout, *_picture(layout.stored_shape))
        encoder = Encoder(reader.video, self._settings, threads=1)
        packets = [packet.data for frame in reader for packet in encoder.encode(frame)]
        return b"".join([encoder.header, *packets, *(packet.data for packet in encoder.flush()), encoder.end()])


def _picture(shape: Shape) -> tuple[bool, tuple[int, int]]:
    """Whether the last axis is colour, and a frame's rows and columns. Tiny images each become a row of one frame."""
    sides = [side for side in shape if side > 1]
    colour = len(sides) > 2 and sides[-1] == shape[-1] <= MAX_CHANNELS
    *others, rows, columns = (1, 1, *sides[: len(sides) - colour])
    return colour, (rows, columns) if rows * columns >= _SMALLEST_FRAME or prod(others) == 1 else (
        prod(others),
        rows * columns,
    )


def decode_chunk(
    data: Any, shape: Shape | None = None, dtype: np.dtype[Any] | None = None, size: int | None = None
) -> NDArray[Any]:
    """Before anything is decoded, the chunk is checked against whichever of a shape, type and bytes are expected."""
    with StreamReader(io.BytesIO(data), threads=1, max_pixels=MAX_SIDE**2) as reader:
        layout = layout_of(reader.video)
        if layout is None or 0 in layout.shape:
            raise StreamError("the chunk is a stream, but not of an array")
        found, count = np.dtype(layout.dtype), prod(layout.shape)
        if shape is not None and (layout.shape, found.str[1:]) != (shape, np.dtype(dtype).str[1:]):
            raise StreamError(f"the chunk holds {layout.shape} {found}, but {shape} {dtype} is expected")
        if size is not None and count * found.itemsize != size:
            raise StreamError(f"the chunk holds {count * found.itemsize:,} bytes, but {size:,} are expected")
        if shape is None and size is None and count * found.itemsize > MAX_CHUNK_BYTES:
            raise StreamError(f"the chunk is over the limit of {MAX_CHUNK_BYTES:,} bytes")
        frame_size, frames = prod(picture_shape(reader.geometry)), layout.frame_count(reader.geometry)
        if frame_size > 2 * count or reader.frame_count not in (frames, None):
            raise StreamError("the chunk's frames don't fit its shape")
        elements = np.empty(count, found)
        for frame in reader:
            part = elements[frame.index * frame_size : (frame.index + 1) * frame_size]
            if not part.size:
                raise StreamError("the chunk's frames don't fit its shape")
            part[:] = frame.to_ndarray().reshape(-1)[: part.size]
        if reader.frame_count is None:
            raise StreamError("the chunk's index is damaged")
    return elements.reshape(layout.shape, order="F" if layout.fortran else "C")
