import json
from contextlib import suppress
from fractions import Fraction

import av
import bjontegaard
import numpy as np
import pytest
from support import SAMPLE, make_frames, read_video

import lfpcodec
from lfpcodec import Frame, VideoFormat
from lfpcodec.eval.metrics.bd_rate import IncomparableError, bd_rate
from lfpcodec.eval.metrics.quality import measure_quality


def quality(frames, others):
    return measure_quality(
        frames[0].video.geometry, [(a.planes, b.planes) for a, b in zip(frames, others, strict=True)]
    )


def ffmpeg_filter(name, frames, others):
    """Each frame's metadata from a filter that compares whole frames."""
    graph, first = av.filter.Graph(), frames[0].to_av()
    entries = [
        graph.add_buffer(width=first.width, height=first.height, format=first.format.name, time_base=Fraction(1, 25))
        for _ in range(2)
    ]
    comparison, sink, found = graph.add(name), graph.add("buffersink"), []
    for number, entry in enumerate(entries):
        entry.link_to(comparison, 0, number)
    comparison.link_to(sink)
    graph.configure()
    for entry, clip in zip(entries, (frames, others), strict=True):
        for frame in [*(frame.to_av() for frame in clip), None]:
            entry.push(frame)
    with suppress(EOFError):
        while True:
            found.append(sink.pull().metadata)
    return found


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv422p10le", "gray", "gray16le"])
def test_each_frames_psnr_and_ssim_agree_with_ffmpeg(pix_fmt):
    video = VideoFormat.of(37, 26, pix_fmt, 25)
    clips = make_frames(video, 4, seed=0), make_frames(video, 4, seed=1)
    ours, psnr = quality(*clips).frames, ffmpeg_filter("psnr", *clips)
    for plane in "yuv"[: len(video.geometry.shapes)]:
        assert ours[f"psnr_{plane}"] == pytest.approx([float(f[f"lavfi.psnr.psnr.{plane}"]) for f in psnr], abs=1e-4)
    assert ours["ssim"] == pytest.approx([float(f["lavfi.ssim.Y"]) for f in ffmpeg_filter("ssim", *clips)], abs=1e-5)


def test_ssim_holds_at_a_depth_that_ffmpeg_lacks_and_is_left_out_of_tiny_frames():
    def ssim(pix_fmt, side):
        video = VideoFormat.of(side, side, pix_fmt, 25)
        return quality(make_frames(video, seed=0), make_frames(video, seed=1)).clip.get("ssim")

    assert ssim("gray11le", 32) == pytest.approx(ssim("gray12le", 32), abs=1e-3)
    assert 0.9 < ssim("gray", 8) < 1
    assert ssim("gray", 7) is None


@pytest.mark.parametrize("seed", range(5))
def test_bd_rate_agrees_with_the_bjontegaard_package(seed):
    random = np.random.default_rng(seed)
    curves = [(100 * random.uniform(1.5, 3, n).cumprod(), 30 + random.uniform(2, 4, n).cumsum()) for n in (4, 4 + seed)]
    expected = bjontegaard.bd_rate(*curves[0], *curves[1], "pchip", require_matching_points=False, min_overlap=0)
    anchor, test = (list(zip(*curve, strict=True))[::-1] for curve in curves)
    assert bd_rate(anchor, test) == pytest.approx(expected, abs=1e-9)


def test_narrow_curves_are_compared_if_they_coincide():
    assert bd_rate([(100, 30), (200, 32)], [(90, 30), (180, 32)]) == pytest.approx(-10)


@pytest.mark.parametrize(
    ("curve", "reason"),
    [
        ([(1, 38), (2, 48)], "share only 2.0 dB"),
        ([(1, 41), (2, 48)], "don't overlap"),
        ([(1, 35)], "only one point"),
        ([(1, 100), (2, 100)], "doesn't rise"),
        ([(1, 30), (2, 40), (3, 39)], "doesn't rise"),
    ],
)
def test_curves_that_cannot_be_compared_give_a_reason(curve, reason):
    with pytest.raises(IncomparableError, match=reason):
        bd_rate([(1, 30), (4, 40)], curve)


def write(name, frames):
    with lfpcodec.create_video(name, frames[0].video) as writer:
        for frame in frames:
            writer.write(frame)


def test_compare_takes_any_two_formats(cli):
    frames = read_video(SAMPLE)[:3]
    write("a.mkv", frames)
    write("b.yuv", [Frame((f.planes[0] ^ 1, f.planes[1] ^ 2, f.planes[2]), f.video, f.index) for f in frames])
    found = json.loads(cli("compare", "a.mkv", "b.yuv", "--size", "176x144", "--json", "--per-frame").stdout)
    assert [found[f"psnr_{plane}"] for plane in "yuv"] == pytest.approx([48.131, 42.110, 100], abs=1e-3)
    assert found["psnr"] == pytest.approx(53.862, abs=1e-3)
    assert found["frames"] == len(found["per_frame"]["ssim"]) == 3
    same = cli("compare", "a.mkv", "-", "--frames", 3, stdin=SAMPLE.read_bytes()).stdout.splitlines()
    assert same[2].split() == ["Mean", *["100.000"] * 4, "1.000000"]


def test_compare_decodes_a_stream(cli):
    write("a.y4m", make_frames(VideoFormat.of(24, 16, "yuv420p", 25)))
    summary = cli("encode", "a.y4m", "a.lfp", "--threads", 1).stderr
    assert f"PSNR {json.loads(cli('compare', 'a.y4m', 'a.lfp', '--json').stdout)['psnr']:.2f} dB" in summary


def test_compare_refuses_videos_that_differ_in_length_or_format(refused):
    write("short.y4m", read_video(SAMPLE)[:2])
    write("grey.y4m", make_frames(VideoFormat.of(176, 144, "gray", 25)))
    assert "use --frames 2" in refused("compare", SAMPLE, "short.y4m")
    assert "176x144 gray" in refused("compare", SAMPLE, "grey.y4m")
