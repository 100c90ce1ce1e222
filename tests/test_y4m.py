import io
from fractions import Fraction

import pytest
from support import Pipe, assert_same, make_frames, pyav_frames, read_video, y4m_bytes

from lfpcodec import VideoFormat, create_video, open_video
from lfpcodec.video.frame import as_frame

FULL, HALF, QUARTER = (11, 19), (11, 10), (6, 10)
YUV420 = (FULL, QUARTER, QUARTER)

VARIANTS = {
    "grey": ("W19 H11 F25:1 Ip A1:1 Cmono XCOLORRANGE=FULL", (FULL,), 8),
    "grey 12": ("W19 H11 F25:1 Cmono12", (FULL,), 12),
    "grey 14": ("W19 H11 F25:1 Cmono14", (FULL,), 14),
    "grey 16": ("W19 H11 F25:1 Cmono16", (FULL,), 16),
    "411": ("W19 H11 F30000:1001 Ib A10:11 C411 XYSCSS=411", (FULL, (11, 5), (11, 5)), 8),
    "410": ("W19 H11 F25:1 C410", (FULL, (3, 5), (3, 5)), 8),
    "420": ("W19 H11 F25:1 C420", YUV420, 8),
    "420jpeg": ("W19 H11 F25:1 Ip A1:1 C420jpeg XYSCSS=420JPEG", YUV420, 8),
    "420mpeg2": ("W19 H11 F25:1 It A128:117 C420mpeg2 XYSCSS=420MPEG2 XCOLORRANGE=LIMITED", YUV420, 8),
    "420paldv": ("W19 H11 F25:1 Ib A59:54 C420paldv", YUV420, 8),
    "420 9": ("W19 H11 F25:1 C420p9", YUV420, 9),
    "422": ("W19 H11 F25:1 C422", (FULL, HALF, HALF), 8),
    "422 10": ("W19 H11 F25:1 It A1:1 C422p10 XYSCSS=422P10", (FULL, HALF, HALF), 10),
    "444": ("W19 H11 F25:1 C444", (FULL,) * 3, 8),
    "444 14": ("W19 H11 F25:1 C444p14", (FULL,) * 3, 14),
    "444 16": ("W19 H11 F25:1 C444p16", (FULL,) * 3, 16),
    "alpha": ("W19 H11 F25:1 C444alpha XYSCSS=444", (FULL,) * 4, 8),
    "one pixel": ("W1 H1 F25:1 C420jpeg", ((1, 1),) * 3, 8),
    "one row": ("W19 H1 F25:1 C420jpeg", ((1, 19), (1, 10), (1, 10)), 8),
    "one column": ("W1 H11 F25:1 C420jpeg", ((11, 1), (6, 1), (6, 1)), 8),
    "one frame": ("W19 H11 F25:1", YUV420, 8, [""]),
    "no C": ("W19 H11 F25:1", YUV420, 8),
    "XYSCSS alone": ("W19 H11 F25:1 XYSCSS=422P10", (FULL, HALF, HALF), 10),
    "unknown rate": ("W19 H11 F0:0 I? A0:0", YUV420, 8),
    "no rate": ("W19 H11", YUV420, 8),
    "odd spelling": ("C420jpeg  H11 W019 F50:2 A2:2 Zunknown ", YUV420, 8),
    "long header": (f"W19 H11 F25:1 XLENGTH=3 XTITLE=\N{CJK UNIFIED IDEOGRAPH-52D5} X{'x' * 20000}", YUV420, 8),
    "mixed": ("W19 H11 F25:1 Im", YUV420, 8, [" Itii", " Itii", " I1pp XSCENE=2", "", " Ibii"]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_lossless_coding_returns_the_same_file(name, cli, here):
    data = y4m_bytes(*VARIANTS[name])
    (here / "in.y4m").write_bytes(data)
    cli("encode", "in.y4m", "s.lfp", "--lossless", "--threads", 1)
    cli("decode", "s.lfp", "out.y4m", "--threads", 1)
    assert (here / "out.y4m").read_bytes() == data


@pytest.mark.parametrize("name", VARIANTS)
def test_lossy_coding_keeps_the_tags_and_gives_the_reconstruction(name, cli, here):
    data = y4m_bytes(*VARIANTS[name])
    (here / "in.y4m").write_bytes(data)
    cli("encode", "in.y4m", "s.lfp", "--qp", 17, "--recon", "recon.y4m", "--threads", 1)
    cli("decode", "s.lfp", "out.y4m", "--threads", 1)
    decoded = (here / "out.y4m").read_bytes()
    assert decoded == (here / "recon.y4m").read_bytes()
    assert len(decoded) == len(data) and decoded.split(b"\n")[0] == data.split(b"\n")[0]
    for source, copy in zip(read_video("in.y4m"), read_video("out.y4m"), strict=True):
        assert copy.y4m_parameters == source.y4m_parameters
        for plane, other in zip(source.planes, copy.planes, strict=True):
            assert abs(plane.astype(int) - other).mean() < 0.05 * source.video.geometry.peak


def test_tags_are_understood():
    video = open_video(io.BytesIO(y4m_bytes(*VARIANTS["420mpeg2"]))).video
    assert (video.frame_rate, video.aspect_ratio) == (25, Fraction(128, 117))
    assert (video.scan, video.chroma_siting, video.color_range) == ("top-first", "left", "limited")
    unknown = open_video(io.BytesIO(y4m_bytes(*VARIANTS["unknown rate"]))).video
    assert (unknown.frame_rate, unknown.aspect_ratio, unknown.nominal_rate) == (None, None, 25)


def test_blank_lines_at_the_end_are_reported():
    with open_video(io.BytesIO(y4m_bytes() + b"\r\n\n")) as reader:
        assert_same(list(reader), read_video(io.BytesIO(y4m_bytes())))
    assert reader.extras == ["blank lines after the last frame"]


def test_a_pipe_gives_the_same_frames():
    assert_same(read_video(Pipe(y4m_bytes())), read_video(io.BytesIO(y4m_bytes())))


@pytest.mark.parametrize(
    "pix_fmt", ["gray", "gray10le", "yuv411p", "yuv420p", "yuv422p10le", "yuv444p16le", "yuva444p"]
)
def test_ffmpeg_reads_what_is_written(pix_fmt, here):
    frames = make_frames(VideoFormat.of(19, 11, pix_fmt, 30))
    with create_video("out.y4m", frames[0].video) as writer:
        for frame in frames:
            writer.write(frame)
    read = pyav_frames("out.y4m")
    assert read[0].format.name == pix_fmt
    assert_same([as_frame(frame) for frame in read], frames)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"YUV4MPEG2 W24 H1", "truncated in the header"),
        (b"YUV4MPEG2 W24 H16\n", "no frames"),
        (b"YUV4MPEG2 H16\nFRAME\n", "no valid W tag"),
        (b"YUV4MPEG2 W-4 H16\nFRAME\n", "no valid W tag"),
        (b"YUV4MPEG2 W0 H16\nFRAME\n", "1 to 16384 pixels"),
        (b"YUV4MPEG2 W4 H4 Ffast\nFRAME\n", "F tag must be a ratio"),
        (b"YUV4MPEG2 W4 H4 C421\nFRAME\n", "colour space '421' is unknown"),
        (b"YUV4MPEG2 W4 H4 C420p32\nFRAME\n", "8 to 16 bits"),
        (b"YUV4MPEG2 W1 H1 Cmono10\nFRAME\n\xff\x03FRAME\n\x00\x04", "frame 1: a sample is 1024, but 10 bits"),
        (y4m_bytes()[:-1], "truncated: frame 2 has 575 of its 576 bytes"),
        (y4m_bytes() + b"FRA", "truncated in the FRAME line of frame 3"),
        (y4m_bytes() + b"\nFRAME\n", "frame 3 doesn't begin with FRAME"),
        (y4m_bytes().replace(b"H16", b"H14"), "frame 1 doesn't begin with FRAME"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_fault(data, cause, refused, here):
    (here / "in.y4m").write_bytes(data)
    assert cause in refused("encode", "in.y4m", "s.lfp")
