"""Each output keeps a video's properties and timing, as PyAV reads them back, or names them as left out."""

import io
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import av
import pytest
from support import assert_same, make_frames, pyav_frames, read_video, y4m_bytes

from lfpcodec import OutputOptions, VideoFormat, create_video
from lfpcodec.video.frame import as_frame
from lfpcodec.video.writers.outputs import outputs_keeping
from lfpcodec.video.writers.properties import FIELDS
from lfpcodec.video.writers.y4m import without_length

CONTAINERS = ["mkv", "mp4", "mov", "avi", "nut", "webm"]
QUARTER_TURN = (0, 65536, 0, -65536, 0, 0, 0, 0, 1 << 30)
AV_19 = int(av.__version__.partition(".")[0]) >= 19

TAGS = [
    ("aspect ratio", {"aspect_ratio": Fraction(16, 15)}),
    ("aspect ratio", {"aspect_ratio": Fraction(1, 2)}),
    ("aspect ratio", {"aspect_ratio": Fraction(129, 128)}),
    ("rotation", {"display_matrix": QUARTER_TURN}),
    ("rotation", {"display_matrix": (-65536, 0, 0, 0, 65536, 0, 0, 0, 1 << 30)}),
    ("field order", {"scan": "top-first"}),
    ("field order", {"scan": "bottom-first"}),
    ("chroma siting", {"chroma_siting": "left"}),
    ("chroma siting", {"chroma_siting": "top-left"}),
    ("colour range", {"color_range": "full"}),
    ("colour range", {"color_range": "limited"}),
    ("colour tags", {"color_primaries": 9, "color_transfer": 16}),
    ("colour tags", {"color_primaries": 1, "color_transfer": 1, "color_range": "limited"}),
    ("colour tags", {"color_transfer": 18}),
    ("colour tags", {"color_matrix": 1}),
    ("frame rate", {"frame_rate": Fraction(30000, 1001)}),
]


class Sink(io.BytesIO):
    """A pipe to write to."""

    def seekable(self):
        return False


def write(destination, frames, options=None, **keywords):
    with create_video(destination, frames[0].video, options, overwrite=True, **keywords) as writer:
        for frame in frames:
            writer.write(frame)
    return writer.left_out


def timed(times, last=40, time_base=Fraction(1, 1000)):
    frames = make_frames(replace(VideoFormat.of(32, 16, "yuv420p", 25), time_base=time_base), len(times))
    frames = [replace(frame, pts=time) for frame, time in zip(frames, times, strict=True)]
    return [*frames[:-1], replace(frames[-1], duration=last)]


def read_back(path):
    with av.open(path) as container:
        stream = container.streams.video[0]
        picture = next(container.decode(stream))
        video = as_frame(picture).video
        if stream.codec_context.name == "h264" and video.color_range == "unknown":  # as its standard says
            video = replace(video, color_range="limited")
        return replace(
            video,
            frame_rate=Fraction(stream.guessed_rate),
            aspect_ratio=Fraction(stream.sample_aspect_ratio or 1),
            scan=("", "", "top-first", "bottom-first", "top-first", "bottom-first")[stream.codec_context.field_order],
            chroma_siting=("", "left", "center", "top-left")[picture.chroma_location] if AV_19 else None,
            display_matrix=video.display_matrix and (*video.display_matrix[:6], 0, 0, 1 << 30),
        )


@pytest.mark.parametrize(
    ("extension", "pix_fmt", "codec"),
    [
        *((extension, "yuv420p", None) for extension in (*CONTAINERS, "y4m")),
        *((extension, "yuv422p10le", None) for extension in ("mkv", "mp4", "y4m")),
        *((extension, pix_fmt, None) for extension in ("mkv", "mov", "png") for pix_fmt in ("gray", "rgb24")),
        *((extension, "yuv420p", codec) for extension in ("mkv", "mp4", "avi") for codec in ("libx264", "mpeg4")),
        ("mp4", "yuv420p16le", None),
        ("mov", "yuv422p10le", "prores_ks"),
    ],
)
def test_each_property_is_kept_or_named(extension, pix_fmt, codec, here):
    irrelevant = {"gray": {"chroma_siting", "color_matrix"}, "rgb24": {"chroma_siting", "color_matrix", "color_range"}}
    for name, tags in TAGS:
        if tags.keys() & irrelevant.get(pix_fmt, set()) or (name == "chroma siting" and not AV_19):
            continue
        video = replace(VideoFormat.of(32, 16, pix_fmt), **tags)
        frames = make_frames(video, 1 if extension == "png" else 2)
        left_out = write(f"out.{extension}", frames, OutputOptions(codec=codec))
        if name not in left_out:
            read = read_back(f"out.{extension}")
            assert all(getattr(read, field) == tags[field] or FIELDS[field] in left_out for field in tags), tags


@pytest.mark.parametrize("extension", ["mkv", "mp4", "mov"])
def test_matroska_and_mp4_keep_everything(extension, here):
    tags = {field: value for _, some in TAGS for field, value in some.items()} | {"aspect_ratio": Fraction(16, 15)}
    lost = ["aspect ratio"] if extension == "mkv" and not AV_19 else []
    assert write(f"out.{extension}", make_frames(replace(VideoFormat.of(32, 16), **tags))) == lost


