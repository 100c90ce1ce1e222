"""Arrays in memory and in .npy files, and a user's metadata."""

import io
import json
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from array_files import DTYPES, FAST, assert_equal, fast, npy_bytes, random_array, stream_of, stream_with
from support import Pipe, images, make_stream, read_stream

import lfpcodec
from lfpcodec import InputError, LfpError, OutputOptions, SettingsError, StreamError
from lfpcodec.video.array_layout import ARRAY
from lfpcodec.video.metadata import METADATA

SHAPES = [(), (1,), (1001,), (5, 7), (7, 3), (6, 5, 3), (3, 6, 5), (4, 1, 1), (2, 5, 6, 1), (2, 5, 6, 2), (2, 3, 3, 4)]
SHAPES += [(2, 3, 5, 6), (2, 1, 2, 5, 6, 3), (2, 1, 16385), (16387, 2), (301, 3)]


def decoded(stream, **options):
    with lfpcodec.StreamReader(io.BytesIO(stream), threads=1, **options) as reader:
        lfpcodec.decode(reader, file := io.BytesIO(), OutputOptions("npy"))
    return file.getvalue()


def loaded(stream, **options):
    return np.load(io.BytesIO(decoded(stream, **options)))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_file_of_any_shape_comes_back_byte_for_byte(shape, order):
    array = np.asarray(random_array(shape, DTYPES[SHAPES.index(shape) % 7]), order=order)
    stream = stream_of(io.BytesIO(npy_bytes(array)))
    assert decoded(stream) == npy_bytes(array)
    assert_equal(np.asarray(lfpcodec.open_array(io.BytesIO(stream))), array)
    assert lfpcodec.verify(io.BytesIO(stream), io.BytesIO(npy_bytes(array))).missing == ()


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_an_array_of_any_shape_comes_back(shape):
    array = random_array(shape, "u1")
    assert_equal(loaded(stream_of(array, lossless=True)), array)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("given", [np.asarray, list, iter, np.asfortranarray])
def test_each_type_comes_back_as_itself(dtype, given):
    array = random_array((3, 6, 5), dtype)
    stream = stream_of(given(array), lossless=dtype == "u1")
    assert_equal(loaded(stream), array)
    for frame, expected in zip(read_stream(stream), array, strict=True):
        assert_equal(frame.to_ndarray(), expected)


def test_an_array_like_is_read_in_pieces():
    array = random_array((2, 3, 5, 6))
    assert_equal(loaded(stream_of(lfpcodec.open_array(io.BytesIO(stream_of(array))))), array)


@pytest.mark.parametrize("dtype", ["i1", ">i2", "bool"])
def test_max_error_is_in_the_arrays_own_units(dtype):
    array = random_array((3, 16, 16), dtype)
    assert np.abs(loaded(stream_of(array, max_error=3)).astype(int) - array).max() == (0 if dtype == "bool" else 3)


@pytest.mark.parametrize("dtype", ["f4", "f2", "i4", "u8", "c8", "S2", "M8[s]", "u1,u1", object])
def test_other_types_are_refused(dtype, refused):
    array = np.zeros((2, 4, 4), dtype)
    np.save("in.npy", array)
    assert "holds only bool, int8, uint8, int16 and uint16" in refused("encode", "in.npy", "out.lfp")
    with pytest.raises(InputError, match="holds only"):
        stream_of(array)


def test_frames_may_not_change_their_type():
    with pytest.raises(InputError, match="uint16, in an array of int16"):
        stream_of([np.zeros((4, 4), "i2"), np.zeros((4, 4), "u2")])


def test_the_commands(cli):
    np.save("in.npy", array := images(4, (8, 12, 3)))
    assert "is an array, so it is coded losslessly" in cli("encode", "in.npy", "out.lfp", *FAST).stderr
    cli("verify", "out.lfp", "in.npy")
    assert "no place" not in cli("decode", "out.lfp", "back.npy").stderr
    assert Path("back.npy").read_bytes() == Path("in.npy").read_bytes()
    facts = json.loads(cli("info", "out.lfp", "--json").stdout)
    assert (facts["shape"], facts["dtype"], facts["pix_fmt"]) == ([4, 8, 12, 3], "uint8", "gbrp")
    assert "array layout. Try .npy or .tif" in cli("decode", "out.lfp", "back.mkv").stderr
    cli("decode", "out.lfp", "grey.npy", "--pix-fmt", "gray")
    assert np.load("grey.npy").shape == (4, 8, 12)
    np.save("other.npy", array.reshape(2, 2, 8, 12, 3))
    assert "array layout" in cli("verify", "out.lfp", "other.npy", status=3).stdout
    cli("encode", "in.npy", "lossy.lfp", "--qp", 30, "--recon", "recon.npy", *FAST)
    assert_equal(lfpcodec.open_array("lossy.lfp")[:], np.load("recon.npy"))


