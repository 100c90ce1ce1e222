import io
import random
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from image_files import dpx, encoded, netpbm, noise, png_chunk, read_file, saved, tiff
from PIL import Image
from support import Pipe, assert_same, images

from lfpcodec.errors import DamagedInputError, InputError
from lfpcodec.video.frame import as_frame
from lfpcodec.video.images.formats import read_image
from lfpcodec.video.images.still import Damaged
from lfpcodec.video.readers.images import open_image

RGB = images(1, (24, 37, 3))[0]
GREY = RGB[..., 0].copy()
FILES = {
    "png": saved(RGB, "PNG"),
    "jpg": saved(RGB, "JPEG"),
    "progressive.jpg": saved(RGB, "JPEG", progressive=True),
    "tif": tiff(RGB),
    "lzw.tif": saved(RGB, "TIFF", compression="tiff_lzw"),
    "dpx": dpx(noise((24, 37, 3), 10), 10),
    "ppm": netpbm(RGB, 255),
    "bmp": saved(RGB, "BMP"),
    "webp": saved(RGB, "WEBP"),
    "lossless.webp": saved(RGB, "WEBP", lossless=True),
    "jp2": saved(RGB, "JPEG2000"),
    "j2k": saved(RGB, "JPEG2000", no_jp2=True),
    "qoi": saved(RGB, "QOI"),
    "sgi": saved(RGB, "SGI"),
    "rle.sgi": encoded(RGB, "rgb24", "sgi", "rgb24"),
    "tga": saved(RGB, "TGA", rle=True)[:-26],  # without its optional footer
}


def read_one(data):
    (frame,), reader = read_file(data)
    return frame.to_ndarray(), reader


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


@pytest.mark.parametrize(("maximum", "depth"), [(15, 8), (255, 8), (256, 9), (1000, 10), (4095, 12), (65535, 16)])
@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3)])
def test_netpbm_samples_are_unchanged(maximum, depth, shape):
    picture = np.minimum(noise(shape, depth), maximum)
    samples, reader = read_one(netpbm(picture, maximum))
    np.testing.assert_array_equal(samples, picture, strict=True)
    assert reader.geometry.bit_depth == depth
    assert reader.extras == ([] if maximum == (1 << depth) - 1 else ["a maximum sample value"])


@pytest.mark.parametrize(
    ("data", "samples", "extras"),
    [
        (b"P2 # by hand\n2 1 1023 7 1000\n", [[7, 1000]], ["comments"]),
        (b"P3\r\n1 1\r\n255\r\n1 2 3\r\n", [[[1, 2, 3]]], []),
        (b"P1\n3 1\n101", [[0, 255, 0]], ["a depth of 1 bit"]),
        (b"P4\n3 1\n\xa0", [[0, 255, 0]], ["a depth of 1 bit"]),
        (b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 2\nMAXVAL 511\nTUPLTYPE GRAYSCALE_ALPHA\nENDHDR\n\1\0\0\2", [[[256, 2]]], []),
        (b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 1\nMAXVAL 255\nTUPLTYPE DEPTH\nENDHDR\n\n", [[10]], ["PAM headers"]),
    ],
)
def test_other_kinds_of_netpbm(data, samples, extras):
    picture, reader = read_one(data)
    assert (picture.tolist(), reader.extras) == (samples, extras)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(("bits", "method"), [(8, 0), (10, 0), (10, 1), (10, 2), (12, 0), (12, 1), (12, 2), (16, 0)])
def test_dpx_samples_are_unchanged(bits, method, channels, order):
    picture = noise((5, 7, channels), bits)
    data = dpx(picture, bits, order, method, spare=1)
    (frame,), reader = read_file(data)
    np.testing.assert_array_equal(frame.to_ndarray(), picture.squeeze(), strict=True)
    assert (reader.geometry.bit_depth, reader.video.frame_rate, reader.extras) == (bits, 24, ["DPX headers"])
    if (bits, method) != (10, 0):  # which FFmpeg doesn't read
        data = dpx(picture, bits, order, method)  # it lets the spare bits of method 2 into the samples
        assert_same([frame], [as_frame(av.CodecContext.create("dpx", "r").decode(av.Packet(data))[0])])


@pytest.mark.parametrize("dtype", ["u1", "u2", "i1", "i2"])
@pytest.mark.parametrize(
    "layout",
    [{}, {"order": ">", "planar": True}, {"tile": (16, 16)}, {"order": ">", "tile": (16, 32), "deflate": True}],
)
def test_tiff_samples_are_unchanged(dtype, layout):
    bits = 8 * int(dtype[1])
    picture = noise((18, 37, 3), bits).view(dtype)
    samples, reader = read_one(tiff(picture, **layout))
    signed = dtype[0] == "i"
    np.testing.assert_array_equal(samples, picture.astype(int) + (signed << bits - 1))
    assert reader.extras == [*["that samples are signed"] * signed, "TIFF headers"]
    assert len(reader.notes) == signed


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGBA", "I;16"])
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "packbits", "tiff_adobe_deflate"])
def test_compressed_tiff_is_exact(mode, compression):
    picture = Image.fromarray(noise((24, 37), 16)) if mode == "I;16" else Image.fromarray(RGB).convert(mode)
    samples, _ = read_one(saved(picture, "TIFF", compression=compression, strip_size=500))
    np.testing.assert_array_equal(samples, np.array(picture.convert({"1": "L", "P": "RGB"}.get(mode, mode))))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_orientation_is_a_tag_as_in_jpeg(orientation):
    expected = read_one(saved(RGB, "JPEG", exif=exif(orientation)))[1].video.display_matrix
    bilevel = Image.fromarray(GREY).convert("1")
    for compression in ("raw", "group4"):
        (frame,), _ = read_file(saved(bilevel, "TIFF", compression=compression, exif=exif(orientation)))
        np.testing.assert_array_equal(frame.planes[0], bilevel.convert("L"))
        assert frame.video.display_matrix == expected


