"""Sound, subtitles, tags and the rest ride in a stream, and come back in time with the video."""

import io
import json
import re
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import masters
import numpy as np
import pytest
from av.stream import Disposition
from masters import RATE, add_packets, build, opened, sound_of, track_packets
from support import Pipe, images

import lfpcodec
from lfpcodec import OutputOptions
from lfpcodec.video import spool
from lfpcodec.video.tracks import flac
from lfpcodec.video.tracks.captions import captions_of, with_captions
from lfpcodec.video.tracks.description import Track
from lfpcodec.video.tracks.timecode import advanced

SETTINGS = lfpcodec.EncoderSettings(lossless=True, predictor="previous", preset="fast", keyint=10)
QUICK = ("--lossless", "--predictor", "previous", "--preset", "fast")
SOURCES = {
    "master.mkv": masters.matroska_master,
    "master.mov": masters.quicktime_master,
    "phone.mp4": masters.phone_video,
    "broadcast.ts": masters.broadcast,
    "tape.avi": lambda: build("avi", "ffv1", "pcm_s16le", "adpcm_ms"),
    "clip.webm": lambda: build("webm", "libvpx-vp9", {"codec": "libopus", "rate": 48000}),
    "early.mkv": lambda: build("matroska", "ffv1", "flac", times=range(400, 800, 40)),
    "late.mkv": lambda: build("matroska", "ffv1", {"codec": "pcm_s16le", "start": 0.5, "seconds": 3}),
    "disc.vob": lambda: build("vob", "mpeg2video", {"codec": "pcm_dvd", "rate": 48000}),
}


def encoded(data, settings=SETTINGS, **options):
    lfpcodec.encode(io.BytesIO(data) if isinstance(data, bytes) else data, file := io.BytesIO(), settings, **options)
    return file.getvalue()


@cache
def case(name):
    source = SOURCES[name]()
    return source, encoded(source)


def decoded(stream, options, **reading):
    """The file's bytes, and what it lacks."""
    options = OutputOptions(options) if isinstance(options, str) else options
    with lfpcodec.StreamReader(io.BytesIO(stream), **reading) as reader:
        left_out = lfpcodec.decode(reader, file := io.BytesIO(), options).left_out
    return file.getvalue(), left_out


def missing(stream, source):
    return lfpcodec.verify(io.BytesIO(stream), io.BytesIO(source)).missing


def assert_same_sound(result, source):
    assert len(sound_of(source))
    for (start, samples), (expected_start, expected) in zip(sound_of(result), sound_of(source), strict=True):
        assert start == pytest.approx(expected_start, abs=0.0015)
        assert np.array_equal(samples, expected)


@pytest.mark.parametrize("name", SOURCES)
def test_sound_comes_back_exactly_and_in_time(name):
    source, stream = case(name)
    assert missing(stream, source) == ()
    extension = Path(name).suffix[1:].replace("ts", "mkv").replace("vob", "mkv")
    result, left_out = decoded(stream, extension)
    assert left_out == ()
    assert_same_sound(result, source)
    result, _ = decoded(stream, OutputOptions("mkv", pcm=name == "tape.avi"))
    assert_same_sound(result, source)


def test_a_matroska_master_comes_back_whole():
    source, stream = case("master.mkv")
    result, _ = decoded(stream, "mkv")
    assert missing(stream, result) == missing(encoded(result), source) == ()
    assert track_packets(result, "subtitle") == [[(0.1, b"Hello"), (0.8, b"World")]]
    with opened(result) as container:
        _, french, comment, _, notes, cover = container.streams
        assert (container.metadata["title"], container.metadata["NOTE"]) == ("Tape 7", "caf\udce9")
        assert (french.language, comment.disposition, notes.data) == ("fra", Disposition.comment, b"as found")
        assert [chapter["metadata"]["title"] for chapter in container.chapters()] == ["One", "Two"]
        assert bytes(next(container.demux(cover))) == masters.cover()


def test_quicktime_gets_its_timecode_track_and_tags_back():
    source, stream = case("master.mov")
    assert track_packets(decoded(stream, "mov")[0], "data") == track_packets(source, "data") != []
    for name in ("master.mov", "phone.mp4"):
        assert missing(encoded(decoded(case(name)[1], name[-3:])[0]), case(name)[0]) == ()
    with opened(decoded(case("phone.mp4")[1], "mp4")[0]) as container:
        assert (container.metadata["com.apple.quicktime.model"], len(container.chapters())) == ("Phone", 2)


def test_a_language_that_an_output_loses_is_named():
    stream = encoded(build("matroska", "ffv1", {"codec": "pcm_s16le", "language": "fra"}, count=2))
    assert ["tags" in decoded(stream, extension)[1] for extension in ("mkv", "mov", "avi")] == [False, False, True]