@pytest.mark.parametrize(
    ("shape", "keyint"), [((99,), 32), ((99, 3), 30), ((99, 2, 5), 80), ((99, 16), 128), ((99, 17), 32)], ids=str
)
def test_an_arrays_segments_are_short_and_hold_whole_turns(shape, keyint):
    with lfpcodec.open_video(io.BytesIO(npy_bytes(np.zeros((*shape, 16, 16), "u1")))) as reader:
        assert [fast(keyint=given).for_video(reader.video).keyint for given in (None, 250)] == [keyint, 250]
    assert fast().for_video(lfpcodec.VideoFormat.of(6, 5)).keyint == 250


def test_workers_code_an_array_alike():
    array = random_array((40, 5, 6))
    with lfpcodec.open_workers(2) as workers:
        lfpcodec.encode(array, file := io.BytesIO(), fast(), workers=workers)
    assert file.getvalue() == stream_of(array) and lfpcodec.info(io.BytesIO(stream_of(array))).key_frames == (0, 32)


def test_verify_compares_arrays_however_they_were_given():
    array = random_array((3, 5, 6), "u2")
    signed = (array - 32768).view("i2")  # it has the same samples
    for given, source, missing in (
        (array, array, ()),
        (list(signed), signed, ()),
        (array, signed, ("its array layout",)),
    ):
        assert lfpcodec.verify(io.BytesIO(stream_of(given)), io.BytesIO(npy_bytes(source))).missing == missing


def test_pipes(cli):
    data = npy_bytes(random_array((2, 2, 5, 6)))
    lfpcodec.encode(io.BufferedReader(Pipe(data)), file := io.BytesIO(), fast())
    lfpcodec.decode(io.BufferedReader(Pipe(file.getvalue())), back := io.BytesIO(), OutputOptions("npy"))
    assert back.getvalue() == data


def test_an_excerpt_keeps_the_axes_that_it_can():
    array = random_array((3, 2, 5, 6))
    stream, pictures = stream_of(array), array.reshape(6, 5, 6)
    assert_equal(loaded(stream, start=2), array[1:])
    assert_equal(loaded(stream, start=1, frames=4), pictures[1:5])
    for frames, expected in ((4, array[:2]), (3, pictures[:3])):
        lfpcodec.encode(array, file := io.BytesIO(), fast(), frames=frames)
        assert_equal(loaded(file.getvalue()), expected)


def test_a_selection_of_frames_keeps_its_type_but_claims_no_axes():
    array = random_array((4, 2, 5, 6))
    stream, pictures = stream_of(array), array.reshape(8, 5, 6)
    assert_equal(loaded(stream_of(read_stream(stream)[::2])), array[:, 0])
    for options, expected in (({}, array), ({"start": 1, "frames": 4}, pictures[1:5])):
        for fps in (None, 30):
            with lfpcodec.StreamReader(io.BytesIO(stream), **options) as reader:
                lfpcodec.encode(reader, file := io.BytesIO(), fast(), fps=fps)
            assert_equal(loaded(file.getvalue()), expected)


def test_salvage_never_shifts_one_channel_into_another():
    array, packets = random_array((4, 2, 5, 6)), []
    lfpcodec.encode(array, file := io.BytesIO(), fast(keyint=1), on_packet=packets.append)
    stream = file.getvalue()
    for lost in (1, 4):
        stream = stream.replace(packets[lost].data, packets[lost].data[:-9] + bytes(9))
    assert_equal(loaded(stream, salvage=True), np.delete(array.reshape(8, 5, 6), (1, 4), 0))


def test_any_stream_can_be_decoded_to_an_array(cli, refused):
    stream, _ = make_stream(3, predictor="previous", preset="fast")
    Path("in.lfp").write_bytes(stream)
    assert "no pattern" in refused("decode", "in.lfp", "frame%04d.tif")
    assert "converted to RGB" in cli("decode", "in.lfp", "out.npy").stderr
    assert_equal(np.load("out.npy"), np.array([frame.to_ndarray() for frame in read_stream(stream)]))


def test_bad_files_are_refused(cli, refused):
    data = npy_bytes(array := random_array((3, 5, 6)))
    for content, cause in ((data[:-1], "--salvage"), (data[:20], "header"), (npy_bytes(array[:0]), "no frames")):
        Path("in.npy").write_bytes(content)
        assert cause in refused("encode", "in.npy", "out.lfp")
    np.savez("in.npz", array)
    assert "unzip" in refused("encode", "in.npz", "out.lfp")
    Path("in.npy").write_bytes(data[:-1])
    cli("encode", "in.npy", "out.lfp", "--salvage", *FAST, status=3)
    assert_equal(lfpcodec.open_array("out.lfp")[:], array[:2])
    Path("in.npy").write_bytes(data + data)
    assert "bytes after the array" in cli("encode", "in.npy", "two.lfp", *FAST).stderr
    cli("verify", "two.lfp", "in.npy", status=3)


