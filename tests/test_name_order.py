import random

import pytest

from lfpcodec.errors import InputError
from lfpcodec.video.sequences import find_images, has_default_names


def touch(folder, names):
    paths = [
        folder / (name if name.lower().endswith(("png", "jpg", "jpeg")) else f"{name}.png") for name in names.split()
    ]
    for path in random.Random(0).sample(paths, len(paths)):
        path.touch()
    return paths


@pytest.mark.parametrize(
    "names",
    [
        "t_0.0 t_0.05 t_0.1 t_0.15",
        "t_0 t_0.5 t_1 t_1.5 t_10",
        "t0.25s t0.5s t0.75s",
        "t_0.1 t_0.2 t_0.30000000000000004 t_0.4",
        "t_0,05 t_0,1 t_0,15",
        "t0p05 t0p1 t0p15",
        "t_0_0 t_0_05 t_0_1 t_0_15",
        "t_5e-05 t_1e-04 t_0.001 t_1.5e+01",
        "t_-10 t_-2 t_0 t_3",
        "z-1.5 z-0.25 z+0.0 z+0.05",
        "frame-1 frame-2 frame-10",
        "frame--2 frame--1 frame-0 frame-1",
        "img_-000 img_-001 img_-002",
        "shot1.8 shot1.9 shot1.10 shot1.11 shot2.1",
        "reel2.0998 reel2.0999 reel2.1000",
        "reel2.0999 reel2.9999 reel2.10000",
        "s1_f9 s1_f10 s2_f1",
        "m0_s2 m0_s3 m1_s0 m1_s1",
        "1_loss0.9 2_loss0.85 3_loss0.05",
        "2020-12-31_23.59.59 2021-01-01_00.00.00 2021-01-01_00.00.01",
        "2020-9-30 2020-10-1 2020-10-02",
        "30-12-2020 31-12-2020 01-01-2021",
        "30.11.2020 01.12.2020 02.12.2020",
        "12-30-2020 12-31-2020 01-01-2021",
        "30122020 31122020 01012021",
        "20201230 20201231 20210101",
        "1 02 003 10",
        "1.jpg 2.JPG 3.jpeg 4.png",
        "IMG_1 img_2",
        "alone",
    ],
)
def test_names_are_put_in_order(names, tmp_path):
    expected = touch(tmp_path, names)
    assert find_images(tmp_path) == expected


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("1 01 2", "have the same number"),
        ("t_1.5 t_1.25", "may come first"),
        ("t_-2 t_-1", "may come first"),
        ("01-02-2020 02-01-2020", "may come first"),
        ("31-12-20 01-01-21", "may come first"),
        ("loss0.9_step1 loss0.7_step2 loss0.2_step3", "may come first"),
        ("IMG_9998 IMG_9999 IMG_0001", "may come first"),
        ("a b", "number them all"),
        ("a1_1 a2_2 b1", "give each series a folder"),
    ],
)
def test_an_unclear_order_is_refused(names, cause, tmp_path):
    touch(tmp_path, names)
    with pytest.raises(InputError, match=cause):
        find_images(tmp_path)


@pytest.mark.parametrize(
    ("wanted", "others"), [("take2_08 take2_09 take2_10", "cover mask1"), ("1.jpg 2.jpg", "1.png 2.png")]
)
def test_the_pattern_that_an_error_suggests_works(wanted, others, tmp_path):
    expected = touch(tmp_path, wanted)
    touch(tmp_path, others)
    with pytest.raises(InputError, match="pattern such as") as error:
        find_images(tmp_path)
    assert find_images(tmp_path / str(error.value).split("such as ")[1]) == expected


@pytest.mark.parametrize(
    ("names", "default"),
    [("0 1 2", True), ("v0_f000 v0_f001", True), ("1 2", False), ("0 2", False), ("00 1", False), ("0 1.PNG", False)],
)
def test_names_that_decoding_would_write(names, default, tmp_path):
    assert has_default_names(touch(tmp_path, names)) == default
