"""Arrays, and streams of them, for the tests."""

import io
from dataclasses import replace

import numpy as np

import lfpcodec
from lfpcodec.bitstream.header import read_header

FAST = ("--preset", "fast", "--predictor", "previous")
DTYPES = ["bool", "u1", "i1", "<u2", ">u2", "<i2", ">i2"]


def random_array(shape, dtype="<i2", seed=0):
    """Noise that reaches both ends of the type."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    array = np.array(random.integers(low, high + 1, shape))
    array.flat[0], array.flat[-1] = low, high
    return array.astype(dtype)


def fast(**settings):
    return lfpcodec.EncoderSettings(preset="fast", predictor="previous", **settings)


def npy_bytes(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def stream_of(source, **settings):
    lfpcodec.encode(source, file := io.BytesIO(), fast(**settings), threads=1)
    return file.getvalue()


def stream_with(documents, frames=4, pix_fmt="gray16le"):
    """A valid stream of 6x5 frames whose header holds any documents."""
    video = replace(lfpcodec.VideoFormat.of(6, 5, pix_fmt), documents=tuple(documents.items()))
    data = stream_of([lfpcodec.Frame((np.zeros((5, 6), "u2"),), replace(video, documents=()))] * frames, lossless=True)
    header, old = read_header(io.BytesIO(data), "")
    return replace(header, video=video, version=2).to_bytes() + data[len(old) :]


def assert_equal(found, expected):
    assert type(found) is type(expected) and found.dtype.str == expected.dtype.str
    np.testing.assert_array_equal(found, expected, strict=True)
