"""Streams as lazy arrays."""

import io
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from array_files import assert_equal, fast, npy_bytes, random_array, stream_of
from support import Pipe, make_frames, read_stream

import lfpcodec
from lfpcodec import InputError, StreamError
from lfpcodec.arrays import indexing
from lfpcodec.decoder.stream import FrameDecoder

ARRAY = random_array((12, 2, 5, 6))


@pytest.fixture
def path(tmp_path):
    lfpcodec.encode(ARRAY, tmp_path / "in.lfp", fast(keyint=8))
    return tmp_path / "in.lfp"


@pytest.fixture
def decoded(monkeypatch):
    """The numbers of the frames that are decoded."""
    numbers, decode = [], FrameDecoder.decode
    monkeypatch.setattr(
        FrameDecoder, "decode", lambda self, packet: numbers.append(packet.index) or decode(self, packet)
    )
    return numbers


def random_key(random, shape):
    parts, axis, points = [], 0, random.integers(1, 4)
    while axis < len(shape) and random.random() < 0.9:
        side, kind = shape[axis], random.integers(11)
        ends = [None if random.random() < 0.3 else int(random.integers(-side - 2, side + 3)) for _ in range(2)]
        part = [
            int(random.integers(-side, side + 1)),
            np.int8(random.integers(-1, 1)),
            slice(None),
            slice(*ends),
            slice(*ends, int(random.choice([-3, -1, 2, 1 << 62]))),
            random.integers(-side, side, points).tolist(),
            random.integers(0, min(side, 200), (2, 1), np.uint8),
            random.random(side) < 0.5,
            random.random(shape[axis : axis + 2]) < 0.5,
            [None, True, np.True_, False, [], 1.0][random.integers(6)],
            ...,
        ][kind]
        parts.append(part)
        axis += {8: 2, 9: 0, 10: random.integers(3)}.get(kind, 1)
    return parts[0] if len(parts) == 1 else tuple(parts)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(), (1001,), (3, 4, 5, 6), (3, 2, 5, 6, 3), (2, 16385), (16387, 1, 2)], ids=str)
def test_indexing_is_numpys(shape, order, monkeypatch):
    monkeypatch.setattr(indexing, "_BATCH", 5000)
    random, array = np.random.default_rng(0), np.asarray(random_array(shape, ">i2"), order=order)
    lazy = lfpcodec.open_array(io.BytesIO(stream_of(io.BytesIO(npy_bytes(array)))))
    for _ in range(400):
        key = random_key(random, shape)
        try:
            expected = array[key]
        except IndexError:
            with pytest.raises(IndexError):
                lazy[key]
        else:
            assert_equal(lazy[key], expected)


def test_it_looks_like_an_array(path):
    with lfpcodec.open_array(path) as lazy:
        assert (lazy.shape, lazy.dtype, lazy.ndim, len(lazy), lazy.nbytes) == (ARRAY.shape, "i2", 4, 12, ARRAY.nbytes)
        assert_equal(np.array(list(lazy)), ARRAY)
        assert_equal(np.asarray(lazy, "f4"), ARRAY.astype("f4"))
        lazy[0][:] = 0
        assert_equal(lazy[0], ARRAY[0])
    assert_equal(lfpcodec.open_array(io.BufferedReader(Pipe(path.read_bytes())))[-1], ARRAY[-1])


def test_any_stream_is_an_array_of_its_images():
    turned = replace(lfpcodec.VideoFormat.of(24, 16), display_matrix=(0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30))
    lfpcodec.encode(make_frames(turned, 11), file := io.BytesIO(), lfpcodec.EncoderSettings(keyint=6, preset="fast"))
    expected = np.array([frame.to_ndarray() for frame in read_stream(file.getvalue())])
    lazy = lfpcodec.open_array(io.BytesIO(file.getvalue()), cache_bytes=0)
    assert lazy.shape == (11, 24, 16, 3)
    for number in (9, 3, 4, 10, 0):
        assert_equal(lazy[number, 2:9], expected[number, 2:9])


@pytest.mark.parametrize(
    ("keys", "cache_bytes", "frames"),
    [
        ([np.s_[:0]], 0, []),
        ([np.s_[4, 1, 2:4, 3]], 0, [8, 9]),
        ([np.s_[[8, 0, 8], [1, 0, 0]]], 0, [0, 16, 17]),
        ([np.s_[::-1]], 0, range(24)),
        (range(12), 0, range(24)),
        ([0, 8, 1, 9], 0, [0, 1, 16, 17, 2, 3, 18, 19]),
        ([np.s_[start : start + 4] for start in range(9)], 1 << 20, range(24)),
        ([3, 2, 1, 0], 1 << 20, range(8)),
    ],
)
def test_it_decodes_no_more_than_it_must(path, decoded, keys, cache_bytes, frames):
    lazy = lfpcodec.open_array(path, cache_bytes=cache_bytes)
    for key in keys:
        assert_equal(lazy[key], ARRAY[key])
    assert decoded == list(frames)


@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
def test_threads_share_it(path, decoded, cache_bytes):
    lazy, numbers = lfpcodec.open_array(path, cache_bytes=cache_bytes), np.random.default_rng(0).integers(0, 12, 80)
    with ThreadPoolExecutor(6) as pool:
        assert_equal(np.array(list(pool.map(lazy.__getitem__, numbers))), ARRAY[numbers])
    assert not cache_bytes or sorted(decoded) == list(range(24))


def put(lazy, queue):
    queue.put(lazy[1:])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker_processes_share_it(here, method):
    lfpcodec.encode(make_frames(lfpcodec.VideoFormat.of(64, 64), 4), "in.lfp", threads=2)
    lazy, context = lfpcodec.open_array("in.lfp", threads=2, cache_bytes=0), multiprocessing.get_context(method)
    lazy[0]
    worker = context.Process(target=put, args=(lazy, queue := context.Queue()), daemon=True)
    worker.start()
    assert_equal(queue.get(timeout=200), lazy[1:])
    worker.join()


def test_a_pickle_holds_no_frames(path):
    lazy = lfpcodec.open_array(path)
    size = len(pickle.dumps(lazy))
    assert_equal(lazy[...], ARRAY)
    assert len(pickle.dumps(lazy)) == size
    assert_equal(pickle.loads(pickle.dumps(lazy))[5], ARRAY[5])


def test_damage_spoils_only_its_own_segment(here):
    packets = []
    lfpcodec.encode(ARRAY, "in.lfp", fast(keyint=8), on_packet=packets.append)
    Path("in.lfp").write_bytes(Path("in.lfp").read_bytes().replace(packets[10].data[-20:], bytes(20)))
    lazy = lfpcodec.open_array("in.lfp")
    for _ in range(2):
        with pytest.raises(StreamError, match="frame 10"):
            lazy[6]
    assert_equal(lazy[[4, 8, 3]], ARRAY[[4, 8, 3]])


def test_a_replaced_file_is_not_mistaken_for_the_old(path):
    lazy = lfpcodec.open_array(path)
    lfpcodec.encode(ARRAY[1:], path, fast(), overwrite=True)
    with pytest.raises(InputError, match="has changed"):
        lazy[0]
