import json
import os
import pty
import re
import resource
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import pytest
from support import COMMAND, ROOT, SAMPLE, make_stream, read_video, y4m_bytes

from lfpcodec import VideoFormat
from lfpcodec.bitstream.header import Header
from lfpcodec.cli.options import parse_bitrate
from lfpcodec.coding.parameters import CodingParameters
from lfpcodec.eval.metrics.psnr import PsnrMeter
from lfpcodec.fields import varint
from lfpcodec.inference.model import Model
from lfpcodec.inference.store import shipped_model


@pytest.fixture
def clip(here):
    (here / "in.y4m").write_bytes(y4m_bytes(lines=[""] * 6))
    return here / "in.y4m"


def test_the_summary_is_true(clip, cli, here):
    result = cli("encode", clip, "s.bin", "--frames", 5, "--recon", "recon.y4m")
    size, meter = (here / "s.bin").stat().st_size, PsnrMeter(read_video(clip)[0].video.geometry)
    for source, copy in zip(read_video(clip)[:5], read_video("recon.y4m"), strict=True):
        meter.add(source.planes, copy.planes)
    figures = f"5 frames, {size:,} bytes, {size * 8 * 25 / 5 / 1000:,.1f} kbit/s"
    assert f"{figures}, PSNR {meter.weighted:.2f} dB" in result.stderr and result.stderr.endswith(" frames/s\n")
    assert result.stdout == ""
    assert cli("decode", "s.bin", "out.y4m").stderr.splitlines()[-1].startswith(figures)


def test_info_gives_the_header_and_size(clip, cli, here):
    cli("encode", clip, "s.lfp", "--predictor", "previous", "--preset", "fast", "--keyint", 4, "--predictor-only")
    facts = json.loads(cli("info", "s.lfp", "--json").stdout)
    expected = {"width": 24, "height": 16, "pix_fmt": "yuv420p", "frames": 6, "key_frames": [0, 4], "mode": "lossy"}
    expected |= {"predictor": "previous", "preset": "fast", "predictor_only": True, "frame_rate": "25/1"}
    assert facts.items() >= (expected | {"bytes": (here / "s.lfp").stat().st_size}).items()
    assert re.search(r"^key frames +0, 4$", cli("info", "s.lfp").stdout, re.MULTILINE)


@pytest.fixture
def own_model(here):
    """A predictor's model that doesn't ship."""
    flow = shipped_model("flow")
    model = Model.build(networks=flow.networks, tables=flow.tables, metadata=flow.metadata | {"parameters": 12345})
    model.save("own.lfpm")
    return model


def test_info_gives_the_predictors_size(own_model, clip, cli):
    assert "fcnn (1,419,553 parameters)" in cli("info", ROOT / "tests/conformance/format1/fcnn.lfp").stdout
    for options, count in ((["own.lfpm"], 12345), (["own.lfpm", "--no-embed"], None), (["previous"], None)):
        said = cli("encode", clip, "s.lfp", "--force", "--frames", 1, "--predictor", *options).stderr
        assert json.loads(cli("info", "s.lfp", "--json").stdout)["predictor_parameters"] == count
        assert (f"model takes {len(own_model.data):,} of" in said) == bool(count)


def test_a_stream_is_not_given_a_videos_name(clip, refused, here):
    assert "such as out.lfp" in refused("encode", clip, "out.MP4")
    shutil.copy(clip, "other.y4m")
    assert "such as other.lfp" in refused("encode", clip, "other.y4m", "--force")  # as `encode *.y4m` would


def test_a_folder_of_videos_is_not_one_video(clip, refused):
    assert "give its videos one at a time" in refused("encode", ".", "s.lfp")


def test_help_cuts_no_summary_short(cli):
    assert not re.search(r"\w\.\.\.$|,\.\.\.$", cli("--help").stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--qp", 52], "qp must be from 0 to 51"),
        (["--keyint", 0], "keyint must be at least 1"),
        (["--frames", 0], "frames must be at least 1"),
        (["--threads", 0], "threads must be from 1"),
        (["--lossless", "--max-error", 2], "drop either"),
        (["--bitrate", "500k", "--qp", 27], "drop either qp or bitrate"),
        (["--bitrate", "500k", "--lossless"], "bitrate is for lossy coding"),
        (["--bitrate", "0"], "bitrate must be a positive"),
        (["--bitrate", "1,500"], "like 500, 500k or 2M"),
        (["--predictor", "oracle"], "'oracle' is not a model file or a predictor"),
        (["--fps", 30], "has its own timing"),
        (["--size", "24x16"], "is Y4M"),
        (["--recon", "./s.lfp"], "different names"),
    ],
)
def test_a_bad_option_is_named(options, cause, clip, refused):
    assert cause in refused("encode", clip, "s.lfp", *options)