def test_verify_names_what_differs():
    source, stream = case("master.mkv")
    at = source.index(track_packets(source, "audio")[1][3][1])
    assert missing(stream, source.replace(b"Tape 7", b"Tape 8"))[0] == "tags"
    assert missing(stream, source.replace(b"as found", b"as f0und"))[0] == "attachments"
    assert missing(stream, source.replace(b"World", b"Wor1d"))[0] == "subtitles (subrip)"
    assert missing(stream, source[:at] + bytes([source[at] ^ 1]) + source[at + 1 :])[0] == "sound (pcm_s24le)"
    alone = encoded(source, replace(SETTINGS, video_only=True))
    assert missing(alone, source) == lfpcodec.info(io.BytesIO(stream)).header.channels[0].holds


def test_pipes_and_jobs_give_the_same_stream():
    source, stream = case("broadcast.ts")
    with lfpcodec.open_workers(2) as workers:
        assert encoded(source, workers=workers) == stream
    assert missing(encoded(Pipe(source)), source) == ()
    for name, extension in (("broadcast.ts", "mkv"), ("master.mkv", "mkv"), ("master.mov", "mov")):
        file = io.BytesIO()
        file.seekable = lambda: False
        lfpcodec.decode(Pipe(case(name)[1]), file, OutputOptions(extension))
        assert_same_sound(file.getvalue(), case(name)[0])


