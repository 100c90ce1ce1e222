"""Conversions, images and comparisons follow a video's matrix, range and rotation."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import assert_same, images, make_frames, pyav_frames

from lfpcodec import Frame, OutputError, OutputOptions, VideoFormat, create_video
from lfpcodec.video.av_filters import FilterChain
from lfpcodec.video.conversion import converted_format
from lfpcodec.video.frame import as_frame
from lfpcodec.video.orientation import image_shape

ONE = 1 << 16
WEIGHTS = {1: (0.2126, 0.0722), 2: (0.299, 0.114), 5: (0.299, 0.114), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}
"""Those of red and blue in luma, by matrix."""
TURNS = {
    "null": (ONE, 0, 0, ONE),
    "hflip": (-ONE, 0, 0, ONE),
    "vflip": (ONE, 0, 0, -ONE),
    "hflip,vflip": (-ONE, 0, 0, -ONE),
    "transpose=clock": (0, ONE, -ONE, 0),
    "transpose=cclock": (0, -ONE, ONE, 0),
    "transpose=cclock_flip": (0, ONE, ONE, 0),
    "transpose=clock_flip": (0, -ONE, -ONE, 0),
}
"""The filters with which the ffmpeg program shows each display matrix."""


def flat(color, video):
    dtype = np.uint8 if video.geometry.bit_depth == 8 else np.uint16
    shapes = video.geometry.shapes
    return Frame(tuple(np.full(shape, round(value), dtype) for shape, value in zip(shapes, color, strict=True)), video)


def yuv(rgb, video):
    """By the equations of ITU-T H.273, from 8-bit RGB."""
    (red, green, blue), (kr, kb) = np.divide(rgb, 255), WEIGHTS[video.color_matrix]
    luma, scale = kr * red + (1 - kr - kb) * green + kb * blue, 1 << video.geometry.bit_depth - 8
    values = np.array([luma, (blue - luma) / (2 - 2 * kb), (red - luma) / (2 - 2 * kr)])
    if video.color_range == "full":
        return values * video.geometry.peak + (0, 128 * scale, 128 * scale)
    return (values * (219, 224, 224) + (16, 128, 128)) * scale


def write(name, frames, options=None):
    with create_video(name, frames[0].video, options) as writer:
        for frame in frames:
            writer.write(frame)


def turned(frames, filters):
    a, b, c, d = TURNS[filters]
    video = replace(frames[0].video, display_matrix=(a, b, 0, c, d, 0, 0, 0, 1 << 30))
    return [replace(frame, video=video) for frame in frames]


def filtered(frames, filters):
    chain = FilterChain([entry.partition("=")[::2] for entry in filters.split(",")])
    pictures = (as_frame(chain.filter(frame.to_av())[0]) for frame in frames)
    return [replace(frame, index=index) for index, frame in enumerate(pictures)]


@pytest.mark.parametrize("tag", [0, 1, 2, 9])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuvj444p", "yuv422p10le"])
def test_rgb_becomes_yuv_by_the_matrix_that_is_tagged(tag, pix_fmt, here):
    source = flat((200, 90, 20), replace(VideoFormat.of(16, 16, "rgb24"), color_matrix=tag))
    write("out.mkv", [source], OutputOptions(pix_fmt=pix_fmt))
    (copy,) = map(as_frame, pyav_frames("out.mkv"))
    assert [plane.mean() for plane in copy.planes] == pytest.approx(yuv((20, 200, 90), copy.video), abs=1)


@pytest.mark.parametrize("matrix", WEIGHTS)
@pytest.mark.parametrize("color_range", ["unknown", "limited", "full"])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv411p", "yuv422p10le", "yuv444p11le"])
def test_yuv_becomes_rgb_by_its_tags(matrix, color_range, pix_fmt):
    video = replace(VideoFormat.of(9, 5, pix_fmt), color_matrix=matrix, color_range=color_range)
    image = flat(yuv((20, 200, 90), video), video).to_ndarray()
    assert abs(image * (255 / np.iinfo(image.dtype).max) - (20, 200, 90)).max() <= 1.5


def test_a_matrix_that_cannot_be_converted_is_named_only_where_it_matters():
    (frame,) = make_frames(replace(VideoFormat.of(16, 16, "yuv444p"), color_matrix=14), 1)
    assert (frame.converted(converted_format(frame.video, "yuv420p")).planes[0] == frame.planes[0]).all()
    with pytest.raises(OutputError, match="matrix 14"):
        frame.to_ndarray()


@pytest.mark.parametrize(
    ("pix_fmt", "black", "white"),
    [("yuv420p", 16, 235), ("yuv444p10le", 64, 940), ("gray16le", 4096, 60160), ("rgb24", 0, 255), ("ya8", 16, 235)],
)
def test_limited_grey_keeps_its_black_and_white(pix_fmt, black, white):
    video = replace(VideoFormat.of(2, 2, "gray"), color_range="limited")
    frame = Frame((np.array([[16, 235]] * 2, np.uint8),), video)
    copy = frame.converted(converted_format(video, pix_fmt))
    assert copy.planes[0].tolist() == [[black, white]] * 2
    assert frame.to_ndarray().tolist() == [[0, 255]] * 2
    image = copy.to_ndarray().reshape(2, 2, -1)[0, :, :3]
    assert image[:, 0] / np.iinfo(image.dtype).max == pytest.approx([0, 1], abs=0.005)
    assert_same([as_frame(frame.to_ndarray(), video)], [frame])


def test_fields_keep_their_own_colours_when_chroma_is_halved():
    video = replace(VideoFormat.of(16, 16, "yuv422p"), scan="top-first")
    frame = flat((100, 50, 50), video)
    frame.planes[1][1::2] = 200
    assert frame.converted(converted_format(video, "yuv420p")).planes[1][:, 0].tolist() == [50, 200] * 4


@pytest.mark.parametrize("filters", TURNS)
@pytest.mark.parametrize("shape", [(6, 10), (6, 10, 3)])
def test_an_image_is_upright_and_goes_back_in_as_it_came_out(filters, shape):
    (image,) = images(1, shape)
    (frame,) = turned([as_frame(image)], filters)
    shown = frame.to_ndarray()
    np.testing.assert_array_equal(shown, filtered([as_frame(image)], filters)[0].to_ndarray(), strict=True)
    assert shown.shape == image_shape(frame.video) and shown.flags.c_contiguous
    assert_same([as_frame(shown, frame.video)], [frame])


def test_our_quarter_turn_is_pyavs(here):
    write("out.mp4", turned(make_frames(VideoFormat.of(32, 16), 1), "transpose=cclock"))
    assert pyav_frames("out.mp4")[0].rotation == 90  # anticlockwise


def psnr(cli, *words):
    return json.loads(cli("compare", *words, "--json").stdout)["psnr"]


@pytest.mark.parametrize("filters", TURNS)
def test_a_rotated_video_equals_its_upright_copy(filters, cli):
    frames = make_frames(VideoFormat.of(32, 16), 2)
    write("phone.mp4", turned(frames, filters))
    write("upright.mkv", filtered(frames, filters))
    assert psnr(cli, "phone.mp4", "upright.mkv") == psnr(cli, "upright.mkv", "phone.mp4") == 100


@pytest.mark.parametrize("pix_fmt", ["yuv422p", "yuv440p", "yuv444p"])
def test_an_upright_copy_of_422_may_have_other_chroma(pix_fmt, cli):
    frames = make_frames(VideoFormat.of(32, 16, "yuv422p"), 2)
    write("phone.mp4", turned(frames, "transpose=clock"))
    write("upright.mkv", filtered(frames, f"format=yuv444p,transpose=clock,format={pix_fmt}"))
    for names in (("phone.mp4", "upright.mkv"), ("upright.mkv", "phone.mp4")):
        found = json.loads(cli("compare", *names, "--json").stdout)
        assert found["psnr_y"] == 100 and found["psnr_u"] > 30


def test_compare_can_ignore_rotation_and_says_when_that_helps(cli, refused):
    frames = make_frames(VideoFormat.of(32, 16), 2)
    write("phone.mp4", turned(frames, "transpose=clock"))
    write("stored.y4m", frames)
    assert "use --as-stored" in refused("compare", "phone.mp4", "stored.y4m")
    assert psnr(cli, "phone.mp4", "stored.y4m", "--as-stored") == 100


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv422p10le"])
@pytest.mark.parametrize(
    "tags", [{"color_range": "full"}, {"color_matrix": 6}, {"color_range": "full", "color_matrix": 9}]
)
def test_equal_colours_in_other_ranges_and_matrices_score_as_equal(pix_fmt, tags, cli):
    video = replace(VideoFormat.of(16, 16, pix_fmt), color_range="limited", color_matrix=1)
    for name, tagged in (("a.mkv", video), ("b.mkv", replace(video, **tags))):
        write(name, [flat(yuv((20, 200, 90), tagged), tagged)])
    assert (
        min(psnr(cli, "a.mkv", "b.mkv"), psnr(cli, "b.mkv", "a.mkv")) > 48 > psnr(cli, "a.mkv", "b.mkv", "--as-stored")
    )
    assert "compared as shown" in cli("compare", "a.mkv", "b.mkv").stderr


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "gray"])
def test_a_copy_in_the_other_range_is_identical(pix_fmt, cli):
    frames = make_frames(replace(VideoFormat.of(32, 16, pix_fmt), color_range="full"), 2)
    limited = [frame.converted(replace(frame.video, color_range="limited")) for frame in frames]
    write("full.mkv", frames)
    write("limited.mkv", limited)
    assert psnr(cli, "full.mkv", "limited.mkv") == psnr(cli, "limited.mkv", "full.mkv") == 100


def test_files_with_no_place_for_a_tag_are_taken_to_share_it(cli):
    frames = make_frames(replace(VideoFormat.of(32, 16), color_range="full", color_matrix=1), 2)
    for name in ("a.mkv", "b.y4m", "c.yuv"):
        write(name, frames)
    assert psnr(cli, "a.mkv", "b.y4m") == psnr(cli, "a.mkv", "c.yuv", "--size", "32x16") == 100