def test_bitrates_are_in_kilobits():
    texts = ["500", "500k", "500K", "2M", "1.5m", ".5M", "64 kbps", "2Mbit/s"]
    assert [parse_bitrate(text) for text in texts] == [500, 500, 500, 2000, 1500, 500, 64, 2000]


def test_a_missing_empty_or_foreign_input_gets_one_line(clip, refused, here):
    (here / "empty").touch()
    (here / "notes.txt").write_text("Some notes.\n" * 500)
    (here / "zeros.bin").write_bytes(bytes(16000))
    (here / "s.lfp").write_bytes(make_stream(1)[0])
    for command in (["encode", "{}", "out.lfp"], ["decode", "{}", "out.y4m"], ["info", "{}"], ["verify", "{}"]):
        for name, cause in (("absent", "No such file"), ("empty", "is empty"), ("notes.txt", ""), ("zeros.bin", "")):
            line = refused(*(word.format(name) for word in command))
            assert name in line and cause in line
    assert "isn't an lfpcodec stream" in refused("decode", clip, "out.y4m")
    assert "name is empty" in refused("encode", "", "out.lfp")
    assert "decode it first" in refused("encode", "s.lfp", "out.lfp")
    assert "Is a directory" in refused("decode", here, "out.y4m")


def test_text_cannot_control_the_terminal(cli, refused, here):
    assert r"\x1b[2J[red]\n.y4m" in refused("encode", "\x1b[2J[red]\n.y4m", "s.lfp")
    (here / "in.y4m").write_bytes(y4m_bytes("W24 H16 X\x1b[2J"))
    cli("encode", "in.y4m", "s.lfp")
    assert r"X\x1b[2J" in cli("info", "s.lfp").stdout


def test_a_locale_may_lack_the_letters_that_are_printed(cli, here, monkeypatch):
    (here / "in.y4m").write_bytes(y4m_bytes("W24 H16 Xcaf\xe9", lines=[""]))
    cli("encode", "in.y4m", "s.lfp", "--lossless")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert rb"Xcaf\xe9" in subprocess.run([COMMAND, "info", "s.lfp"], capture_output=True, check=True).stdout


def test_an_existing_file_needs_force_and_an_input_is_never_replaced(clip, cli, refused, here):
    (here / "s.lfp").write_bytes(b"precious")
    (here / "s.lfp").chmod(0o600)
    (here / "old.y4m").write_bytes(b"precious")
    assert "--force" in refused("encode", clip, "s.lfp")
    assert "--force" in refused("encode", clip, "new.lfp", "--recon", "old.y4m")
    cli("encode", clip, "s.lfp", "--force")
    assert (here / "s.lfp").stat().st_mode & 0o777 == 0o600

    (here / "soft.y4m").symlink_to(clip)
    (here / "hard.y4m").hardlink_to(clip)
    for alias in ("in.y4m", "./soft.y4m", "hard.y4m"):
        assert "is an input" in refused("encode", clip, alias, "--force")
        assert "is an input" in refused("encode", clip, "new.lfp", "--recon", alias, "--force")
    assert "is an input" in refused("decode", "s.lfp", "s.lfp", "--force", "--format", "y4m")
    assert "is a folder" in refused("encode", clip, here, "--force")
    assert "is a folder" in refused("encode", clip, "absent/")
    assert "No such file" in refused("encode", clip, "absent/s.lfp")

    clip.write_bytes(clip.read_bytes()[:-1])
    assert "truncated" in refused("encode", clip, "s.lfp", "--force")


def test_a_device_is_written_to_and_not_replaced(clip, cli):
    cli("encode", clip, "s.lfp")
    cli("decode", "s.lfp", os.devnull)
    assert not os.path.isfile(os.devnull)  # noqa: PTH113


def test_encode_and_decode_sit_in_a_pipe(clip):
    script = f"cat in.y4m | '{COMMAND}' encode - - --lossless | '{COMMAND}' decode - -"
    assert subprocess.run(script, shell=True, capture_output=True, check=True).stdout == clip.read_bytes()


