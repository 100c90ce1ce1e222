import json

import numpy as np
import pytest
from image_files import encoded, netpbm, noise, read_file, saved
from PIL import Image
from support import images, read_video, y4m_bytes

import lfpcodec
from lfpcodec.errors import DamagedInputError


def save(folder, names, pictures):
    folder.mkdir(exist_ok=True)
    for name, picture in zip(names, pictures, strict=True):
        Image.fromarray(picture).save(folder / name)


@pytest.mark.parametrize("source", ["shots", "shots/take2_%d.png", "shots/take2_%03d.png"])
def test_images_are_read_in_numeric_order(source, here):
    save(here / "shots", [f"take2_{number}.png" for number in (8, 9, 10, 101)], images())
    (here / "shots" / "._take2_8.png").write_bytes(b"a resource fork")
    (here / "shots" / "notes.txt").write_text("not an image")
    np.testing.assert_array_equal([frame.to_ndarray() for frame in read_video(source)], images())


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((9, 13), np.uint8), ((9, 13), np.uint16), ((9, 13, 2), np.uint8), ((9, 13, 3), np.uint8), ((9, 13, 4), np.uint8)],
)
def test_png_frames_come_back_exactly(shape, dtype, cli, here):
    pictures = images(3, shape, dtype)
    save(here / "in", ["1.png", "2.png", "3.png"], pictures)
    cli("encode", "in", "s.lfp", "--lossless", "--fps", 12)
    assert json.loads(cli("info", "s.lfp", "--json").stdout)["frame_rate"] == "12/1"
    cli("decode", "s.lfp", "out/f%03d.png")
    assert sorted(path.name for path in (here / "out").iterdir()) == ["f000.png", "f001.png", "f002.png"]
    np.testing.assert_array_equal([np.array(Image.open(f"out/f00{n}.png")) for n in range(3)], pictures, strict=True)


@pytest.mark.parametrize(
    ("name", "mode"), [("a.png", "P"), ("a.png", "1"), ("a.bmp", "RGB"), ("a.bmp", "P"), ("a.tif", "RGB")]
)
def test_palettes_and_other_kinds_of_image_are_exact(name, mode, here):
    picture = Image.fromarray(images(1, (9, 13, 3))[0]).convert(mode)
    picture.save(name)
    (frame,) = read_video(name)
    np.testing.assert_array_equal(frame.to_ndarray(), np.array(picture.convert("L" if mode == "1" else "RGB")))


def test_an_unclear_sequence_is_refused(refused, here):
    save(here / "in", ["1.png", "2.png"], [images(1)[0], images(1, (8, 8, 3))[0]])
    assert "2.png is 8x8 gbrp, but in/1.png is 48x32 gbrp" in refused("encode", "in", "s.lfp")
    save(here / "in", ["mask1.png"], images(1))
    assert "mixes images named #.png and mask#.png" in refused("encode", "in", "s.lfp")
    assert "names no images" in refused("encode", "in/frame%d.png", "s.lfp")
    assert "is an input" in refused("encode", "in/%d.png", "in/2.png", "--force")


def test_png_output_is_safe(cli, refused, here):
    (here / "in.y4m").write_bytes(y4m_bytes())
    cli("encode", "in.y4m", "s.lfp")
    assert "add --pix-fmt rgb24" in refused("decode", "s.lfp", "%d.png")
    assert "holds one frame" in refused("decode", "s.lfp", "one.png", "--pix-fmt", "rgb24")
    cli("decode", "s.lfp", "%d.png", "--pix-fmt", "rgb24", "--start", 2)
    assert "2.png exists" in refused("decode", "s.lfp", "%d.png", "--pix-fmt", "rgb24")
    (here / "cut.lfp").write_bytes((here / "s.lfp").read_bytes()[:-9])
    assert "truncated" in refused("decode", "cut.lfp", "%d.png", "--pix-fmt", "rgb24", "--force")


def read_folder(here, files, **options):
    (here / "in").mkdir(exist_ok=True)
    for name, data in files.items():
        (here / "in" / name).write_bytes(data)
    with lfpcodec.open_video("in", **options) as reader:
        return list(reader), reader