def test_files_are_not_loaded_whole(here):
    np.save("in.npy", np.zeros((256, 128, 128), "i2"))
    tracemalloc.start()
    with lfpcodec.open_video("in.npy") as reader, lfpcodec.create_video("out.npy", reader.video) as writer:
        for frame in reader:
            writer.write(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 22 and Path("out.npy").read_bytes() == Path("in.npy").read_bytes()


def test_metadata(cli, refused):
    np.save("in.npy", array := random_array((2, 5, 6)))
    metadata = {"animal": "m\N{MICRO SIGN}\x1b[2J", "rates": [30, 0.5], "ok": None}
    Path("own.json").write_text(json.dumps(metadata), "utf-8-sig")
    for given in ("own.json", json.dumps(metadata)):
        cli("encode", "in.npy", "out.lfp", "--metadata", given, "--force", *FAST)
        assert lfpcodec.info("out.lfp").metadata == lfpcodec.open_array("out.lfp").metadata == metadata
    assert json.loads(cli("info", "out.lfp", "--json").stdout)["metadata"] == metadata
    assert '{"animal": "m\N{MICRO SIGN}\\u001b[2J"' in cli("info", "out.lfp").stdout
    cli("verify", "out.lfp", "in.npy")
    assert "user metadata" in cli("decode", "out.lfp", "back.npy").stderr
    for bad in ("{'a': 1}", '{"a": NaN}', "[1e999]", "[" * 200 + "]" * 200):
        assert "must be JSON" in refused("encode", "in.npy", "bad.lfp", "--metadata", bad)
    with lfpcodec.create_stream("live.lfp", lfpcodec.VideoFormat.of(6, 5, "gray"), fast(), metadata=array[0]) as writer:
        writer.write(np.zeros((5, 6), "u1"))
    assert lfpcodec.info("live.lfp").metadata == array[0].tolist()
    with pytest.raises(SettingsError, match="it has no set"):
        lfpcodec.encode(array, "bad.lfp", metadata={1})


def test_info_loads_no_numpy(here):
    lfpcodec.encode(random_array((2, 5, 6)), "in.lfp", fast(), metadata={"a": 1})
    code = "import sys, lfpcodec; i = lfpcodec.info('in.lfp'); print(i.array.shape, i.metadata, 'numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "(2, 5, 6) {'a': 1} False\n"


def test_a_hostile_document_gives_an_error_or_the_frames_own_elements():
    random = np.random.default_rng(0)
    odd = [None, True, -1, 0, 1, 2, 4, 5, 6, 30, 1 << 59, 1 << 64, 2.0, "", "T", "<i2", "|b1", "<f2", "O", [], {}, [[]]]

    def pick():
        return odd[random.integers(len(odd))]

    documents = [b"", b"[]", b"\xff", b"[" * 4000, b'{"shape":[4,5,6]}']
    for _ in range(80):
        entries = {"shape": [4, 5, 6], "dtype": "<i2", "fortran": bool(random.integers(2))}
        name = random.choice(["shape", "side", "side", "dtype", "fortran", "axes", "new"])
        documents.append(
            json.dumps(entries | ({"shape": [pick(), pick()]} if name == "side" else {name: pick()})).encode()
        )
    opened = 0
    for document in documents:
        stream = stream_with({ARRAY: document})
        with suppress(StreamError):
            array = lfpcodec.open_array(io.BytesIO(stream))[...]
            assert array.size <= 120
            assert_equal(loaded(stream), array)
            opened += 1
    assert 0 < opened < len(documents)
    for document in (b"", b"NaN", b"\xff\xfe\xfd", b"[" * 100_000):
        with pytest.raises(StreamError, match="metadata"):
            lfpcodec.info(io.BytesIO(stream_with({METADATA: document}))).metadata  # noqa: B018


def test_a_damaged_header_gives_an_error_or_frames():
    random, data, refusals = np.random.default_rng(0), npy_bytes(random_array((2, 5, 6))), 0
    for _ in range(300):
        changed = bytearray(data)
        changed[random.integers(6, 72)] = random.choice(list(b"\0\xff-09(),'{[ Lj."))
        try:
            with lfpcodec.open_video(io.BytesIO(changed)) as reader:
                assert list(reader)
        except LfpError:
            refusals += 1
    assert refusals > 200
