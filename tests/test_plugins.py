"""Predictors from other packages."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from footage import panning, run, write_footage, write_grey

from lfpcodec.predictors.registry import load_predictor

OTHERS = {
    "floating": "others:Floating",
    "misshapen": "others:Misshapen",
    "raising": "others:Raising",
    "doubting": "others:Doubting",
    "miscounting": "others:Miscounting",
    "missing": "no_such_module:Thing",
    "exiting": "exiting:Thing",
    "number": "others:NUMBER",
    "previous": "no_such_module:Thing",
}

SOURCE = """
import numpy as np
from torch import nn
from lfpcodec.predictors.base import Predictor, PredictorState

NUMBER = 3

class Floating(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.GELU(), nn.Conv2d(4, 1, 1))

class Misshapen(Predictor, PredictorState):
    def start(self, geometry, preset="slow", threads=1):
        return self
    def observe(self, index, picture):
        pass
    def predict(self, index):
        return (np.zeros((1, 1), np.int16),)

class Raising(Misshapen):
    def predict(self, index):
        raise KeyError("lost")

class Doubting(Misshapen):
    portable = True
    def observe(self, index, picture):
        self.picture = picture
    def predict(self, index):
        return self.picture
    def expect_errors(self):
        return [(plane[::4, ::4].astype(np.int64) - 8192) << 40 for plane in self.picture]

class Miscounting(Doubting):
    def expect_errors(self):
        return self.picture
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder of packages: the sample plugin as pip installs it, and some faulty neighbours."""
    folder = tmp_path_factory.mktemp("plugins")
    source, site = shutil.copytree(Path(__file__).parents[1] / "samples/plugin", folder / "source"), folder / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, source], check=True)
    (site / "others.py").write_text(SOURCE)
    (site / "exiting.py").write_text("raise SystemExit('no GPU')")
    (details := site / "others-1.0.dist-info").mkdir()
    (details / "METADATA").write_text("Metadata-Version: 2.1\nName: others\nVersion: 1.0\n")
    entries = "".join(f"{name} = {target}\n" for name, target in OTHERS.items())
    (details / "entry_points.txt").write_text(f"[lfpcodec.predictors]\n{entries}")
    return site


@pytest.fixture(autouse=True)
def workplace(site, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(site)
    monkeypatch.chdir(tmp_path)
    write_grey(tmp_path / "in.y4m", panning(4))


def train(name):
    data = write_footage(Path("data"))
    run("train", name, data, "--out=model.lfpm", "--steps=4", "--tuning=0.5", "--batch=2", "--patch=8", "--cache=cache")


def encode(predictor, *more, status=0):
    return run("encode", "in.y4m", "out.bin", "--predictor", predictor, "--recon", "recon.y4m", *more, status=status)


def assert_decodes(*more):
    run("decode", "out.bin", "out.y4m", *more)
    assert Path("out.y4m").read_bytes() == Path("recon.y4m").read_bytes()


def test_broken_plugins_do_not_stop_the_others():
    lines = {line.split()[0]: line for line in run("predictors").splitlines()}
    assert "half of each sample's last change" in lines["trend"]
    assert "copies the last frame" in lines["previous"]
    assert "5,233 parameters" in lines["tiny"]
    assert "not portable" in lines["floating"]
    assert all("unusable" in lines[name] for name in ("missing", "exiting", "number"))


@pytest.mark.parametrize("name", ["trend", "tiny", "floating"])
def test_plugins_predict_by_name(name):
    assert "luma PSNR" in run("predict", "in.y4m", "out.y4m", "--predictor", name)
    assert load_predictor(name).portable is (name != "floating")


@pytest.mark.parametrize(("name", "message"), [("misshapen", "integer planes"), ("raising", "KeyError('lost')")])
def test_faults_at_work_name_the_plugin(name, message):
    printed = run("predict", "in.y4m", "out.y4m", "--predictor", name, status=1)
    assert name in printed and message in printed
    assert not Path("out.y4m").exists()


@pytest.mark.parametrize("name", ["trend", "tiny"])
def test_portable_plugins_code_by_name(name):
    encode(name)
    assert_decodes()


def test_a_plugins_expected_errors_are_checked_and_kept_in_range():
    assert "integer planes" in encode("miscounting", status=1)
    encode("doubting")
    assert_decodes()


def test_a_model_that_has_no_file_comes_from_its_plugin():
    encode("tiny", "--no-embed")
    assert_decodes()


def test_a_trained_integer_model_decodes_without_its_plugin_or_its_file(site):
    train("tiny")
    encode("model.lfpm")
    Path("model.lfpm").unlink()
    sys.path.remove(str(site))
    assert_decodes()


def test_a_model_that_is_not_embedded_is_asked_for():
    train("tiny")
    encode("model.lfpm", "--no-embed")
    printed = run("decode", "out.bin", "out.y4m", status=1)
    assert load_predictor("model.lfpm").model.digest[:8] in printed and "--model FILE" in printed
    assert_decodes("--model", "model.lfpm")


def test_a_float_module_codes_only_when_allowed():
    assert "--allow-non-portable" in encode("floating", status=1)
    encode("floating", "--allow-non-portable")
    assert_decodes()


def test_a_float_module_trains():
    train("floating")
    for name, predictor in (("fresh.y4m", "floating"), ("trained.y4m", "model.lfpm")):
        run("predict", "in.y4m", name, "--predictor", predictor)
    assert Path("fresh.y4m").read_bytes() != Path("trained.y4m").read_bytes()
    assert not load_predictor("model.lfpm").portable
