import io
import os
import random
import tracemalloc
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from fuzz import mutate
from image_files import dpx, netpbm, noise, saved, tiff
from PIL import Image, PngImagePlugin
from support import assert_same, read_video

import lfpcodec
from lfpcodec import EncoderSettings, LfpError, OutputError, StreamError
from lfpcodec.video.images import stored
from lfpcodec.video.images.stored import Item, Kind
from lfpcodec.video.readers.images import ImageReader
from lfpcodec.video.records import Record

EXACT = ("--lossless", "--predictor", "previous", "--preset", "fast")
SETTINGS = EncoderSettings("previous", lossless=True, preset="fast", keyint=2)
MAKERS = {
    "dpx": lambda n: dpx(noise((6, 9, 3), 10, n), 10, spare=n % 2, end_of_line=4) + b"user data %d" % n,
    "tif": lambda n: tiff(noise((6, 9, 1), 16, n), order="<>"[n % 2]),
    "pgm": lambda n: netpbm(noise((6, 9), 12, n), 4095, b"# exposure %d\n" % n),
    "jpg": lambda n: saved(noise((16, 16, 3), seed=n), "JPEG", comment=f"shot {n}"),
}
OTHERS = {
    "notes.txt": b"Reel 1\n" * 99,
    ".hidden": b"x",
    "empty": b"",
    "sub/deep/a.wav": random.Random(0).randbytes(5000),
}


def scan(extension="dpx", count=5, others=OTHERS):
    files = {f"reel_{86400 + n}.{extension}": MAKERS[extension](n) for n in range(count)} | others
    for number, (name, data) in enumerate(files.items()):
        Path("scan", name).parent.mkdir(parents=True, exist_ok=True)
        Path("scan", name).write_bytes(data)
        os.utime(Path("scan", name), (number, 10**9 + number))
    return files


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def times(folder):
    return {path.relative_to(folder): path.stat().st_mtime_ns for path in Path(folder).rglob("*")}


@pytest.mark.parametrize("extension", MAKERS)
def test_a_folder_comes_back_byte_for_byte(extension, cli):
    files = scan(extension)
    Path("scan/nothing").mkdir()
    said = cli("encode", "scan", "s.lfp", *EXACT, "--fps", 18).stderr
    assert "Left out" not in said and ("stored whole" in said) == (extension == "jpg")
    found = cli("verify", "s.lfp", "scan").stdout
    assert "5 image files come back byte for byte" in found and "7 other files or folders come back" in found
    assert "no place" not in cli("decode", "s.lfp", "back/").stderr
    assert contents("back") == files and times("back") == times("scan")
    assert sorted(os.listdir()) == ["back", "s.lfp", "scan"]  # noqa: PTH208


def test_compressed_images_come_back_with_their_samples_and_metadata(cli):
    Path("scan").mkdir()
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", "Someone")
    Path("scan/a1.png").write_bytes(saved(noise((6, 9, 3)), "PNG", pnginfo=text))
    Path("scan/a2.tif").write_bytes(saved(noise((6, 9)), "TIFF", compression="tiff_lzw", description="grey"))
    Path("scan/a3.ppm").write_bytes(netpbm(noise((6, 9, 3)), 255))
    cli("encode", "scan", "s.lfp", *EXACT)
    found = cli("verify", "s.lfp", "scan").stdout
    assert "2 image files come back with the same samples and metadata, but not the same bytes" in found
    assert "1 image file comes back byte for byte" in found
    cli("decode", "s.lfp", "back")
    with Image.open("back/a1.png") as first, Image.open("back/a2.tif") as second:
        assert (first.text, second.tag_v2[270], second.mode) == ({"Author": "Someone"}, "grey", "L")
    assert_same(read_video("back"), read_video("scan"))
    assert "3 image files" not in cli("verify", "s.lfp", "back").stdout


def test_verify_names_each_difference_but_not_times(cli):
    files = scan()
    cli("encode", "scan", "s.lfp", *EXACT)
    os.utime("scan/notes.txt")
    os.utime("scan/reel_86400.dpx")
    cli("verify", "s.lfp", "scan")
    Path("scan/reel_86401.dpx").write_bytes(files["reel_86401.dpx"][:-1] + b"!")
    Path("scan/reel_86404.dpx").rename("scan/reel_86409.dpx")
    Path("scan/empty").write_bytes(b"\0")
    Path("scan/sub/new").mkdir()
    Path("scan/link").symlink_to("notes.txt")
    found = cli("verify", "s.lfp", "scan", status=3).stdout
    for part in ("padding (reel_86401.dpx)", "names (reel_86409.dpx)", "other files (empty, sub/new)", "stored (link)"):
        assert part in found


