import base64
import csv
import json
import os
import shutil
from contextlib import chdir
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from support import SAMPLE, make_frames, y4m_bytes
from typer.testing import CliRunner

import lfpcodec
from lfpcodec import EncoderSettings, InputError, OutputError, VideoFormat
from lfpcodec.cli.main import app
from lfpcodec.eval.anchors.codecs import ANCHORS, measure_anchor
from lfpcodec.eval.anchors.imported import import_points
from lfpcodec.eval.benchmarks.costs import measure_cost
from lfpcodec.eval.clips import InputOptions, find_clips, load_clip
from lfpcodec.eval.measurement import Measurement
from lfpcodec.eval.report.folder import ReportFolder
from lfpcodec.eval.results import Series
from lfpcodec.eval.runs import cache as caching
from lfpcodec.eval.runs.cache import Cache
from lfpcodec.eval.runs.plan import Plan, Task
from lfpcodec.eval.runs.points import measure_prediction
from lfpcodec.eval.runs.schedule import Resources, run_tasks
from lfpcodec.eval.settings import EvalSettings
from lfpcodec.eval.training_logs import read_logs
from lfpcodec.inference.model import Model
from lfpcodec.inference.store import shipped_model

HOSTILE = "=1+1 <b>&$\\frac{$ [red]|_\x1b[2J"
SHOWN = HOSTILE.replace("\x1b", "\N{REPLACEMENT CHARACTER}")


def write(path, pix_fmt="yuv420p", count=3, size=(32, 32), still=False):
    frames = make_frames(VideoFormat.of(*size, pix_fmt, 25), count)
    with lfpcodec.create_video(path, frames[0].video) as writer:
        for frame in frames:
            writer.write(replace(frame, planes=frames[0].planes) if still else frame)
    return Path(path)


def clip_of(path, **options):
    return load_clip(path.stem, path, InputOptions(**options))


