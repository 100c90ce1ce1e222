import json

import numpy as np
import pytest
from support import add_sound, read_video, write_with_pyav, y4m_bytes


@pytest.fixture
def clip(here):
    (here / "in.y4m").write_bytes(y4m_bytes())
    return here / "in.y4m"


def test_checksums_alone(clip, cli, refused, here):
    cli("encode", clip, "s.lfp")
    assert cli("verify", "s.lfp").stdout == "3 frames: every checksum is right.\n"
    assert "coded lossily" in refused("verify", "s.lfp", clip)
    data = bytearray((here / "s.lfp").read_bytes())
    data[-9] ^= 4
    (here / "s.lfp").write_bytes(data)
    assert "damaged at frame" in refused("verify", "s.lfp")


def test_every_sample_against_the_source(clip, cli, refused, here):
    cli("encode", clip, "s.lfp", "--lossless")
    data = clip.read_bytes()
    assert cli("verify", "s.lfp", clip).stdout == "3 frames: every sample equals the source's.\n"
    assert "every sample equals" in cli("verify", "s.lfp", "-", stdin=data).stdout
    others = {
        "frame 2 of s.lfp differs from other.y4m by up to 1": data[:-1] + bytes([data[-1] ^ 1]),
        "s.lfp ends after 3 frames, but other.y4m goes on": y4m_bytes(lines=[""] * 4),
        "other.y4m ends after 2 frames": y4m_bytes(lines=[""] * 2),
        "other.y4m is 24x16 gray": y4m_bytes("W24 H16 Cmono", [(16, 24)]),
    }
    for message, other in others.items():
        (here / "other.y4m").write_bytes(other)
        assert message in refused("verify", "s.lfp", "other.y4m")


def test_tags_that_the_stream_lacks_are_listed(clip, cli):
    cli("encode", clip, "s.lfp", "--lossless")
    clip.write_bytes(y4m_bytes("W24 H16 F30:1 Ip A1:1 C420jpeg", lines=["", " XNOTE", ""]))
    assert "lacks: frame rate, Y4M header, FRAME parameters." in cli("verify", "s.lfp", clip, status=3).stdout


def add_timecode(container, stream):
    stream.metadata["timecode"] = "01:00:00:00"


def add_subtitles(container, stream):
    container.add_mux_stream("subrip")


def add_title(container, stream):
    container.metadata["title"] = "Reel 4"


@pytest.mark.parametrize(
    ("name", "prepare", "extra"),
    [
        ("in.mkv", add_sound, "sound (flac)"),
        ("in.mkv", add_subtitles, "subtitles (subrip)"),
        ("in.mov", add_timecode, "timecode"),
        ("in.mp4", add_title, "tags"),
        ("in.mkv", None, None),
        ("in.mp4", None, None),
        ("in.mov", None, None),
        ("in.avi", None, None),
    ],
)
def test_a_source_that_holds_more_has_its_own_status(name, prepare, extra, cli):
    write_with_pyav(name, "libx264", "yuv420p", prepare=prepare)
    cli("encode", name, "all.lfp", "--lossless")
    assert (extra or "") in cli("verify", "all.lfp", name).output
    cli("encode", name, "s.lfp", "--lossless", "--video-only")
    lines = cli("verify", "s.lfp", name, status=3 if extra else 0).stdout.splitlines()
    assert lines[0] == "4 frames: every sample equals the source's."
    assert lines[1:] == ([f"Keep the source, because the stream lacks: {extra}."] if extra else [])


@pytest.mark.parametrize("bound", [1, 5])
def test_max_error_bounds_every_sample(bound, clip, cli):
    cli("encode", clip, "s.lfp", "--max-error", bound)
    cli("decode", "s.lfp", "out.y4m")
    pairs = zip(read_video(clip), read_video("out.y4m"), strict=True)
    worst = max(
        abs(np.subtract(a, b, dtype=int)).max() for f, g in pairs for a, b in zip(f.planes, g.planes, strict=True)
    )
    assert 0 < worst <= bound
    assert f"no sample is off the source's by more than {worst}" in cli("verify", "s.lfp", clip).stdout
    assert json.loads(cli("info", "s.lfp", "--json").stdout)["max_error"] == bound
