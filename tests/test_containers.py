import json
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image
from support import (
    Pipe,
    add_sound,
    assert_same,
    images,
    make_frames,
    pyav_frames,
    read_video,
    write_with_pyav,
    y4m_bytes,
)

from lfpcodec import InputError, OutputOptions, VideoFormat, create_video, open_video
from lfpcodec.video.av_frames import is_exact
from lfpcodec.video.av_planes import UNPACKED
from lfpcodec.video.frame import as_frame


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt", "stored"),
    [
        ("in.mp4", "libx264", "yuv420p", "yuv420p"),
        ("in.mkv", "ffv1", "yuv422p10le", "yuv422p10le"),
        ("in.mkv", "ffv1", "bgr0", "gbrp"),
        ("in.avi", "mjpeg", "yuvj420p", "yuv420p"),
        ("in.avi", "rawvideo", "bgr24", "gbrp"),
        ("in.mov", "qtrle", "argb", "gbrap"),
        ("in.mov", "prores", "yuv422p10le", "yuv422p10le"),
        ("in.gif", "gif", "rgb8", "gbrap"),
    ],
)
def test_lossless_coding_keeps_samples_and_times(name, codec, pix_fmt, stored, cli):
    write_with_pyav(name, codec, pix_fmt)
    cli("encode", name, "s.lfp", "--lossless")
    assert json.loads(cli("info", "s.lfp", "--json").stdout)["pix_fmt"] == stored
    cli("decode", "s.lfp", "out.mkv")
    pairs = list(zip(pyav_frames(name), pyav_frames("out.mkv"), strict=True))
    assert len(pairs) == 4
    for source, copy in pairs:
        layout = "rgba" if source.format.is_rgb else None
        np.testing.assert_array_equal(copy.to_ndarray(format=layout), source.to_ndarray(format=layout))
        assert copy.time == pytest.approx(source.time)
        assert source.format.is_rgb or copy.color_range == source.color_range


def test_a_steady_rate_is_kept_through_rounded_timestamps(cli, here):
    write_with_pyav("in.mkv", "ffv1", "yuv420p", rate=Fraction(30000, 1001), count=12)
    cli("encode", "in.mkv", "s.lfp")
    assert "no place" not in cli("decode", "s.lfp", "out.y4m").stderr
    assert b" F30000:1001 " in (here / "out.y4m").read_bytes()[:60]


def test_a_gif_keeps_its_delays(cli):
    first, *rest = map(Image.fromarray, images(3))
    first.save("in.gif", save_all=True, append_images=rest, duration=[50, 200, 700])
    cli("encode", "in.gif", "s.lfp", "--lossless")
    cli("decode", "s.lfp", "out.mkv")
    assert [(frame.pts, frame.duration) for frame in pyav_frames("out.mkv")] == [(0, 50), (50, 200), (250, 700)]


def test_an_avi_with_b_frames_has_a_steady_rate(here):
    write_with_pyav("in.avi", "libx264", "yuv420p", count=12)
    frames = read_video("in.avi")
    assert set(np.diff([frame.pts for frame in frames])) == {1} and len(frames) == 12
    assert frames[0].video.chroma_siting == "left"


def test_webm_keeps_its_alpha(here):
    frames = make_frames(VideoFormat.of(48, 32, "yuva420p", 25))
    with create_video("in.webm", frames[0].video, OutputOptions(None, None, "libvpx-vp9", {"lossless": "1"})) as writer:
        for frame in frames:
            writer.write(frame)
    with open_video("in.webm") as reader:
        assert_same(list(reader), frames)
    assert not reader.extras


def test_the_summary_says_whether_sound_is_kept(cli):
    write_with_pyav("in.mkv", "ffv1", "yuv420p", prepare=add_sound)
    assert "of the bytes: sound (flac)." in cli("encode", "in.mkv", "all.lfp").stderr
    assert "Left out: sound." in cli("encode", "in.mkv", "s.lfp", "--video-only").stderr


