"""The serializer that zarr 3 finds through an entry point."""

from __future__ import annotations

import asyncio
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from zarr.abc.codec import ArrayBytesCodec

from lfpcodec.arrays.chunks import ChunkCoder, decode_chunk
from lfpcodec.errors import check_kind

if TYPE_CHECKING:
    from zarr.core.array_spec import ArraySpec
    from zarr.core.buffer import Buffer, NDBuffer


@dataclass(frozen=True)
class LfpSerializer(ChunkCoder, ArrayBytesCodec):
    """Codes each chunk as a stream. It is lossless unless given `max_error`."""

    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        configuration = data.get("configuration", {})
        check_kind("the codec's configuration", configuration, dict, "a dictionary")
        return cls.of(configuration)

    def to_dict(self) -> dict[str, Any]:
        return {"name": "lfpcodec", "configuration": asdict(self)}

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        chunk = chunk_data.as_numpy_array().astype(chunk_spec.dtype.to_native_dtype(), copy=False)
        return chunk_spec.prototype.buffer.from_bytes(await asyncio.to_thread(self.encode_chunk, chunk))

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        dtype = chunk_spec.dtype.to_native_dtype()
        chunk = await asyncio.to_thread(decode_chunk, chunk_data.to_bytes(), tuple(chunk_spec.shape), dtype)
        return chunk_spec.prototype.nd_buffer.from_numpy_array(np.asarray(chunk, dtype))
