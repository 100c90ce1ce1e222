import io
import json

import av
import numpy as np
import pytest
from support import assert_same, images, make_frames, read_video

from lfpcodec import SettingsError, VideoFormat, open_video
from lfpcodec.video.format import parse_rate
from lfpcodec.video.frame import as_frame
from lfpcodec.video.pixel_formats import format_name, pixel_format


def ffmpeg_bytes(frame):
    encoder = av.CodecContext.create("rawvideo", "w")
    encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, frame.format.name
    return bytes(encoder.encode(frame)[0])


@pytest.mark.parametrize("name", sorted(filter(pixel_format, av.video.format.names)))
def test_every_layout_agrees_with_ffmpeg(name):
    layout, theirs = pixel_format(name), av.VideoFormat(name, 19, 11)
    geometry = layout.geometry(19, 11)
    assert sorted(geometry.shapes) == sorted((part.height, part.width) for part in theirs.components)
    assert {part.bits for part in theirs.components} == {layout.bit_depth}
    assert (theirs.is_rgb, theirs.is_big_endian) == (layout.rgb, layout.big_endian)


@pytest.mark.parametrize(
    "name",
    ["nv12", "nv21", "nv24", "yuyv422", "uyvy422", "yvyu422", "p010le", "yuv420p10be",
     "rgb24", "bgr24", "bgra", "argb", "rgb48be", "bgr48le", "gray16be"],
)  # fmt: skip
def test_packed_samples_land_in_the_right_planes(name):
    planar = format_name(VideoFormat.of(20, 12, name).geometry)
    (frame,) = make_frames(VideoFormat.of(20, 12, planar), 1)
    packed = frame.to_av().reformat(format=name)
    assert_same([as_frame(packed)], [frame])
    assert_same(read_video(io.BytesIO(ffmpeg_bytes(packed)), size=(20, 12), pix_fmt=name), [frame])


@pytest.mark.parametrize("name", ["yuv420p", "nv12", "uyvy422", "p010le", "rgb24", "gray16be"])
def test_lossless_coding_returns_the_same_file(name, cli, here):
    frames = (av.VideoFrame.from_ndarray(image, format="rgb24").reformat(format=name) for image in images(2))
    data = b"".join(map(ffmpeg_bytes, frames))
    (here / "in.yuv").write_bytes(data)
    cli("encode", "in.yuv", "s.lfp", "--size", "48x32", "--pix-fmt", name, "--fps", "29.97", "--lossless")
    cli("decode", "s.lfp", "out.yuv")
    assert (here / "out.yuv").read_bytes() == data
    assert json.loads(cli("info", "s.lfp", "--json").stdout)["frame_rate"] == "30000/1001"
    assert "every sample equals" in cli("verify", "s.lfp", "in.yuv").stdout


def test_data_in_unused_bits_is_reported():
    with open_video(io.BytesIO(np.full(6, 65, "<u2").tobytes()), size=(2, 2), pix_fmt="p010le") as reader:
        assert [frame.planes[0][0, 0] for frame in reader] == [1]
    assert reader.extras == ["data in the unused bits of p010le"]


def test_a_length_that_does_not_fit_names_the_cause(refused, here):
    (here / "in.yuv").write_bytes(bytes(1000))
    line = refused("encode", "in.yuv", "s.lfp", "--size", "16x16")
    assert "2 frames of 16x16 yuv420p (384 bytes each) and 232 bytes more" in line and "--size or --pix-fmt" in line
    assert "232 bytes more" in refused("encode", "-", "s.lfp", "--size", "16x16", stdin=bytes(1000))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "give --size"),
        (["--size", "cif"], "like 352x288"),
        (["--size", "16x16", "--pix-fmt", "yuv42"], "no pixel format"),
        (["--size", "16x16", "--fps", "0"], "fps must be"),
        (["--pix-fmt", "gray"], "needs --size"),
    ],
)
def test_missing_or_bad_options_are_named(options, cause, refused, here):
    (here / "in.yuv").write_bytes(bytes(384))
    assert cause in refused("encode", "in.yuv", "s.lfp", *options)


def test_rates():
    assert [str(parse_rate(text)) for text in ("25", 12.5, "23.976", "60000:1001", "1/5", 30)] == [
        "25", "25/2", "24000/1001", "60000/1001", "1/5", "30",
    ]  # fmt: skip
    for text in ("nan", "inf", "1/0", "-1", "", "1e300"):
        with pytest.raises(SettingsError):
            parse_rate(text)