@pytest.mark.parametrize("extension", ["y4m", "mkv"])
def test_a_closed_pipe_ends_it_quietly(extension, here):
    (here / "s.lfp").write_bytes(make_stream(3)[0])
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run(
        [COMMAND, "decode", "s.lfp", "-", "--format", extension], stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")


def test_a_terminal_gets_a_progress_bar(clip):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([COMMAND, "encode", clip, "s.lfp"], stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0 and b"Encoding" in shown and b"6/6" in shown and b"frames/s" in shown


@pytest.mark.parametrize(
    "command", [["encode", "in.y4m", "o.lfp"], ["decode", "s.lfp", "o.y4m"], ["decode", "s.lfp", "o.mkv"]]
)
def test_a_full_disk_harms_nothing(command, clip, cli, here):
    cli("encode", clip, "s.lfp")
    (here / command[2]).write_bytes(b"precious")
    result = subprocess.run(
        [COMMAND, *command, "--force"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60, 60)),
    )
    assert (result.returncode, result.stderr) == (1, f"lfpcodec: can't write {command[2]}: File too large\n")
    assert (here / command[2]).read_bytes() == b"precious" and len(list(here.iterdir())) == 3


UNDER_A_MEMORY_CAP = """
import resource, sys
from pathlib import Path
import lfpcodec
from lfpcodec import encode, open_video, StreamReader
import lfpcodec.video.readers.container
in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (48 << 20),) * 2)
for name in sys.argv[1:]:
    try:
        lfpcodec.info(name) if name.endswith(".lfp") else list(open_video(name))
    except lfpcodec.LfpError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_input_past_a_limit_is_refused_before_allocating(here):
    video = VideoFormat.of(16384, 16384, "yuva444p16le")
    header = Header(video, CodingParameters(), "previous")
    huge = replace(video, geometry=replace(video.geometry, width=16385))
    files = {
        "wide.y4m": (b"YUV4MPEG2 W16385 H16\nFRAME\n", "1 to 16384 pixels a side"),
        "hollow.y4m": (b"YUV4MPEG2 W16384 H16384 C444p16\nFRAME\n", "truncated"),
        "long.y4m": (b"YUV4MPEG2 W16 H16 X" + bytes(64 << 20), "limit of 65,536 bytes"),
        "wide.pgm": (b"P5 20000 20000 255\n" + bytes(5000), "16384 pixels a side"),
        "wide.lfp": (replace(header, video=huge).to_bytes(), "width is over the limit of 16,384"),
        "long.lfp": (header.to_bytes()[:5] + varint(1 << 40), "header is over the limit of 131,072"),
        "model.lfp": (replace(header, embedded_size=1 << 33).to_bytes(), "model's size is over the limit"),
        "packet.lfp": (header.to_bytes() + varint(1 << 50) + bytes(9), "length or flags are impossible"),
        "hollow.lfp": (header.to_bytes() + varint(1 << 34) + bytes(9), "truncated"),
        "index.lfp": (header.to_bytes() + varint(1 << 50 | 3) + b"\xfe", "index is over the limit"),
    }
    for name, (data, _) in files.items():
        (here / name).write_bytes(data)
    result = subprocess.run([sys.executable, "-c", UNDER_A_MEMORY_CAP, *files], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for line, (_, cause) in zip(result.stdout.splitlines(), files.values(), strict=True):
        assert cause in line


def modules_loaded_by(*words):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", COMMAND, *words], capture_output=True, text=True, check=True
    )
    return {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


def test_commands_load_only_what_they_need_and_send_no_telemetry(cli, here, monkeypatch):
    cli("encode", SAMPLE, "warm.lfp", "--frames", 2)  # numba loads scipy.linalg to compile
    (here / "home").mkdir()
    monkeypatch.setenv("HOME", str(here / "home"))
    for name in ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME", "CI"):
        monkeypatch.delenv(name, raising=False)
    assert not modules_loaded_by("encode", SAMPLE, "s.lfp", "--frames", "2") & {"torch", "onnx", "av", "scipy.linalg"}
    assert not list((here / "home").iterdir())  # where onnxruntime would put its identifier
    for words in (["--help"], ["info", "s.lfp"]):
        assert not modules_loaded_by(*words) & {"numpy", "numba", "av", "onnxruntime", "torch"}
