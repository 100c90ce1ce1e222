import json

import numpy as np
import pytest
from PIL import Image
from support import images, read_video, y4m_bytes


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


@pytest.mark.parametrize("name", ["a.tif", "a.webp"])
def test_pages_that_would_be_dropped_are_refused(name, refused):
    first, *rest = map(Image.fromarray, images(3))
    first.save(name)
    assert len(read_video(name)) == 1
    first.save(name, save_all=True, append_images=rest)
    assert "holds several pictures" in refused("encode", name, "s.lfp", "--lossless")


def test_an_unclear_sequence_is_refused(refused, here):
    save(here / "in", ["1.png", "2.png"], [images(1)[0], images(1, (8, 8, 3))[0]])
    assert "2.png is 8x8 gbrp, but 1.png is 48x32 gbrp" in refused("encode", "in", "s.lfp")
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
