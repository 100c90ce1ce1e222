"""`lfpcodec play`, with scripts in place of the players."""

import os
import shutil
from pathlib import Path

import masters
import pytest

import lfpcodec

SETTINGS = lfpcodec.EncoderSettings(lossless=True, predictor="previous", preset="fast", keyint=10)


@pytest.fixture
def install(here, monkeypatch):
    cat = shutil.which("cat")
    (here / "bin").mkdir()
    monkeypatch.setenv("PATH", str(here / "bin"))

    def make(name, body=f"{cat} > shown"):
        (here / "bin" / name).write_text(f'#!/bin/sh\necho {name} "$@" > called\n{body}\n')
        (here / "bin" / name).chmod(0o755)

    return make


def encode(source):
    Path("in").write_bytes(source)
    lfpcodec.encode("in", "a.lfp", SETTINGS)


@pytest.mark.skipif(os.name != "posix", reason="the players are shell scripts")
class TestWithAPlayer:
    @pytest.mark.parametrize("name", ["ffplay", "mpv"])
    def test_it_gets_the_frames_and_sound_from_the_start(self, name, install, cli):
        install(name)
        encode(masters.quicktime_master())
        cli("play", "a.lfp", "--start", "20")
        words = Path("called").read_text().split()
        assert (words[0], words[-1]) == (name, "-")
        with masters.opened(Path("shown")) as container:
            assert sum(1 for _ in container.decode(video=0)) == 10
        (start, samples), (_, whole) = masters.sound_of(Path("shown"))[0], masters.sound_of(Path("in"))[0]
        assert start == 0
        assert (samples == whole[masters.RATE * 20 // 25 :]).all()

    def test_a_phone_video_is_upright(self, install, cli):
        install("ffplay")
        encode(masters.phone_video())
        cli("play", "a.lfp")
        with masters.opened(Path("shown")) as container:
            assert (next(container.decode(video=0)).width, container.streams.audio[0].name) == (16, "aac")

    def test_closing_it_is_no_error_but_its_failure_is(self, install, cli):
        encode(masters.quicktime_master())
        install("mpv", "exit 0")
        assert "lfpcodec:" not in cli("play", "a.lfp").stderr
        install("mpv", "exit 2")
        assert "mpv ended with status 2" in cli("play", "a.lfp", status=1).stderr

    def test_it_is_not_started_for_a_bad_stream(self, install, refused):
        install("ffplay")
        Path("a.lfp").write_bytes(b"no stream")
        assert "isn't an lfpcodec stream" in refused("play", "a.lfp")


def test_without_a_player_it_says_what_to_install(install, refused):
    assert "needs ffplay or mpv: install" in refused("play", "a.lfp")
