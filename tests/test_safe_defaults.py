"""Defaults, arguments and limits of the encoder and the decoder."""

import io
import json
import re
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from support import Pipe, assert_same, images, make_frames, make_stream, pyav_frames, read_stream, shown, y4m_bytes

import lfpcodec
import lfpcodec.imageio_plugin
from lfpcodec import EncoderSettings, SettingsError, StreamError, StreamReader, VideoFormat
from lfpcodec.bitstream.header import Header
from lfpcodec.coding.parameters import CodingParameters

QUICK = {"predictor": "previous", "preset": "fast"}


@pytest.fixture(scope="module")
def stream():
    data, packets = make_stream(6, keyint=3, **QUICK)
    return data, shown(packets)


@pytest.mark.parametrize(
    ("pix_fmt", "given", "max_error"),
    [
        ("gray12le", {}, None),
        ("gray14le", {}, 0),
        ("gray16le", {"qp": 27}, None),
        ("gray16le", {"bitrate": 50}, None),
        ("gray16le", {"max_error": 2}, 2),
    ],
)
def test_deep_samples_are_kept_unless_a_quality_is_given(pix_fmt, given, max_error):
    video, settings = VideoFormat.of(16, 16, pix_fmt), EncoderSettings(**QUICK, **given)
    assert lfpcodec.Decoder(lfpcodec.Encoder(video, settings).header).header.parameters.max_error == max_error
    assert bool(lfpcodec.Encoder(video, settings).notes) == (max_error == 0)


def test_every_way_of_coding_deep_samples_says_so(cli, here):
    (here / "in.y4m").write_bytes(y4m_bytes("W24 H16 Cmono16", [(16, 24)], 16))
    said = cli("encode", "in.y4m", "s.lfp").stderr
    assert said.count("has 16 bits, so it is coded losslessly") == 1 and ", lossless, " in said
    cli("verify", "s.lfp", "in.y4m")
    counts = images(2, (16, 24), np.uint16)
    assert "losslessly" in lfpcodec.encode(counts, io.BytesIO()).notes[0]
    with pytest.warns(UserWarning, match="losslessly"):
        iio.imwrite("i.lfp", counts)
    assert np.array_equal(iio.imread("i.lfp"), counts)


@pytest.mark.parametrize(
    "wrong",
    [
        *({"qp": value} for value in (27.5, "27", True)),
        *({"bitrate": value} for value in ("500k", True)),
        *({name: None} for name in ("preset", "embed")),
        {"predictor": 1},
        *({"keyint": 2.0}, {"max_error": 0.5}, {"lossless": "no"}, {"low_delay": np.ones(2)}, {"search": "slow"}),
    ],
)
def test_a_setting_of_the_wrong_type_is_named(wrong):
    with pytest.raises(SettingsError, match=f"^{next(iter(wrong)).replace('_', '.')} must be"):
        EncoderSettings(**wrong)


def test_arguments_of_the_wrong_type_are_refused(stream):
    frames = stream[1]
    for wrong in ({"start": 1.5}, {"frames": "2"}, {"threads": 1.5}, {"workers": 2}, {"models": 3}, {"max_pixels": ""}):
        with pytest.raises(SettingsError, match=" must be "):
            StreamReader(io.BytesIO(stream[0]), **wrong)
    for wrong in ({"settings": {"qp": 3}}, {"frames": 1.0}, {"on_packet": 1}, {"overwrite": "no"}, {"workers": 2}):
        with pytest.raises(SettingsError, match=" must be "):
            lfpcodec.encode(frames, io.BytesIO(), **wrong)
    for source, destination in ((None, io.BytesIO()), (frames, io.StringIO()), (frames, None), (b"x", io.BytesIO())):
        with pytest.raises(SettingsError):
            lfpcodec.encode(source, destination)
    with pytest.raises(SettingsError, match="jobs must be a whole number"), lfpcodec.open_workers(2.0):
        pass


def test_numpy_numbers_and_paths_will_do(stream):
    settings = EncoderSettings(Path("previous"), np.uint8(30), np.False_, keyint=np.uint8(200))
    assert repr(settings) == repr(EncoderSettings("previous", 30, keyint=200))
    assert_same(read_stream(stream[0], start=np.uint8(2), frames=np.uint8(255), threads=np.int8(1)), stream[1][2:])


def test_windows_gets_no_more_jobs_than_it_can_wait_for(monkeypatch):
    monkeypatch.setattr("lfpcodec.parallel.sys", type("sys", (), {"platform": "win32"}))
    with lfpcodec.open_workers(100) as workers:
        assert workers._count() == 61


def test_each_loop_over_a_stream_starts_afresh(stream):
    data, frames = stream
    with StreamReader(io.BytesIO(data), start=1) as reader:
        assert_same(list(islice(reader, 2)), frames[1:3])
        for together in zip(reader, reader, frames[1:], strict=True):
            assert_same(together[:2], together[2:] * 2)
            assert_same(list(reader), frames[1:])
        assert not reader.lost
    with StreamReader(Pipe(data)) as reader:
        assert_same(list(reader), frames)
        with pytest.raises(SettingsError, match="only once"):
            iter(reader)