@pytest.mark.parametrize(("bits", "samples"), [(12, [0xABC, 0x123]), (4, [170, 187, 204, 17, 34, 51])])
def test_packed_tiff(bits, samples):
    data = tiff(np.array([[[0xAB], [0xC1], [0x23]]], np.uint8), tags={256: [len(samples)], 258: [bits]})
    picture, reader = read_one(data)
    assert (picture.tolist(), reader.geometry.bit_depth) == ([samples], max(bits, 8))
    assert ("a depth of 4 bits" in reader.extras) == (bits == 4)


@pytest.mark.parametrize(("codec", "pix_fmt"), [("jpegls", "rgb24"), ("tiff", "yuv444p"), ("jpeg2000", "yuv422p10le")])
def test_rarer_codings_keep_their_planes(codec, pix_fmt):
    options = {"pred": "dwt53"} if codec == "jpeg2000" else {}
    expected = as_frame(av.VideoFrame.from_ndarray(RGB[:, 1:], format="rgb24").reformat(format=pix_fmt))
    (frame,), _ = read_file(encoded(RGB[:, 1:], "rgb24", codec, pix_fmt, **options))
    assert frame.video.geometry == expected.video.geometry
    assert_same([frame], [expected])


def test_min_is_white_is_kept_and_named():
    samples, reader = read_one(tiff(GREY[..., None], tags={262: [0]}))
    np.testing.assert_array_equal(samples, GREY)
    assert "that 0 is white" in reader.extras
    assert "negative" in reader.notes[0]


