"""The codecs for zarr and numcodecs, found through their entry points."""

import io
import pickle
import subprocess
import sys

import numcodecs
import numpy as np
import pytest
import zarr
from array_files import DTYPES, assert_equal, random_array, stream_of, stream_with

import lfpcodec
from lfpcodec import InputError, SettingsError, StreamError
from lfpcodec.video.array_layout import ARRAY


def create(array, version=3, configuration=None, store=None, **options):
    configuration = {"preset": "fast", **(configuration or {})}
    if version == 3:
        options |= {"serializer": {"name": "lfpcodec", "configuration": configuration}, "compressors": None}
    else:
        options |= {"compressors": {"id": "lfpcodec", **configuration}}
    made = zarr.create_array(
        {} if store is None else store, shape=array.shape, dtype=array.dtype, zarr_format=version, **options
    )
    made[...] = array
    return made


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((), ()),
        ((1001,), (400,)),
        ((5, 40, 50), (4, 32, 32)),
        ((3, 2, 9, 8, 3), (2, 1, 9, 8, 3)),
        ((2, 40, 40, 2), (2, 40, 40, 1)),
        ((300, 2, 2), (200, 2, 2)),
        ((2, 17000), (2, 16385)),
        ((17000, 2), (17000, 2)),
        ((3, 1, 2), (1, 1, 1)),
    ],
    ids=str,
)
def test_chunks_of_any_shape(shape, chunks, version):
    array = random_array(shape)
    np.testing.assert_array_equal(create(array, version, chunks=chunks)[...], array)


@pytest.mark.parametrize(("version", "options"), [(3, {}), (2, {"order": "C"}), (2, {"order": "F"})])
@pytest.mark.parametrize("dtype", DTYPES)
def test_each_type(dtype, version, options):
    array = random_array((3, 6, 7), dtype)
    np.testing.assert_array_equal(create(array, version, chunks=(2, 6, 5), **options)[:], array)


def test_shards_and_filters():
    array = random_array((6, 20, 24))
    assert_equal(create(array, chunks=(2, 8, 8), shards=(4, 16, 16))[1:, 3:], array[1:, 3:])
    turned = create(array, chunks=(4, 20, 8), filters=[{"name": "transpose", "configuration": {"order": [2, 0, 1]}}])
    assert_equal(pickle.loads(pickle.dumps(turned))[:], array)


@pytest.mark.parametrize("version", [2, 3])
def test_max_error(version):
    array = random_array((3, 32, 32))
    assert np.abs(create(array, version, {"max_error": 4})[:].astype(int) - array).max() == 4
    for configuration in ({"max_error": -1}, {"max_error": "1"}, {"qp": 20}, {"preset": "quick"}):
        with pytest.raises(SettingsError):
            create(array, version, configuration)


@pytest.mark.parametrize("version", [2, 3])
def test_other_types_are_refused(version):
    with pytest.raises(InputError, match="holds float32"):
        create(np.ones((4, 4), "f4"), version)


def test_they_are_found_with_no_import_of_ours(here):
    array = random_array((2, 32, 40))
    for version in (2, 3):
        create(array, version, store=f"{version}.zarr", chunks=array.shape)
    code = "import zarr; print(*(zarr.open(name)[:].sum() for name in ('2.zarr', '3.zarr')))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [str(array.sum())] * 2
    assert_equal(lfpcodec.open_array("3.zarr/c/0/0/0")[:], array)


def test_a_chunk_of_another_size_or_type_is_refused(here):
    made = create(array := random_array((4, 5, 6)), store="a.zarr", chunks=array.shape)
    good = (here / "a.zarr/c/0/0/0").read_bytes()
    lying = [stream_with({ARRAY: b'{"shape":[4,5,6],"dtype":"<i2"}'}, frames) for frames in (3, 5)]
    others = [stream_of(other) for other in (array[:3], array.reshape(4, 6, 5), array.astype("i1"), array.view("u2"))]
    for data in (*lying, *others, good[:-30], good[:-1], good + b"more", b"other bytes"):
        (here / "a.zarr/c/0/0/0").write_bytes(data)
        with pytest.raises(StreamError):
            made[:]


def test_numcodecs_own_interface():
    codec, array = numcodecs.get_codec({"id": "lfpcodec"}), random_array((2, 5, 6))
    assert codec.get_config() == {"id": "lfpcodec", "max_error": 0, "preset": "medium"}
    assert pickle.loads(pickle.dumps(codec)) == codec
    assert codec.decode(codec.encode(b"any bytes")).tobytes() == b"any bytes"
    codec.decode(data := codec.encode(array), out := bytearray(array.nbytes))
    assert out == array.tobytes() and lfpcodec.info(io.BytesIO(data)).array.shape == array.shape
    with pytest.raises(StreamError, match="120 bytes, but 100 are expected"):
        codec.decode(data, bytearray(100))
    with pytest.raises(StreamError, match="over the limit"):
        codec.decode(stream_with({ARRAY: b'{"shape":[4000000000,5,6],"dtype":"<i2"}'}))
    with pytest.raises(SettingsError, match="needs an array"):
        numcodecs.get_codec({"id": "lfpcodec", "max_error": 1}).encode(array.tobytes())
