"""The codec that numcodecs finds through an entry point, for arrays in zarr's format 2."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numcodecs.abc import Codec
from numcodecs.compat import ensure_bytes, ensure_ndarray, ndarray_copy

from lfpcodec.arrays.chunks import ChunkCoder, decode_chunk
from lfpcodec.errors import SettingsError


class LfpCodec(Codec):  # type: ignore[misc]
    """Codes each chunk as a stream. It takes `max_error` and `preset`, and is lossless without the first."""

    codec_id = "lfpcodec"

    def __init__(self, **configuration: Any) -> None:
        self._coder = ChunkCoder.of(configuration)

    def get_config(self) -> dict[str, Any]:
        return {"id": self.codec_id, **asdict(self._coder)}

    def encode(self, buf: Any) -> bytes:
        if self._coder.max_error and not hasattr(buf, "dtype"):
            raise SettingsError("max_error needs an array, and the codec was given bytes, perhaps by a filter")
        chunk = np.asarray(buf) if hasattr(buf, "dtype") else ensure_ndarray(buf)
        return self._coder.encode_chunk(chunk, fortran=chunk.flags.f_contiguous and not chunk.flags.c_contiguous)

    def decode(self, buf: Any, out: Any = None) -> Any:
        chunk = decode_chunk(ensure_bytes(buf), size=None if out is None else ensure_ndarray(out).nbytes)
        return ndarray_copy(chunk, out)

    def __repr__(self) -> str:
        return f"LfpCodec(max_error={self._coder.max_error}, preset={self._coder.preset!r})"
