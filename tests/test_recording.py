"""Input that can't be read again is never lost."""

import io
import os
import signal
import subprocess
from itertools import count

import pytest
from support import COMMAND, Pipe, assert_same, make_frames, read_stream, read_video, wait_for, y4m_bytes

import lfpcodec
from lfpcodec import EncoderSettings, InputError, OutputError, VideoFormat
from lfpcodec.encoder.sequence import SequenceEncoder

VIDEO = VideoFormat.of(24, 16, fps=25)
FRAMES = make_frames(VIDEO, 7)
CLIP = y4m_bytes(lines=[""] * 7)
QUICK = EncoderSettings(predictor="previous", preset="fast", keyint=4)
OPTIONS = ["--predictor", "previous", "--preset", "fast", "--keyint", "4"]


@pytest.fixture(autouse=True)
def ctrl_c():
    """A background job inherits "ignore"."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def whole(source, settings=QUICK, **options):
    lfpcodec.encode(source, file := io.BytesIO(), settings, **options)
    return file.getvalue()


def failing(error, frames=FRAMES):
    yield from frames
    raise error


def signal_while_coding(monkeypatch, *numbers, at=5):
    push, calls = SequenceEncoder.push, count(1)

    def interrupted(*arguments):
        for number in numbers if next(calls) == at else ():
            signal.raise_signal(number)
        yield from push(*arguments)

    monkeypatch.setattr(SequenceEncoder, "push", interrupted)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(5, "the camera is unplugged"), ValueError()])
def test_a_generator_that_fails_leaves_its_frames_and_its_own_error(error, here):
    with pytest.raises(type(error)) as caught:
        lfpcodec.encode(failing(error), "s.lfp", EncoderSettings(preset="fast"), recon="recon.y4m")
    assert caught.value is error and "s.lfp is finished, with the 7 whole frames" in error.__notes__[0]
    assert (here / "s.lfp").read_bytes() == whole(FRAMES, EncoderSettings(preset="fast"))
    assert_same(read_video("recon.y4m"), read_stream((here / "s.lfp").read_bytes()))


def test_frames_that_workers_hold_are_kept(here):
    with lfpcodec.open_workers(2) as workers, pytest.raises(OSError, match="unplugged"):
        lfpcodec.encode(failing(OSError("unplugged")), "s.lfp", QUICK, workers=workers)
    assert (here / "s.lfp").read_bytes() == whole(FRAMES)


def test_a_bad_frame_ends_a_recording_but_fails_a_list(here):
    frames = [*FRAMES, FRAMES[0].planes[0]]
    with pytest.raises(InputError):
        lfpcodec.encode(frames, "s.lfp", QUICK)
    assert not (here / "s.lfp").exists()
    with pytest.raises(InputError):
        lfpcodec.encode(iter(frames), "s.lfp", QUICK)
    assert (here / "s.lfp").read_bytes() == whole(FRAMES)


def test_a_callbacks_error_is_its_own(here):
    def fail(_):
        raise PermissionError

    for source in (FRAMES, iter(FRAMES)):
        with pytest.raises(PermissionError):
            lfpcodec.encode(source, "s.lfp", QUICK, on_packet=fail)
    assert lfpcodec.verify("s.lfp").frames >= 1
    with pytest.raises(PermissionError):
        lfpcodec.decode("s.lfp", "out.y4m", on_frame=fail)


@pytest.mark.parametrize(("number", "kind"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
@pytest.mark.parametrize("pushed", [False, True])
def test_a_signal_waits_for_the_frame_that_is_being_coded(number, kind, pushed, here, monkeypatch):
    expected = whole(FRAMES[:5])
    signal_while_coding(monkeypatch, number)
    with pytest.raises(kind):
        if not pushed:
            lfpcodec.encode(iter(FRAMES), "s.lfp", QUICK)
        with lfpcodec.create_stream("s.lfp", VIDEO, QUICK) as writer:
            for frame in FRAMES:
                writer.write(frame)
    assert (here / "s.lfp").read_bytes() == expected


def test_a_program_may_catch_ctrl_c_and_go_on(here, monkeypatch):
    signal_while_coding(monkeypatch, signal.SIGINT, at=1)
    with lfpcodec.create_stream("s.lfp", VIDEO, QUICK) as writer:
        with pytest.raises(KeyboardInterrupt):
            writer.write(FRAMES[0])
        for frame in FRAMES[1:]:
            writer.write(frame)
    assert (here / "s.lfp").read_bytes() == whole(FRAMES)


def test_an_interrupted_encoder_loses_no_packet(monkeypatch):
    expected, encoder = whole(FRAMES[:4]), lfpcodec.Encoder(VIDEO, QUICK)
    signal_while_coding(monkeypatch, signal.SIGINT, at=4)
    packets = [packet for frame in FRAMES[:3] for packet in encoder.encode(frame)]
    with pytest.raises(KeyboardInterrupt):
        encoder.encode(FRAMES[3])
    assert encoder.header + b"".join(packet.data for packet in packets + encoder.flush()) + encoder.end() == expected


def test_a_second_ctrl_c_stops_at_once_and_deletes_nothing(here, monkeypatch):
    (here / "s.lfp").write_bytes(b"precious")
    signal_while_coding(monkeypatch, signal.SIGINT, signal.SIGINT, at=3)
    with pytest.raises(KeyboardInterrupt) as caught:
        lfpcodec.encode(iter(FRAMES), "s.lfp", EncoderSettings(lossless=True), overwrite=True)
    (part,) = here.glob(".*.part")
    assert part.name in caught.value.__notes__[0] and (here / "s.lfp").read_bytes() == b"precious"
    assert_same(read_stream(part.read_bytes(), salvage=True), FRAMES[:2])


def test_an_empty_recording_replaces_nothing(here):
    (here / "s.lfp").write_bytes(b"precious")
    with pytest.raises(InputError, match="truncated"):
        lfpcodec.encode(Pipe(CLIP[:100]), "s.lfp", overwrite=True)
    with pytest.raises(KeyboardInterrupt), lfpcodec.create_stream("s.lfp", VIDEO, overwrite=True):
        signal.raise_signal(signal.SIGINT)
    assert [path.read_bytes() for path in here.iterdir()] == [b"precious"]


def test_a_cut_recording_is_resumed_only_with_all_its_frames(here):
    with pytest.raises(InputError, match="truncated"):
        lfpcodec.encode(Pipe(CLIP[:-9]), "s.lfp", QUICK)
    recorded = (here / "s.lfp").read_bytes()
    assert recorded == whole(io.BytesIO(CLIP), frames=6)
    with pytest.raises(OutputError, match="exists"):
        lfpcodec.encode(Pipe(CLIP), "s.lfp", QUICK)
    with pytest.raises(InputError, match="--force in place of --resume"):
        lfpcodec.encode(Pipe(CLIP.replace(b"FRAME", b"FRAME X")), "s.lfp", QUICK, resume=True)
    with pytest.raises(OutputError, match="has frames that this run lacks"):
        lfpcodec.encode(Pipe(CLIP), "s.lfp", QUICK, resume=True, frames=5)
    assert (here / "s.lfp").read_bytes() == recorded
    assert lfpcodec.encode(Pipe(CLIP), "s.lfp", QUICK, resume=True).resumed == 4
    assert [path.read_bytes() for path in here.iterdir()] == [whole(io.BytesIO(CLIP))]


def test_the_command_keeps_a_pipe_that_is_cut(here):
    result = subprocess.run([COMMAND, "encode", "-", "s.lfp", *OPTIONS], input=CLIP[:-9], capture_output=True)
    line = result.stderr.decode().splitlines()[-1]
    assert result.returncode == 1 and "truncated" in line and "finished, with the 6 whole frames" in line
    assert (here / "s.lfp").read_bytes() == whole(io.BytesIO(CLIP), frames=6)


@pytest.mark.parametrize(("number", "jobs"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_the_command_finishes_what_has_arrived(number, jobs, here):
    command = [COMMAND, "encode", "-", "s.lfp", *OPTIONS, "--jobs", str(jobs)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as process:
        process.stdin.write(CLIP[:-9])
        process.stdin.flush()
        wait_for(lambda: process.poll() is not None or any(path.stat().st_size for path in here.glob(".*.part")))
        os.killpg(process.pid, number)
        said = process.stderr.read().decode()
        assert process.wait() == 128 + number
    assert "Interrupted; s.lfp is finished, with the 6 whole frames" in said and "Traceback" not in said
    assert (here / "s.lfp").read_bytes() == whole(io.BytesIO(CLIP), frames=6)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_on_a_file_harms_nothing(number, here):
    (here / "s.lfp").write_bytes(b"precious")
    (here / "in.yuv").write_bytes(bytes(6 << 20))
    command = [COMMAND, "encode", "in.yuv", "s.lfp", "--size", "16x16", "--force", "--keyint", "99999"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        wait_for(lambda: process.poll() is not None or any(path.stat().st_size for path in here.glob(".*.part")))
        process.send_signal(number)
        assert process.wait() == (-number if number == signal.SIGKILL else 128 + number)
        assert b"Traceback" not in process.stderr.read()
    assert (here / "s.lfp").read_bytes() == b"precious"
    assert number == signal.SIGKILL or {path.name for path in here.iterdir()} == {"in.yuv", "s.lfp"}
