import io
import random
import tracemalloc
import zlib

import numpy as np
import pytest
from image_files import dpx, encoded, netpbm, noise, png_chunk, saved, tiff
from PIL import Image
from support import images

from lfpcodec.errors import InputError, StreamError
from lfpcodec.fields import varint
from lfpcodec.video.images.formats import read_image
from lfpcodec.video.images.skeleton import MAX_OVERHEAD, proof_of, rebuild, split
from lfpcodec.video.images.still import geometry_of
from lfpcodec.video.images.widening import widen

RGB = images(1, (40, 37, 3))[0]


def assert_byte_for_byte(data, most):
    parts = split(data)
    assert (parts.proof, proof_of(parts.skeleton), parts.is_whole) == ("bytes", "bytes", False)
    assert len(parts.skeleton) < most
    assert rebuild(parts.skeleton, parts.still.planes) == data


def rebuilt(data):
    parts = split(data)
    assert (parts.proof, proof_of(parts.skeleton)) == ("samples", "samples")
    assert len(parts.skeleton) < 500
    return rebuild(parts.skeleton, parts.still.planes)


@pytest.mark.parametrize(("order", "spare"), [("<", 0), (">", 1)])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(("bits", "method"), [(8, 0), (10, 0), (10, 1), (10, 2), (12, 0), (12, 1), (12, 2), (16, 0)])
def test_dpx_comes_back_byte_for_byte(bits, method, channels, order, spare):
    data = dpx(noise((40, 37, channels), bits), bits, order, method, spare, end_of_line=4 * spare)
    assert_byte_for_byte(data + b"padding" * spare, 400)


def test_padding_bits_that_hold_data_come_back():
    data = np.frombuffer(dpx(noise((40, 37, 3), 10), 10), np.uint8).copy()
    data[2048 + 3 :: 4] |= noise(40 * 37, 2)
    assert_byte_for_byte(data.tobytes(), 1000)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i1", "i2"])
@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize("layout", [{}, {"order": ">", "planar": True}, {"tile": (16, 32), "planar": True}])
def test_tiff_comes_back_byte_for_byte(dtype, channels, layout):
    assert_byte_for_byte(tiff(noise((40, 37, channels), 8 * int(dtype[1])).view(dtype), **layout), 500)


@pytest.mark.parametrize(("shape", "bits"), [((40, 37), 4), ((40, 37), 12), ((40, 37, 3), 8), ((40, 37, 3), 16)])
def test_netpbm_comes_back_byte_for_byte(shape, bits):
    assert_byte_for_byte(netpbm(noise(shape, bits), (1 << bits) - 1, b"# a comment\r\n") + b"\n", 120)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "keyed"])
def test_png_comes_back_with_its_samples_and_chunks(mode):
    picture = Image.fromarray(RGB).convert("RGB" if mode == "keyed" else mode)
    options = {"transparency": picture.getpixel((0, 0))} if mode == "keyed" else {}
    data = saved(picture, "PNG", dpi=(300, 300), icc_profile=b"profile", **options)
    tail = png_chunk(b"tEXt", b"Author\0me") + data[-12:] + b"trailing"
    data = data[:-12] + tail
    result = rebuilt(data)
    assert result.endswith(tail)
    assert result.startswith(data[: data.index(b"IDAT") - 4])
    np.testing.assert_array_equal(Image.open(io.BytesIO(result)), picture)


def test_deep_interlaced_png_comes_back():
    picture = noise((40, 37, 3), 16)
    data = encoded(picture, "rgb48le", "png", "rgb48be", flags="+ildct")
    assert data[28] == 1
    np.testing.assert_array_equal(read_image(rebuilt(data)).planes, picture.transpose(2, 0, 1)[[1, 2, 0]])


@pytest.mark.parametrize(
    "data",
    [
        *(saved(RGB, "TIFF", compression=name, artist="me", strip_size=999) for name in ("tiff_lzw", "packbits")),
        saved(RGB, "TIFF", compression="tiff_adobe_deflate", tiffinfo={317: 2, 315: "me"}),
        tiff(RGB, ">", tile=(16, 16), deflate=True),
    ],
    ids=["lzw", "packbits", "deflate", "tiles"],
)
def test_compressed_tiff_comes_back_with_its_samples_and_tags(data):
    before, after = Image.open(io.BytesIO(data)), Image.open(io.BytesIO(rebuilt(data)))
    np.testing.assert_array_equal(after, RGB)
    changed = {tag for tag in {*before.tag_v2, *after.tag_v2} if before.tag_v2[tag] != after.tag_v2[tag]}
    assert changed <= {259, 273, 279, 317, 324, 325}  # compression, and where the samples lie


@pytest.mark.parametrize(
    ("kind", "mode"), [("JPEG", "RGB"), ("WEBP", "RGB"), ("BMP", "RGB"), ("PNG", "P"), ("TIFF", "1")]
)
def test_other_files_are_kept_whole(kind, mode):
    data = saved(Image.fromarray(RGB).convert(mode), kind)
    parts = split(data)
    assert (parts.proof, parts.is_whole) == ("bytes", True)
    assert rebuild(parts.skeleton, parts.still.planes) == data


@pytest.mark.parametrize(
    "data", [netpbm(RGB[..., 0], 255), tiff(RGB[..., :2]), tiff(RGB)], ids=["grey", "alpha", "rgb"]
)
def test_widened_planes_will_do(data):
    parts = split(data)
    assert rebuild(parts.skeleton, widen(parts.still, geometry_of(37, 40, 16, 4))) == data


def test_a_truncated_file_is_not_split():
    with pytest.raises(InputError, match="truncated"):
        split(netpbm(RGB, 255)[:-1])


def test_other_samples_are_refused():
    parts = split(netpbm(RGB, 255))
    planes = parts.still.planes
    for others in (
        planes[::-1],
        planes[:1],
        tuple(plane[1:] for plane in planes),
        (planes[0], planes[1][1:], planes[2]),
    ):
        with pytest.raises(StreamError, match="skeleton can't be used"):
            rebuild(parts.skeleton, others)


@pytest.mark.parametrize(
    "data",
    [dpx(noise((9, 7, 3), 10), 10), tiff(RGB, tile=(16, 16), planar=True), saved(RGB, "PNG"), saved(RGB, "JPEG")],
    ids=["dpx", "tiff", "png", "jpeg"],
)
def test_any_skeleton_is_safe(data):
    parts, generator, refusals = split(data), random.Random(0), 0
    for _ in range(600):
        skeleton = bytearray(parts.skeleton)
        for _ in range(generator.choice([1, 1, 3])):
            place = generator.randrange(generator.choice([32, len(skeleton)]))
            new = generator.choice([b"", varint(generator.randrange(20)), varint(generator.getrandbits(14)), b"\xff"])
            skeleton[place : place + 1] = new
        try:
            result = rebuild(bytes(skeleton), parts.still.planes)
        except StreamError:
            refusals += 1
        else:
            assert result == data or proof_of(skeleton) == "samples"
    assert refusals > 500
    for size in range(len(parts.skeleton)):
        with pytest.raises(StreamError):
            rebuild(parts.skeleton[:size], parts.still.planes)


def test_a_skeleton_cannot_take_more_memory_than_it_is_allowed():
    planes, bomb = (RGB[..., 0],), zlib.compress(bytes(20 << 20), 1)
    tracemalloc.start()
    try:
        for size in (1000, 2 * MAX_OVERHEAD):
            with pytest.raises(StreamError, match="size"):
                rebuild(varint(0, size) + bytes(4) + bomb, planes)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