def test_samples_that_would_be_rounded_are_refused_only_in_lossless_coding(cli, refused):
    write_with_pyav("in.mkv", "ffv1", "gbrpf32le", options={"level": "4", "strict": "-2"}, count=1)
    assert "gbrpf32le, which can't be coded without converting" in refused("encode", "in.mkv", "s.lfp", "--lossless")
    cli("encode", "in.mkv", "s.lfp", "--qp", "30")


@pytest.mark.parametrize(("name", "codec"), [("in.mkv", "ffv1"), ("in.avi", "ffv1"), ("in.mp4", "libx264")])
def test_a_truncated_container_is_refused(name, codec, refused, here):
    write_with_pyav(name, codec, "yuv420p", count=24)
    data = (here / name).read_bytes()
    (here / name).write_bytes(data[: len(data) * 3 // 4])
    assert "truncated" in refused("encode", name, "s.lfp")


def test_damage_that_ffv1_would_conceal_is_refused(refused, here):
    write_with_pyav("in.mkv", "ffv1", "yuv420p", options={"level": "3"})
    data = bytearray((here / "in.mkv").read_bytes())
    data[-500] ^= 1
    (here / "in.mkv").write_bytes(data)
    assert "damaged" in refused("encode", "in.mkv", "s.lfp", "--lossless")


def test_a_container_can_come_from_a_pipe_and_go_to_one(cli, here):
    write_with_pyav("in.mkv", "ffv1", "bgr0")
    stream = cli("encode", "-", "-", "--lossless", stdin=(here / "in.mkv").read_bytes()).stdout_bytes
    (here / "out.nut").write_bytes(cli("decode", "-", "-", "--format", "nut", stdin=stream).stdout_bytes)
    assert_same(read_video("out.nut"), read_video("in.mkv"))


def test_an_mp4_that_needs_seeking_says_so(here):
    write_with_pyav("in.mp4", "libx264", "yuv444p", options={"qp": "0"}, count=60)
    with pytest.raises(InputError, match="can't be piped"):
        read_video(Pipe((here / "in.mp4").read_bytes()))


@pytest.mark.parametrize("stem", ["a b", "12:30:00", "pipe:0", "concat:a|b", "100%d", "видео 動画", "[bold]"])
def test_a_path_is_always_a_file(stem, cli, here):
    write_with_pyav("source.mkv", "ffv1", "yuv420p", count=1)
    (here / "source.mkv").rename(f"{stem}.mkv")
    cli("encode", f"{stem}.mkv", f"{stem}.lfp", "--lossless")
    cli("decode", f"{stem}.lfp", f"{stem}.avi")
    assert_same(read_video(f"{stem}.avi"), read_video(f"{stem}.mkv"))


def test_neither_a_protocol_nor_a_playlist_reaches_another_file(refused, here):
    (here / "real.y4m").write_bytes(y4m_bytes())
    assert "No such file" in refused("encode", "file:real.y4m", "s.lfp")
    assert "No such file" in refused("encode", f"file://{here}/real.y4m", "s.lfp")
    (here / "list.ffconcat").write_text("ffconcat version 1.0\nfile real.y4m\n")
    refused("encode", "list.ffconcat", "s.lfp")
    (here / "list.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.ts\n#EXT-X-ENDLIST\n")
    write_with_pyav("real.ts", "mpeg2video", "yuv420p")
    refused("encode", "list.m3u8", "s.lfp")


def test_tags_need_not_be_utf8(here):
    write_with_pyav("in.avi", "ffv1", "yuv420p", prepare=lambda output, _: output.metadata.update(title="CAFE"))
    (here / "in.avi").write_bytes((here / "in.avi").read_bytes().replace(b"CAFE", b"caf\xe9"))
    with open_video("in.avi") as reader:
        assert len(list(reader)) == 4
    assert reader.extras == ["metadata (title)"]


@pytest.mark.parametrize(("packed", "planar"), UNPACKED.items())
def test_deep_packed_formats_are_unpacked_exactly(packed, planar):
    (frame,) = make_frames(VideoFormat.of(16, 8, planar), 1)
    picture = frame.to_av().reformat(format=packed, interpolation="POINT")
    assert is_exact(picture.format)
    assert_same([as_frame(picture)], [frame])
