import io
from fractions import Fraction

import av
import pytest
from sources import add_track, coded, read, remuxed, samples

import lfpcodec
from lfpcodec import EncoderSettings

NTSC = Fraction(30000, 1001)


def seconds(frames):
    """How long they last together. Each must last until the next."""
    assert [frame.pts + frame.duration for frame in frames[:-1]] == [frame.pts for frame in frames[1:]]
    return sum(frame.duration for frame in frames) * frames[0].video.time_base


@pytest.mark.parametrize("rate", [50, NTSC])
@pytest.mark.parametrize(
    ("kind", "codec"),
    [("h264", "libx264"), ("hevc", "libx265"), ("matroska", "ffv1"), ("flv", "flv"), ("asf", "wmv2"), ("avi", "mpeg4")],
)
def test_a_steady_rate_is_exact(kind, codec, rate):
    frames, reader = read(coded(kind, codec, 20, rate=rate))
    assert (reader.video.frame_rate, seconds(frames), reader.extras) == (rate, 20 / Fraction(rate), [])


@pytest.mark.parametrize(("kind", "codec"), [("flv", "flv"), ("matroska", "ffv1"), ("mp4", "libx264")])
def test_a_header_that_claims_1000_frames_a_second_is_checked(kind, codec):
    assert read(coded(kind, codec, rate=1000, times=[round(n * 100 / 3) for n in range(45)]))[1].video.frame_rate == 30
    assert read(coded(kind, codec, rate=1000))[1].video.frame_rate == 1000


def test_dv_has_its_rate_and_its_field_order():
    video = read(coded("dv", "dvvideo", 2, size=(720, 576)))[1].video
    assert (video.frame_rate, video.scan, video.chroma_siting) == (25, "bottom-first", "top-left")


def test_frames_of_a_variable_rate_last_until_the_next():
    frames, _ = read(coded("matroska", "ffv1", times=[0, 40, 80, 280, 480, 1000]))
    assert [frame.duration for frame in frames] == [40, 40, 200, 200, 520, 40]


def test_rounded_timestamps_cost_no_bytes():
    def packet_bytes(rate):
        packets, source = [], io.BytesIO(coded("matroska", "ffv1", rate=rate))
        settings = EncoderSettings(lossless=True, preset="fast")
        lfpcodec.encode(source, io.BytesIO(), settings, threads=1, on_packet=packets.append)
        return [len(packet.data) for packet in packets]

    assert packet_bytes(NTSC) == packet_bytes(25)


def test_a_bare_stream_can_be_given_a_rate():
    frames, reader = read(coded("h264", "libx264"), fps=10)
    assert (reader.video.frame_rate, frames[-1].time) == (10, 1.1)
    with pytest.raises(lfpcodec.SettingsError, match="its own timing"):
        read(coded("mp4", "libx264"), fps=10)


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg2video"])
@pytest.mark.parametrize(("start", "is_rewritten"), [(10.48, False), (10, True), (1, True), (5000, True)])
def test_joined_segments_have_continuous_time(codec, start, is_rewritten):
    segment = coded("mpegts", codec)
    frames, reader = read(remuxed(segment, "mpegts", shift=10) + remuxed(segment, "mpegts", shift=start))
    assert samples(frames) == 2 * samples(read(segment)[0]) and seconds(frames) == Fraction(24, 25)
    assert (reader.extras, len(reader.notes)) == (["the original timestamps"] * is_rewritten, is_rewritten)


def test_a_short_pause_is_closed_only_at_a_join():
    assert seconds(read(coded("mpegts", "libx264", times=[0, 40, 80, 3000, 3040], g="1"))[0]) == Fraction(308, 100)
    segments = (coded("mpegts", "mpeg2video", count) for count in (12, 13, 14))
    segment = next(data for data in segments if data[-185] % 16 != 15)  # else the packet counter hides the join
    frames, _ = read(segment + remuxed(segment, "mpegts", shift=3))
    assert seconds(frames) == Fraction(len(frames), 25)


def test_time_goes_on_through_a_wrap_of_the_clock():
    frames, reader = read(remuxed(coded("mpegts", "libx264"), "mpegts", shift=2**33 / 90000 - 0.3))
    assert (seconds(frames), reader.extras) == (Fraction(12, 25), [])


def test_a_repeated_timestamp_moves_no_other():
    def repeat(index, packet):
        packet.pts = packet.dts = 80 if index == 3 else packet.pts
        return True

    frames, reader = read(remuxed(coded("matroska", "ffv1", 6), "matroska", repeat))
    assert ([frame.pts for frame in frames], reader.extras) == ([0, 40, 80, 120, 160, 200], ["the original timestamps"])


@pytest.mark.parametrize(
    ("kind", "codec"), [("webm", "libvpx"), ("webm", "libvpx-vp9"), ("nut", "mpeg4"), ("mpegts", "libx264")]
)
def test_a_start_between_key_frames_is_read_from_the_first(kind, codec):
    whole = coded(kind, codec, bf="0", keyint_min="6")
    frames, reader = read(remuxed(whole, kind, lambda index, _: index >= 2))
    assert samples(frames) == samples(read(whole)[0])[6:]
    assert "between key frames" in reader.notes[0] and reader.extras == ["frames that can't be decoded"]


@pytest.mark.parametrize("kind", ["matroska", "mov"])
@pytest.mark.parametrize(("count", "size"), [(1, (96, 80)), (12, (24, 16))])
def test_a_cover_or_a_preview_is_passed_over(kind, count, size):
    file = io.BytesIO()
    with av.open(file, "w", format=kind) as output:
        for write in [add_track(output, "mjpeg", count, pix_fmt="yuvj420p", size=size), add_track(output, "mpeg4", 12)]:
            write()
    frames, reader = read(file.getvalue())
    assert (len(frames), reader.geometry.width, reader.extras) == (12, 80, ["other pictures"])


def test_an_animated_avif_gives_its_frames_and_not_its_cover():
    assert len(read(coded("avif", "libsvtav1", 6, preset="12"))[0]) == 6