def test_links_and_pipes_are_named_and_not_followed(cli):
    files = scan(others={})
    Path("secret").write_text("secret")
    Path("scan/link").symlink_to("../secret")
    Path("scan/up").symlink_to("..")
    os.mkfifo("scan/pipe")
    assert "(link, pipe, up)" in cli("encode", "scan", "s.lfp", *EXACT).stderr
    cli("decode", "s.lfp", "back/")
    assert sorted(os.listdir("back")) == sorted(files)  # noqa: PTH208


@pytest.mark.parametrize("settings", [{"qp": 30}, {"max_error": 1}, {"lossless": True, "video_only": True}], ids=str)
def test_other_streams_name_what_they_drop(settings, here, refused):
    scan()
    report = lfpcodec.encode("scan", "s.lfp", EncoderSettings("previous", preset="fast", **settings))
    assert {name.partition(" (")[0] for name in report.left_out} >= {"DPX headers", "other files", "file names"}
    if "qp" not in settings:
        assert lfpcodec.verify("s.lfp", "scan").missing == report.left_out
    assert "--lossless" in refused("decode", "s.lfp", "back/")


def test_other_outputs_name_what_they_drop(cli, refused):
    scan()
    cli("encode", "scan", "s.lfp", *EXACT)
    said = cli("decode", "s.lfp", "out.mkv").stderr
    assert "no place for: the image files, the folder's other files. Try a folder" in said
    assert_same(read_video("out.mkv"), read_video("scan"))
    assert "--pix-fmt" in refused("decode", "s.lfp", "back/", "--pix-fmt", "rgb24")


def test_patterns_and_lone_images(cli, refused):
    files = scan()
    images = [data for name, data in files.items() if name.endswith(".dpx")]
    cli("encode", "scan/reel_%05d.dpx", "s.lfp", *EXACT)
    cli("verify", "s.lfp", "scan/reel_%05d.dpx")
    cli("decode", "s.lfp", "back/")
    assert contents("back") == {name: data for name, data in files.items() if name not in OTHERS}
    cli("decode", "s.lfp", "renamed/frame%04d.dpx")
    assert contents("renamed") == {f"frame{n:04}.dpx": data for n, data in enumerate(images)}
    assert "frame%04d.dpx, or --frames 1" in refused("decode", "s.lfp", "one.dpx")
    assert cli("decode", "s.lfp", "-", "--format", "dpx", "--start", 3, "--frames", 1).stdout_bytes == images[3]
    for extension, make in MAKERS.items():
        Path(f"lone.{extension}").write_bytes(make(1))
        cli("encode", f"lone.{extension}", "lone.lfp", *EXACT, "--force")
        cli("decode", "lone.lfp", f"again.{extension}")
        cli("decode", "lone.lfp", "back/")
        assert Path(f"again.{extension}").read_bytes() == Path(f"back/lone.{extension}").read_bytes() == make(1)
        assert "byte for byte" in cli("verify", "lone.lfp", f"again.{extension}").stdout


def test_excerpts(cli):
    files = scan()
    names = list(files)
    lfpcodec.encode("scan", "s.lfp", SETTINGS)
    assert "excerpt" in cli("decode", "s.lfp", "middle/", "--start", 1, "--frames", 2).stderr
    assert contents("middle") == {name: files[name] for name in names[1:3]}
    cli("decode", "s.lfp", "end/", "--start", 3)
    assert contents("end") == {name: files[name] for name in names[3:]}
    lfpcodec.decode("s.lfp", "images/", lfpcodec.OutputOptions(video_only=True))
    assert sorted(contents("images")) == names[:5]
    assert "other files (" in lfpcodec.encode("scan", "start.lfp", SETTINGS, frames=2).left_out[0]
    lfpcodec.decode("start.lfp", "start/")
    assert contents("start") == {name: files[name] for name in names[:2]}
    assert not lfpcodec.encode("scan", "all.lfp", SETTINGS, frames=5).left_out


