"""What lossy coding achieves on whole clips."""

import io
from itertools import pairwise, product

import numpy as np
import pytest
from scipy import ndimage
from support import SAMPLE, assert_same, read_stream, read_video, shown

import lfpcodec
from lfpcodec import EncoderSettings, Frame, VideoFormat
from lfpcodec.encoder.effort import EFFORTS


def scene(count, seed=0, shape=(48, 64), speed=0.4, noise=0.0):
    """Grey frames of a pan over a texture."""
    random = np.random.default_rng(seed)
    texture = ndimage.gaussian_filter(random.normal(size=shape), 1.2, mode="wrap")
    texture = 128 + 35 * texture / texture.std()
    frames = [ndimage.shift(texture, (0, speed * time), mode="grid-wrap") for time in range(count)]
    return [np.clip(frame + random.normal(0, noise, shape), 0, 255).astype(np.uint8) for frame in frames]


def code(lumas, **settings):
    """Returns the packets, once they are known to decode to the encoder's frames."""
    video, file, packets = VideoFormat.of(*lumas[0].shape[::-1], "gray", 30), io.BytesIO(), []
    frames = [Frame((luma,), video, index) for index, luma in enumerate(lumas)]
    lfpcodec.encode(frames, file, EncoderSettings(**settings), threads=1, on_packet=packets.append)
    assert_same(read_stream(file.getvalue()), shown(packets))
    return packets


def size(packets):
    return sum(len(packet.data) for packet in packets)


def errors(packets):
    """Each frame's mean squared error, in display order."""
    frames = sorted((packet.coded for packet in packets), key=lambda frame: frame.index)
    return np.array([np.mean((frame.source[0] - frame.reconstruction[0].astype(float)) ** 2) for frame in frames])


@pytest.mark.parametrize("low_delay", [False, True])
def test_size_and_quality_fall_steadily(low_delay):
    lumas = scene(5, noise=2)
    runs = [code(lumas, qp=qp, low_delay=low_delay) for qp in range(0, 52, 3)]
    for finer, coarser in pairwise(runs):
        assert size(finer) > size(coarser)
        assert errors(finer).mean() < errors(coarser).mean()


@pytest.mark.parametrize(("qp", "excess"), [(18, 0.3), (26, 0.22)])
def test_white_noise_costs_little_more_than_theory(qp, excess):
    luma = np.random.default_rng(0).normal(128, 20, (128, 128)).round().astype(np.uint8)
    packets = code([luma], qp=qp)
    bound = np.log2(400 / errors(packets)[0]) / 2
    assert 8 * size(packets) / luma.size < bound + excess  # plain rounding loses 0.25 bits at best


def test_the_sample_stays_as_small_as_it_was():
    lumas = [frame.planes[0] for frame in read_video(SAMPLE)]
    packets = code(lumas)
    assert size(packets) < 4300 and errors(packets).mean() < 7.7


def test_frames_are_reordered_unless_something_implies_display_order():
    lumas = scene(9)
    assert [packet.coded.index for packet in code(lumas)] == [0, 8, 4, 2, 1, 3, 6, 5, 7]
    for settings in ({"low_delay": True}, {"predictor": "previous"}):
        assert "".join(packet.coded.kind for packet in code(lumas, **settings)) == "I" + "P" * 8


def test_low_delay_does_not_look_ahead():
    lumas = scene(12, noise=2)
    whole, start = code(lumas, low_delay=True), code(lumas[:9], low_delay=True)
    assert [packet.data for packet in whole[:9]] == [packet.data for packet in start]


@pytest.mark.parametrize("low_delay", [False, True])
def test_key_frames_fall_on_cuts_and_nothing_crosses_them(low_delay):
    first, second = scene(6), scene(9, seed=1)
    packets = code(first + second, keyint=12, low_delay=low_delay)
    assert [packet.coded.index for packet in packets if packet.key] == [0, 6, 12]
    alone = code(second[:6], low_delay=low_delay)
    assert [packet.coded.payload for packet in packets[6:12]] == [packet.coded.payload for packet in alone]


def test_a_still_picture_costs_only_its_first_frame():
    key, *others = code(scene(20, shape=(144, 176), speed=0))
    assert np.median([len(packet.coded.payload) for packet in others]) <= 2
    assert errors([key, *others]).max() < 1.1 * errors([key])[0]


def test_a_fade_is_followed_without_key_frames():
    lumas = [(luma * (1 - time / 24)).astype(np.uint8) for time, luma in enumerate(scene(17, shape=(144, 176)))]
    key, *others = code(lumas)
    assert not any(packet.key for packet in others)
    assert size(others) < 0.8 * size([key])


def test_quality_does_not_drift():
    quality = errors(code(scene(240, noise=1), keyint=1000, low_delay=True, qp=32))
    assert quality[-80:].mean() < 1.1 * quality[80:160].mean()


def test_scrolling_text_is_followed():
    page = np.random.default_rng(0).choice(np.array([20, 235], np.uint8), (220, 96), p=[0.2, 0.8])
    page[np.arange(220) % 12 > 8] = 235
    key, *others = code([page[top : top + 128] for top in (0, 0, 0, 23, 23, 23)])
    assert not any(packet.key for packet in others)
    assert size(others) < 0.5 * size([key])


@pytest.mark.parametrize("tools", list(product([0, 1, 11], [-1, 4], [-1, 4])), ids=str)
def test_a_frame_may_use_any_of_the_optional_tools(tools, monkeypatch):
    limits = dict(zip(("history", "corrected", "filtered"), tools, strict=True), between=tools[:1] * 4)
    monkeypatch.setitem(EFFORTS, "slow", EFFORTS["slow"]._replace(**limits))
    assert errors(code(scene(3, shape=(20, 24)), preset="slow", qp=20)).max() < 20