def records(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One evaluation of awkward clips, with an import and a training log."""
    folder = tmp_path_factory.mktemp("eval")
    with chdir(folder):
        Path("clips").mkdir()
        write(f"clips/{HOSTILE}.y4m", count=10)
        write("clips/still.y4m", still=True)
        write("clips/one.y4m", count=1)
        write("clips/grey.y4m", "gray", size=(35, 12))
        write("clips/deep.y4m", "yuv420p10le")
        Path("clips/cut.y4m").write_bytes(y4m_bytes()[:-9])
        Path("clips/notes.txt").write_text("no video")
        Path("vtm.csv").write_text(
            "clip,codec,mode,bytes,psnr_y\ndeep,VTM,low-delay,900,60\ndeep,VTM,low-delay,1900,70"
        )
        entries = [{"step": n, "frames": 50 * n, "seconds": n, "loss": 1 / n, "peak_memory": n * 1e8} for n in (1, 2)]
        Path("net.log.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries) + '{"step": 3, "fr')
        words = "eval clips --predictors flow --qp 22,37 --lossless --anchors x264-ld,x265-ld,ffv1 --import vtm.csv"
        words += " --rows prediction,previous:prediction,low-delay,predictor-only,b-frames,lossless"
        words += " --log . --jobs 1 --threads 1 --cache cache"
        result = CliRunner().invoke(app, words.split(), catch_exceptions=False)
    facts = json.loads((folder / "report/results.json").read_text())
    points = {(point["clip"], point["codec"], point["setting"]): point for point in facts["points"]}
    return SimpleNamespace(folder=folder, report=folder / "report", result=result, facts=facts, points=points)


def test_a_failing_clip_is_reported_and_the_others_are_kept(run):
    assert run.result.exit_code == 3
    assert {clip["name"] for clip in run.facts["clips"]} == {SHOWN, "still", "one", "grey", "deep"}
    problems = {(problem["clip"], problem["series"], problem["failure"]) for problem in run.facts["problems"]}
    assert problems == {("cut", None, True), ("grey", "x265-ld", False)}
    assert "Failed: cut" in run.result.stderr
    assert "notes.txt" in run.result.stderr


@pytest.mark.parametrize(
    ("codec", "options"), [("flow, B-frames", []), ("flow, predictor only", ["--low-delay", "--predictor-only"])]
)
def test_a_point_is_what_encode_and_compare_give(run, cli, codec, options):
    source, point = run.folder / "clips" / f"{HOSTILE}.y4m", run.points[SHOWN, codec, 37]
    cli("encode", source, "a.lfp", "--qp", 37, "--threads", 1, *options)
    quality = json.loads(cli("compare", source, "a.lfp", "--json").stdout)
    assert quality.items() <= point.items()
    assert point["bytes"] == Path("a.lfp").stat().st_size
    assert point["kbit_per_second"] == pytest.approx(point["bytes"] * 8 / 1000 * 25 / 10)
    assert point["bits_per_pixel"] == pytest.approx(point["bytes"] * 8 / (10 * 32 * 32))
    assert sum(point["bits"].values()) == pytest.approx(8 * point["bytes"])
    assert 0 < sum(point["per_frame"]["bits"]) < 8 * point["bytes"]
    assert ("B" in point["per_frame"]["type"]) == (point["bits"].get("motion", 0) > 0) == (not options)


def test_prediction_is_scored_after_the_warm_up(run):
    luma = np.array([frame.planes[0] for frame in make_frames(VideoFormat.of(32, 32), 10)], float)
    expected = 10 * np.log10(255**2 / np.square(np.diff(luma, axis=0)).mean(axis=(1, 2)))
    point = run.points[SHOWN, "previous", None]
    assert point["per_frame"]["prediction_psnr"][1:] == pytest.approx(expected)
    assert point["prediction_psnr"] == pytest.approx(expected[7:].mean())


def test_awkward_clips_give_sensible_figures(run):
    assert run.points["still", "previous", None]["prediction_psnr"] == 100
    assert "prediction_psnr" not in run.points["one", "flow, low delay", 22]
    grey = run.points["grey", "flow, low delay", 22]
    assert grey["psnr"] == grey["psnr_y"]
    assert "psnr_u" not in grey
    for clip in ("still", "one", "grey", "deep"):
        assert run.points[clip, "flow, lossless", None]["psnr"] == run.points[clip, "ffv1", None]["psnr"] == 100
        for codec in ("flow, low delay", "x264-ld"):
            assert 25 < run.points[clip, codec, 37]["psnr"] < run.points[clip, codec, 22]["psnr"] < 60
    assert abs(run.points["deep", "x264-ld", 22]["psnr"] - run.points["deep", "x265-ld", 22]["psnr"]) < 3


def test_bd_rates_pair_like_with_like_or_give_a_reason(run):
    rates = {(r["clip"], r["codec"], r["anchor"], r["metric"]): r for r in run.facts["bd_rates"]}
    assert {codec for _, codec, _, _ in rates} == {"flow, low delay", "flow, predictor only"}
    assert "percent" in rates["deep", "flow, low delay", "x265-ld", "psnr"]
    assert "16 pixels" in rates["grey", "flow, low delay", "x265-ld", "psnr"]["reason"]
    assert "don't overlap" in rates["deep", "flow, low delay", "VTM", "psnr_y"]["reason"]
    assert "lack the column psnr" in rates["deep", "flow, low delay", "VTM", "psnr"]["reason"]


def test_the_page_is_self_contained_and_names_stay_text(run):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    parser.feed((run.report / "report.html").read_text())
    assert not {"b", "script", "link"} & {tag for tag, _ in tags}
    assert SHOWN in texts
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert all(source.startswith("data:image/") for source in sources)
    plots = [base64.b64decode(source.partition(",")[2]) for source in sources if "svg" in source[:20]]
    assert sorted(plots) == sorted(path.read_bytes() for path in (run.report / "figures").iterdir())
    assert {"training.svg", "rate-low-delay-luma.svg", "prediction-loop.svg"} < {*run.facts["figures"]}
    assert SHOWN in ElementTree.parse(run.report / "figures/rate-low-delay.svg").getroot().itertext()

    assert "\x1b" not in run.result.output
    assert SHOWN in run.result.stderr
    assert r"\<b\>\&\$\\frac{\$ \[red\]\|\_" in (run.report / "report.md").read_text()
    for name in ("results.csv", "frames.csv"):
        assert f"'{SHOWN}" in {record["clip"] for record in records(run.report / name)}


def test_training_logs_give_loss_and_memory(run, here):
    (log,) = run.facts["training"]
    assert (log["name"], log["frames"], log["losses"], log["peak_memory"]) == ("net", [50, 100], [1, 0.5], 2e8)
    with pytest.raises(InputError, match="not a log"):
        read_logs([run.folder / "vtm.csv"])


def test_results_can_be_imported_again(run):
    clip = load_clip(SHOWN, run.folder / "clips" / f"{HOSTILE}.y4m", InputOptions())
    points, _ = import_points(run.report / "results.csv", [clip])
    assert len(points) == 12
    for point in points:
        original = run.points[SHOWN, point.series.name, point.setting]
        assert (point.figures["bytes"], point.figures["psnr"]) == pytest.approx((original["bytes"], original["psnr"]))


def test_an_extended_run_repeats_nothing_and_loses_nothing(run, cli, refused):
    shutil.copy(run.folder / "clips/deep.y4m", "renamed.y4m")
    words = ["eval", "renamed.y4m", "--rows", "flow:prediction", "--jobs", 1, "--cache", run.folder / "cache"]
    assert "[1/" not in cli(*words).stderr
    assert "[1/1] renamed, ffv1" in cli(*words, "--anchors", "ffv1", "--keyint", 2, "--pdf").stderr
    assert Path("report/figures/prediction-source.pdf").read_bytes().startswith(b"%PDF")
    assert "would lose" in refused(*words)


def test_a_one_frame_clip_from_a_pipe_with_the_default_rows(cli):
    words = "eval - --predictor previous --low-delay --max-error 2 --bitrate 50 --anchors none --jobs 1 --cache cache"
    printed = cli(*words.split(), stdin=y4m_bytes(lines=[""])).stdout
    points = {(p["codec"], p["mode"]): p for p in json.loads(Path("report/results.json").read_text())["points"]}
    assert [mode for _, mode in points] == ["prediction", "cost", "low-delay", "predictor-only", "lossless"]
    assert 20e6 < points["previous", "cost"]["peak_memory"] < 1e9
    assert 42 < points["previous, max error 2", "lossless"]["psnr"] < 50
    assert "at 50 kbit/s" in printed
    assert "nothing to predict" in Path("report/report.html").read_text()


def test_a_foreign_file_is_not_replaced(here):
    (here / "report.md").write_text("my own")
    with pytest.raises(OutputError, match=r"report\.md exists"):
        ReportFolder(here, "results.json", []).check([], overwrite=False)


def test_the_key_covers_samples_settings_models_and_code(here, monkeypatch):
    def key(clip, predictor="previous", **encoder):
        settings = EvalSettings((predictor,), ("low-delay",), (27,), anchors=(), encoder=EncoderSettings(**encoder))
        return next(Plan(settings).tasks([clip], 1)).key

    clip, crnn = clip_of(write("a.y4m")), shipped_model("crnn")
    keys = [key(clip), key(clip_of(write("b.y4m", still=True))), key(clip_of(Path("a.y4m"), frames=2))]
    keys += [key(clip, preset="fast"), key(clip, keyint=2)]
    for model in (crnn, Model(crnn.data[:-1] + bytes([crnn.data[-1] ^ 1]))):
        model.save("own.lfpm")
        keys.append(key(clip, "own.lfpm"))

    for package in ("lfpcodec", "lfpcodec.encoder", "lfpcodec.decoder"):
        shutil.copytree(caching._folder(package), package, ignore=shutil.ignore_patterns("__pycache__", "models"))
    monkeypatch.setattr(caching, "_folder", Path)
    monkeypatch.setattr("lfpcodec.eval.runs.plan.codec_digest", caching.codec_digest.__wrapped__)
    for name in ("lfpcodec/coding/residual/quantiser.py", "lfpcodec.encoder/frame.py", "lfpcodec.decoder/frame.py"):
        Path(name).write_text("changed")
        keys.append(key(clip))
    monkeypatch.setattr(caching, "shipped_model", lambda name: crnn)
    keys.append(key(clip))
    assert len(set(keys)) == len(keys)


def test_a_clip_that_changes_during_a_run_is_caught(here):
    clip = clip_of(write("a.y4m"))
    write("b.y4m", still=True).replace("a.y4m")
    with pytest.raises(InputError, match="not what it was"):
        list(clip.read())


def test_clips_are_found_in_folders_and_named_apart(here):
    for name in ("set/a", "set/b", "set/stills", "spool"):
        Path(name).mkdir(parents=True)
    write("set/a/x.y4m"), write("set/b/x.y4m"), write("set/raw.yuv"), write("set/stills/%d.png", "gray")
    found = find_clips(["set", "set/a/x.y4m"], InputOptions((32, 32), fps="50"), Path("spool"))
    assert {clip.name: round(clip.frames / clip.seconds) for clip in found.clips} == {
        "raw": 50, os.path.join("a", "x.y4m"): 25, os.path.join("b", "x.y4m"): 25, "stills": 50,  # noqa: PTH118
    }  # fmt: skip


@pytest.mark.parametrize(
    ("name", "pix_fmt"),
    [
        ("svt-av1", "gray"),
        ("x265", "yuv420p"),
        ("x264-lossless", "yuv420p"),
        ("x265-lossless", "gbrp"),
        ("ffv1", "gbrap"),
    ],
)
def test_anchors_take_odd_sizes_and_other_formats(here, name, pix_fmt):
    clip = clip_of(write("a.yuv", pix_fmt, 2, (65, 67)), size=(65, 67), pix_fmt=pix_fmt)
    anchor = ANCHORS[name]
    found = measure_anchor(anchor, clip, anchor.settings[1 % len(anchor.settings)], 250, 1)
    assert found.figures["psnr"] == 100 if anchor.structure == "lossless" else 30 < found.figures["psnr"] < 50
    assert 0 < found.figures["bytes"] < 2 * clip.video.geometry.frame_bytes


def test_anchors_that_cannot_take_a_format_say_so():
    assert "can't code 64x64 yuv444p" in ANCHORS["svt-av1"].obstacle(VideoFormat.of(64, 64, "yuv444p").geometry)
    assert "32 rows" in ANCHORS["x265"].obstacle(VideoFormat.of(40, 24).geometry)


def test_costs_are_the_papers(here):
    figures = measure_cost(clip_of(write("a.y4m", "gray", 1, (8, 8))), "crnn", 1).figures
    assert figures["parameters"] == 702_849
    assert figures["multiply_adds_per_pixel"] == pytest.approx(702_849, rel=0.01)


def test_a_networks_luma_is_scored_as_predict_scores_it(cli):
    clip = clip_of(write("a.y4m", size=(8, 8)))
    score = measure_prediction(clip, "crnn", 1).figures["prediction_psnr"]
    assert f"{score:.2f} dB" in cli("predict", "a.y4m", "b.y4m", "--predictor", "crnn", "--threads", 1).stderr


def test_a_float_plugin_is_measured_as_it_is_and_again_when_edited(here, monkeypatch):
    source = "from torch import nn\nclass Net(nn.Sequential):\n def __init__(s): super().__init__(nn.Conv2d(1, 1, 1))"
    Path("evaluated.py").write_text(source)
    Path("evaluated-1.dist-info").mkdir()
    Path("evaluated-1.dist-info/METADATA").write_text("Name: evaluated")
    Path("evaluated-1.dist-info/entry_points.txt").write_text("[lfpcodec.predictors]\nnet = evaluated:Net")
    monkeypatch.syspath_prepend(here)
    clip, settings = clip_of(write("a.y4m")), EvalSettings(("net",), ("cost", "low-delay"), (37,), anchors=())
    cost, stream = Plan(settings).tasks([clip], 1)
    assert {"parameters": 2, "multiply_adds_per_pixel": 1.5}.items() < cost.measure(1).figures.items()
    assert stream.measure(1).figures["psnr"] > 25
    Path("evaluated.py").write_text(source + "  # edited")
    assert not {cost.key, stream.key} & {task.key for task in Plan(settings).tasks([clip], 1)}


@pytest.mark.parametrize(
    "data",
    [
        b"clip,codec,bytes,psnr_y,psnr_u,psnr_v\nballoons,VTM,1700,36.5,40.5,40.5\n",
        b"\xef\xbb\xbfSequence;Codec;kbit/s;Y-PSNR (dB);U-PSNR;V-PSNR\r\nBalloons.y4m;VTM;20;36,5;40,5;40,5\r\n;;\r\n",
        'clip\tcodec\tbytes\tpsnr\tpsnr_y\nballoons\tVTM\t"1,700"\t37.5\t36.5'.encode("utf-16"),
        b"sep=,\r\nclip, codec, bpp, psnr, psnr_y, note\r\nballoons, VTM, 0.031565657, 37.5, 36.5, caf\xc3\xa9",
        b"Results, March\n\nclip;codec;bytes;psnr;psnr_y\nballoons;VTM;1.700;37,500;36,500\n",
        "clip\xa0;codec;bytes;psnr;psnr\xa0y\n\u200bballoons\xa0;VTM;1\u202f700;37,5\xa0dB;36,5\n\xa0;;".encode(),
        b'```\nclip,codec,bytes,psnr,psnr_y,ssim\n,,B,dB,dB\nballoons,VTM,"1,700.0",37.5,36.5,n/a\nMean,,9,9,9\n```',
        "clip;codec;bytes;psnr;psnr_y\nballoons;VTM;1.700,0;\uff13\uff17,5;36,5".encode(),
    ],
)
def test_imports_as_people_save_them(here, data):
    Path("a.csv").write_bytes(data)
    (point,), notes = import_points(Path("a.csv"), [clip_of(SAMPLE)])
    assert [point.figures[name] for name in ("bytes", "psnr", "psnr_y")] == pytest.approx([1700, 37.5, 36.5])
    assert not notes


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"balloons;caf\xe9;9;30", "CSV UTF-8"),
        (b"balloons;VTM;1.900;36,5", "like 1234,5"),
        (b"balloons;VTM;1,900;36.5", "like 1234.5"),
        (b"", "rows under the columns"),
    ],
)
def test_an_import_that_could_be_misread_is_refused(here, row, message):
    Path("a.csv").write_bytes(b"clip;codec;kbps;psnr\n" + row)
    with pytest.raises(InputError, match=message):
        import_points(Path("a.csv"), [clip_of(SAMPLE)])


def test_imported_names_match_however_they_are_spaced_or_composed(here):
    clip = clip_of(write("my cafe\u0301.y4m"))
    Path("a.csv").write_text("clip,codec,mode,bytes,psnr\nmy\xa0caf\xe9,VTMe\u0301\xa017,low\xa0delay,9,30", "utf-8")
    (point,), _ = import_points(Path("a.csv"), [clip])
    assert (point.series.name, point.series.row) == ("VTM\xe9 17", "low-delay")


def test_imports_of_other_clips_or_lengths_are_left_out(here):
    Path("a.csv").write_text("clip,codec,frames,bytes,psnr\nballoons,VTM,96,9,30\nforeman,VTM,17,9,30")
    points, notes = import_points(Path("a.csv"), [clip_of(SAMPLE)])
    assert not points
    assert "96 frames" in notes[0]
    assert "foreman" in notes[1]


@pytest.mark.parametrize(
    ("options", "text", "message"),
    [
        ("--qp 22,x", "", "whole numbers"),
        ("--qp 60", "", "0 to 51"),
        ("--qp 22 --bitrate 9", "", "drop either"),
        ("--rows fast", "", "no row called"),
        ("--rows previous:b-frames", "", "only looks back"),
        ("--anchors vtm", "", "no anchor called"),
        ("--predictors nothing", "", "not a model file"),
        ("--jobs 0", "", "jobs must be"),
        ("--fps 30", "", "state their own"),
        ("--import a.csv", "a,b\n1,2", "the columns clip"),
        ("--import a.csv", "clip,codec,bytes,psnr\nballoons,VTM,many,30", "line 2: bytes"),
        ("--import a.csv", "clip,codec,bytes,psnr\nballoons,VTM,9,30,5", "more cells"),
        ("--import a.csv", "clip,codec,bytes\nballoons,VTM,9", "needs psnr_y"),
        ("--import a.csv", "clip,codec,qp,bytes,psnr\nballoons,VTM,22,9,30\nballoons,VTM,22,8,30", "twice"),
    ],
)
def test_mistakes_are_refused_before_any_work(refused, options, text, message):
    Path("a.csv").write_text(text)
    assert message in refused("eval", SAMPLE, "--cache", "cache", *options.split())


def tasks_of(clip, **measures):
    return [Task(clip, Series(key, "low-delay"), 0, key, measure, 1) for key, measure in measures.items()]


def test_a_worker_that_dies_loses_only_its_own_point(here):
    clip = clip_of(write("a.y4m"))
    (ffv1,) = (
        task
        for task in Plan(EvalSettings(("previous",), ("cost",), anchors=("ffv1",))).tasks([clip], 1)
        if not task.series.predictor
    )
    tasks, steps = [*tasks_of(clip, fatal=os._exit, faulty=len), replace(ffv1, work=0.5)], []
    outcomes = run_tasks(tasks, Cache(here / "cache"), Resources(jobs=2, threads=1), steps.append)
    assert "died" in outcomes["fatal"]
    assert "TypeError" in outcomes["faulty"]
    assert isinstance(outcomes[ffv1.key], Measurement)
    assert [path.stem for path in (here / "cache").glob("*.json")] == [ffv1.key]
    assert [(step.done, step.total) for step in steps] == [(1, 3), (2, 3), (3, 3)]


def test_a_cluster_gives_the_same_points(run, here):
    from distributed import LocalCluster

    clip = clip_of(run.folder / "clips/deep.y4m")
    (task,) = Plan(EvalSettings(("flow",), ("low-delay",), (22,), anchors=())).tasks([clip], 1)
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        run_tasks([task], Cache(here), Resources(cluster=cluster.scheduler_address), lambda step: None)
    assert Cache(here).get(task.key)["figures"]["bytes"] == run.points["deep", "flow, low delay", 22]["bytes"]


def test_a_report_says_which_clips_repeat_frames(run):
    assert "predicted exactly, as repeated ones are, in: still. They score 100 dB" in run.result.stderr
    assert "predicted exactly" in (run.report / "report.html").read_text()
