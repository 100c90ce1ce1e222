import json
import re
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from support import (
    assert_same,
    images,
    make_frames,
    make_stream,
    pyav_frames,
    read_video,
    write_with_pyav,
    y4m_bytes,
)

from lfpcodec import LfpError, OutputError, OutputOptions, VideoFormat, create_video, open_video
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
    said = cli("decode", "s.lfp", output).stderr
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
        if output == "out.mkv" and av.__version__.startswith("18."):
            assert "no place for: aspect ratio." in said
        else:
            assert "no place" not in said and container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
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
        for size in ((32, 20), (17, 19), (101, 57), (5, 3), (2, 2), (1, 1)):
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
    assert ".y4m can't hold 48x32 gbrp without loss, but these can: .mkv, .mov, frame%04d.png, .yuv" in refused(
        "decode", "s.lfp", "o.y4m"
    )
    assert "must be y4m, yuv" in refused("decode", "s.lfp", "out.txt")
    assert "no video encoder 'none'" in refused("decode", "s.lfp", "out.mp4", "--codec", "none")


def test_conversion_and_a_lossy_codec_on_request(cli):
    write_with_pyav("in.mkv", "ffv1", "bgr0")
    cli("encode", "in.mkv", "s.lfp", "--lossless")
    cli("decode", "s.lfp", "out.y4m", "--pix-fmt", "yuv444p")
    assert abs(np.array([frame.to_ndarray() for frame in read_video("out.y4m")], int) - images()).max() <= 2
    cli("decode", "s.lfp", "out.mp4", "--pix-fmt", "yuv420p", "--codec", "libx264", "--codec-option", "crf=12")
    copies = np.array([frame.to_ndarray(format="rgb24") for frame in pyav_frames("out.mp4")], int)
    assert 0 < abs(copies - images()).mean() < 12


@pytest.mark.parametrize(
    ("pix_fmt", "size", "words", "cause"),
    [
        ("yuv420p", (33, 17), "out.mp4 --codec libx264 --codec-option crf=18", "the size is odd"),
        ("yuv420p", (101, 57), "out.mp4 --codec libx265 --codec-option x265-params=log-level=none", "odd"),
        ("rgb24", (33, 17), "out.mp4 --codec libx264", "can't code"),
        ("yuv420p", (32, 16), "out.webm --codec libx264", "does not support"),
        ("yuv420p", (32, 16), "out.avi --codec mjpeg", "range"),
        ("yuv420p", (32, 16), "out.mp4 --codec prores_ks", "can't code"),
        ("yuv420p", (33, 17), "out.mov", "can't hold"),
        ("gray12le", (33, 17), "out.webm", "can't hold"),
        ("gray11le", (33, 17), "out.mkv", "can't hold"),
        ("yuv420p11le", (33, 17), "out.mp4", "can't hold"),
        ("yuva420p10le", (33, 17), "out.y4m", "can't hold"),
        ("yuva444p", (33, 17), "o%d.png", "can't hold"),
        ("ya16le", (5, 3), "out.avi --codec mpeg4", "can't code"),
        ("rgb48le", (33, 17), "out.y4m", "can't hold"),
    ],
)
def test_a_refusal_gives_its_cause_and_advice_that_works(pix_fmt, size, words, cause, cli, refused):
    Path("s.lfp").write_bytes(make_stream(2, pix_fmt, size, predictor="previous", preset="fast", lossless=True)[0])
    name, *options = words.split()
    message = refused("decode", "s.lfp", name, *options)
    assert cause in message and "Generic" not in message
    if others := re.search(r"these can: (.*)\. To", message):
        for other in others[1].split(", "):
            cli("decode", "s.lfp", f"other{other}")
    if file := re.search(r"use a (\.\w+) file", message):
        name = f"out{file[1]}"
    cli("decode", "s.lfp", name, *options, *re.findall(r"--pix-fmt|(?<=--pix-fmt )\w+", message))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (OutputOptions(codec="libx264", codec_options={"cfr": "18"}), "libx264 has no option 'cfr'"),
        (OutputOptions(codec="libx264", codec_options={"crf": "high"}), "high.*check --codec-option"),
        (OutputOptions(codec="libx264", codec_options={"preset": "quick"}), "quick.*check --codec-option"),
        (OutputOptions(codec="aac"), "no video encoder 'aac'"),
        (OutputOptions(format="y4m", playable=True), "--playable writes .mp4"),
    ],
)
def test_wrong_options_are_named(options, message, here):
    with pytest.raises(LfpError, match=message), create_video("out.mp4", VideoFormat.of(32, 16), options):
        pass
    assert not list(here.iterdir())


def test_advice_names_no_option_to_a_caller_that_has_none(here):
    with pytest.raises(OutputError, match=r"\.yuv$"), create_video("out.y4m", VideoFormat.of(32, 16, "rgb24")):
        pass


def test_a_y4m_length_survives_a_round_trip_and_no_excerpt(cli):
    Path("in.y4m").write_bytes(data := y4m_bytes("W24 H16 F25:1 XLENGTH=300"))
    cli("encode", "in.y4m", "s.lfp", "--lossless", "--preset=fast")
    assert cli("decode", "s.lfp", "-").stdout_bytes == data
    cli("encode", "in.y4m", "part.lfp", "--lossless", "--preset=fast", "--frames=2")
    for words in (["part.lfp", "-"], ["s.lfp", "-", "--start=1"]):
        assert cli("decode", *words).stdout_bytes.startswith(b"YUV4MPEG2 W24 H16 F25:1\n")


def test_the_command_writes_a_playable_file(cli):
    Path("s.lfp").write_bytes(make_stream(2, "rgb24", (33, 17), predictor="previous", preset="fast")[0])
    cli("decode", "s.lfp", "out.mp4", "--playable")
    assert [(frame.width, frame.format.name) for frame in pyav_frames("out.mp4")] == [(34, "yuv420p")] * 2