@pytest.mark.parametrize("size", [(720, 576), (101, 57)])
def test_matroska_is_ffv1_whatever_the_aspect_ratio(size, here):
    frames = make_frames(replace(VideoFormat.of(*size, "yuv422p10le"), aspect_ratio=Fraction(64, 45)), 1)
    write("out.mkv", frames)
    with av.open("out.mkv") as container:
        context = container.streams.video[0].codec_context
        assert context.name == "ffv1"
        assert context.extradata  # only version 3 has any
    assert_same([as_frame(picture) for picture in pyav_frames("out.mkv")], frames)


def test_what_no_writer_knows_is_named(here):
    @dataclass(frozen=True)
    class Stereo(VideoFormat):
        stereo_layout: str | None = None

    video = Stereo(VideoFormat.of(32, 16).geometry, documents=(("a poem", b"..."),), stereo_layout="side by side")
    assert write("out.mkv", make_frames(video)) == ["a poem", "stereo layout"]


def test_the_outputs_advised_for_a_property_keep_it(here):
    frames = make_frames(replace(VideoFormat.of(32, 16, "yuv420p"), display_matrix=QUARTER_TURN, scan="top-first"))
    assert write("out.yuv", frames) == ["rotation", "field order"]
    assert outputs_keeping(frames[0].video, ["rotation", "field order"]) == [".mkv", ".mov"]
    assert write("out.mkv", frames) == write("out.mov", frames) == []


@pytest.mark.parametrize("extension", CONTAINERS)
@pytest.mark.parametrize("start", [-200, 50_000_000, -(1 << 33)])
def test_outputs_start_at_zero_and_hold_every_frame(extension, start, here):
    frames = timed(range(start, start + 480, 40))
    assert write(f"out.{extension}", frames) == []
    pictures = pyav_frames(f"out.{extension}")
    assert_same([as_frame(picture) for picture in pictures], frames)
    assert [round(picture.time * 1000) for picture in pictures] == list(range(0, 480, 40))


@pytest.mark.parametrize("extension", ["mkv", "mp4", "nut"])
def test_a_clock_that_wraps_or_stalls_loses_no_frame(extension, here):
    frames = timed([(1 << 33) - 80, (1 << 33) - 40, 0, 40, 40, 80])
    assert write(f"out.{extension}", frames) == ["repeated or backward timestamps"]
    assert [round(picture.time * 1000) for picture in pyav_frames(f"out.{extension}")] == [0, 40, 80, 120, 121, 160]


@pytest.mark.parametrize("options", [None, OutputOptions(codec="libx264"), OutputOptions(playable=True)])
@pytest.mark.parametrize(("last", "length"), [(700, 1300), (None, 640)])
@pytest.mark.parametrize("extension", ["mp4", "mov", "mkv"])
def test_the_last_frame_lasts_as_long_as_it_did(extension, last, length, options, here):
    name, times = f"out.{'mp4' if options and options.playable else extension}", [0, 30, 100, 140, 180, 500, 560, 600]
    assert write(name, timed([time + 1000 for time in times], last), options) == []
    assert [round(picture.time * 1000) for picture in pyav_frames(name)] == times
    with av.open(name) as container:
        assert container.duration == length * 1000


def test_timing_that_an_output_cannot_hold_is_named(here):
    assert write("out.avi", timed([0, 30, 100])) == write("out.y4m", timed([0, 30, 100])) == ["variable timestamps"]
    assert write("out.y4m", timed([0, 40, 80], last=1000)) == ["the last frame's duration"]
    fine = timed([0, 3001, 9000], 3600, Fraction(1, 90000))
    assert (write("out.mkv", fine), write("out.mp4", fine)) == (["timestamps finer than a millisecond"], [])
    fast = make_frames(VideoFormat.of(32, 16, "gray", 5000), 12)
    assert write("out.mkv", fast) == ["timestamps finer than a millisecond"]
    assert_same([as_frame(picture) for picture in pyav_frames("out.mkv")], fast)


def test_a_y4m_length_is_never_stale(here):
    data = y4m_bytes("W24 H16 F25:1 XLENGTH=12 XOTHER=1", lines=("",) * 12)
    Path("in.y4m").write_bytes(data)
    frames = read_video("in.y4m")
    for count, tag in ((12, b" XLENGTH=12"), (3, b" XLENGTH=03"), (120, b" " * 11)):
        write("out.y4m", (frames * 10)[:count])
        assert Path("out.y4m").read_bytes().startswith(b"YUV4MPEG2 W24 H16 F25:1%s XOTHER=1\n" % tag)
        assert len(read_video("out.y4m")) == count
    write(excerpt := Sink(), frames[:3])
    assert excerpt.getvalue().startswith(without_length(frames[0].video).y4m_header + b"\n")
    assert b"XLENGTH" not in excerpt.getvalue()
    write(whole := Sink(), frames, whole=True)
    assert whole.getvalue() == data


def test_a_whole_y4m_keeps_even_a_wrong_length(here):
    Path("in.y4m").write_bytes(data := y4m_bytes("W24 H16 F25:1 XLENGTH=300"))
    write("out.y4m", read_video("in.y4m"), whole=True)
    assert Path("out.y4m").read_bytes() == data


@pytest.mark.parametrize("extension", CONTAINERS)
def test_a_container_goes_through_a_pipe(extension):
    frames = timed(range(-200, 200, 40))
    write(pipe := Sink(), frames, OutputOptions(format=extension))
    with av.open(io.BytesIO(pipe.getvalue())) as container:
        assert_same([as_frame(picture) for picture in container.decode(video=0)], frames)
