import io
import signal
import subprocess

import numpy as np
import pytest
from support import COMMAND, wait_for, write_with_pyav, y4m_bytes

import lfpcodec
from lfpcodec import EncoderSettings
from lfpcodec.encoder.resume import Interrupted

ENCODE = ["encode", "in.y4m", "s.lfp", "--keyint", "4"]


def interrupt(source="in.y4m", packets=10, **settings):
    """Presses Ctrl-C after some packets."""
    left = iter(range(packets - 1))

    def count(_):
        if next(left, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lfpcodec.encode(source, "s.lfp", EncoderSettings(keyint=4, **settings), on_packet=count, resume=True)


def whole(source="in.y4m", frames=None, **settings):
    stream, recon = io.BytesIO(), io.BytesIO()
    lfpcodec.encode(source, stream, EncoderSettings(keyint=4, **settings), frames=frames, recon=recon)
    return stream.getvalue(), recon.getvalue()


@pytest.fixture
def clip(here):
    (here / "in.y4m").write_bytes(y4m_bytes(lines=["", " XA", " XA", ""] * 4))
    return here / "in.y4m"


def names(folder):
    return {path.name for path in folder.iterdir()}


@pytest.mark.parametrize(("packets", "resumed"), [(3, 0), (4, 4), (10, 8), (16, 16)])
@pytest.mark.parametrize("lossless", [False, True])
def test_a_resumed_run_gives_the_same_stream(packets, resumed, lossless, clip, cli, here):
    interrupt(packets=packets, lossless=lossless)
    assert not (here / "s.lfp").exists()
    said = cli(*ENCODE, "--resume", "--recon", "recon.y4m", *["--lossless"] * lossless).stderr
    assert (f"Resumed at frame {resumed}." if resumed else "nothing to resume") in said and "16 frames, " in said
    assert ((here / "s.lfp").read_bytes(), (here / "recon.y4m").read_bytes()) == whole(lossless=lossless)
    assert names(here) == {"in.y4m", "s.lfp", "recon.y4m"}


def test_a_run_can_be_resumed_twice_and_keeps_its_timestamps(here):
    write_with_pyav("in.mkv", "ffv1", "yuv420p", times=[40 * n + n * n for n in range(14)])
    interrupt("in.mkv", packets=5)
    interrupt("in.mkv", packets=5)
    packets = []
    report = lfpcodec.encode("in.mkv", "s.lfp", EncoderSettings(keyint=4), resume=True, on_packet=packets.append)
    assert (report.resumed, report.frames, len(packets)) == (8, 14, 6)
    assert (here / "s.lfp").read_bytes() == whole("in.mkv")[0] and names(here) == {"in.mkv", "s.lfp"}


def test_other_settings_or_another_input_are_refused_and_nothing_is_lost(clip, cli, refused):
    interrupt()
    assert "had qp 27, not 30" in refused(*ENCODE, "--resume", "--qp", 30)
    assert "had low-delay False, not True" in refused(*ENCODE, "--resume", "--low-delay")
    data = clip.read_bytes()
    at = len(data) * 7 // 16
    others = {
        "differs from the interrupted run's in frames 4 to 7": data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :],
        "in frames 0 to 3": data.replace(b" XA", b" XB"),
        "format or the models differ": data.replace(b"F25:1", b"F30:1"),
        "ends after 4 frames": y4m_bytes(lines=["", " XA", " XA", ""]),
    }
    for cause, other in others.items():
        clip.write_bytes(other)
        assert cause in refused(*ENCODE, "--resume")
    clip.write_bytes(data)
    assert "Resumed at frame 8" in cli(*ENCODE, "--resume").stderr
    assert "written to a file" in refused("encode", clip, "/dev/null", "--resume")


def test_settings_may_be_numpy_numbers(clip, cli):
    interrupt(max_error=np.int64(2))
    assert "Resumed at frame 8" in cli(*ENCODE, "--max-error", 2, "--resume").stderr


def test_only_whole_chunks_count_after_a_power_cut(clip, cli, here):
    interrupt(packets=12)
    left = Interrupted(here / "s.lfp")
    left.stream.write_bytes(left.stream.read_bytes()[:-3])
    left.journal.write_text(left.journal.read_text() + "16 ab")
    assert "Resumed at frame 8" in cli(*ENCODE, "--resume").stderr
    assert (here / "s.lfp").read_bytes() == whole()[0]


def test_fewer_frames_may_be_asked_for(clip, cli, here):
    interrupt()
    assert "Resumed at frame 4" in cli(*ENCODE, "--resume", "--frames", 6).stderr
    assert (here / "s.lfp").read_bytes() == whole(frames=6)[0]


def test_a_fresh_run_says_so_and_clears_what_was_left(clip, cli, here):
    interrupt()
    assert "--resume goes on from frame 8" in cli(*ENCODE, "--qp", 30).stderr
    assert (here / "s.lfp").read_bytes() == whole(qp=30)[0] and names(here) == {"in.y4m", "s.lfp"}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_is_resumed(number, clip, cli, here):
    command = [COMMAND, "encode", "-", *ENCODE[2:], "--low-delay"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(clip.read_bytes()[:-1000])
        process.stdin.flush()
        wait_for(lambda: process.poll() is not None or Interrupted(here / "s.lfp").frames == 12)
        process.send_signal(number)
        assert (b"--resume goes on from frame 12" in process.stderr.read()) == (number != signal.SIGKILL)
    assert "Resumed at frame 12" in cli(*ENCODE, "--low-delay", "--resume").stderr
    assert (here / "s.lfp").read_bytes() == whole(low_delay=True)[0]
