import csv
import hashlib
import os
import signal
import subprocess
import sys
from multiprocessing import active_children
from pathlib import Path

import pytest
from distributed import LocalCluster
from image_files import netpbm, noise, saved
from PIL import Image
from support import COMMAND, ROOT, add_sound, wait_for, write_with_pyav, y4m_bytes
from test_cookbook import run_examples

import lfpcodec
from lfpcodec import EncoderSettings, encode_tree, verify_tree
from lfpcodec.trees import streams
from lfpcodec.trees.manifest import read_manifest

FAST = EncoderSettings(predictor="previous", preset="fast")
QUICK = ("--predictor", "previous", "--preset", "fast")
CLIP, OTHER = y4m_bytes(), y4m_bytes(lines=[""] * 4)


def plant(files, root="tree"):
    for name, data in files.items():
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_bytes(data)


def frames(pattern, count=3):
    return {pattern % index: netpbm(noise((6, 8), seed=index), 255) for index in range(count)}


def rows(path="mirror/manifest.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return {row["source"] or row["stream"]: row for row in csv.DictReader(file)}


def outcomes(report):
    return {entry.source or entry.stream: entry.outcome for entry in report.entries}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_tree_is_mirrored_losslessly_and_recorded(cli):
    plant({"a.y4m": CLIP, "deep/er/a.y4m": OTHER, **frames("scan/%d.pgm")})
    write_with_pyav("tree/a.mkv", "ffv1", "yuv420p")
    cli("archive", "tree", "mirror", *QUICK)
    assert set(contents("mirror")) == {"a.y4m.lfp", "a.mkv.lfp", "deep/er/a.y4m.lfp", "scan.lfp", "manifest.csv"}
    cli("decode", "mirror/deep/er/a.y4m.lfp", "back.y4m")
    assert Path("back.y4m").read_bytes() == OTHER
    row, stream = rows()["./a.y4m"], Path("mirror/a.y4m.lfp").read_bytes()
    assert (row["outcome"], row["frames"], row["settings"]) == (
        "encoded",
        "3",
        "predictor=previous lossless preset=fast",
    )
    assert (row["source_bytes"], row["source_sha256"]) == (str(len(CLIP)), hashlib.sha256(CLIP).hexdigest())
    assert (row["stream_bytes"], row["stream_sha256"]) == (str(len(stream)), hashlib.sha256(stream).hexdigest())
    listing = "".join(f"{hashlib.sha256(data).hexdigest()}  ./{name}\n" for name, data in frames("%d.pgm").items())
    assert rows()["./scan/"]["source_sha256"] == hashlib.sha256(listing.encode()).hexdigest()
    assert rows()["./scan/"]["detail"] == "3 image files come back byte for byte."
    assert "4 skipped" in cli("archive", "tree", "mirror", *QUICK).stderr
    assert "4 verified" in cli("archive", "tree", "mirror", "--verify").stderr
    assert "4 verified" in cli("archive", "mirror", "--verify", "--manifest", "audit.csv").stderr
    assert rows("audit.csv")["./a.y4m"]["source_sha256"] == row["source_sha256"]


def test_it_goes_on_past_failures_and_lists_everything(cli):
    plant({"cut.y4m": CLIP[:-9], "empty.mov": b"", "good.y4m": CLIP, "notes.txt": b"Reel 1\n", "._good.mov": b"x"})
    plant({"raw.yuv": bytes(48)})
    Path("tree/linked.y4m").symlink_to("good.y4m")
    Path("tree/loop").symlink_to(".")
    Path("tree/broken.mov").symlink_to("nowhere")
    os.mkfifo("tree/pipe.y4m")
    cli("archive", "tree", "mirror", *QUICK, "--keyint", 1, status=1)
    assert {name[2:]: row["outcome"] for name, row in rows().items()} == {
        **dict.fromkeys(["cut.y4m", "empty.mov", "raw.yuv"], "failed"),
        **dict.fromkeys(["good.y4m", "linked.y4m"], "encoded"),
        **dict.fromkeys(["notes.txt", "._good.mov", "loop", "broken.mov", "pipe.y4m"], "not a video"),
    }
    assert set(contents("mirror")) == {"good.y4m.lfp", "linked.y4m.lfp", "manifest.csv"}
    assert rows()["./notes.txt"]["source_sha256"] == hashlib.sha256(b"Reel 1\n").hexdigest()
    assert "--salvage" in rows()["./cut.y4m"]["detail"] and "--size" in rows()["./raw.yuv"]["detail"]
    Path("tree/empty.mov").unlink()
    cli("archive", "tree", "mirror", *QUICK, "--keyint", 1, "--salvage", "--size", "4x4", status=3)
    assert (rows()["./cut.y4m"]["lacks"], rows()["./raw.yuv"]["frames"]) == ("its damaged part", "2")


def test_only_what_is_truly_finished_is_skipped_and_nothing_is_replaced_unasked(here):
    plant(dict.fromkeys(["same.y4m", "edited.y4m", "rotten.y4m", "lost.y4m"], CLIP))
    encode_tree("tree", "mirror", FAST)
    status = Path("tree/edited.y4m").stat()
    plant({"edited.y4m": CLIP[:-1] + bytes([CLIP[-1] ^ 1])})
    os.utime("tree/edited.y4m", ns=(status.st_atime_ns, status.st_mtime_ns))
    plant({"rotten.y4m.lfp": Path("mirror/rotten.y4m.lfp").read_bytes()[:-1]}, "mirror")
    Path("mirror/lost.y4m.lfp").unlink()
    before, record = contents("mirror"), rows()["./edited.y4m"]["source_sha256"]
    expected = {"same.y4m": "verified", "edited.y4m": "failed", "rotten.y4m": "failed", "lost.y4m": "no stream"}
    assert outcomes(verify_tree("tree", "mirror")) == expected
    assert outcomes(encode_tree("tree", "mirror", FAST)) == expected | {"same.y4m": "skipped", "lost.y4m": "encoded"}
    assert "the source has changed" in rows()["./edited.y4m"]["detail"]
    assert "the stream has changed" in rows()["./rotten.y4m"]["detail"]
    assert rows()["./edited.y4m"]["source_sha256"] == record
    assert all(contents("mirror")[name] == data for name, data in before.items() if name.endswith(".lfp"))
    forced = outcomes(encode_tree("tree", "mirror", FAST, overwrite=True))
    assert sorted(name for name in forced if forced[name] == "encoded") == ["edited.y4m", "rotten.y4m"]
    assert verify_tree("tree", "mirror").complete
    other = encode_tree("tree", "mirror", EncoderSettings(predictor="previous", preset="fast", max_error=2))
    assert all("the stream was made with" in entry.detail for entry in other.entries)


def test_a_failed_replacement_keeps_the_old_stream_and_its_record(here):
    plant({"a.y4m": CLIP})
    (first,) = encode_tree("tree", "mirror", FAST).entries
    plant({"a.y4m": OTHER[:-5]})
    (entry,) = encode_tree("tree", "mirror", FAST, overwrite=True).entries
    assert entry.failed and entry.stream_sha256 == first.stream_sha256
    assert verify_tree(None, "mirror").complete


def test_the_latest_of_two_manifests_counts(here):
    plant({"a.y4m": CLIP})
    encode_tree("tree", "mirror", FAST)
    verify_tree(None, "mirror", manifest="audit.csv")
    Path("audit.csv").write_bytes(Path("audit.csv").read_bytes().replace(b",20", b",19"))
    plant({"a.y4m": OTHER})
    encode_tree("tree", "mirror", FAST, overwrite=True)
    assert verify_tree("tree", "mirror", manifest="audit.csv").complete


def test_even_a_fault_of_our_own_fails_only_its_video(here, monkeypatch):
    plant({"a.y4m": CLIP, "b.y4m": OTHER})
    real = streams.verify
    monkeypatch.setattr(streams, "verify", lambda reader, *rest, **options: {3: real}[reader.frame_count](reader))
    assert outcomes(encode_tree("tree", "mirror", FAST)) == {"a.y4m": "encoded", "b.y4m": "failed"}
    assert set(contents("mirror")) == {"a.y4m.lfp", "manifest.csv"}


def test_a_stream_without_a_record_is_compared_with_its_source(here):
    plant({"right.y4m": CLIP, "wrong.y4m": CLIP, "lossy.y4m": CLIP, "keyed.y4m": CLIP})
    encode_tree("tree", "mirror", FAST)
    Path("mirror/manifest.csv").unlink()
    plant({"wrong.y4m": OTHER})
    lfpcodec.encode("tree/lossy.y4m", "mirror/lossy.y4m.lfp", FAST, overwrite=True)
    keyed = EncoderSettings("previous", lossless=True, preset="fast", keyint=2)
    lfpcodec.encode("tree/keyed.y4m", "mirror/keyed.y4m.lfp", keyed, overwrite=True)
    failed = dict.fromkeys(["wrong.y4m", "lossy.y4m", "keyed.y4m"], "failed")
    assert outcomes(encode_tree("tree", "mirror", FAST)) == failed | {"right.y4m": "verified"}
    assert outcomes(encode_tree("tree", "mirror", FAST)) == failed | {"right.y4m": "skipped"}


def test_streams_outlive_their_sources(cli):
    plant({"a.y4m": CLIP, "b.y4m": CLIP})
    cli("archive", "tree", "mirror", *QUICK, "--qp", 30)
    cli("archive", "tree", "mirror", "--verify")
    Path("tree/a.y4m").unlink()
    for extra in ((*QUICK, "--qp", 30), ("--verify",)):
        assert "no source: a.y4m" in cli("archive", "tree", "mirror", *extra, status=3).stderr
        assert rows()["./a.y4m"]["source_sha256"] == hashlib.sha256(CLIP).hexdigest()
    Path("mirror/a.y4m.lfp").unlink()
    assert "it is gone" in cli("archive", "mirror", "--verify", status=1).stderr


def test_what_a_stream_lacks_is_named(cli):
    Path("tree").mkdir()
    write_with_pyav("tree/a.mkv", "ffv1", "yuv420p", prepare=add_sound)
    for _ in range(2):
        assert "lacks sound" in cli("archive", "tree", "mirror", *QUICK, "--video-only", status=3).stderr
    cli("archive", "tree", "mirror", *QUICK, "--force")


def test_images_are_one_video_only_where_they_can_be(here):
    def tiff(size, pages=1):
        rest = [Image.fromarray(noise(size, seed=page)) for page in range(1, pages)]
        return saved(noise(size), "TIFF", save_all=True, append_images=rest)

    plant({**frames("scan/f%d.pgm"), "scan/docs/notes.txt": b"x", **frames("two/f%d.pgm"), **frames("two/m%d.pgm")})
    plant({**frames("mixed/f%d.pgm"), "mixed/sub/a.y4m": CLIP, "mixed/poster.pgm": netpbm(noise((4, 4)), 255)})
    plant({f"stacks/{n}.tif": tiff((4, 4), 2) for n in (1, 2)} | {f"photos/{n}.tif": tiff((4, n)) for n in (5, 6)})
    report = encode_tree("tree", "mirror", FAST)
    assert {entry.stream: entry.frames for entry in report.entries} == {
        **dict.fromkeys(["scan.lfp", "two/f%d.pgm.lfp", "two/m%d.pgm.lfp", "mixed/f%d.pgm.lfp"], 3),
        **{"mixed/sub/a.y4m.lfp": 3, "stacks/1.tif.lfp": 2, "stacks/2.tif.lfp": 2},
        **dict.fromkeys(["mixed/poster.pgm.lfp", "photos/5.tif.lfp", "photos/6.tif.lfp"], 1),
    }
    for outcome in ("encoded", "skipped"):
        (entry,) = encode_tree("tree/scan", "alone", FAST).entries
        assert (entry.source, entry.stream, entry.outcome) == ("./", "scan.lfp", outcome)


def test_the_mirror_may_lie_in_the_tree(cli, refused):
    plant({"a.y4m": CLIP, **frames("%d.pgm")})
    Path("alias").symlink_to("tree")
    cli("archive", "tree", "alias/mirror", *QUICK, "--manifest", "tree/list.csv")
    assert "2 skipped. " in cli("archive", "tree", "tree/mirror", *QUICK, "--manifest", "tree/list.csv").stderr
    assert "a folder of its own" in refused("archive", "tree", "alias")
    assert "a folder of its own" in refused("archive", "tree", ".")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse these names")
def test_odd_names_stay_text_and_never_collide(here):
    names = [
        "=1+1.y4m",
        "x;=1.y4m",
        "x;'=1.y4m",
        "0001",
        'a,"b"\n.y4m',
        os.fsdecode(b"\xff.y4m"),
        r"\xff.y4m",
        "é日.y4m",
    ]
    names += ["A.y4m", "a.y4m", "n" * 251 + ".y4m", "b.y4m", "b.y4m.lfp/c.y4m", "manifest.csv/d.y4m"]
    plant(dict.fromkeys(names, CLIP))
    report = encode_tree("tree", "mirror", FAST)
    assert outcomes(report) == dict.fromkeys(names, "encoded")
    assert len({entry.stream.casefold() for entry in report.entries}) == len(names)
    assert tuple(read_manifest(report.manifest)) == report.entries
    assert len(rows()) == len(names) and all(name.startswith("./") and ";" not in name for name in rows())
    assert outcomes(encode_tree("tree", "mirror", FAST)) == dict.fromkeys(names, "skipped")


def test_mistakes_are_refused_before_anything_is_written(refused):
    plant({"a.y4m": CLIP})
    plant({"manifest.csv": b"our,own\n"}, "theirs")
    assert "is no manifest" in refused("archive", "tree", "theirs")
    assert "can't read the folder" in refused("archive", "absent", "mirror")
    assert "can't read the folder" in refused("archive", "tree", "mirror", "--verify")
    assert "not a model file" in refused("archive", "tree", "mirror", "--predictor", "none")
    assert "jobs must be" in refused("archive", "tree", "mirror", "--jobs", 0)
    assert "give a folder for the mirror" in refused("archive", "tree")


@pytest.mark.parametrize("changed", [False, True])
def test_an_interrupted_video_goes_on_from_its_last_chunk(changed, here, monkeypatch):
    plant({"a.y4m": CLIP, "b.y4m": y4m_bytes(lines=[""] * 7)})
    settings, coded, real = EncoderSettings("previous", preset="fast", keyint=2), [], streams.encode

    def encode(reader, *details, on_packet, **options):
        def count(packet):
            coded.append(packet.frame.index)
            if coded == [0, 1, 2, 0, 1, 2, 3, 4]:
                raise KeyboardInterrupt

        return real(reader, *details, on_packet=count, **options)

    monkeypatch.setattr(streams, "encode", encode)
    with pytest.raises(KeyboardInterrupt):
        encode_tree("tree", "mirror", settings)
    assert list(rows()) == ["./a.y4m"]
    with Path("mirror/manifest.csv").open("ab") as manifest:
        manifest.write(b'./b.y4m,./b.y4m.lfp,encoded,"torn')
    if changed:
        plant({"b.y4m": CLIP})
    assert outcomes(encode_tree("tree", "mirror", settings)) == {"a.y4m": "skipped", "b.y4m": "encoded"}
    assert coded[8:] == ([0, 1, 2] if changed else [4, 5, 6])
    assert set(contents("mirror")) == {"a.y4m.lfp", "b.y4m.lfp", "manifest.csv"}


def serial_streams():
    encode_tree("tree", "serial", FAST)
    return {name: data for name, data in contents("serial").items() if name.endswith(".lfp")}


def test_jobs_survive_the_death_of_a_worker(here):
    plant({f"{number}.y4m": y4m_bytes(lines=[""] * number) for number in range(1, 7)})
    others, killed = set(active_children()), []

    def kill_once(_):
        if not killed:
            killed.append(min(set(active_children()) - others, key=lambda child: child.pid))
            killed[0].kill()

    assert encode_tree("tree", "mirror", FAST, jobs=2, on_entry=kill_once).complete
    assert contents("mirror").items() >= serial_streams().items() and len(contents("mirror")) == 7


def test_ctrl_c_keeps_what_is_finished(cli):
    plant({f"{number:02}.y4m": CLIP for number in range(30)})
    with subprocess.Popen([COMMAND, "archive", "tree", "mirror", *QUICK], stderr=subprocess.PIPE) as process:
        wait_for(Path("mirror/00.y4m.lfp").exists)
        process.send_signal(signal.SIGINT)
        assert b"the same command goes on" in process.stderr.read()
    assert process.returncode == 130
    assert "skipped: 00.y4m" in cli("archive", "tree", "mirror", *QUICK).stderr
    assert len(contents("mirror")) == 31


def test_a_cluster_gives_the_same_streams(cli):
    plant({"a.y4m": CLIP, "b.y4m": OTHER, "c.y4m": CLIP[:-3]})
    addresses = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **addresses) as cluster:
        cli("archive", "tree", "mirror", *QUICK, "--cluster", cluster.scheduler_address, status=1)
    assert contents("mirror").items() >= serial_streams().items() and len(contents("mirror")) == 3


def test_the_example_in_the_docs(here):
    plant({"a.y4m": CLIP}, "masters")
    run_examples((ROOT / "docs" / "archives.md").read_text().partition("## From Python")[2], here)
    assert rows()["./a.y4m"]["outcome"] == "verified"