def test_imageio_may_read_while_it_iterates(stream, here):
    (here / "s.lfp").write_bytes(stream[0])
    expected = [frame.to_ndarray() for frame in stream[1]]
    with iio.imopen("s.lfp", "r") as file:
        for image, other in zip(file.iter(), expected, strict=True):
            assert np.array_equal(image, other) and np.array_equal(file.read(index=np.int64(-2)), expected[-2])
            assert file.properties().n_images == 6


@pytest.mark.parametrize("keyint", [3, 250])
def test_info_gives_the_length_of_a_variable_rate(keyint, cli, here):
    video = replace(VideoFormat.of(16, 16, fps=30), time_base=Fraction(1, 1000))
    times = [500, 533, 566, 1000, 2000, 3000, 4300]
    frames = [replace(frame, pts=pts, duration=200) for frame, pts in zip(make_frames(video, 7), times, strict=True)]
    report = lfpcodec.encode(frames, "s.lfp", EncoderSettings(preset="fast", keyint=keyint))
    facts = json.loads(cli("info", "s.lfp", "--json").stdout)
    assert (facts["seconds"], facts["kbit_per_second"]) == (4, round(report.size * 8 / 4000, 2))
    assert lfpcodec.info(Pipe((here / "s.lfp").read_bytes())).seconds == 4


def test_huge_frames_need_leave(stream, cli, refused, here):
    header = Header(VideoFormat.of(16384, 16384), CodingParameters(), "previous").to_bytes()
    for decode in (lfpcodec.Decoder, read_stream, lambda data: lfpcodec.verify(io.BytesIO(data))):
        with pytest.raises(StreamError, match="16384x16384, over the limit"):
            decode(header)
    assert "--max-pixels 268435456" in EncoderSettings().notes(VideoFormat.of(16384, 16384))[0]
    assert not EncoderSettings().notes(VideoFormat.of(8192, 4320))
    (here / "s.lfp").write_bytes(stream[0])
    advice = re.search(r"--max-pixels \d+", refused("decode", "s.lfp", "out.y4m", "--max-pixels", 383))[0]
    cli("decode", "s.lfp", "out.y4m", *advice.split())


def test_no_output_is_begun_for_a_header_alone(stream, monkeypatch):
    monkeypatch.delattr("lfpcodec.decoder.files.create_video")
    header = lfpcodec.Encoder(stream[1][0].video, EncoderSettings(**QUICK)).header
    with pytest.raises(StreamError, match="frame 0"):
        lfpcodec.decode(io.BytesIO(header + bytes(20)), "out.mkv")


def test_salvage_keeps_the_whole_frames_of_a_damaged_source(cli, refused, here):
    (here / "in.y4m").write_bytes(y4m_bytes()[:-9])
    (here / "in.yuv").write_bytes(bytes(2 * 576 + 9))
    for source in (["in.y4m"], ["in.yuv", "--size", "24x16"]):
        assert refused("encode", *source, "s.lfp").count("--salvage") == 1
        said = cli("encode", *source, "s.lfp", "--salvage", "--force", status=3).stderr
        assert "truncated" in said and "only its 2 whole frames" in said and lfpcodec.verify("s.lfp").frames == 2
    with pytest.raises(lfpcodec.DamagedInputError, match="salvage=True"):
        lfpcodec.encode("in.y4m", io.BytesIO())
    report = lfpcodec.encode("in.y4m", io.BytesIO(), salvage=True)
    assert report.frames == 2 and "truncated" in report.damage[0]


def test_a_rotated_stream_is_described_advised_and_played(cli, here):
    video = replace(VideoFormat.of(24, 16, fps=25), display_matrix=(0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30))
    lfpcodec.encode(make_frames(video), "s.lfp", EncoderSettings(**QUICK))
    assert iio.improps("s.lfp").shape == iio.imread("s.lfp").shape == (3, 24, 16, 3)
    advised = re.search(r"no place for: rotation\. Try (.*)\.\n", cli("decode", "s.lfp", "out.y4m").stderr)[1]
    for name in advised.split(" or "):
        assert "no place" not in cli("decode", "s.lfp", f"out{name}").stderr
    cli("decode", "s.lfp", "phone.mp4", "--playable")
    assert [frame.format.name for frame in pyav_frames("phone.mp4")] == ["yuv420p"] * 3


def test_only_a_whole_stream_keeps_its_length_tag_in_a_pipe(cli, here):
    (here / "in.y4m").write_bytes(source := y4m_bytes("W24 H16 F25:1 XLENGTH=3"))
    cli("encode", "in.y4m", "s.lfp", "--lossless")
    assert cli("decode", "s.lfp", "-").stdout_bytes == source
    assert b"XLENGTH=3" not in cli("decode", "s.lfp", "-", "--start", 1).stdout_bytes