def test_twelve_bit_jpeg_2000_is_not_scaled():
    picture = noise((16, 16), 12)
    data = bytearray(saved(picture | 0x8000, "JPEG2000", no_jp2=True))
    data[42] = 11  # the same coefficients, now about 2048 and not 32768
    samples, reader = read_one(bytes(data))
    assert reader.geometry.bit_depth == 12
    np.testing.assert_array_equal(samples, np.minimum(picture + 2048, 4095))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (saved(Image.fromarray(RGB).convert("CMYK"), "JPEG"), "CMYK"),
        (saved(Image.fromarray(RGB).convert("CMYK"), "TIFF"), "CMYK"),
        (saved(GREY.astype("f4"), "TIFF"), "floating-point"),
        (saved(GREY.astype("i4"), "TIFF"), "over 16 bits"),
        (tiff(noise((4, 4, 5))), "5 channels"),
        (tiff(RGB, tags={262: [8]}), "neither grey nor RGB"),
        (b"P5 99999 1 255 ", "16384 pixels a side"),
        (b"P5 1 1 4095 \xe8\x03", "a sample is 59395"),
        (saved(GREY, "TIFF", description="ImageJ=1.5\nimages=2\n") + bytes(GREY.size), "ImageJ stack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_stream_cannot_hold_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        read_file(data)


def test_floats_are_marked_inexact():
    _, reader = read_file(b"Pf\n2 1\n-1.0\n" + struct.pack("<2f", 0.5, 7))
    assert reader.inexact.startswith("grayf32")
    assert "with loss" in reader.notes[0]


def with_chunk(kind, body):
    return FILES["png"][:-12] + png_chunk(kind, body) + FILES["png"][-12:]


@pytest.mark.parametrize(
    ("data", "extras"),
    [
        *((FILES[name], []) for name in ("png", "jpg", "progressive.jpg", "ppm", "webp", "lossless.webp")),
        *((FILES[name] + b"secret", ["bytes after the image"]) for name in ("png", "jpg", "ppm", "webp")),
        (FILES["png"] + bytes(9000), ["bytes after the image"]),
        (encoded(RGB, "rgb24", "png", "rgb48be"), []),
        (with_chunk(b"tEXt", b"Author\0me"), ["PNG text"]),
        (with_chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0<x/>"), ["XMP"]),
        (with_chunk(b"prVt", b""), ["a PNG chunk (prVt)"]),
        (saved(RGB, "PNG", dpi=(300, 300), exif=exif(1)), ["a resolution", "EXIF"]),
        (saved(RGB, "PNG", icc_profile=b"profile"), ["an ICC profile"]),
        (saved(Image.fromarray(RGB).convert("P"), "PNG"), ["palette indices"]),
        (saved(Image.fromarray(RGB).convert("1"), "PNG"), ["a depth of 1 bit"]),
        (saved(RGB, "JPEG", exif=exif(1), comment="hello"), ["EXIF", "comments"]),
        (saved(RGB, "JPEG", dpi=(72, 72), icc_profile=b"profile"), ["a resolution", "an ICC profile"]),
        (b"\xff\xd8\xff\xe9\0\4hi" + FILES["jpg"][2:], ["a JPEG segment (E9)"]),
        (saved(RGB, "MPO", save_all=True, append_images=[Image.fromarray(GREY)]), ["other pictures"]),
        (saved(RGB, "WEBP", exif=exif(1), xmp=b"<x/>"), ["EXIF", "XMP"]),
        (FILES["bmp"], ["BMP headers"]),
        (FILES["jp2"], ["JPEG 2000 headers"]),
        (FILES["qoi"], ["QOI headers"]),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, list) else "",
)
def test_all_that_is_not_kept_is_named(data, extras):
    assert read_one(data)[1].extras == extras


@pytest.mark.parametrize("name", FILES)
def test_a_cut_anywhere_is_seen(name):
    data = FILES[name]
    read_image(data, f"a.{name}")
    for size in [*range(0, len(data), len(data) // 23), *range(len(data) - 5, len(data))]:
        with pytest.raises(Damaged):
            read_image(data[:size], f"a.{name}")


def test_a_cut_jpeg_that_was_given_an_end_is_seen():
    data = saved(noise((64, 64, 3)), "JPEG")
    for size in range(700, len(data) - 100, 211):
        with pytest.raises(Damaged):
            read_image(data[:size] + b"\xff\xd9")


@pytest.mark.parametrize("name", FILES)
def test_damaged_files_give_only_our_errors(name):
    generator = random.Random(0)
    for _ in range(40):
        data = bytearray(FILES[name])
        places = range(768, 816) if name == "dpx" else range(-150, 150)
        for place in generator.sample(places, 2):
            data[place] = generator.choice([0, 1, 2, 3, 16, 255])
        try:
            still = read_image(bytes(data), f"a.{name}")
        except InputError as error:
            assert "Generic" not in str(error)
        else:
            assert tuple(plane.shape for plane in still.planes) == still.video.geometry.shapes


@pytest.mark.parametrize("name", ["png", "jpg", "ppm", "dpx", "bmp", "webp", "qoi", "j2k"])
def test_joined_images_are_frames_even_from_a_pipe(name):
    data = FILES[name]
    frames, reader = read_file(io.BufferedReader(Pipe(data * 3)), fps=12)
    assert_same(frames, read_file(data)[0] * 3)
    assert reader.video.frame_rate == 12
    with pytest.raises(DamagedInputError, match=r"image 3 of .* is truncated"):
        read_file((data * 3)[:-20])
    frames, reader = read_file((data * 3)[:-20], salvage=True)
    assert (len(frames), len(reader.damage)) == (2, 1)


def test_salvage_finds_the_next_of_joined_images():
    data = FILES["jpg"]
    assert len(read_file(data + data[:-99] + data, salvage=True)[0]) == 2
    assert len(read_file(data[:-99] + data + data, salvage=True)[0]) == 2


def test_a_lone_damaged_image_is_not_for_salvage():
    with pytest.raises(InputError, match="truncated") as error:
        read_file(FILES["jpg"][:-50])
    assert not isinstance(error.value, DamagedInputError)


def test_animations_are_read_whole():
    first, *rest = map(Image.fromarray, images(3))
    data = saved(first, "WEBP", save_all=True, append_images=rest, duration=[50, 200, 50], lossless=True)
    frames, _ = read_file(io.BufferedReader(Pipe(data)))
    np.testing.assert_array_equal([frame.to_ndarray() for frame in frames], images(3))
    assert [frame.pts * frame.video.time_base for frame in frames] == [0, Fraction(1, 20), Fraction(1, 4)]
    for several in (data, saved(first, "TIFF", save_all=True, append_images=rest)):
        with pytest.raises(InputError, match="several pictures"):
            read_image(several)


@pytest.mark.parametrize("kind", ["GIF", "PNG", None])
def test_other_files_are_left_unconsumed(kind):
    first, *rest = map(Image.fromarray, images(2))
    data = saved(first, kind, save_all=True, append_images=rest, icc_profile=bytes(noise(999))) if kind else b"YUV4"
    for file in (io.BytesIO(data), io.BufferedReader(Pipe(data))):
        reader, file = open_image(file)
        assert (reader, file.read()) == (None, data)
