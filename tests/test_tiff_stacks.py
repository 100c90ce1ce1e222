"""TIFF stacks, as tifffile, ImageJ, OME and Pillow write them."""

import io
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import tifffile
from array_files import DTYPES, FAST, assert_equal, fast, npy_bytes, random_array, stream_of, stream_with
from PIL import Image
from support import Pipe, images, make_stream, read_stream, read_video

import lfpcodec
from lfpcodec import InputError, LfpError, OutputOptions, StreamError
from lfpcodec.video.array_layout import ARRAY, TIFF_TAGS
from lfpcodec.video.readers import tiff_survey
from lfpcodec.video.tiff_tags import STORAGE

GREY = {"photometric": "minisblack"}
LUT = random_array((3, 256), "u2")
IMAGEJ = {"axes": "TZCYX", "spacing": 2.5, "unit": "um", "Labels": list("abcdefghijkl"), "Info": "\N{MICRO SIGN}m"}
OME = {"axes": "TCYX", "PhysicalSizeX": 0.2, "Channel": {"Name": ["a", "b"]}}
STACKS = {
    **{dtype: ((5, 6, 9), dtype, GREY) for dtype in DTYPES},
    "bigtiff": ((2, 3, 6, 9), "u2", {**GREY, "bigtiff": True, "metadata": {"axes": "TCYX", "own": [1]}}),
    "imagej": ((2, 3, 2, 6, 9), ">u2", {"imagej": True, "resolution": (3.7, 4), "metadata": IMAGEJ}),
    "imagej, one directory": ((5, 6, 9), "u2", {"imagej": True, "truncate": True}),
    "imagej, palette": ((5, 6, 9), "u1", {"imagej": True, "colormap": LUT}),
    "imagej, colour": ((2, 6, 9, 3), "u1", {"imagej": True}),
    "ome": ((3, 2, 6, 9), "i2", {"ome": True, "metadata": OME}),
    "ome, one page": ((6, 9), "u1", {"ome": True}),
    "planar": ((2, 3, 6, 9), "u1", {"photometric": "rgb", "planarconfig": "separate"}),
    "planar, one page": ((4, 6, 9), "u2", {"photometric": "rgb", "planarconfig": "separate"}),
    "alpha": ((2, 6, 9, 4), "u2", {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
    "many channels": ((2, 6, 9, 7), "u1", {**GREY, "planarconfig": "contig"}),
    "narrow": ((5, 6, 3), "u1", GREY),
    "one column": ((5, 6, 1), "u1", GREY),
    "one frame": ((1, 6, 9), "u1", GREY),
    "signed image": ((6, 9), "i2", GREY),
    "wide": ((2, 1, 16385), "u1", GREY),
    "white": ((2, 6, 9), "u1", {"photometric": "miniswhite"}),
    "lzw": ((5, 6, 9), "u2", {**GREY, "compression": "lzw", "predictor": True, "rowsperstrip": 2}),
    "tiled": ((2, 20, 17), "u2", {**GREY, "compression": "zstd", "tile": (16, 16)}),
    "jpeg": ((2, 16, 16, 3), "u1", {"compression": "jpeg"}),
    "tags": (
        (2, 6, 9),
        "u1",
        {
            "description": "a",
            "datetime": True,
            "extratags": [(286, 5, 1, (1, 3), False), (65000, 12, 2, (0.5, 2), True)],
        },
    ),
}


def tiff_bytes(array, **options):
    tifffile.imwrite(file := io.BytesIO(), array, **options)
    return file.getvalue()


def decoded(stream, **options):
    with lfpcodec.StreamReader(io.BytesIO(stream), threads=1, **options) as reader:
        report = lfpcodec.decode(reader, file := io.BytesIO(), OutputOptions("tif"))
    return file.getvalue(), report.left_out


def read(data):
    return tifffile.imread(io.BytesIO(data))


def tags(data):
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        pages = [[(tag.code, repr(tag.value)) for tag in page.tags if tag.code not in STORAGE] for page in tiff.pages]
        return tiff.is_bigtiff, tiff.byteorder, [series.axes for series in tiff.series], pages


def missing(data):
    return lfpcodec.verify(io.BytesIO(stream_of(io.BytesIO(data))), io.BytesIO(data)).missing


@pytest.mark.parametrize("kind", STACKS)
def test_a_stack_comes_back_with_its_axes_and_tags(kind):
    shape, dtype, options = STACKS[kind]
    data = tiff_bytes(random_array(shape, dtype), **options)
    stream = stream_of(io.BytesIO(data))
    back, left_out = decoded(stream)
    assert_equal(read(back), read(data))
    assert_equal(lfpcodec.open_array(io.BytesIO(stream))[:], read(data))
    assert left_out == () and (kind == "jpeg" or tags(back) == tags(data))
    for source in (data, back)[: 1 if kind == "jpeg" else 2]:
        assert lfpcodec.verify(io.BytesIO(stream), io.BytesIO(source)).missing == ()


def test_imagej_gets_its_pages_in_a_row(cli):
    tifffile.imwrite("in.tif", array := random_array((2, 3, 2, 6, 9), "u1"), imagej=True, metadata=IMAGEJ)
    assert "coded losslessly" in cli("encode", "in.tif", "out.lfp", *FAST).stderr
    assert "TZCYX" in cli("info", "out.lfp").stdout and lfpcodec.open_array("out.lfp").axes == "TZCYX"
    cli("verify", "out.lfp", "in.tif")
    cli("decode", "out.lfp", "back.tiff")
    assert_equal(np.array(tifffile.memmap("back.tiff", mode="r")), array)
    assert "TIFF tags. Try .tif" in cli("decode", "out.lfp", "back.npy").stderr
    cli("verify", "out.lfp", "back.npy")


def one_by_one(array, each=lambda number: {}):
    with tifffile.TiffWriter(file := io.BytesIO()) as tiff:
        for number, page in enumerate(array):
            tiff.write(page, metadata=None, **each(number))
    return file.getvalue()


def test_each_page_keeps_its_own_tags(monkeypatch):
    data = one_by_one(random_array((5, 6, 9)), lambda number: {"description": f"time = {number}" * 9})
    assert tags(decoded(stream_of(io.BytesIO(data)))[0]) == tags(data) and missing(data) == ()
    monkeypatch.setattr(tiff_survey, "_TAG_BYTES", 400)
    assert "over the limit" in missing(data)[0]
    assert tags(decoded(stream_of(io.BytesIO(data)))[0])[3][0] == tags(data)[3][0]


@pytest.mark.parametrize("options", [{}, {"big_tiff": True}, {"compression": "tiff_lzw"}])
@pytest.mark.parametrize("mode", ["RGB", "L", "1", "P", "LA", "CMYK"])
def test_pillows_stacks_through_a_pipe(mode, options):
    first, *rest = (Image.fromarray(image).convert(mode) for image in images(3, (8, 12, 3)))
    first.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=rest, **options)
    stream, data = stream_of(io.BufferedReader(Pipe(file.getvalue()))), file.getvalue()
    assert_equal(read(back := decoded(stream)[0]), read(data))
    assert Image.open(io.BytesIO(back)).mode == mode and missing(data) == ()


def test_one_ordinary_image_is_no_array():
    data = tiff_bytes(images(1)[0])
    for file in (io.BytesIO(data), io.BufferedReader(Pipe(data))):
        (frame,) = read_video(file)
        assert ARRAY not in dict(frame.video.documents)


def test_verify_names_what_is_not_kept():
    array = random_array((2, 8, 8), "u1")
    assert missing(tiff_bytes(array) + b"an index") == ("data outside the TIFF's pages and tags",)
    assert missing(one_by_one([*array, array[0, :2]], lambda number: {"subfiletype": number // 2})) == ("thumbnails",)
    with tifffile.TiffWriter(file := io.BytesIO()) as tiff:
        tiff.write(array, subifds=1)
        tiff.write(array[:, ::2, ::2], subfiletype=1)
    assert missing(file.getvalue()) == ("other pictures",)
    stream, other = stream_of(io.BytesIO(tiff_bytes(array))), tiff_bytes(array, software="other")
    assert "TIFF tags" in lfpcodec.verify(io.BytesIO(stream), io.BytesIO(other)).missing[0]


def test_pages_out_of_omes_order_stay_in_the_files():
    array = random_array((2, 6, 9), "u1")
    xml = tifffile.tiffcomment(io.BytesIO(tiff_bytes(array, ome=True, metadata={"axes": "TYX"})))
    planes = '<TiffData IFD="0" FirstT="1" PlaneCount="1"/><TiffData IFD="1" FirstT="0" PlaneCount="1"/>'
    data = tiff_bytes(array, metadata=None, description=xml.replace('<TiffData IFD="0" PlaneCount="2"/>', planes))
    lazy = lfpcodec.open_array(io.BytesIO(stream := stream_of(io.BytesIO(data))))
    assert lazy.axes is None and np.array_equal(lazy, array)
    assert_equal(read(decoded(stream)[0]), array[::-1])


def test_an_excerpt_is_not_described_as_the_whole():
    array = random_array((3, 2, 6, 9), "u2")
    stream = stream_of(io.BytesIO(tiff_bytes(array, ome=True, resolution=(5, 7), metadata=OME)))
    back, left_out = decoded(stream, start=2)
    assert_equal(read(back), array[1:])
    assert left_out == (TIFF_TAGS,) and tags(back)[2] == ["TCYX"] and (283, "(7, 1)") in tags(back)[3][0]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "shape", [(), (1001,), (7, 1), (6, 5, 3), (3, 6, 5), (2, 5, 6, 1), (2, 5, 6, 2), (2, 16385)], ids=str
)
@pytest.mark.parametrize("dtype", ["bool", ">i2"])
def test_any_array_can_be_decoded_to_tiff(shape, order, dtype):
    array = np.asarray(random_array(shape, dtype), order=order)
    back = read(decoded(stream_of(io.BytesIO(npy_bytes(array))))[0])
    assert_equal(back, array.astype(array.dtype.newbyteorder("=")))


def test_any_video_can_be_decoded_to_tiff():
    stream, _ = make_stream(3, predictor="previous", preset="fast")
    assert_equal(read(decoded(stream)[0]), np.array([frame.to_ndarray() for frame in read_stream(stream)]))


@pytest.mark.parametrize("options", [{"imagej": True}, {"compression": "zlib"}, {"metadata": None}], ids=str)
def test_a_truncated_stack_is_refused_or_salvaged(options, cli, refused):
    array = random_array((6, 32, 32), "u2")
    data = one_by_one(array) if "metadata" in options else tiff_bytes(array, **options)
    Path("in.tif").write_bytes(data[: 2048 * 4 + 1500])
    assert "--salvage" in refused("encode", "in.tif", "out.lfp")
    cli("encode", "in.tif", "out.lfp", "--salvage", *FAST, status=3)
    cli("verify", "out.lfp", "in.tif", status=3)
    cli("decode", "out.lfp", "back.tif")
    assert_equal(tifffile.imread("back.tif"), array[:4])


def test_salvage_leaves_out_a_damaged_page(cli, refused):
    array = random_array((3, 2, 32, 32), "u2")
    data = bytearray(tiff_bytes(array, compression="zlib"))
    data[len(data) // 4] ^= 1
    Path("in.tif").write_bytes(data)
    assert "page 2 of in.tif" in refused("encode", "in.tif", "out.lfp", "--lossless", *FAST)
    cli("encode", "in.tif", "out.lfp", "--salvage", *FAST, status=3)
    assert_equal(lfpcodec.open_array("out.lfp")[:], np.delete(array.reshape(6, 32, 32), 1, 0))


def test_what_a_stream_cannot_hold_is_refused():
    with pytest.raises(InputError, match="holds float32"):
        read_video(io.BytesIO(tiff_bytes(np.zeros((2, 6, 9), "f4"))))
    with pytest.raises(InputError, match=r"page 2 .* one format"):
        read_video(io.BytesIO(one_by_one([np.zeros((6, 9), "u1"), np.zeros((9, 6), "u1")])))


def test_without_the_extra_the_message_says_what_to_install(refused, monkeypatch):
    Path("in.tif").write_bytes(tiff_bytes(array := random_array((2, 6, 9))))
    lfpcodec.encode(array, "in.lfp", fast())
    monkeypatch.setitem(sys.modules, "tifffile", None)
    assert "pip install tifffile" in refused("encode", "in.tif", "out.lfp")
    assert "pip install tifffile" in refused("decode", "in.lfp", "out.tif")


def test_stacks_are_not_loaded_whole(here):
    tifffile.imwrite("in.tif", array := np.zeros((64, 256, 256), "i2"))
    read_video(io.BytesIO(tiff_bytes(array[:2])))  # imports
    tracemalloc.start()
    with lfpcodec.open_video("in.tif") as reader, lfpcodec.create_video("out.tif", reader.video) as writer:
        writer.expect(reader.frame_count)
        for frame in reader:
            writer.write(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 3
    assert_equal(tifffile.imread("out.tif"), array)


def changed(data, random):
    data = bytearray(data)
    for _ in range(random.integers(1, 3)):
        data[random.integers(4 * (len(data) > 300), len(data))] = random.choice([0, 1, 2, 3, 5, 127, 255])
    return bytes(data)


def test_hostile_tags_give_an_error_or_a_file():
    random = np.random.default_rng(0)
    data = tiff_bytes(np.zeros((4, 5, 6), "u2"), imagej=True, resolution=(2, 3))
    documents, written = dict(read_video(io.BytesIO(data))[0].video.documents), 0
    for _ in range(80):
        with suppress(StreamError):
            written += bool(decoded(stream_with(documents | {TIFF_TAGS: changed(documents[TIFF_TAGS], random)})))
    assert 0 < written < 80


@pytest.mark.parametrize("options", [{"imagej": True}, {"compression": "zlib", "bigtiff": True}], ids=str)
def test_a_damaged_stack_gives_an_error_or_frames(options, capfd):
    random, data, whole = np.random.default_rng(0), tiff_bytes(np.zeros((2, 5, 6), "u2"), **options), 0
    for number in range(100):
        with suppress(LfpError):
            whole += bool(read_video(io.BytesIO(changed(data, random)), salvage=number % 2))
    assert 0 < whole < 100 and not capfd.readouterr().err