def test_jobs_and_resuming_change_nothing_and_the_stream_may_lie_in_the_folder(here):
    files = scan()
    lfpcodec.encode("scan", "serial.lfp", SETTINGS)

    def interrupt(packet):
        if packet.frame.index == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lfpcodec.encode("scan", "scan/s.lfp", SETTINGS, on_packet=interrupt)
    with lfpcodec.open_workers(jobs=2) as workers:
        assert lfpcodec.encode("scan", "scan/s.lfp", SETTINGS, resume=True, workers=workers).resumed == 2
        with lfpcodec.StreamReader("scan/s.lfp", workers=workers) as reader:
            lfpcodec.decode(reader, "back/")
    assert Path("scan/s.lfp").read_bytes() == Path("serial.lfp").read_bytes() and contents("back") == files
    assert not lfpcodec.verify("scan/s.lfp", "scan").missing
    with pytest.raises(OutputError, match="is an input"):
        lfpcodec.encode("scan", "scan/notes.txt", SETTINGS, overwrite=True)


@pytest.mark.parametrize("victim", [0, 2, 4])
def test_a_damaged_image_is_salvaged_as_a_file(victim, cli):
    files = scan()
    name = list(files)[victim]
    Path("scan", name).write_bytes(files[name][:-99])
    cli("encode", "scan", "s.lfp", *EXACT, "--salvage", status=3)
    cli("decode", "s.lfp", "back/")
    assert lfpcodec.info("s.lfp").frames == 4 and contents("back") == contents("scan")


def test_salvage_keeps_what_is_intact_under_honest_names(cli, refused, monkeypatch):
    monkeypatch.setattr(stored, "PIECE_BYTES", 2000)
    files = scan()
    lfpcodec.encode("scan", "s.lfp", SETTINGS)
    data, sound = bytearray(Path("s.lfp").read_bytes()), files["sub/deep/a.wav"]
    for mark in (b"reel_86401.dpx", sound[2500:2520]):
        data[data.index(mark)] ^= 1
    Path("s.lfp").write_bytes(data)
    refused("decode", "s.lfp", "back/")
    said = cli("decode", "s.lfp", "back/", "--salvage", status=3).stderr
    assert "a.wav.damaged lacks 2,000 bytes" in said and "salvaged-1.raw" in said
    back = contents("back")
    assert back.pop("sub/deep/a.wav.damaged") == sound[:2000] + bytes(2000) + sound[4000:]
    assert back.pop("salvaged-1.raw") == np.array(read_video("scan")[1].planes, "<u2").tobytes()
    assert back == {name: data for name, data in files.items() if name not in ("reel_86401.dpx", "sub/deep/a.wav")}


def test_nothing_is_replaced_without_force_or_through_a_link(cli, refused):
    files = scan()
    lfpcodec.encode("scan", "s.lfp", SETTINGS)
    Path("back/sub").mkdir(parents=True)
    Path("back/sub/mine").write_bytes(b"mine")
    Path("back/notes.txt").write_bytes(b"old")
    assert "back/notes.txt exists" in refused("decode", "s.lfp", "back")
    Path("outside").mkdir()
    for name, target in (("back/sub/deep", "../../outside"), ("back/empty", "../outside/new")):
        Path(name).symlink_to(target)
        assert f"{name} is a link" in refused("decode", "s.lfp", "back", "--force")
        Path(name).unlink()
    Path("back/empty").hardlink_to("s.lfp")
    assert "is an input" in refused("decode", "s.lfp", "back", "--force")
    Path("back/empty").unlink()
    cli("decode", "s.lfp", "back", "--force")
    assert contents("back") == files | {"sub/mine": b"mine"}
    assert "is no folder" in refused("decode", "s.lfp", "s.lfp/")


def test_a_failure_while_moving_files_into_place_takes_them_back(here, monkeypatch):
    scan()
    lfpcodec.encode("scan", "s.lfp", SETTINGS)
    Path("back").mkdir()
    moves, replace = [], Path.replace

    def failing(path, target):
        moves.append(path)
        if len(moves) == 4:
            raise OSError("the disk is full")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(OutputError, match="the disk is full"):
        lfpcodec.decode("s.lfp", "back")
    assert not list(Path("back").iterdir())


