import json
import pkgutil
import time
from pathlib import Path

import pytest
from support import y4m_bytes

from lfpcodec.eval.benchmarks import stages
from lfpcodec.eval.benchmarks.bench import Benchmark, Coding, Timing, _make_clip
from lfpcodec.eval.report.bench import bench_tables
from lfpcodec.video.readers.inputs import open_video


@pytest.mark.parametrize("name", [name for names in stages.STAGES.values() for name in names])
def test_every_stage_names_code_that_exists(name):
    assert pkgutil.resolve_name(f"lfpcodec.{name}")


def test_a_stage_owns_what_it_calls_except_the_predictor():
    def function_in(module):
        names = {"__name__": f"lfpcodec.{module}", "time": time}
        exec("def call(inner): return inner() if inner else time.sleep(0.03)", names)
        return names["call"]

    search, coder, predictor = map(function_in, ("encoder.search.motion", "coding.inter.motion", "predictors.flow"))
    with stages.stage_seconds() as seconds:
        search(lambda: coder(None))
        coder(lambda: predictor(lambda: search(None)))
    assert set(seconds) - {stages.OTHER} == {"motion search", "predictor"}


def test_bench_codes_the_clip_in_each_mode_beside_x265(cli):
    Path("a.y4m").write_bytes(y4m_bytes())
    printed = cli("bench", "a.y4m", "--modes=fast-low-delay", "--predictors=none", "--threads=1", "--json").stdout
    cli("encode", "a.y4m", "a.lfp", "--preset=fast", "--low-delay", "--threads=1")
    found = json.loads(printed)
    mode = found["modes"]["fast-low-delay"]
    assert mode["bytes"] == Path("a.lfp").stat().st_size
    assert 20e6 < mode["decode"]["peak_memory"] < 2e9
    assert set(mode["encode"]["stages"]) <= {*stages.STAGES, stages.OTHER}
    assert found["anchors"]["x265"]["bytes"] > 0


def test_tables_give_speeds_against_the_anchors_encoder():
    ours = Coding(900, Timing(20, 2e8, {"predictor": 30, "other": 20}), Timing(50, 1e8))
    speeds, encoding = bench_tables(Benchmark("", {"fast": ours}, {"x265": Coding(1000, Timing(5), Timing(400))}))
    assert speeds.rows[0] == ["fast", "900", "20.0", "50.0", "4.0", "10.0", "200", "100"]
    assert encoding.rows == [["predictor", "30.0"], ["other", "20.0"], ["total", "50.0"]]


def test_the_default_clip_is_cif_and_moves(here):
    with open_video(_make_clip(here / "a.y4m", 2)) as reader:
        first, second = (frame.planes[0].astype(int) for frame in reader)
    assert first.shape == (288, 352)
    assert 3 < (first - second).std() < first.std() / 2


def test_bench_refuses_unknown_names(refused):
    assert "no mode called" in refused("bench", "--modes", "quick")
    assert "no anchor called" in refused("bench", "--anchors", "vtm")
