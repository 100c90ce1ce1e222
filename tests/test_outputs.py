import json
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from support import (
    assert_same,
    images,
    make_frames,
    pyav_frames,
    read_video,
    write_with_pyav,
)

from lfpcodec import OutputError, VideoFormat, create_video, open_video
from lfpcodec.video.frame import as_frame


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv", "out.mov"])
def test_timestamps_and_tags_are_kept(output, cli):
    def tag(_, stream):
        context = stream.codec_context
        context.sample_aspect_ratio = Fraction(4, 3)
        context.color_range, context.color_primaries, context.color_trc, context.colorspace = 2, 9, 16, 9
        stream.set_display_rotation(90, hflip=True)

    times = [0, 40, 80, 200, 230, 1000, 1040]
    write_with_pyav("in.mp4", "libx264", "yuv420p", times=times, prepare=tag)
    cli("encode", "in.mp4", "s.lfp", "--keyint", 4)
    assert "no place" not in cli("decode", "s.lfp", output).stderr
    source, copies = pyav_frames("in.mp4")[0], pyav_frames(output)
    assert [round(frame.time * 1000) for frame in copies] == times
    assert (copies[0].color_range, copies[0].color_primaries, copies[0].color_trc, copies[0].colorspace) == (
        2,
        9,
        16,
        9,
    )
    assert bytes(copies[0].side_data["DISPLAYMATRIX"])[:20] == bytes(source.side_data["DISPLAYMATRIX"])[:20]
    assert json.loads(cli("info", "s.lfp", "--json").stdout)["rotation"] == source.rotation != 0
    with av.open(output) as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
    assert "no place for: rotation, colour tags, variable timestamps" in cli("decode", "s.lfp", "out.y4m").stderr


def test_an_excerpt_starts_at_time_zero(cli):
    write_with_pyav("in.mkv", "ffv1", "gray", times=[0, 40, 100, 130, 500])
    cli("encode", "in.mkv", "s.lfp")
    cli("decode", "s.lfp", "out.mkv", "--start", 2)
    assert [frame.pts for frame in pyav_frames("out.mkv")] == [0, 30, 400]


@pytest.mark.parametrize("extension", ["mkv", "mp4", "mov", "avi", "nut", "webm"])
def test_a_container_is_lossless_or_refused(extension, here):
    written = 0
    for pix_fmt in ("gray", "gray16le", "yuv411p", "yuv420p", "yuv422p10le", "yuva444p", "rgb24", "rgba64le", "ya8"):
        for size in ((32, 20), (17, 19), (5, 3), (2, 2), (1, 1)):
            frames = make_frames(VideoFormat.of(*size, pix_fmt), 2)
            try:
                with create_video(f"out.{extension}", frames[0].video, overwrite=True) as writer:
                    for frame in frames:
                        writer.write(frame)
            except OutputError as error:
                assert "but these can: .mkv" in str(error)
            else:
                written += 1
                assert_same([as_frame(frame) for frame in pyav_frames(f"out.{extension}")], frames)
    assert written >= 10


@pytest.mark.parametrize("scan", ["top-first", "bottom-first"])
@pytest.mark.parametrize("output", ["out.mkv", "out.mov"])
def test_field_order_is_kept(scan, output, here):
    video = replace(VideoFormat.of(32, 20, "yuv422p10le"), scan=scan)
    with create_video(output, video) as writer:
        for frame in make_frames(video):
            writer.write(frame)
    with open_video(output) as reader:
        assert reader.video.scan == scan
        assert_same(list(reader), make_frames(video))


def test_a_format_that_cannot_hold_the_video_names_those_that_can(cli, refused):
    write_with_pyav("in.mkv", "ffv1", "bgr0")
    cli("encode", "in.mkv", "s.lfp", "--lossless")
    assert ".y4m can't hold 48x32 gbrp without loss, but these can: .mkv, .mov, .png, .yuv" in refused(
        "decode", "s.lfp", "o.y4m"
    )
    assert "must be y4m, yuv" in refused("decode", "s.lfp", "out.txt")
    assert "no encoder 'none'" in refused("decode", "s.lfp", "out.mp4", "--codec", "none")


def test_conversion_and_a_lossy_codec_on_request(cli):
    write_with_pyav("in.mkv", "ffv1", "bgr0")
    cli("encode", "in.mkv", "s.lfp", "--lossless")
    cli("decode", "s.lfp", "out.y4m", "--pix-fmt", "yuv444p")
    assert abs(np.array([frame.to_ndarray() for frame in read_video("out.y4m")], int) - images()).max() <= 2
    cli("decode", "s.lfp", "out.mp4", "--pix-fmt", "yuv420p", "--codec", "libx264", "--codec-option", "crf=12")
    copies = np.array([frame.to_ndarray(format="rgb24") for frame in pyav_frames("out.mp4")], int)
    assert 0 < abs(copies - images()).mean() < 12