def forged(appendix, change=lambda record: record):
    """A stream of the scan's first image, with other records."""

    class Forger(ImageReader):
        def with_records(self):
            return (change(item) if isinstance(item, Record) else item for item in super().with_records())

        def appendix(self):
            return iter(appendix)

    lfpcodec.encode(Forger("scan", [Path("scan/reel_86400.dpx")], None), "s.lfp", SETTINGS, overwrite=True)


def file(name, data=b"x", kind=Kind.FILE):
    return list(Item(kind, name, 0, len(data)).records(io.BytesIO(data)))


@pytest.mark.parametrize("kind", [Kind.FILE, Kind.FOLDER])
def test_stored_names_stay_inside_the_folder(kind, here, refused, monkeypatch):
    scan(count=1, others={})
    data = b"x" * (kind == Kind.FILE)
    for name in (
        os.fsencode(here / "out"),
        b"../out",
        b"a/../../out",
        b"",
        b".",
        b"a//b",
        b"a/",
        b"a\0",
        b"a/" * 99 + b"a",
    ):
        forged(file(name, data, kind))
        assert "can't be written inside a folder" in refused("decode", "s.lfp", "back/", "--force")
    for names in ([b"a", b"a"], [b"reel_86400.dpx"]):
        forged([record for name in names for record in file(name, data, kind)])
        assert "two files that would both be" in refused("decode", "s.lfp", "back/", "--force")
    forged(file(b"reel_86400.dpx/a", data, kind))
    refused("decode", "s.lfp", "back/")
    monkeypatch.setattr(stored, "ON_WINDOWS", True)
    for name in (b"C:out", b"C:/out", b"..\\out", b"a/.. /out", b"a:stream", b"NUL", b"a/com1.txt", b"a."):
        forged(file(name, data, kind))
        assert "can't be written inside a folder" in refused("decode", "s.lfp", "back/")


def test_damaged_records_are_refused_or_harmless(here):
    scan(count=1, others={})
    chance, outcomes = random.Random(0), Counter()
    records = [*file(b"sub", b"", Kind.FOLDER), *file(b"sub/a", b"text " * 50), *file(b"b", chance.randbytes(9))]

    def damaged(record):
        return Record(record.channel, mutate(record.data, chance)) if chance.random() < 0.3 else record

    for number in range(60):
        forged(list(map(damaged, records)), damaged)
        try:
            with lfpcodec.StreamReader("s.lfp", salvage=number % 2 == 1) as reader:
                lfpcodec.decode(reader, f"back{number}/")
            outcomes["accepted"] += 1
        except LfpError:
            outcomes["refused"] += 1
        with suppress(StreamError):
            lfpcodec.verify("s.lfp", "scan")
    assert len(list(here.iterdir())) == 2 + outcomes["accepted"] and min(outcomes.values()) > 10
    for _ in range(3000):
        with suppress(StreamError):
            item, offset, piece = stored.read_record(mutate(chance.choice(records).data, chance))
            assert offset + len(piece) <= item.size and (here / item.path).resolve().is_relative_to(here)


def test_a_large_file_passes_in_little_memory(here):
    files = scan(count=1, others={"sound.wav": random.Random(0).randbytes(1 << 20) * 24 + bytes(24 << 20)})
    lfpcodec.encode("scan/reel_86400.dpx", io.BytesIO(), SETTINGS)  # loads the kernels
    tracemalloc.start()
    try:
        size = lfpcodec.encode(
            "scan", "s.lfp", EncoderSettings("previous", lossless=True, preset="fast", parity=False)
        ).size
        lfpcodec.decode("s.lfp", "back/")
        assert not lfpcodec.verify("s.lfp", "scan").missing
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20 << 20 and size < 25 << 20 and contents("back") == files


@pytest.mark.parametrize("kind", ["PCX", "DDS"])
def test_the_headers_of_other_stills_are_named(kind, cli):
    Path(f"a.{kind}").write_bytes(saved(noise((8, 8, 3)), kind))
    cli("encode", f"a.{kind}", "s.lfp", *EXACT)
    assert f"{kind} headers" in cli("verify", "s.lfp", f"a.{kind}", status=3).stdout