@pytest.mark.parametrize(("start", "frames"), [(0, 7), (10, 5), (13, 3), (20, None)])
def test_an_excerpt_has_just_its_own_sound(start, frames):
    source, stream = case("master.mov")
    result, _ = decoded(stream, "mov", start=start, frames=frames)
    span = slice(start * RATE // 25, frames and (start + frames) * RATE // 25)
    for (time, samples), (_, whole) in zip(sound_of(result), sound_of(source), strict=True):
        assert time == 0
        assert np.array_equal(samples, whole[span])


def test_an_excerpt_moves_its_timecode_chapters_and_subtitles():
    result, _ = decoded(case("master.mkv")[1], "mkv", start=16, frames=7)
    with opened(result) as container:
        assert container.metadata["TIMECODE"] == "10:00:00:11"
        (chapter,) = container.chapters()
        assert (chapter["start"], chapter["end"] * chapter["time_base"]) == (0, Fraction(7, 25))
    assert track_packets(result, "subtitle") == [[(pytest.approx(0.16), b"World")]]


@pytest.mark.parametrize("extension", ["mkv", "mp4"])
def test_an_excerpt_of_compressed_sound_is_in_time(extension):
    source, stream = case("phone.mp4")
    ((time, samples),), ((_, whole),) = sound_of(decoded(stream, extension, start=10)[0]), sound_of(source)
    assert -0.07 < time < 0.001
    assert len(samples) + round((0.4 + time) * RATE) == pytest.approx(len(whole), abs=RATE / 1000)


def test_encoding_some_frames_keeps_their_sound():
    ((_, samples),) = sound_of(decoded(encoded(case("phone.mp4")[0], frames=15), "mp4")[0])
    assert 0.6 <= len(samples) / RATE < 0.67


def test_sound_follows_the_video_over_a_join():
    part = build("mpegts", "libx264", {"codec": "mp2", "rate": 48000, "seconds": 1.5}, count=50)
    (one,), (joined,) = track_packets(part, "audio"), track_packets(decoded(encoded(part * 2), "mkv")[0], "audio")
    assert [time for time, _ in joined] == pytest.approx([time + n for n in (0, 2) for time, _ in one], abs=0.002)


@pytest.mark.parametrize("byte", [0x23, 0x2F])
def test_a_stray_timestamp_does_not_displace_the_sound(byte):
    clean = build("mpegts", "libx264", {"codec": "mp2", "rate": 48000, "seconds": 2}, count=50)
    source = bytearray(clean)
    source[[found.start() for found in re.finditer(b"\0\0\1\xc0", clean)][5] + 9] = byte  # the time's top bits
    stream = encoded(bytes(source))
    assert missing(stream, bytes(source)) == ("stray timestamps of track 1",)
    times = [[time for time, _ in track_packets(file, "audio")[0]] for file in (decoded(stream, "mkv")[0], clean)]
    assert times[0] == pytest.approx(times[1], abs=0.002)


def test_cover_art_comes_back_in_mp4():
    def prepare(output):
        output.add_attachment("cover.png", "image/png", masters.cover())

    with opened(decoded(encoded(build("matroska", "ffv1", count=3, prepare=prepare)), "mp4")[0]) as container:
        assert bytes(next(container.demux(video=1))) == masters.cover()


def test_salvage_keeps_the_sound_beside_lost_frames():
    source, stream = case("master.mov")
    damaged = bytearray(stream)
    damaged[stream.index(b"\x03\xff\x4b\x9d") + 40] ^= 1
    for extension in ("mkv", "avi"):
        result, _ = decoded(bytes(damaged), extension, salvage=True)
        assert_same_sound(result, source)
        with opened(result) as container:
            assert [round(frame.time * 25) for frame in container.decode(video=0)] == [*range(10), *range(20, 30)]


def test_a_cut_recording_keeps_its_sound(here):
    source = case("late.mkv")[0]
    cut = source[: source.index(track_packets(source, "audio")[0][16][1])]
    with pytest.raises(lfpcodec.InputError):
        lfpcodec.encode(Pipe(cut), "live.lfp", SETTINGS)
    for stream in (Path("live.lfp").read_bytes(), encoded(cut, salvage=True)):
        assert track_packets(decoded(stream, "mkv")[0], "audio")[0] == track_packets(source, "audio")[0][:16]


def test_memory_is_flat_when_sound_outlasts_the_video(here, monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1 << 16)
    sound = {"codec": "pcm_s32le", "layout": "7.1", "seconds": 60}
    Path("long.mkv").write_bytes(build("matroska", "ffv1", sound, count=3))
    case("early.mkv")
    tracemalloc.start()
    lfpcodec.encode("long.mkv", "long.lfp", replace(SETTINGS, parity=False))
    lfpcodec.decode("long.lfp", "back.mkv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 << 20 < 28 << 20 < Path("back.mkv").stat().st_size


def test_hdr_metadata_comes_back():
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,1)"
    source = build("mp4", "libx264", count=3, **{"x264-params": f"mastering-display={display}:cll=1000,400"})
    stream = encoded(source)
    for extension in ("mkv", "mp4", "webm"):
        result, left_out = decoded(stream, extension)
        assert (left_out, missing(stream, source), missing(encoded(result), source)) == ((), (), ())
    assert "HDR metadata" in decoded(stream, "avi")[1]


def test_closed_captions_come_back_in_h264():
    triples, file = [bytes([0xFC, 0x80 + n, 0x80]) * (n != 2) for n in range(5)], io.BytesIO()
    with av.open(file, "w", "mpegts") as output:
        track = output.add_stream("mpeg2video", 25, width=48, height=32)
        for index, (image, captions) in enumerate(zip(images(5), triples, strict=True)):
            picture = av.VideoFrame.from_ndarray(image, "rgb24").reformat(format="yuv420p")
            picture.pts, picture.time_base = index, Fraction(1, 25)
            output.mux(track.encode(with_captions(picture, captions)))
        output.mux(track.encode(None))
    stream = encoded(file.getvalue())
    assert (missing(stream, file.getvalue()), decoded(stream, "mkv")[1]) == ((), ("closed captions",))
    for options in (OutputOptions("mp4"), OutputOptions(playable=True)):
        with opened(decoded(stream, options)[0]) as container:
            assert [captions_of(picture) for picture in container.decode(video=0)] == triples
    assert lfpcodec.verify(io.BytesIO(stream), io.BytesIO(decoded(stream, "mp4")[0])).max_error == 0


@pytest.mark.parametrize(("tag", "extension"), [("gpmd", "mp4"), ("mebx", "nut")])
def test_data_tracks_come_back(tag, extension):
    cues = [(0, 500, b"here"), (500, 700, b"there")]
    source = build("mp4", "libx264", prepare=lambda output: add_packets(output.add_data_stream("bin_data"), cues))
    source = source.replace(b"gpmd", tag.encode())
    stream = encoded(source)
    assert missing(stream, source) == ("the sample description of track 1 (mebx)",) * (tag == "mebx")
    assert track_packets(decoded(stream, extension)[0], "data") == [[(0, b"here"), (0.5, b"there")]]
    assert f"a data track ({tag})" in decoded(stream, "mkv")[1]


def test_what_no_output_can_hold_is_named():
    def prepare(output):
        masters.add_track(output, "ffv1", 30, size=(16, 16))()

    source = build("matroska", "ffv1", prepare=prepare)
    assert missing(encoded(source), source) == ("other pictures in track 1",)


@pytest.mark.parametrize("name", ["master.mov", "phone.mp4", "broadcast.ts", "tape.avi", "late.mkv"])
def test_playable_files_have_sound_that_phones_play(name):
    source, stream = case(name)
    result, _ = decoded(stream, OutputOptions(playable=True))
    with opened(result) as container:
        assert {(track.name, track.codec_context.channels <= 2) for track in container.streams.audio} == {("aac", True)}
        rates = [track.codec_context.sample_rate for track in container.streams.audio]
    with opened(source) as container:
        before = [track.codec_context.sample_rate for track in container.streams.audio]
    for (start, new), (first, old), rate, old_rate in zip(
        sound_of(result), sound_of(source), rates, before, strict=True
    ):
        assert start + len(new) / rate == pytest.approx(first + len(old) / old_rate, abs=0.05)
        assert np.abs(new).max() > 0.01


def test_sound_that_would_be_resampled_to_gigabytes_is_not_made_playable():
    source = build("matroska", "ffv1", {"codec": "pcm_s16le", "rate": 1, "seconds": 5000}, count=2)
    assert decoded(encoded(source), OutputOptions(playable=True))[1] == ("sound (pcm_s16le)",)


def test_wild_samples_do_not_hang_the_encoder_of_playable_sound():
    def prepare(output):
        wild = np.resize(np.array([3e38, -1e30, np.nan, 1e12], "<f4"), 2 * RATE).tobytes()
        return add_packets(output.add_stream("pcm_f32le", RATE), [(0, 1000, wild)])

    stream = encoded(build("matroska", "ffv1", count=2, prepare=prepare))
    assert np.isfinite(sound_of(decoded(stream, OutputOptions(playable=True))[0])[0][1]).all()


def test_advice_for_a_track_that_is_left_out_works(cli):
    Path("a.lfp").write_bytes(case("master.mkv")[1])
    assert "sound (flac), sound (pcm_s24le), subtitles (subrip)" in (said := cli("decode", "a.lfp", "-").stderr)
    assert "Try .mkv." in said
    assert "no place for: sound (flac), subtitles (subrip), attachments" in cli("decode", "a.lfp", "a.mov").stderr
    assert "no place" not in cli("decode", "a.lfp", "a.mkv").stderr
    assert "sound" not in cli("decode", "a.lfp", "b.mov", "--video-only").stderr
    assert sound_of(Path("b.mov")) == []
    Path("b.lfp").write_bytes(case("tape.avi")[1])
    assert "sound (adpcm_ms). Try .mkv with --pcm." in cli("decode", "b.lfp", "b.mkv").stderr
    assert "no place" not in cli("decode", "b.lfp", "c.mkv", "--pcm").stderr


def test_info_lists_the_tracks_and_bitrates_count_the_video(cli):
    Path("in.mkv").write_bytes(case("master.mkv")[0])
    for name, extra in (("all.lfp", ()), ("alone.lfp", ("--video-only",))):
        cli("encode", "in.mkv", name, "--bitrate", "30", *QUICK[1:], *extra)
    whole, alone = (json.loads(cli("info", name, "--json").stdout) for name in ("all.lfp", "alone.lfp"))
    assert whole["video_bytes"] - alone["bytes"] in range(10)
    assert whole["kbit_per_second"] == pytest.approx(alone["kbit_per_second"], abs=0.1)
    assert [track["codec"] for track in whole["tracks"]] == ["flac", "pcm_s24le", "subrip"]
    assert "codec: flac, sample rate: 16000, channels: 2, tags: language: fra" in cli("info", "all.lfp").stdout


@pytest.mark.parametrize("codec", ["pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be"])
@pytest.mark.parametrize("channels", [1, 2, 5, 16])
def test_pcm_is_packed_as_flac(codec, channels):
    width, track = int(codec[5:7]) // 8, Track("audio", codec, Fraction(1), channels=channels)
    wave = np.sin(np.arange(5003 * channels) // channels / 30) * (1 << 8 * width - 1) * 0.999
    data = b"".join(
        int(value).to_bytes(width, "big" if codec.endswith("be") else "little", signed=True) for value in wave
    )
    packed = flac.compress(data, track)
    assert len(packed) < len(data) / 2
    assert flac.expand(packed, track, len(data)) == data
    assert flac.compress(data[1:], track) is flac.compress(np.random.default_rng(0).bytes(len(data)), track) is None


@pytest.mark.parametrize(
    ("timecode", "frames", "rate", "expected"),
    [
        ("23:59:59:24", 1, 25, "00:00:00:00"),
        ("00:00:59;29", 1, 29.97, "00:01:00;02"),
        ("00:09:59;29", 1, 29.97, "00:10:00;00"),
        ("01:00:00;00", 107892, 29.97, "02:00:00;00"),
        ("00:00:59;59", 1, 59.94, "00:01:00;04"),
        ("00:00:59:29", 1, 29.97, "00:01:00:00"),
        ("soon", 1, 25, None),
    ],
)
def test_timecodes_advance(timecode, frames, rate, expected):
    assert advanced(timecode, frames, Fraction(rate)) == expected


def test_forged_tracks_are_refused_or_written():
    result = subprocess.run(
        [sys.executable, Path(__file__).with_name("fuzz_tracks.py"), "1", "60"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "accepted" in result.stdout and "refused" in result.stdout
