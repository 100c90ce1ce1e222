"""zlib, with a bound on what comes out."""

import zlib

from lfpcodec.errors import StreamError


def deflate(data: bytes) -> bytes:
    return zlib.compress(data, 9 if len(data) < 1 << 16 else 1)


def inflate(data: bytes, limit: int) -> bytes:
    stream = zlib.decompressobj()
    try:
        inflated = stream.decompress(data, limit + 1)
    except zlib.error as error:
        raise StreamError("it can't be decompressed") from error
    if len(inflated) > limit or not stream.eof or stream.unused_data:
        raise StreamError("its compressed data has the wrong size")
    return inflated