def test_verify_names_all_else_in_a_folder(cli, here):
    save(here / "in", ["f00.png", "f01.png"], images(2))
    cli("encode", "in", "s.lfp", "--lossless", "--predictor", "previous")
    cli("verify", "s.lfp", "in")
    (here / "in" / "2.png").mkdir()
    (here / "in" / ".notes").touch()
    (here / "in" / "sound.wav").touch()
    assert "other files (.notes, 2.png, sound.wav)" in cli("verify", "s.lfp", "in", status=3).output
    cli("verify", "s.lfp", "in/f%d.png")
    (here / "in" / "f01.png").rename(here / "in" / "f07.png")
    assert "file names (f07.png)" in cli("verify", "s.lfp", "in/f%d.png", status=3).output


@pytest.mark.parametrize("modes", [("L", "RGB", "RGBA"), ("RGBA", "LA", "1"), ("P", "transparent", "L")])
def test_mixed_pngs_are_widened(modes, here):
    colours = Image.fromarray(images(1, (9, 13, 4))[0])
    pictures = [
        colours.convert("RGB").convert("P") if mode in "P transparent" else colours.convert(mode) for mode in modes
    ]
    if "transparent" in modes:
        pictures[1].info["transparency"] = pictures[1].getpixel((0, 0))
    frames, reader = read_folder(here, {f"{n}.png": saved(picture, "PNG") for n, picture in enumerate(pictures)})
    np.testing.assert_array_equal([frame.to_ndarray() for frame in frames], [p.convert("RGBA") for p in pictures])
    assert any("widened to 13x9 gbrap" in note for note in reader.notes)
    assert not any("each image" in extra for extra in reader.extras)


def test_mixed_depths_are_widened(here):
    shallow, deep = noise((4, 4, 3)), noise((4, 4, 3), 16)
    frames, reader = read_folder(
        here, {"0.png": saved(shallow, "PNG"), "1.png": encoded(deep, "rgb48le", "png", "rgb48be")}
    )
    np.testing.assert_array_equal([frame.to_ndarray() for frame in frames], [shallow * np.uint16(257), deep])
    assert reader.extras == ["which images have 8 bits"]
    assert any("257" in note for note in reader.notes)


def test_counts_with_different_maxima_are_unchanged(here):
    pictures = [noise((4, 4), 8), noise((4, 4), 12)]
    frames, reader = read_folder(here, {"0.pgm": netpbm(pictures[0], 255), "1.pgm": netpbm(pictures[1], 4095)})
    np.testing.assert_array_equal([frame.to_ndarray() for frame in frames], pictures)
    assert (reader.geometry.bit_depth, reader.extras) == (12, ["a maximum sample value"])


def test_grey_and_colour_jpegs_are_widened(here):
    picture = images(1, (9, 13, 3))[0]
    files = [saved(picture[..., 0], "JPEG"), saved(picture, "JPEG"), saved(picture, "JPEG", subsampling=0)]
    (grey, halved, _), reader = read_folder(here, {f"{n}.jpg": data for n, data in enumerate(files)})
    assert (grey.planes[1] == 128).all()
    np.testing.assert_array_equal(halved.planes[2][::2, ::2], read_file(files[1])[0][0].planes[2])
    assert not reader.extras


def test_a_picture_that_is_turned_unlike_the_first_is_named(here):
    tags, picture = Image.Exif(), images(1)[0]
    tags[274] = 3
    _, reader = read_folder(here, {"0.jpg": saved(picture, "JPEG"), "1.jpg": saved(picture, "JPEG", exif=tags)})
    assert reader.extras == ["EXIF", "each image's own orientation"]


@pytest.mark.parametrize("cut", range(3))
@pytest.mark.parametrize("size", [0, 700])
def test_salvage_keeps_the_whole_images(cut, size, here):
    files = {f"{n}.png": saved(picture, "PNG")[: size if n == cut else None] for n, picture in enumerate(images(3))}
    with pytest.raises(DamagedInputError, match=f"{cut}.png is truncated"):
        read_folder(here, files)
    frames, reader = read_folder(here, files, salvage=True)
    np.testing.assert_array_equal([frame.to_ndarray() for frame in frames], np.delete(images(3), cut, axis=0))
    assert ([frame.index for frame in frames], len(reader.damage)) == ([0, 1], 1)
