"""A bitrate is met whatever the video does, with steady quality, however the work is shared."""

import io
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from support import make_frames
from test_lossy import errors, scene

import lfpcodec
from lfpcodec import Encoder, EncoderSettings, Frame, VideoFormat
from lfpcodec.parallel import Workers

VIDEO = VideoFormat.of(64, 48, "gray", 30)
BLACK = [np.full((48, 64), 16, np.uint8)]
HARD, EASY = scene(60, noise=4), scene(60, seed=1, speed=0.1, noise=1)
FADE = [(luma * min(time / 24, 1)).astype(np.uint8) for time, luma in enumerate(HARD)]
CLIPS = {
    "short": HARD[:30],
    "black opening": BLACK * 15 + HARD[:45],
    "black middle": HARD[:20] + BLACK * 20 + HARD[20:],
    "still opening": HARD[:1] * 24 + HARD[:40],
    "still middle": HARD[:20] + HARD[20:21] * 24 + HARD[20:],
    "still ending": HARD[:45] + HARD[45:46] * 15,
    "fade in": FADE,
    "easy, then hard": EASY[:30] + HARD[:30],
    "hard, then easy": HARD[:30] + EASY[:30],
}

either_order = pytest.mark.parametrize("low_delay", [False, True])


def code(frames, bitrate=30, workers=None, **settings):
    """Returns the rate over its target, the packets and the stream."""
    if not isinstance(frames[0], Frame):
        frames = [Frame((luma,), VIDEO) for luma in frames]
    file, packets = io.BytesIO(), []
    settings = EncoderSettings(bitrate=bitrate, **{"preset": "fast", **settings})
    report = lfpcodec.encode(frames, file, settings, threads=1, workers=workers, on_packet=packets.append)
    return 8 * report.size / report.seconds / 1000 / bitrate, packets, file.getvalue()


@either_order
@pytest.mark.parametrize("clip", CLIPS)
def test_the_rate_is_met(clip, low_delay):
    assert code(CLIPS[clip], low_delay=low_delay)[0] == pytest.approx(1, abs=0.1)


@either_order
@pytest.mark.parametrize("preset", ["medium", "slow"])
def test_slower_presets_meet_it_too(preset, low_delay):
    assert code(BLACK * 6 + HARD[:30], low_delay=low_delay, preset=preset)[0] == pytest.approx(1, abs=0.1)


def test_frames_before_a_black_ending_get_its_bits():
    assert code(HARD[:30] + BLACK * 30)[0] == pytest.approx(1, abs=0.1)


@either_order
@pytest.mark.parametrize("keyint", [1, 4, 15])
def test_what_black_chunks_leave_is_spent_by_later_ones(keyint, low_delay):
    assert code(BLACK * 15 + HARD[:45], 60, keyint=keyint, low_delay=low_delay)[0] == pytest.approx(1, abs=0.1)


@either_order
@pytest.mark.parametrize("extra", [0, 1])
def test_quality_holds_in_a_short_last_chunk(extra, low_delay):
    rate, packets, _ = code(scene(150 + extra, speed=0.1, noise=1), 10, keyint=50, low_delay=low_delay)
    decibels = -10 * np.log10(errors(packets))
    assert rate == pytest.approx(1, abs=0.1)
    assert [packet.coded.index for packet in packets if packet.key] == [*range(0, 150 + extra, 50)]
    for key in range(50, 150 + extra, 50):
        assert decibels[key] > decibels[key - 1] - 2
        assert decibels[key : key + 8].mean() > decibels[key - 8 : key].mean() - 2


@either_order
@pytest.mark.parametrize("gaps", [(33, 200), (200, 33)], ids=str)
@pytest.mark.parametrize("true_durations", [False, True])
def test_frames_earn_bits_by_their_time(gaps, true_durations, low_delay):
    video, steps = replace(VIDEO, time_base=Fraction(1, 1000)), np.repeat(gaps, 30)
    frames = [
        Frame((luma,), video, pts=int(end - step), duration=int(step) if true_durations else None)
        for luma, step, end in zip(HARD, steps, steps.cumsum(), strict=True)
    ]
    assert code(frames, 15, low_delay=low_delay)[0] == pytest.approx(1, abs=0.1)


@either_order
def test_rates_out_of_reach_give_the_nearest(low_delay):
    rate, packets, _ = code(HARD[:20], 10_000, low_delay=low_delay)
    assert rate < 0.1 and errors(packets).max() < 1
    assert np.median([len(packet.data) for packet in code(HARD[:20], 0.1, low_delay=low_delay)[1]]) <= 10


@either_order
@pytest.mark.parametrize(
    "shape", [(1, 1, "gray"), (3, 5, "yuv410p"), (17, 9, "rgba"), (16, 16, "yuv422p10le")], ids=str
)
def test_any_format_takes_a_bitrate(shape, low_delay):
    assert len(code(list(make_frames(VideoFormat.of(*shape), 3)), 5, low_delay=low_delay)[1]) == 3


def test_low_delay_gives_each_packet_at_once():
    encoder = Encoder(VIDEO, EncoderSettings(bitrate=30, low_delay=True, keyint=10, preset="fast"), threads=1)
    assert [[packet.coded.index for packet in encoder.encode(luma)] for luma in HARD[:25]] == [[n] for n in range(25)]


def test_a_stream_cannot_end_while_the_budget_holds_frames():
    encoder = Encoder(VIDEO, EncoderSettings(bitrate=30), threads=1)
    assert encoder.encode(HARD[0]) == []
    with pytest.raises(lfpcodec.SettingsError, match="flush"):
        encoder.end()


class Apart(Workers):
    """Reads every chunk first, and then codes them from last to first."""

    remote, threads = True, 1

    def map(self, function, tasks):
        return reversed([function(task) for task in reversed(list(tasks))])


@either_order
def test_sharing_the_work_or_resuming_it_changes_nothing(low_delay, tmp_path):
    frames = [Frame((luma,), VIDEO) for luma in BLACK * 25 + HARD + EASY[:40]]
    settings = {"keyint": 20, "low_delay": low_delay, "preset": "fast"}
    stream = code(frames, **settings)[2]
    assert code(frames, workers=Apart(), **settings)[2] == stream

    def stop(packet):
        if packet.coded.index == 50:
            raise RuntimeError

    arguments = frames, tmp_path / "out.lfp", EncoderSettings(bitrate=30, **settings)
    with pytest.raises(RuntimeError):
        lfpcodec.encode(*arguments, threads=1, on_packet=stop)
    assert lfpcodec.encode(*arguments, threads=1, resume=True).resumed == 40
    assert (tmp_path / "out.lfp").read_bytes() == stream
